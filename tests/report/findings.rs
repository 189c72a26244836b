//! The wording and the commands of findings. `tests/kernel/findings.rs` has the real workloads.

use std::process::Command;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::Log;
use crate::command::{json_of, report};

/// 64 MiB, of which 16 MiB came in.
const QUARTER: &str = "loaded=16777216 file_mapped=67108864 file_resident=16777216";
const PAGED: &str = "misses=1024 loaded=4194304 file_mapped=4194304 file_resident=4194304";

fn start() -> Log {
    Log::new().note("page_size=4096")
}

pub fn finding(logs: &[&str], args: &str, kind: &str) -> Option<Value> {
    let json = json_of(logs, args);
    json["findings"].as_array().unwrap().iter().find(|one| one["kind"] == kind).cloned()
}

fn of_file(cells: &str, kind: &str) -> Option<Value> {
    finding(&[&start().file("/a", cells).check("").end()], "", kind)
}

/// The words that bash makes of a suggested command.
fn words(finding: &Value) -> Vec<Vec<u8>> {
    let next = finding["next"].as_str().unwrap();
    assert!(!next.contains(char::is_control), "{next:?}");
    let script = format!("printf '%s\\0' {next}");
    let out = Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
    out[..out.len() - 1].split(|byte| *byte == 0).map(Vec::from).collect()
}

#[test]
fn a_shell_reads_suggested_commands_back_word_for_word() {
    let log = start().note(r#"command=db 'it'"'"'s $HOME' '' 'a\x5cb' \xff ;true"#);
    let log = log.file("/my db/it's\n[1]*\\xfe", PAGED).check("").end();
    let warm = words(&finding(&[&log], "", "cold_start").unwrap());
    assert_eq!(warm, [&b"faultmap"[..], b"warm", b"/my db/it's\n[1]*\xfe"]);
    let tried = words(&finding(&[&log], "", "page_at_a_time").unwrap());
    assert_eq!(tried[3], b"/my db/it's\n[[]1[]][*]\\xfe=willneed");
    assert_eq!(tried[4..], [&b"--"[..], b"db", b"it's $HOME", b"", b"a\\b", b"\xff", b";true"]);
}

#[test]
fn a_command_that_was_cut_short_is_not_offered() {
    let log = start().note(&format!("command={} ...", "x".repeat(8000)));
    let found = finding(&[&log.file("/a", PAGED).check("").end()], "", "page_at_a_time");
    assert_eq!(found.unwrap()["next"], "faultmap try --advise /a=willneed -- CMD");
}

#[test]
fn tiny_counts_are_no_finding() {
    let cells = "misses=99 repeat_misses=50 loaded=405504 file_mapped=405504 file_resident=405504";
    let log = start().file("/a", cells).check("misses=99").end();
    assert_eq!(json_of(&[&log], "")["findings"].as_array().unwrap().len(), 0);
}

#[test]
fn estimates_and_bounds_are_worded_as_such() {
    let guess = of_file(&format!("{PAGED} method=estimated"), "page_at_a_time").unwrap();
    assert_eq!(guess["certain"], false);
    assert_eq!(guess["evidence"], "An estimated 1,024 misses for 1,024 mapped pages.");
    let lost = start().file("/a", PAGED).check("lost=5").end();
    let found = finding(&[&lost], "", "cold_start").unwrap();
    assert!(found["evidence"].as_str().unwrap().starts_with("At least 1,024 misses"), "{found}");
    assert_eq!(of_file("misses=500", "cold_start").unwrap()["certain"], false);

    let readahead = |cells| of_file(&format!("misses=128 {QUARTER} {cells}"), "readahead");
    assert_eq!(readahead("").unwrap()["certain"], false);
    for cells in ["method=estimated", "method=lower_bound", "advice=populate"] {
        assert_eq!(readahead(cells), None, "{cells}");
    }
}

#[test]
fn estimated_misses_get_advice_only_if_each_page_was_read_once() {
    let next = |cells: &str, check: &str| {
        let cells = format!("{PAGED} method=estimated advice=random {cells}");
        let log = start().file("/a", &cells).check(check).end();
        finding(&[&log], "", "page_at_a_time").map(|found| found["next"].clone())
    };
    let once = "read_bytes=4194304";
    assert_eq!(next("", once).unwrap(), "faultmap try --advise /a=normal -- db --serve");
    assert_eq!(next("", "").unwrap(), "faultmap doctor");
    assert_eq!(next("misses=9000", "read_bytes=36864000"), None);
    assert_eq!(next("evicted=2097152", once), None);
    assert_eq!(next("loaded=", once), None);
    assert_eq!(of_file("misses=500 method=estimated", "cold_start"), None);
}

#[test]
fn two_runs_that_each_read_a_part_are_not_taken_for_one_that_reads_most() {
    let cells = "misses=400 loaded=1638400 file_mapped=4194304 file_resident=1638400";
    let run = |name| start().note(&format!("recording={name}")).file("/a", cells).check("").end();
    let logs = [1, 2, 3, 4, 5].map(run);
    let json = json_of(&logs.each_ref().map(String::as_str), "");
    assert_eq!(json["total"]["misses"], 2000);
    let kinds: Vec<_> = json["findings"].as_array().unwrap().iter().map(|f| &f["kind"]).collect();
    assert_eq!(kinds, ["cold_start"]);
}

#[test]
fn misses_long_after_the_start_or_on_a_mostly_warm_file_are_no_cold_start() {
    let idle = start().file("/a", "loaded=0 file_mapped=4194304 file_resident=0").check("");
    assert!(finding(&[&idle.clone().at(159).file("/a", PAGED).end()], "", "cold_start").is_some());
    assert_eq!(finding(&[&idle.at(160).file("/a", PAGED).end()], "", "cold_start"), None);
    assert_eq!(
        of_file(&format!("misses=200 {QUARTER} file_resident=67108864"), "cold_start"),
        None
    );
}

#[test]
fn small_files_are_judged_together_as_a_group() {
    let cells = "misses=8 loaded=32768 file_mapped=32768 file_resident=32768";
    let log = (0..50).fold(start(), |log, n| log.file(&format!("/my db/{n}.seg"), cells));
    let log = log.check("").end();
    assert_eq!(finding(&[&log], "", "cold_start").unwrap()["paths"][0], "/my db/*.seg");
    let next = |kind| finding(&[&log], "--group *.seg", kind).unwrap()["next"].clone();
    assert_eq!(next("cold_start"), "faultmap warm '/my db/'*.seg");
    assert_eq!(next("page_at_a_time"), "faultmap try --advise '*.seg=willneed' -- db --serve");
}

#[test]
fn all_findings_at_once_still_fit_a_screen_that_ends_with_the_verdict() {
    for tag in ["", "tag=t"] {
        let log =
            (0..30).fold(start(), |log, n| log.file(&format!("/{n}"), &format!("{PAGED} {tag}")));
        let log = log.file("/churn", "misses=900 repeat_misses=800");
        let log = log.file("/sparse", &format!("misses=128 {QUARTER}"));
        let log = log.check("misses=9000 counter_misses=40748").end();
        assert_eq!(json_of(&[&log], "")["findings"].as_array().unwrap().len(), 5);
        let table = report(&[&log], "");
        assert!(table.lines().count() < 24, "{table}");
        // A command stays on one line, so that it can be pasted.
        let fits = |line: &str| line.width() <= 80 || line.starts_with("  next: ");
        assert!(table.lines().all(fits), "{table}");
        assert!(
            table.contains("\n  next: faultmap run --memory --stalls -- db --serve\n"),
            "{table}"
        );
        assert!(table.contains("more findings; see --format json"), "{table}");
        assert!(table.lines().last().unwrap().starts_with("Counters agree"), "{table}");
    }
}
