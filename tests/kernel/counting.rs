//! Each miss is on its own file and process, and all of them add up to the kernel's count.

use crate::support::{Launcher, Log, MIB, Outcome, User, every_host, every_way, evict, page};

/// Requires that the log accounts for exactly what the program's `getrusage` saw.
#[track_caller]
fn assert_total(out: &Outcome, log: &Log) {
    assert_eq!(log.misses() + log.misses_before(), out.value("total"), "{log:#?}");
    assert_eq!(log.note("total"), Some("exact"));
}

#[test]
fn each_cold_page_is_one_miss_and_a_warm_file_has_none() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", 300 * page());
        let warm = lab.warm_file("warm", 300 * page());
        let (out, log) = lab.record("touch").args([&cold, &warm]).run();

        assert_eq!(log.file(&cold).misses(), 300);
        assert_eq!(log.file(&warm).latest("misses"), Some(0), "a measured zero, not a gap");
        assert_eq!(log.file(&warm).misses(), 0);
        assert_total(&out, &log);
        for row in log.file(&cold).iter() {
            assert_eq!([row.text("kind"), row.text("process")], ["file", "touch"]);
            assert_eq!(row.text("method"), "exact");
            assert_eq!(row.number("pid"), Some(out.value("pid")));
            assert_eq!(row.number("address"), Some(out.values("address")[0]));
            assert_eq!([row.number("offset"), row.number("size")], [Some(0), Some(300 * page())]);
        }
    });
}

#[test]
fn the_check_rows_show_both_counters_and_the_bytes_read() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", 300 * page());
        let (out, log) = lab.record("touch").arg(&cold).run();

        let (checks, recorded) = (log.checks(), out.value("total") - log.misses_before());
        assert_eq!(checks.sum("task_misses"), recorded);
        assert!((300..=recorded).contains(&checks.sum("counter_misses")), "{checks:#?}");
        assert!(checks.sum("read_bytes") >= 300 * page(), "{checks:#?}");
        assert_eq!(checks.sum("lost"), 0);
    });
}

#[test]
fn eight_threads_lose_no_miss() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", 800 * page());
        let warm = lab.warm_file("warm", 800 * page());
        let (out, log) = lab.record("threads").args([&cold, &warm]).run();

        assert_eq!(log.file(&cold).misses(), 800);
        assert_eq!(log.file(&cold).with("pid", out.value("pid")).misses(), 800);
        assert_eq!(log.file(&warm).misses(), 0);
        assert_total(&out, &log);
    });
}

#[test]
fn forked_workers_miss_under_their_own_pids() {
    every_way(|lab| {
        let cold = lab.held_cold_file("cold", 305 * page());
        let warm = lab.warm_file("warm", 305 * page());
        let shares = [30, 60, 90, 120];
        let launch = lab.record("workers").args([&cold, &warm]);
        let (out, log) = launch.args(shares.map(|pages| pages.to_string())).run();

        let misses_of = |pid| log.file(&cold).with("pid", pid).misses();
        assert_eq!(out.values("worker").into_iter().map(misses_of).collect::<Vec<_>>(), shares);
        assert_eq!(misses_of(out.value("pid")), 5);
        assert_eq!(log.file(&warm).misses(), 0);
        assert_eq!(log.file(&cold).sum("loaded"), 305 * page(), "a page is loaded on one row");
        assert_total(&out, &log);
    });
}

#[test]
fn a_process_is_followed_across_exec() {
    every_way(|lab| {
        let first = lab.cold_file("first", 40 * page());
        let second = lab.cold_file("second", 70 * page());
        let launch = lab.record("touch_then_exec").args([&first, &lab.program("touch"), &second]);
        let (out, log) = launch.run();

        let process = log.with("pid", out.value("pid"));
        assert_eq!(process.file(&first).misses(), 40);
        assert_eq!(process.file(&first).sum("ended"), 1, "exec unmaps everything");
        assert_eq!(process.file(&second).with("process", "touch").misses(), 70);
        assert_total(&out, &log);
    });
}

#[test]
fn misses_from_before_the_recording_are_on_no_row() {
    every_way(|lab| {
        let earlier = lab.cold_file("earlier", 500 * page());
        let cold = lab.cold_file("cold", 20 * page());
        let launch = lab.record("touch").under([&lab.program("touch_then_exec"), &earlier]);
        let (out, log) = launch.arg(&cold).run();

        assert_eq!(log.file(&cold).misses(), 20);
        assert!(log.misses() < 500, "{log:#?}");
        // A preloaded program is the process that missed earlier; under `run` it is a new one.
        assert_eq!(log.misses_before() >= 500, lab.launcher == Launcher::Preload);
        assert_total(&out, &log);
    });
}

#[test]
fn a_cold_executable_and_a_cold_launcher_leave_the_total_exact() {
    every_way(|lab| {
        let launcher = lab.path("bin/faultmap");
        lab.spawn(lab.command("cp").arg(lab.faultmap_path()).arg("copy")).wait().success();
        std::fs::rename(lab.path("copy"), &launcher).unwrap();
        let program = lab.build("touch", "cold-touch", &[]);
        let cold = lab.cold_file("cold", 20 * page());
        evict(&launcher);
        evict(&program);
        let (out, log) = lab.record_command(&program).arg(&cold).run();

        assert_eq!(log.file(&cold).misses(), 20);
        assert!(log.file(&launcher).is_empty(), "{log:#?}");
        assert_total(&out, &log);
    });
}

#[test]
fn misses_inside_a_system_call_are_unplaced_unless_perf_may_see_the_kernel() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", 2 * MIB);
        let (out, log) = lab.record("scan").arg(&cold).args(["random", "write"]).run();

        let pages = 2 * MIB / page();
        assert!(out.value("misses") >= pages);
        assert_total(&out, &log);
        if lab.user == User::Root {
            assert_eq!(log.note("perf"), Some("all"));
        }
        if log.note("perf") == Some("all") {
            assert_eq!(log.file(&cold).misses(), pages);
        } else {
            assert_eq!(log.file(&cold).misses(), 0);
            assert!(log.checks().misses() >= pages, "{log:#?}");
        }
    });
}
