//! However the program and its children end, the log completes and says whether it is exact.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::ExitStatusExt;

use crate::support::{Launcher, Log, Recorder, as_root, every_way, page};

/// `total=exact` must mean the kernel's count, and `partial` no more than that.
#[track_caller]
fn assert_honest(log: &Log, kernel_count: u64) {
    let sum = log.misses() + log.misses_before();
    let is_honest =
        sum == kernel_count || sum < kernel_count && log.note("total") == Some("partial");
    assert!(is_honest, "the kernel counted {kernel_count}, and the log {sum}: {log:#?}");
}

#[test]
fn a_sudden_end_leaves_a_whole_log_and_nothing_else() {
    let ends = [("kill", 9), ("crash", 11), ("abort", 6), ("_exit", 5 << 8)];
    every_way(|lab| {
        for (end, status) in ends {
            let cold = lab.cold_file("cold", 300 * page());
            let launch = lab.record("act").log_to("log.csv").env("TMPDIR", lab.folder());
            let (out, log) = launch.args(["map", "cold", "read", end]).spawn().finish_eventually();
            assert_eq!(out.status.into_raw(), status, "{out:?}");
            assert_eq!(log.file(&cold).misses(), 300, "{end}: {log:#?}");
            assert_honest(&log, out.value("total"));
            if lab.launcher == Launcher::Run || end == "_exit" {
                assert_eq!(log.note("total"), Some("exact"), "{end}");
            }
            Recorder::numbered(out.value("recorder")).wait_until_gone();
            for entry in fs::read_dir(lab.folder()).unwrap() {
                let name = entry.unwrap().file_name();
                let expected = ["bin", "streams", "cache", "cold", "log.csv"];
                assert!(expected.iter().any(|known| name == *known), "{name:?} is left");
            }
        }
    });
}

#[test]
fn without_perf_a_killed_programs_total_is_exact_or_says_that_it_is_not() {
    every_way(|lab| {
        lab.cold_file("cold", 300 * page());
        let act = lab.record("act").flag("no-perf").args(["map", "cold", "read", "kill"]);
        let (out, log) = act.spawn().finish_eventually();
        assert_honest(&log, out.value("total"));
        Recorder::numbered(out.value("recorder")).wait_until_gone();
    });
}

fn killed_child(fate: &str, flags: &[&str]) {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 40 * page());
        lab.cold_file("other", 200 * page());
        let launch = lab.record("family").flags(flags);
        let (out, log) = launch.args([fate, "cold", "other"]).spawn().finish_eventually();
        assert_honest(&log, out.success().values("own").iter().sum());
        if flags.is_empty() {
            assert_eq!(log.file(&cold).misses(), 40);
        }
    });
}

#[test]
fn a_killed_child_that_is_waited_for_keeps_the_total_exact() {
    every_way(|lab| {
        lab.program("act");
        let cases: [(&[&str], _); 2] = [
            (&[], "bin/act map a read kill; bin/act map b read kill"),
            (&["no-perf"], "bin/act map a read kill"),
        ];
        for (flags, script) in cases {
            let (a, b) = (lab.cold_file("a", 30 * page()), lab.cold_file("b", 50 * page()));
            let shell = lab.record_command("dash").args(["-c", &format!("{script}; exit 0")]);
            let (out, log) = shell.flags(flags).run();
            assert!(log.misses() >= out.values("total").iter().sum(), "{log:#?}");
            assert_eq!(log.note("total"), Some("exact"), "{log:#?}");
            if flags.is_empty() {
                assert_eq!([log.file(&a).misses(), log.file(&b).misses()], [30, 50]);
            }
        }
    });
}

#[test]
fn whatever_becomes_of_a_killed_child_no_wrong_total_is_called_exact() {
    for fate in ["waited", "abandoned", "orphaned", "ignored", "nocldwait"] {
        println!("{fate}");
        killed_child(fate, &[]);
        killed_child(fate, &["no-perf"]);
    }
}

#[test]
fn a_program_in_a_pid_namespace_of_its_own_is_counted_once() {
    as_root(|lab| {
        let cold = lab.cold_file("cold", 60 * page());
        let unshare = lab.record_command("unshare").args(["--pid", "--fork", "--mount-proc"]);
        let (out, log) = unshare.arg(lab.program("touch")).arg(&cold).run();
        assert_eq!((out.value("pid"), log.file(&cold).misses()), (1, 60));
        assert_eq!(log.note("total"), Some("exact"));
    });
}

#[test]
fn a_setuid_program_that_perf_may_not_follow_is_named_and_its_misses_are_unplaced() {
    as_root(|lab| {
        let cold = lab.cold_file("cold", 600 * page());
        let program = lab.build("act", "setuid", &[]);
        chown(&program, Some(65534), None).unwrap();
        fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
        let launch = lab.record_command("env").option("interval", "20ms").arg(&program);
        let mut act = launch.args(["map", "cold", "read", "await", "pid"]).spawn();
        let pid = act.wait_for("pid");
        act.wait_for_log("its misses", |log| log.checks().misses() >= 600);
        act.wait_for_log("its file", |log| !log.file(&cold).is_empty());

        let (out, log) = act.finish_eventually();
        assert_honest(&log, out.value("total"));
        assert!(log.file(&cold).with("method", "exact").is_empty(), "{log:#?}");
        let warning = log.note("warning").unwrap();
        assert!(warning.contains(&format!("process {pid} ")), "{warning}");
    });
}
