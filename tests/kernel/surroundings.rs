//! Few descriptors, denied calls, and the first process of a container.

use nix::sys::signal::Signal;

use crate::attach::attach;
use crate::launching::assert_one_line_naming;
use crate::support::{Lab, Launcher, Log, User, each_of, every_user, page, wait_until};

#[test]
fn a_process_with_more_threads_and_files_than_the_recorder_has_descriptors_is_followed_to_its_end()
{
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    // With two CPUs, perf fits in the first limit and not in the second.
    for limit in ["--nofile=1024", "--nofile=500"] {
        let files: Vec<_> = (0..400).map(|n| lab.cold_file(n.to_string(), page())).collect();
        let mut crowd = lab.spawn(lab.command(lab.program("crowd")).arg("400"));
        let (pid, path) =
            (crowd.wait_for("ready").to_string(), lab.path(format!("log{limit}.csv")));
        let mut command = lab.command("prlimit");
        command.arg(limit).arg(lab.faultmap_path()).args([
            "attach",
            "--interval=100ms",
            &pid,
            "-o",
        ]);
        let recorder = lab.spawn(command.arg(&path));
        wait_until("three intervals", || Log::so_far(&path).filter(|log| log.checks().len() > 2));
        crowd.resume();
        crowd.wait_for("done");
        recorder.signal(Signal::SIGINT);
        let out = recorder.wait().success();
        crowd.wait().success();

        let log = Log::read(&path);
        assert_eq!([log.note("total"), log.note("end")], [Some("exact"), Some("signal")]);
        assert!(log.misses() >= 400 && log.sum("ended") < 400, "{log:#?}");
        if log.note("perf") == Some("off") {
            assert!(out.stderr.contains("descriptors"), "{out:#?}");
        } else {
            assert!(files.iter().all(|file| log.file(file).misses() == 1), "{log:#?}");
        }
    }
}

#[test]
fn recording_inside_the_program_needs_only_one_of_close_range_and_unshare() {
    each_of(&[Launcher::InProcess], |lab| {
        let without = |calls: &[[&str; 2]]| {
            let mut launch = lab.record("touch").arg(lab.cold_file("cold", 50 * page()));
            for call in calls {
                launch = launch.under([lab.program("deny")]).under(call);
            }
            launch
        };
        for call in ["close_range", "unshare"] {
            assert_eq!(without(&[[call, "eperm"]]).run().1.file(&lab.path("cold")).misses(), 50);
        }
        for how in ["eperm", "kill"] {
            let out = without(&[["close_range", "eperm"], ["unshare", how]]).outcome().success();
            assert_one_line_naming(&out, "close_range and unshare are both denied");
        }
    });
}

#[test]
fn as_the_first_process_of_a_container_run_reaps_orphans_and_counts_their_misses() {
    let Some(lab) = Lab::new(Launcher::Run, User::Root) else { return };
    let cold = lab.cold_file("cold", 50 * page());
    lab.program("touch");
    // A zombie keeps its folder in /proc.
    let script =
        "pid=$(bin/touch cold >/dev/null & echo $!); while [ -e /proc/$pid ]; do sleep 0.01; done";
    let launch = lab.record_command("dash").args(["-c", script]);
    let (_, log) =
        launch.under(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]).run();
    assert_eq!(log.file(&cold).misses(), 50);
}

#[test]
fn the_counters_agree_on_a_process_that_ends_before_its_last_reading() {
    every_user(|lab| {
        lab.cold_file("cold", 100 * page());
        lab.cold_file("later", 200 * page());
        lab.program("scan");
        // Unprivileged perf does not see the misses of the `write`.
        let script = "bin/scan cold random a write b; bin/touch later";
        lab.program("touch");
        let mut shell =
            lab.spawn(lab.command("dash").args(["-c", &format!("echo shell=$$; {script}")]));
        shell.wait_for("a");
        let (recorder, log) = attach(lab, shell.wait_for("shell"), &[]);
        shell.resume();
        wait_until("the misses of the write", || {
            Log::so_far(&log).filter(|log| log.misses() >= 100)
        });
        recorder.signal(Signal::SIGSTOP);
        shell.wait().success();
        recorder.signal(Signal::SIGCONT);
        let out = recorder.wait().success();

        let log = Log::read(&log);
        assert!(log.misses() >= 300 && log.note("total") == Some("partial"), "{log:#?}");
        assert!(out.stderr.contains("Counters agree"), "{out:#?}");
    });
}
