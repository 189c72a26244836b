//! Each finding, on a workload that has its problem and on one that does not; and the gate.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{HeldPages, Lab, MIB, every_user, evict, page, unsupported};

/// Records `stride FILE HOW…` with these flags.
fn record(lab: &Lab, name: &str, file: &Path, how: &str, flags: &[&str]) -> PathBuf {
    let launch = lab.record("stride").log_to(name).arg(file).args(how.split(' '));
    let (out, _) = launch.flags(flags).run();
    assert!(!out.stderr.contains("  next:"), "the summary is no longer short: {out:#?}");
    lab.path(name)
}

/// The findings about `file`, and the one about no file.
fn findings(lab: &Lab, file: &Path, how: &str, flags: &[&str]) -> Vec<Value> {
    record(lab, "log.csv", file, how, flags);
    let out = lab.faultmap(["report", "log.csv", "--format", "json"]).success();
    let report: Value = serde_json::from_str(&out.stdout).unwrap();
    let mut found = report["findings"].as_array().unwrap().clone();
    found.retain(|one| one["paths"][0].is_null() || one["paths"][0] == file.to_str().unwrap());
    found
}

fn kinds(findings: &[Value]) -> Vec<&str> {
    findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_cold_scan_is_a_cold_start_and_nothing_else_and_a_warm_one_is_nothing() {
    every_user(|lab| {
        let file = lab.held_cold_file("data", 16 * MIB);
        let cold = findings(lab, &file, "1 1 normal", &[]);
        assert_eq!(kinds(&cold), ["cold_start"]);
        assert_eq!(cold[0]["next"], format!("faultmap warm {}", file.display()));
        let warm = lab.warm_file("warm", 16 * MIB);
        assert_eq!(kinds(&findings(lab, &warm, "1 1 normal", &[])), [""; 0]);
    });
}

#[test]
fn pages_that_are_evicted_and_read_again_are_a_working_set_that_does_not_stay() {
    every_user(|lab| {
        let found = findings(lab, &lab.cold_file("data", 300 * page()), "1 3 random", &[]);
        assert_eq!(kinds(&found), ["working_set", "page_at_a_time"]);
        assert_eq!(found[0]["certain"], true);
        assert!(found[0]["evidence"].as_str().unwrap().contains("advice random"), "{found:#?}");
        let scattered = findings(lab, &lab.cold_file("more", 600 * page()), "2 3 random", &[]);
        assert_eq!(kinds(&scattered), ["working_set"]);
    });
}

#[test]
fn all_of_a_file_without_readahead_is_page_at_a_time_but_a_part_is_not() {
    every_user(|lab| {
        let file = lab.cold_file("data", 800 * page());
        let found = findings(lab, &file, "1 1 random", &[]);
        assert_eq!(kinds(&found), ["page_at_a_time", "cold_start"]);
        let evidence = found[0]["evidence"].as_str().unwrap();
        assert!(evidence.starts_with("800 misses for 800 mapped pages"), "{evidence}");
        assert!(found[0]["next"].as_str().unwrap().contains("/data=normal -- "), "{found:#?}");
        evict(&file);
        assert_eq!(kinds(&findings(lab, &file, "4 1 random", &[])), ["cold_start"]);
    });
}

#[test]
fn sparse_reads_waste_readahead_for_certain_only_with_touches() {
    every_user(|lab| {
        let file = lab.cold_file("data", 105 * 256 * page());
        let readahead = |how, flags| {
            evict(&file);
            let _held = HeldPages::of(&file);
            let found = findings(lab, &file, how, flags);
            found.iter().find(|one| one["kind"] == "readahead").map(|one| one["certain"] == true)
        };
        assert_eq!(readahead("256 1 normal", &["touches"]), Some(true));
        assert_eq!(readahead("1 1 normal", &["touches"]), None);
        assert_eq!(readahead("256 1 random", &[]), None);
        let suspected = readahead("256 1 normal", &[]);
        let log = crate::support::Log::read(&lab.path("log.csv"));
        if log.file(&file).sum("loaded") > 105 * 160 * page() {
            return unsupported("the disk reads ahead more than 160 pages");
        }
        assert_eq!(suspected, Some(false));
    });
}

#[test]
fn misses_that_perf_never_sees_are_placed_only_by_the_library() {
    every_user(|lab| {
        let file = lab.cold_file("data", 120 * page());
        assert_eq!(kinds(&findings(lab, &file, "1 1 populate", &["no-preload"])), ["unplaced"]);
        evict(&file);
        let _held = HeldPages::of(&file);
        let placed = findings(lab, &file, "1 1 populate", &[]);
        // On a slow disk the call takes long enough to be the finding.
        let kinds = kinds(&placed);
        assert!(matches!(kinds[..], ["page_at_a_time", "cold_start" | "populate"]), "{kinds:?}");
    });
}

#[test]
fn the_gate_fails_a_run_that_reads_twice_as_much_and_passes_the_reverse() {
    every_user(|lab| {
        let file = lab.cold_file("data", 600 * page());
        record(lab, "half.csv", &file, "2 1 random", &[]);
        evict(&file);
        record(lab, "all.csv", &file, "1 1 random", &[]);
        let gate = |logs: [&str; 2]| lab.faultmap(["diff", logs[0], logs[1], "--fail-above", "50"]);
        let out = gate(["half.csv", "all.csv"]).code(1);
        assert!(out.stdout.contains("/data went from 300 to 600"), "{out:#?}");
        let out = lab.faultmap(["diff", "all.csv", "half.csv", "--fail-above=50", "--group=**/*"]);
        assert!(out.success().stdout.contains("Passed"));
    });
}
