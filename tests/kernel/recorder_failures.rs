//! A recorder that is killed, stopped or outrun holds nobody up, and its log stays true.

use std::fs::File;

use nix::sys::signal::Signal;

use crate::support::{Launcher, Log, Recorder, Row, every_way, page, wait_until};

#[test]
fn a_killed_recorder_leaves_the_program_running_and_the_log_readable() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 50 * page());
        let launch = lab.record("act").option("interval", "20ms");
        let steps = "map cold read await read churn 20000 await survived";
        let mut act = launch.args(steps.split(' ')).spawn();
        let recorder = Recorder::of(&mut act);
        act.wait_for_log("the misses", |log| log.file(&cold).misses() == 50);
        recorder.signal(Signal::SIGKILL);
        recorder.wait_until_gone();

        // Under `run` the test's child is dead now, so only the output tells of the program.
        act.send(b"\n\n");
        wait_until("the program's end", || act.printed("total"));
        let report = lab.faultmap(["report", "--format", "csv", act.log.to_str().unwrap()]);
        assert!(report.success().stdout.contains(&format!("{},50,", cold.display())));
        let log = Log::so_far(&act.log).unwrap();
        assert_eq!((log.note("total"), log.note("end")), (None, None));
        assert_eq!(act.outcome().status.success(), lab.launcher == Launcher::Preload);
    });
}

#[test]
fn a_program_ends_while_its_recorder_is_stopped_and_the_log_completes_later() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 50 * page());
        let mut act = lab.record("act").args("await pid map cold read".split(' ')).spawn();
        let mut recorder = Recorder::of(&mut act);
        let pid = act.wait_for("pid");
        recorder.stop();
        act.resume();
        Recorder::numbered(pid).wait_until_gone();
        recorder.resume();

        let (out, log) = act.finish_eventually();
        assert_eq!(log.file(&cold).misses(), 50);
        assert_eq!(log.misses() + log.misses_before(), out.success().value("total"));
        assert_eq!(log.note("total"), Some("exact"));
    });
}

fn overflow(ring: &str) {
    every_way(|lab| {
        let (old, new) = (lab.cold_file("old", 64 * page()), lab.cold_file("new", 64 * page()));
        // A miss on a hole needs no disk. A ring holds at most 13,107 samples.
        let holes = lab.write("holes", "");
        File::options().write(true).open(&holes).unwrap().set_len(16_000 * page()).unwrap();
        let launch = lab.record("overflow").option("interval", "50ms");
        let mut program = launch.args([ring, "old", "new", "holes"]).spawn();
        let mut recorder = Recorder::of(&mut program);
        program.wait_for_log("the first file", |log| !log.file(&old).is_empty());
        recorder.stop();
        program.resume();
        program.wait_for("flooded");
        recorder.resume();
        // The look that ends the old file may have begun before the loss was over, and then another follows.
        program.wait_for_log("a fresh look", |log| {
            let ended = log.file(&old).with("ended", 1);
            let since = |end: &Row| {
                log.checks().filter(|check| check.time() > end.time()).numbers("task_misses").len()
            };
            ended.first().is_some_and(|end| since(end) >= 10)
        });

        let (out, log) = program.finish();
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        assert_eq!(log.note("total"), Some("exact"));
        assert!(log.checks().sum("lost") > 0);
        assert_eq!(log.file(&old).misses(), 0, "{log:#?}");
        // The second half was read once the recorder had found the file again.
        assert!((32..=64).contains(&log.file(&new).misses()), "{log:#?}");
        let missing = 64 - log.file(&new).misses();
        assert!(log.checks().misses() >= missing);
        assert!(!log.with("method", "lower_bound").is_empty(), "{log:#?}");
        for check in log.checks().filter(|row| row.number("lost") > Some(0)).iter() {
            let rows = log.filter(|row| row.is_region() && row.time() == check.time());
            assert!(rows.with("method", "exact").is_empty(), "{log:#?}");
        }
    });
}

#[test]
fn a_full_perf_ring_keeps_the_total_and_blames_no_wrong_file() {
    overflow("perf");
}

#[test]
fn a_full_hook_ring_keeps_the_total_and_blames_no_wrong_file() {
    overflow("hooks");
}

#[test]
fn a_program_that_scribbles_on_the_shared_memory_still_gets_a_whole_log() {
    every_way(|lab| {
        for (seed, flags) in [("1", &[][..]), ("2", &["no-perf"]), ("3", &["touches"])] {
            let cold = lab.cold_file("cold", 30 * page());
            let launch = lab.record("scribble").option("interval", "20ms").args([seed, "cold"]);
            let launch = launch.flags(flags);
            let (out, log) = launch.spawn().finish_eventually();
            let sum = log.misses() + log.misses_before();
            assert_eq!(sum, out.success().value("total"), "{log:#?}");
            assert!(log.file(&cold).misses() <= 30);
        }
    });
}
