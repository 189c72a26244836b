//! `--advise`, judged by the kernel's own flags, the program's own counts and `fincore`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::cache::resident;
use crate::support::*;

const RANDOM: u64 = 1;
const SEQUENTIAL: u64 = 2;
const HUGE: u64 = 4;

/// The flags of the first and the last page, after these steps.
fn flags(lab: &Lab, rules: &str, steps: &str) -> Vec<u64> {
    let launch = lab.record("advised").option("advise", rules).arg("data.db");
    launch.args(steps.split_whitespace()).arg("flags").run().0.values("flags")
}

fn has_warning(log: &Log, part: &str) -> bool {
    log.notes("warning").iter().any(|text| text.contains(part))
}

#[test]
fn random_makes_each_page_a_miss_and_shows_in_the_log() {
    every_host(|lab| {
        for mode in ["changes-only", "no-perf"] {
            let file = lab.cold_file("data.db", 300 * page());
            let launch = lab.record("advised").flag(mode).option("advise", "*.db=random");
            let (out, log) = launch.arg(&file).args(["sequential", "read"]).run();
            assert_eq!(out.value("misses"), 300);
            assert_eq!(log.file(&file).last().unwrap().text("advice"), "random");
            assert_eq!(log.note("advise"), Some("*.db=random"));
            assert!(!has_warning(&log, "advice"));
        }
    });
}

#[test]
fn advice_replaces_only_the_programs_advice_of_its_kind() {
    every_way(|lab| {
        lab.cold_file("data.db", 16 * page());
        assert_eq!(flags(lab, "other=random", "sequential"), [SEQUENTIAL; 2]);
        assert_eq!(flags(lab, "data.db=normal", "random"), [0; 2]);
        assert_eq!(flags(lab, "data.db=willneed", "random"), [RANDOM; 2]);
        assert_eq!(flags(lab, "*=random,*.db=sequential", "random"), [SEQUENTIAL; 2]);
        if std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists() {
            assert_eq!(flags(lab, "data.db=hugepage", "random"), [HUGE + RANDOM; 2]);
        }
    });
}

#[test]
fn advice_follows_its_mapping_and_leaves_the_programs_results_alone() {
    every_way(|lab| {
        lab.cold_file("data.db", 16 * page());
        for steps in ["move sequential", "fork sequential", "unaligned discard hole"] {
            assert_eq!(flags(lab, "data.db=random", steps), [RANDOM; 2], "{steps}");
        }
        assert_eq!(flags(lab, "data.db=random", "cover sequential"), [SEQUENTIAL, RANDOM]);
    });
}

#[test]
fn advice_reaches_an_executed_child_and_a_name_that_is_not_utf8() {
    every_way(|lab| {
        let file = lab.cold_file(OsStr::from_bytes(b"a\xff\\b"), 16 * page());
        let launch = lab.record_command("sh").option("advise", r"a\xff\x5cb=random");
        let launch = launch.args(["-c", r#""$0" "$1" flags; true"#]).arg(lab.program("advised"));
        assert_eq!(launch.arg(file).run().0.values("flags"), [RANDOM; 2]);
    });
}

#[test]
fn loading_covers_the_file_and_no_more_of_a_huge_reservation() {
    every_way(|lab| {
        for advice in ["populate", "willneed"] {
            let file = lab.cold_file(advice, 24 * MIB);
            let launch = lab.record("advised").option("advise", format!("{advice}={advice}"));
            let (_, log) = launch.arg(&file).arg("reserve").run();
            wait_until("the whole file", || (resident(&file) == 24 * MIB).then_some(()));
            assert_eq!(log.file(&file).last().unwrap().text("advice"), advice);
        }
    });
}

#[test]
fn a_file_larger_than_memory_is_not_populated() {
    every_way(|lab| {
        let file = lab.write("data.db", "");
        std::fs::File::options().write(true).open(&file).unwrap().set_len(1 << 40).unwrap();
        let (_, log) = lab.record("advised").option("advise", "*.db=populate").arg(&file).run();
        assert!(has_warning(&log, "half of the available memory"));
        assert_eq!(log.file(&file).sum("loaded"), 0);
    });
}

#[test]
fn populated_pages_are_not_counted_as_touched() {
    every_way(|lab| {
        let file = lab.held_cold_file("data.db", 1000 * page());
        let launch = lab.record("advised").flag("touches").option("advise", "*.db=populate");
        // A sweep at an interval's end would see the page tables halfway, and give an upper bound.
        let (out, log) = launch.option("interval", "24h").arg(&file).arg("hop").run();
        if log.file(&file).with("touch_method", "exact").is_empty() {
            return unsupported("touches are not exact here");
        }
        assert_eq!(log.file(&file).sum("touched"), 200 * page());
        assert_eq!((out.value("misses"), resident(&file)), (0, 1000 * page()));
    });
}

#[test]
fn advice_that_was_not_given_is_named() {
    every_way(|lab| {
        lab.cold_file("data.db", page());
        let launch = || lab.record("advised").option("advise", "*.db=random,typo=normal");
        let (out, log) = launch().flag("quiet").arg("data.db").run();
        let named = r#"advice "typo=normal" matched no mapping"#;
        assert!(has_warning(&log, named) && out.stderr.contains(named), "{}", out.stderr);

        let (out, log) = launch().args(["data.db", "sandbox"]).spawn().finish_eventually();
        out.success();
        assert!(has_warning(&log, "sandboxed itself, and got no advice"));
    });
}

#[test]
fn where_advice_cannot_work_that_is_said() {
    every_user(|lab| {
        lab.cold_file("data.db", page());
        let fixed = lab.build("advised", "static", &["-static"]);
        let (out, _) = lab.record_command(fixed).option("advise", "*=random").arg("data.db").run();
        assert!(out.stderr.contains("static and Go programs"), "{}", out.stderr);
        let launch = lab.record_command("true").flag("no-preload");
        let (out, _) = launch.env("FAULTMAP_ADVISE", "*=random").run();
        assert!(out.stderr.contains("no advice is given"), "{}", out.stderr);
        for (line, cause) in [
            ("run --no-preload --advise a=random -- true", "--no-preload"),
            ("attach --advise a=random 999999999", "use faultmap run"),
            ("run --advise a=dontneed -- true", "is no advice"),
        ] {
            assert!(lab.faultmap(line.split(' ')).code(2).stderr.contains(cause), "{line}");
        }
    });
}
