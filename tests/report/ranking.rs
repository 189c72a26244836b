//! What comes first in a report, and what a gate is put on.

use std::fs;

use serde_json::Value;

use crate::Log;
use crate::command::{command, finish, json_of, report, subcommand};

/// Each file leads in one thing.
fn costs() -> String {
    Log::latest()
        .file("/misses", "misses=900 stall_us=9000 loaded=4096 file_mapped=8192 file_resident=4096")
        .file("/stalls", "misses=2 stall_us=127000 populate_us=0 loaded=8192")
        .file("/populated", "misses=0 stall_us=3000 populate_us=125000 loaded=12288")
        .file(
            "/resident",
            "misses=1 stall_us=1 loaded=0 file_mapped=900000000 file_resident=900000000",
        )
        .row("read", ("path", "/read"), "read_loaded=999424 read_method=exact read_size=999424")
        .counted(903)
        .end()
}

fn paths(args: &str) -> Vec<String> {
    let report = json_of(&[&costs()], args);
    Vec::from_iter(
        report["rows"].as_array().unwrap().iter().map(|row| row["path"].as_str().unwrap().into()),
    )
}

fn table_paths(log: &str, args: &str) -> Vec<String> {
    let table = report(&[log], args);
    let lines = table.lines().skip(4).take_while(|line| !line.is_empty());
    lines.map(|line| line.rsplit("  ").next().unwrap().into()).collect()
}

#[test]
fn a_table_ranks_by_time_lost_and_data_keeps_its_order_unless_asked() {
    assert_eq!(table_paths(&costs(), "")[..3], ["/populated", "/stalls", "/misses"]);
    assert_eq!(paths("")[..2], ["/misses", "/stalls"]);
    for (sort, first) in [
        ("time", "/populated"),
        ("misses", "/misses"),
        ("loaded", "/read"),
        ("resident", "/resident"),
    ] {
        let args = format!("--sort {sort} --top 1");
        assert_eq!(paths(&args), [first, "[unplaced]"]);
        assert_eq!(table_paths(&costs(), &args), [first, "(4 more files)"]);
    }
    assert!(report(&[&costs()], "").contains("264 ms lost (139 ms stalled, 125 ms populating)"));
    finish(&mut command(&[&costs()], "--top 0").0, 2);
}

#[test]
fn a_moment_of_populating_does_not_outrank_misses_that_were_not_timed() {
    let log = Log::latest()
        .file("/brief", "misses=0 populate_us=2000")
        .file("/misses", "misses=900 populate_us=0");
    let log = log.file("/long", "misses=0 populate_us=5000000").counted(900).end();
    assert_eq!(table_paths(&log, ""), ["/long", "/misses", "/brief"]);
    assert!(report(&[&log], "--sort time").contains("record with --stalls"));
}

#[test]
fn the_worst_intervals_can_come_first() {
    let interval = |log: Log, (time, misses)| {
        log.at(time).file("/data", &format!("misses={misses}")).counted(misses)
    };
    let log = [(100, 5), (101, 70), (102, 9)].into_iter().fold(Log::new(), interval).end();
    let rows = &json_of(&[&log], "--by time --top 2")["rows"];
    assert_eq!(Vec::from_iter(rows.as_array().unwrap().iter().map(|row| &row["time"])), [101, 102]);
}

fn work(misses: u64, mebibytes: u64, time: &str) -> String {
    let bytes = mebibytes << 20;
    let log = Log::latest().file("/data", &format!("misses={misses} loaded={bytes} {time}"));
    log.check(&format!("counter_misses={misses} task_misses={misses} read_bytes={bytes}")).end()
}

fn gate(before: &str, after: &str, args: &str, code: i32) -> Value {
    let args = format!("--format json --fail-above 10 {args}");
    serde_json::from_str(&finish(&mut subcommand("diff", &[before, after], &args).0, code).0)
        .unwrap()
}

#[test]
fn a_gate_on_misses_warns_of_bytes_and_time_and_a_gate_on_those_fails() {
    let before = work(500, 2, "stall_us=20000 populate_us=0");
    for (after, on, other) in [
        (work(200, 94, "stall_us=20000 populate_us=0"), "loaded", "time"),
        (work(500, 2, "stall_us=1000 populate_us=90000"), "time", "loaded"),
    ] {
        let passed = gate(&before, &after, "", 0);
        assert_eq!(passed["warnings"].as_array().unwrap().len(), 1);
        assert!(
            passed["warnings"][0].as_str().unwrap().ends_with(&format!("--on {on} would fail")),
            "{passed}"
        );
        assert_eq!(
            gate(&before, &after, &format!("--on misses --on {on}"), 1)["gate"]["verdict"],
            "fail"
        );
        gate(&before, &after, &format!("--on {other}"), 0);
        gate(&after, &before, &format!("--on {on}"), 0);
    }
    assert_eq!(
        gate(&before, &before, "--on loaded --on time", 0)["warnings"],
        Value::Array(vec![])
    );
}

#[test]
fn a_gate_on_time_does_not_pass_logs_that_have_none() {
    let (untimed, timed) = (work(500, 2, "populate_us=0"), work(500, 2, "stall_us=20000"));
    let populated = [0, 2400].map(|misses| work(misses, 2, "populate_us=1000000"));
    for (before, after) in [
        (&untimed, &untimed),
        (&timed, &untimed),
        (&untimed, &timed),
        (&populated[0], &populated[1]),
    ] {
        let gate = &gate(before, after, "--on time", 1)["gate"];
        assert_eq!(gate["verdict"], "inconclusive");
        assert!(gate["reasons"][0].as_str().unwrap().contains("--stalls"), "{gate}");
    }
}

#[test]
fn a_gate_that_passes_warns_of_populating_that_rose_or_could_not_be_seen() {
    let warning = |before: &str, after: &str, args| {
        gate(&work(5, 2, before), &work(5, 2, after), args, 0)["warnings"][0].to_string()
    };
    assert!(warning("populate_us=0", "populate_us=900000", "").contains("--on time would fail"));
    assert!(warning("stall_us=900", "stall_us=900", "--on time").contains("add --on loaded"));
}

#[test]
fn any_file_of_a_rotated_log_stands_for_all_of_its_recording_and_no_other() {
    let part = |recording: &str, number: u64, is_last: bool| {
        let mut log =
            Log::starting(&(100 + number).to_string(), "1").note(&format!("recording={recording}"));
        if number > 1 {
            log = log.note(&format!("part={number}"));
        }
        let log = log.file("/data", "misses=100").counted(100);
        if is_last { log.end() } else { log.note("end=rotated").text }
    };
    let files = [
        ("log.part000001.csv", part("earlier", 1, true)),
        ("log.part000002.csv", part("this", 1, false)),
        ("log.part000003.csv", part("this", 2, false)),
        ("log.csv", part("this", 3, true)),
    ];
    for (sides, misses) in [
        ("log.csv log.csv", [300, 300]),
        ("log.part000001.csv log.csv", [100, 300]),
        ("log.part000001.csv log.part000002.csv", [100, 300]),
        ("log.part000002.csv log.part000003.csv", [100, 100]),
    ] {
        let (mut diff, folder) = subcommand("diff", &[], &format!("--format json {sides}"));
        for (name, text) in &files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let total = &serde_json::from_str::<Value>(&finish(&mut diff, 0).0).unwrap()["total"];
        assert_eq!([&total["before"], &total["after"]], misses, "{sides}");
    }
}
