//! Where perf is denied or turned off: exact totals, and estimates only where there is evidence.

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::launching::assert_one_line_naming;
use crate::support::{
    Lab, Launch, Launcher, Log, MIB, User, each_of, every_user, every_way, is_root, page,
    unsupported, wait_until,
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
        let (large, small) =
            (lab.held_cold_file("l", 700 * page()), lab.held_cold_file("s", 30 * page()));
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
        let (cold, hot) = (lab.held_cold_file("c", 600 * page()), lab.warm_file("h", 600 * page()));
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
        let files =
            [("a", 11), ("b", 22), ("c", 333)].map(|(f, n)| lab.held_cold_file(f, n * page()));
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
        let cold = lab.held_cold_file("cold", 400 * page());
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
        let cold = lab.held_cold_file("cold", 600 * page());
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
        let (scanned, random) =
            (lab.held_cold_file("s", 32 * MIB), lab.held_cold_file("r", 500 * page()));
        let launch = record(lab, Lack::Asked, lab.program("scan_and_touch"));
        let (out, log) = launch.args([&scanned, &random]).run();
        // By its share of the pages it would get 30. A sample in mid-scan can find part of a window
        // of readahead, and take each of those pages for a miss.
        let placed = log.file(&random).misses();
        assert!((400..=500).contains(&placed), "{log:#?}");
        let both = placed + log.file(&scanned).misses();
        assert!(both.abs_diff(500 + out.value("scan_misses")) <= 5, "{log:#?}");
    });
}

#[test]
fn misses_in_a_file_of_another_users_are_placed_by_the_page_tables() {
    if !is_root() {
        return unsupported("it needs root, to make a file of another user's");
    }
    for launcher in [Launcher::Preload, Launcher::Run] {
        let Some(lab) = Lab::new(launcher, User::Unprivileged) else { return };
        let files = [("own", 300), ("foreign", 1024)].map(|(f, n)| lab.cold_file(f, n * page()));
        std::os::unix::fs::chown(&files[1], Some(0), Some(0)).unwrap();
        let steps =
            "map own await paused read map foreign await paused read await paused".split(' ');
        let launch = lab.record("act").flag("no-perf").option("interval", "100ms").args(steps);
        let (out, log) = launch.run_with_pauses();

        assert_total(&log, out.value("total"));
        // Nothing tells the misses in the program's code from those.
        assert!(log.file(&files[0]).misses().abs_diff(300) < 10, "{log:#?}");
        assert!(log.file(&files[1]).misses().abs_diff(1024) < 20, "{log:#?}");
    }
}

/// Requires that each file has got its misses, but for 5% of all.
#[track_caller]
fn assert_placed(log: &Log, expected: &[(&Path, u64)]) {
    let right: u64 =
        expected.iter().map(|(file, misses)| log.file(file).misses().min(*misses)).sum();
    let all: u64 = expected.iter().map(|(_, misses)| misses).sum();
    assert!(right * 100 >= all * 95, "{right} of {all}: {:#?}", log.filter(|row| row.misses() > 0));
}

/// Records 16,000 and 4,000 misses at random pages of two files that are all hole.
fn scatter_over_two(lab: &Lab, bytes: u64, interval: &str) -> Log {
    let files = ["a", "b"].map(|name| lab.write(name, ""));
    for file in &files {
        File::options().write(true).open(file).unwrap().set_len(bytes).unwrap();
    }
    let launch = lab.record("two_files").flag("no-perf").option("interval", interval);
    let (out, log) = launch.args(&files).args(["4000", "4"]).run();
    assert_total(&log, out.value("total"));
    assert_placed(&log, &[(&files[0], out.value("first")), (&files[1], out.value("second"))]);
    log
}

#[test]
fn intervals_without_a_sample_of_their_own_get_their_misses_placed_and_keep_their_totals() {
    each_of(&[Launcher::Preload], |lab| {
        let log = scatter_over_two(lab, 768 * MIB, "10ms");
        let rows = log.file(&lab.path("a")).filter(|row| row.misses() > 0);
        assert!(rows.numbers("resident").len() < rows.len(), "no sample was skipped: {rows:#?}");
        for check in log.checks().iter() {
            let interval = log.filter(|row| row.time() == check.time());
            assert_eq!(interval.misses(), check.number("task_misses").unwrap_or(0));
        }
    });
}

#[test]
fn files_that_are_too_large_to_sample_in_an_interval_are_surveyed() {
    each_of(&[Launcher::Preload], |lab| drop(scatter_over_two(lab, 16 << 30, "1s")));
}

#[test]
fn attach_places_the_misses_of_files_that_are_mapped_read_and_unmapped_within_one_interval() {
    every_user(|lab| {
        let files =
            [("a", 900), ("b", 300)].map(|(name, pages)| lab.held_cold_file(name, pages * page()));
        let steps = "map old await ready map a await a read await a2 unmap map b await b read await b2 unmap await end";
        let old = lab.warm_file("old", page());
        let mut program = lab.spawn(lab.command(lab.program("act")).args(steps.split(' ')));
        let (pid, log) = (program.wait_for("ready"), lab.path("log.csv"));
        let mut attach = lab.command(lab.faultmap_path());
        attach.args(["attach", "--no-perf", "--interval=24h", &pid.to_string(), "-o"]).arg(&log);
        let recorder = lab.spawn(&mut attach);
        wait_until("the recorder", || has_open(recorder.pid(), &old).then_some(()));
        for (file, key) in files.iter().zip(["a", "b"]) {
            program.resume();
            program.wait_for(key);
            wait_until("the file to be opened", || has_open(recorder.pid(), file).then_some(()));
            program.resume();
            program.wait_for(&format!("{key}2"));
        }
        program.resume();
        program.wait_for("end");
        recorder.signal(Signal::SIGINT);
        recorder.wait().success();
        program.wait().success();
        assert_placed(&Log::read(&log), &[(&files[0], 900), (&files[1], 300)]);
    });
}

fn has_open(pid: u32, file: &Path) -> bool {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    descriptors.filter_map(|entry| entry.path().read_link().ok()).any(|target| target == file)
}
