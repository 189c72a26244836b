//! Where perf is denied or turned off: exact totals, and estimates only where there is evidence.

use std::ffi::OsStr;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::launching::assert_one_line_naming;
use crate::support::{
    Lab, Launch, Launcher, Log, MIB, User, every_way, is_root, page, unsupported,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lack {
    Asked,
    /// A filter returns an error, as Docker's does.
    Refused,
    /// A filter kills the caller, as systemd's does.
    Fatal,
}

fn every_lack(test: impl Fn(&Lab, Lack)) {
    for lack in [Lack::Asked, Lack::Refused, Lack::Fatal] {
        println!("perf: {lack:?}");
        every_way(|lab| test(lab, lack));
    }
}

/// The interval is so long that no boundary falls between a total and its sample.
fn record<'a>(lab: &'a Lab, lack: Lack, program: impl AsRef<OsStr>) -> Launch<'a> {
    let launch = lab.record_command(program).option("interval", "24h");
    let launch = if lab.launcher == Launcher::Run { launch.flag("quiet") } else { launch };
    let how = match lack {
        Lack::Asked => return launch.flag("no-perf"),
        Lack::Refused => "eperm",
        Lack::Fatal => "kill",
    };
    launch.under([lab.program("deny")]).under(["perf_event_open", how])
}

#[track_caller]
fn assert_total(log: &Log, total: u64) {
    assert_eq!(log.misses() + log.misses_before(), total);
    assert_eq!(log.note("total"), Some("exact"));
}

#[test]
fn totals_are_exact_rows_are_estimated_and_only_a_denial_is_mentioned() {
    every_lack(|lab, lack| {
        let (large, small) = (lab.cold_file("l", 700 * page()), lab.cold_file("s", 30 * page()));
        let hot = lab.warm_file("hot", 900 * page());
        let (out, log) = record(lab, lack, lab.program("touch")).args([&large, &hot, &small]).run();

        assert_total(&log, out.value("total"));
        assert_eq!([&large, &hot, &small].map(|file| log.file(file).misses()), [700, 0, 30]);
        assert!(log.iter().filter(|r| r.is_region()).all(|r| r.text("method") == "estimated"));
        assert!(log.numbers("counter_misses").is_empty());
        assert_eq!(log.note("perf"), Some("off"));
        if lack == Lack::Asked {
            assert_eq!((&*out.stderr, log.note("warning")), ("", None));
        } else {
            assert_one_line_naming(&out, "faultmap doctor");
            assert!(log.note("warning").unwrap().contains("seccomp"));
        }
    });
}

#[test]
fn each_interval_has_the_misses_that_happened_in_it() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 600 * page());
        let launch = lab.record("scan").flag("no-perf").option("interval", "50ms").arg(&cold);
        let mut scan = launch.args(["random", "before", "read", "after"]).spawn();
        let idle = |scan: &crate::support::Recording| {
            let seen = Log::so_far(&scan.log).map_or(0, |log| log.checks().len());
            scan.wait_for_log("idle intervals", |log| log.checks().len() >= seen + 4).misses()
        };
        scan.wait_for("before");
        let before = idle(&scan);
        scan.resume();
        scan.wait_for("after");
        scan.wait_for_log("the misses", |log| log.misses() >= before + 600);
        assert_eq!(idle(&scan), before + 600);
        let (out, log) = scan.finish();

        assert_total(&log, out.value("total"));
        for check in log.checks().iter() {
            let interval = log.filter(|row| row.time() == check.time());
            assert_eq!(interval.misses(), check.number("task_misses").unwrap_or(0));
        }
    });
}

#[test]
fn workers_that_share_a_file_and_end_within_an_interval_keep_their_own_misses() {
    every_lack(|lab, lack| {
        let (cold, hot) = (lab.cold_file("c", 600 * page()), lab.warm_file("h", 600 * page()));
        let launch = record(lab, lack, lab.program("workers")).args([&cold, &hot]);
        let (out, log) = launch.args(["50", "150", "300"]).run();

        assert_total(&log, out.value("total"));
        let pids = out.values("worker").into_iter().chain([out.value("pid")]);
        let misses: Vec<_> = pids.map(|pid| log.file(&cold).with("pid", pid).misses()).collect();
        assert_eq!(misses, [50, 150, 300, 100]);
        assert_eq!(log.file(&hot).misses(), 0);
    });
}

#[test]
fn a_script_and_its_exec_chains_are_followed() {
    every_lack(|lab, lack| {
        let files = [("a", 11), ("b", 22), ("c", 333)].map(|(f, n)| lab.cold_file(f, n * page()));
        lab.program("touch");
        lab.program("touch_then_exec");
        let script = "bin/touch_then_exec a bin/touch b; bin/touch c | cat";
        let (out, log) = record(lab, lack, "dash").args(["-c", script]).run();

        assert_eq!(files.map(|file| log.file(&file).misses()), [11, 22, 333]);
        assert_eq!(log.note("total"), Some("exact"));
        assert_eq!(out.stderr.lines().count(), usize::from(lack != Lack::Asked));
    });
}

#[test]
fn a_daemon_is_followed_after_its_parents_have_gone() {
    every_lack(|lab, lack| {
        let cold = lab.cold_file("cold", 400 * page());
        lab.program("late_daemon");
        // `run` ends with its command, so that has to wait for the daemon's output to close.
        let script = if lab.launcher == Launcher::Run {
            "bin/late_daemon cold | cat"
        } else {
            "bin/late_daemon cold"
        };
        let (_, log) = record(lab, lack, "dash").args(["-c", script]).spawn().finish_eventually();
        assert_eq!(log.file(&cold).misses(), 400);
    });
}

#[test]
fn a_killed_child_keeps_the_misses_that_only_its_parent_counted() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 600 * page());
        lab.program("scan");
        let script = "bin/scan cold random read done; true";
        let mut shell = record(lab, Lack::Asked, "dash").args(["-c", script]).spawn();
        let child = shell.wait_for("done");
        kill(Pid::from_raw(child as i32), Signal::SIGKILL).unwrap();
        let (_, log) = shell.finish();
        assert_eq!(log.file(&cold).with("pid", child).misses(), 600);
    });
}

#[test]
fn a_scan_does_not_take_the_misses_of_a_smaller_random_file() {
    every_way(|lab| {
        let (scanned, random) = (lab.cold_file("s", 32 * MIB), lab.cold_file("r", 500 * page()));
        let launch = record(lab, Lack::Asked, lab.program("scan_and_touch"));
        let (out, log) = launch.args([&scanned, &random]).run();
        assert_eq!(log.file(&random).misses(), 500);
        assert!(log.file(&scanned).misses().abs_diff(out.value("scan_misses")) <= 5, "{log:?}");
    });
}

#[test]
fn misses_in_a_file_that_cannot_be_sampled_stay_on_the_check_row() {
    if !is_root() {
        return unsupported("it needs root, to make a file of another user's");
    }
    for launcher in [Launcher::Preload, Launcher::Run] {
        let Some(lab) = Lab::new(launcher, User::Unprivileged) else { return };
        let (own, foreign) = (lab.cold_file("own", 8 * MIB), lab.cold_file("foreign", 4 * MIB));
        std::os::unix::fs::chown(&foreign, Some(0), Some(0)).unwrap();
        let launch = record(&lab, Lack::Refused, lab.program("scan_and_touch"));
        let (out, log) = launch.args([&own, &foreign]).run();

        assert_total(&log, out.value("total"));
        assert_eq!(log.file(&foreign).misses(), 0);
        // The scanned file may be given a miss for each window of its readahead.
        assert!(log.checks().misses() * 10 >= 9 * (4 * MIB / page()), "{log:?}");
    }
}
