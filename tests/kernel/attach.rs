//! `faultmap attach` follows a process that already runs.

use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::support::{Lab, Launcher, Log, Process, User, every_user, page, wait_until};

/// The pages that `turnover.c` touches: in all, and in each of its two children.
const PAGES: u64 = 1100;
const CHILD_PAGES: u64 = 50;

/// Returns once the recording is under way.
pub fn attach(lab: &Lab, pid: u64, flags: &[&str]) -> (Process, PathBuf) {
    let log = lab.path("attached.csv");
    let mut command = lab.command(lab.faultmap_path());
    command.args(["attach", "--interval=100ms", "-o"]).arg(&log).arg(pid.to_string()).args(flags);
    let recorder = lab.spawn(&mut command);
    wait_until("the first interval", || {
        Log::so_far(&log).filter(|log| log.note("format").is_some())
    });
    (recorder, log)
}

/// Has `turnover` do its work while it is recorded.
fn record_work(lab: &Lab, server: &mut Process, pid: u64, file: &Path) -> Log {
    let (recorder, log) = attach(lab, pid, &[]);
    // What comes before the first sample does not count as loaded.
    wait_until("a sample", || Log::so_far(&log)?.file(file).latest("resident"));
    server.resume();
    server.wait_for("done");
    recorder.signal(Signal::SIGINT);
    recorder.wait().success();
    Log::read(&log)
}

#[test]
fn threads_that_come_and_go_and_children_are_each_counted_once() {
    every_user(|lab| {
        let file = lab.held_cold_file("data", PAGES * page());
        let mut server = lab.spawn(lab.command(lab.program("turnover")).arg(&file));
        let pid = server.wait_for("ready");
        let log = record_work(lab, &mut server, pid, &file);

        let rows = log.file(&file);
        assert_eq!(rows.with("pid", pid).misses(), PAGES - 2 * CHILD_PAGES, "{log:#?}");
        for child in ["old_child", "new_child"] {
            assert_eq!(rows.with("pid", server.wait_for(child)).misses(), CHILD_PAGES);
        }
        assert_eq!(rows.sum("loaded"), PAGES * page());
        assert_eq!(log.misses(), log.checks().sum("task_misses"));
        assert_eq!([log.note("total"), log.note("end")], [Some("exact"), Some("signal")]);
        server.wait().success();
    });
}

#[test]
fn a_process_in_other_mount_and_pid_namespaces_has_its_own_paths_and_their_residency() {
    let Some(lab) = Lab::new(Launcher::Run, User::Root) else { return };
    std::fs::create_dir(lab.path("outside")).unwrap();
    std::fs::create_dir(lab.path("inside")).unwrap();
    lab.held_cold_file("outside/data", PAGES * page());
    // What the program's path names for us is another file.
    let path_inside = lab.warm_file("inside/data", 2 * PAGES * page());
    let mut command = lab.command("unshare");
    command.args(["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"]);
    command.arg(r#"mount --bind outside inside && exec "$0" "$1""#);
    let mut server = lab.spawn(command.arg(lab.program("turnover")).arg(&path_inside));
    assert_eq!(server.wait_for("ready"), 1);
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", server.pid()));
    let pid = children.unwrap().trim().parse().unwrap();
    let log = record_work(&lab, &mut server, pid, &path_inside);

    let rows = log.file(&path_inside);
    assert_eq!((rows.misses(), rows.sum("loaded")), (PAGES, PAGES * page()), "{log:#?}");
}

#[test]
fn a_recording_ends_after_its_duration_or_with_the_process() {
    for (flags, end) in [(["--duration=300ms"], "duration"), (["--quiet"], "exit")] {
        every_user(|lab| {
            let mut cat = lab.spawn(lab.command("sh").args(["-c", "echo ready=$$; exec cat"]));
            let (recorder, log) = attach(lab, cat.wait_for("ready"), &flags);
            if end == "exit" {
                cat.wait().success();
            }
            recorder.wait().success();
            assert_eq!(Log::read(&log).note("end"), Some(end));
        });
    }
}

#[test]
fn what_cannot_be_attached_to_is_refused_with_the_cause_and_without_a_log() {
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    let mut server =
        lab.spawn(lab.command(lab.program("turnover")).arg(lab.warm_file("data", PAGES * page())));
    let pid = server.wait_for("ready");
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let thread =
        threads.map(|entry| entry.unwrap().file_name().into_string().unwrap()).nth(1).unwrap();
    let mut cases =
        vec![("4194304", "no such process".into()), (&*thread, format!("its process, {pid}"))];
    let roots = std::process::id().to_string();
    if crate::support::is_root() {
        cases.push((&roots, "run this as root".into()));
    }
    for (target, cause) in cases {
        let out = lab.faultmap(["attach", "-o", "refused.csv", target]).code(1);
        assert!(out.stderr.contains(&cause), "{out:#?}");
        assert!(!lab.path(Path::new("refused.csv")).exists());
    }
}

#[test]
fn it_says_so_and_is_not_killed_when_a_filter_kills_for_a_call_that_it_needs() {
    every_user(|lab| {
        let file = lab.cold_file("data", PAGES * page());
        let mut server = lab.spawn(lab.command(lab.program("turnover")).arg(&file));
        let pid = server.wait_for("ready").to_string();
        for call in ["madvise", "eventfd2", "futex", "statx"] {
            let mut command = lab.command(lab.program("hazards/kill_for"));
            command.arg(call).arg(lab.faultmap_path()).args(["attach", "--duration=1s", &pid]);
            let out = lab.spawn(&mut command).wait().code(1);
            assert!(out.stderr.contains("seccomp"), "{call}: {}", out.stderr);
        }
    });
}

#[test]
fn without_privilege_a_cgroup_or_the_host_is_refused_with_what_it_needs_and_the_alternative() {
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    for scope in ["--all", "--unit=db", "--cgroup=/"] {
        let out = lab.faultmap(["attach", scope, "-o", "log.csv"]).code(1);
        let words = ["root", "CAP_PERFMON", "faultmap attach PID"];
        assert!(words.iter().all(|word| out.stderr.contains(word)), "{out:#?}");
        assert!(!lab.path("log.csv").exists());
    }
    for usage in
        ["", "--all 1", "--all --unit=db", "--all --no-perf", "--all --touches", "--unit=a/b"]
    {
        lab.faultmap(["attach"].into_iter().chain(usage.split_whitespace())).code(2);
    }
}
