//! Advice that no hook saw is learnt from the kernel.

use std::path::Path;

use nix::sys::signal::Signal;

use crate::attach::attach;
use crate::support::{Log, every_user, every_way, page, wait_until};

const STEPS: [&str; 7] = ["file", "data", "random", "scan", "1", "await", "done"];

fn is_random(log: &Log, file: &Path) -> bool {
    log.file(file).last().is_some_and(|row| row.text("advice") == "random")
}

#[test]
fn advice_from_before_attach_shows_with_and_without_perf() {
    every_user(|lab| {
        for flags in [&[][..], &["--no-perf"]] {
            let file = lab.cold_file("data", 300 * page());
            let mut program = lab.spawn(lab.command(lab.program("pressure")).args(STEPS));
            let (recorder, log) = attach(lab, program.wait_for("done"), flags);
            wait_until("the advice", || Log::so_far(&log).filter(|log| is_random(log, &file)));
            recorder.signal(Signal::SIGINT);
            recorder.wait().success();
            program.wait().success();
            std::fs::remove_file(log).unwrap();
        }
    });
}

#[test]
fn advice_that_bypasses_the_library_shows_and_a_rule_that_it_undid_is_named() {
    every_way(|lab| {
        for (rule, has_held) in [("data=normal", false), ("data=random", true)] {
            let file = lab.cold_file("data", 300 * page());
            let launch = lab.record("pressure").option("interval", "50ms").option("advise", rule);
            let recording = launch.args(STEPS).spawn();
            recording.wait_for_log("the advice", |log| is_random(log, &file));
            let (out, log) = recording.finish();

            assert_eq!(out.stderr.contains("did not hold"), !has_held, "{out:#?}");
            assert_eq!(log.notes("cause").contains(&"overridden_advice"), !has_held, "{log:#?}");
        }
    });
}

#[test]
fn a_finding_names_advice_that_bypassed_the_library_and_does_not_suggest_a_trial() {
    every_user(|lab| {
        let file = lab.cold_file("data", 300 * page());
        let launch = lab.record("pressure").option("interval", "50ms").log_to("log.csv");
        let recording = launch.args(STEPS).spawn();
        recording.wait_for_log("the advice", |log| is_random(log, &file));
        recording.finish();

        let found = &lab.report("log.csv", &[])["findings"][0];
        let evidence = found["evidence"].as_str().unwrap();
        assert!(evidence.contains("advice random") && evidence.contains("MADV_NORMAL"), "{found}");
        assert!(!found["next"].as_str().unwrap().contains("--advise"), "{found}");
    });
}
