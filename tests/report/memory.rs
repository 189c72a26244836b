//! `report --memory`.

use serde_json::json;

use crate::Log;
use crate::command::{command, finish, json_of, report};

/// Of 1,000 misses, 300 are left with 256 MiB more, and 20 with 1 GiB.
const FALLING: &str = "0:1000:1000:1000;268435456:300:250:350;1073741824:20:10:30";
const HEADER: &str = "extra_bytes,misses,misses_low,misses_high\n";

fn begun() -> Log {
    Log::new().note("memory=on").note("perf=all")
}

fn falling(log: Log, path: &str) -> Log {
    log.file(path, "misses=1000").counted(1000).note(&format!("curve={FALLING} none {path}"))
}

fn csv(logs: &[&str]) -> String {
    report(logs, "--memory --format csv").strip_prefix(HEADER).unwrap().replace('\n', " ")
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn the_drawing_has_a_headline_ranges_and_the_time_saved() {
    let log = begun().file("/db/a b", "misses=1000 stall_us=10000000").counted(1000);
    let text = report(&[&log.note(&format!("curve={FALLING} none /db/a b")).end()], "--memory");
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    for part in [
        "192 MiB more would remove 48 to 57% of these misses; 856 MiB more, nearly all.",
        "all misses, in /db/a b",
        "as recorded 1,000 ████████████████████████",
        "256 MiB ~300 65 to 75% 6.5 s to 7.5 s ██████░░ ",
        "1 GiB ~20 97 to 99%",
    ] {
        assert!(words(&text).contains(part), "{part}: {text}");
    }
}

#[test]
fn files_add_up_and_json_has_each() {
    let other = "curve=0:500:500:500;536870912:100:100:100 none /db/b";
    let log = falling(begun(), "/db/a").at(101).file("/db/b", "misses=500").counted(500);
    let log = log.note(other).end();
    assert_eq!(
        csv(&[&log]),
        "0,1500,1500,1500 268435456,600,550,650 536870912,307,270,343 1073741824,120,110,130 "
    );
    let json = json_of(&[&log], "--memory");
    assert_eq!(json["rows"][0]["misses"], 1500);
    assert_eq!([&json["files"][0]["path"], &json["files"][1]["path"]], ["/db/a", "/db/b"]);
    let last =
        json!({"extra_bytes": 536870912, "misses": 100, "misses_low": 100, "misses_high": 100});
    assert_eq!(json["files"][1]["rows"][1], last);

    let text = report(&[&log], "--memory --top 1");
    assert!(
        text.contains("/db/a\n") && text.contains("1 more file") && !text.contains("time saved")
    );
    assert!(words(&text).contains("512 MiB ~310 77 to 82%"), "{text}");
    assert_eq!(json_of(&[&log], "--memory --group /db/*")["files"][0]["rows"], json["rows"]);
}

#[test]
fn a_growing_log_is_scaled_to_its_rows_and_says_so() {
    let log = falling(begun(), "/db/a").at(101).file("/db/a", "misses=1000").counted(1000).text;
    assert_eq!(csv(&[&log]), "0,2000,2000,2000 268435456,600,500,700 1073741824,40,20,60 ");
    assert!(report(&[&log], "--memory").contains("the log has no end"));
}

#[test]
fn misses_in_no_file_may_stay() {
    let log = falling(begun(), "/db/a").at(101).check("misses=1000").end();
    assert_eq!(csv(&[&log]), "0,2000,2000,2000 268435456,1300,500,1350 1073741824,1020,20,1030 ");
}

#[test]
fn each_file_of_a_rotated_log_has_a_curve_and_none_counts_twice() {
    let first = falling(begun(), "/db/a").note("total=exact").note("end=rotated").text;
    let second = Log::starting("101", "1").note("memory=on").note("part=2");
    let second = second.file("/db/a", "misses=100").counted(100);
    let second = second.note(&format!("curve_before={FALLING} none /db/a"));
    assert_eq!(csv(&[&second.text]), "0,100,100,100 268435456,30,25,35 1073741824,2,1,3 ");

    let second = second.note("curve=0:100:100:100 none /db/a").end();
    assert_eq!(csv(&[&second]), "0,100,100,100 ");
    let whole = "0,1100,1100,1100 268435456,400,350,450 1073741824,120,110,130 ";
    assert_eq!(csv(&[&second, &first]), whole);
    assert_eq!(csv(&[&first, &second, &first]), whole);
}

#[test]
fn without_a_curve_it_says_why_and_what_to_record() {
    let missed = |log: Log| log.file("/db/a", "misses=1000").counted(1000);
    let doubted = |doubt| missed(begun()).note(&format!("curve={FALLING} {doubt} /db/a"));
    for (log, fix) in [
        (missed(Log::new()), "record with --memory"),
        (missed(begun().note("perf=off")), "where perf is allowed"),
        (doubted("no_residency"), "as the files' owner"),
        (doubted("readahead_scan"), "--advise"),
        (missed(begun()), "a few seconds more"),
        (begun().counted(0), "no mapped file missed"),
    ] {
        for format in ["table", "csv", "json"] {
            let args = format!("--memory --format {format}");
            let (out, error) = finish(&mut command(&[&log.clone().end()], &args).0, 1);
            assert!(out.is_empty() && error.contains(fix), "{error}");
        }
    }
}

#[test]
fn a_wide_range_has_its_reason_and_no_headline() {
    let note = "curve=0:1000:1000:1000;4194304:500:0:900 short_recording /db/a";
    let log = begun().file("/db/a", "misses=1000").counted(1000).note(note).end();
    let text = words(&report(&[&log], "--memory"));
    assert!(text.contains("is unknown") && text.contains("record for longer"), "{text}");
    assert!(text.contains("4 MiB ~500 10 to 100%") && !text.contains("would remove"), "{text}");
    assert_eq!(json_of(&[&log], "--memory")["doubts"], json!(["short_recording"]));
}

#[test]
fn a_damaged_note_is_left_out_with_a_warning() {
    for bad in [
        "",
        "0:1000:1000:1000",
        "0:1000:1000 none",
        "4096:5:5:5 none",
        "0:5:5:5;0:4:4:4 none",
        "0:5:5:5;4096:9:9:9 none",
        "0:5:5:5;4096:3:4:2 none",
        "0:NaN:NaN:NaN none",
        "0:5:5:5;99999999999999999999:0:0:0 none",
    ] {
        let note = format!("curve={bad}");
        let beside = falling(begun(), "/db/a").note(&note).end();
        assert!(report(&[&beside], "--memory").contains("1 damaged `curve` note"), "{bad}");
        let alone = begun().file("/db/a", "misses=5").counted(5).note(&note).end();
        let (_, error) = finish(&mut command(&[&alone], "--memory").0, 1);
        assert!(error.contains("damaged"), "{bad}: {error}");
    }
}

#[test]
fn extreme_numbers_are_drawn() {
    let most = u64::MAX;
    for curve in [format!("0:{most}:{most}:{most};{most}:0:0:0"), "0:1:1:1;1:0:0:0".into()] {
        let log = begun().file("/db/a", &format!("misses={most} stall_us={most}")).counted(most);
        report(&[&log.note(&format!("curve={curve} none /db/a")).end()], "--memory");
    }
}
