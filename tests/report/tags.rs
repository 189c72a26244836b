//! `faultmap report --by tag`, and the tags in the default report.

use crate::Log;
use crate::command::{csv_of, database, json_of, report};

/// `index` is in two files. Two processes map the first of them, and one maps only a piece.
fn tagged() -> String {
    Log::new()
        .file("/a", "region=1 tag=index misses=30 loaded=0 size=400 resident=100")
        .file("/a", "region=1 tag==cmd() misses=7 loaded=0")
        .file("/a", "region=1 misses=2 loaded=0 size=50 resident=50")
        .file("/b", "region=2 tag=index misses=10 loaded=0 size=100 resident=50")
        .counted(49)
        .at(101)
        .file("/a", "region=1 tag=index misses=1 loaded=0 size=400 resident=200")
        .file("/a", "pid=8 region=3 tag=index misses=4 loaded=0 size=40 resident=40")
        .check("misses=5 counter_misses=10 task_misses=10")
        .end()
}

#[test]
fn tags_hold_every_miss_once_and_no_resident_byte_twice() {
    let expected = "tag,misses,method,loaded,loaded_method,evicted,path,size,resident \
        index,45,exact,0,exact,,,500,250 '=cmd(),7,exact,0,exact,,/a,, \
        ,2,exact,0,exact,,/a,50,50 [unplaced],5,exact,,,,,,";
    assert_eq!(csv_of(&[&tagged()], "tag", 9), expected);
    let json = json_of(&[&tagged()], "--by tag");
    assert_eq!([&json["key"], &json["rows"][1]["tag"]], ["tag", "=cmd()"]);
    assert!(json["rows"][2]["tag"].is_null());
    let table = report(&[&tagged()], "--by tag");
    let line = |name| table.lines().find(|line| line.ends_with(name)).unwrap().trim_start();
    assert!(line("index").starts_with("45") && line("index").contains("50%  500 B"), "{table}");
    assert!(line("[untagged]").starts_with("2 ") && line("[unplaced]").starts_with("5 "));
}

#[test]
fn the_default_report_adds_the_top_tags_and_still_fits_a_screen() {
    let add = |log: Log, n| log.file(&format!("/f{n}"), &format!("tag=t{n} misses={n}"));
    let table = report(&[&(1..=40).fold(Log::new(), add).counted(820).end()], "");
    for name in ["/f40", "(35 more files)", "t40", "t36", "(35 more tags)"] {
        assert!(table.lines().any(|line| line.ends_with(name)), "{name}: {table}");
    }
    assert!(table.lines().count() < 24, "{table}");
}

#[test]
fn without_tags_only_the_report_by_tag_speaks_of_them() {
    assert!(!report(&[&database()], "").contains("tag"));
    assert!(report(&[&database()], "--by tag").contains("nothing has a tag"));
}

#[test]
fn lost_samples_make_every_tag_a_lower_bound() {
    let log = Log::new().file("/a", "tag=t misses=3").check("lost=1").end();
    assert!(csv_of(&[&log], "tag", 3).contains("t,3,lower_bound"));
    assert_eq!(report(&[&log], "").matches("≥3").count(), 2);
}
