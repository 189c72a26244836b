//! The command under each finding works as it stands, and a suggested fix helps.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use crate::support::{Lab, Log, MIB, Outcome, every_user, page};

/// Records a command, and returns the command under each kind of finding.
fn suggestions<S: AsRef<OsStr>>(lab: &Lab, program: S, args: &str) -> BTreeMap<String, String> {
    lab.record_command(program).log_to("log.csv").args(args.split(' ')).run();
    let report = lab.report("log.csv", &[]);
    let texts =
        |found: &serde_json::Value| ["kind", "next"].map(|key| found[key].as_str().unwrap().into());
    report["findings"].as_array().unwrap().iter().map(|found| texts(found).into()).collect()
}

/// As it would be pasted into a shell. It must succeed.
fn paste(lab: &Lab, command: &str) -> Outcome {
    let script =
        format!("PATH={}:$PATH; {command}", lab.faultmap_path().parent().unwrap().display());
    lab.spawn(lab.command("bash").args(["-c", &script])).wait().success()
}

#[test]
fn a_scan_after_each_eviction_gets_the_advice_that_takes_away_most_of_its_misses() {
    every_user(|lab| {
        lab.cold_file("data", 300 * page());
        let next = suggestions(lab, lab.program("stride"), "data 1 3 random");
        paste(lab, &next["working_set"]);

        // Fewer runs, and figures that are easy to read.
        let trial = next["page_at_a_time"].replacen("try", "try --runs 1 --format json", 1);
        let trial: serde_json::Value = serde_json::from_str(&paste(lab, &trial).stdout).unwrap();
        let misses = |at: usize| trial["candidates"][at]["misses"]["median"].as_u64().unwrap();
        assert!(misses(0) >= 900 && misses(1) < 450, "{trial:#}");
    });
}

#[test]
fn warm_loads_every_shard() {
    every_user(|lab| {
        let args = ["a", "b", "c", "d"].map(|name| {
            lab.cold_file(name, 8 * MIB);
            format!("file {name}")
        });
        let next = suggestions(lab, lab.program("pressure"), &(args.join(" ") + " scan 1"));
        for name in ["a", "b", "c", "d"] {
            crate::support::evict(&lab.path(name));
        }
        // The shell has the bytes that its children read. Any page may be reclaimed again at once.
        let out = paste(
            lab,
            &format!("{}; sed -n 's/^read_bytes: /read=/p' /proc/$$/io", next["cold_start"]),
        );
        assert!(out.value("read") >= 32 * MIB, "{next:?}: {out:#?}");
    });
}

#[test]
fn a_sparse_reader_is_led_to_warm_only_the_pages_that_it_uses() {
    every_user(|lab| {
        lab.cold_file("data", 105 * 256 * page());
        let launch = lab.record("stride").flag("touches").log_to("log.csv");
        launch.args("data 256 1 normal".split(' ')).run();
        let next = |args: &[&str]| {
            let report = lab.report("log.csv", args);
            let mut found = report["findings"].as_array().unwrap().iter();
            found.find(|it| it["kind"] == "cold_start").unwrap()["next"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        crate::support::evict(&lab.path("data"));
        paste(lab, &next(&[]).replacen("run", "run -o log.csv", 1));
        let warm = next(&["--trace", "pages.trace"]);

        crate::support::evict(&lab.path("data"));
        let out = paste(lab, &format!("{warm}; sed -n 's/^read_bytes: /read=/p' /proc/$$/io"));
        assert!(
            (105 * page()..105 * 128 * page()).contains(&out.value("read")),
            "{warm}: {out:#?}"
        );
    });
}

#[test]
fn no_trial_of_advice_is_suggested_for_a_program_that_takes_none() {
    every_user(|lab| {
        lab.cold_file("data", 300 * page());
        let program = lab.build("stride", "static", &["-static"]);
        let next = suggestions(lab, program, "data 1 1 random");
        assert_eq!(Log::read(&lab.path("log.csv")).note("unhooked"), Some("mmap"));
        assert!(!next["page_at_a_time"].contains("--advise"), "{next:?}");
        for command in next.values() {
            paste(lab, command);
        }
    });
}
