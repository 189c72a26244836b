//! A recording among others: other recordings, other users, and whoever sends signals.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::support::{Lab, Launcher, Log, Recorder, User, every_user, every_way, page, wait_until};

#[test]
fn two_recordings_at_once_each_get_their_own_misses() {
    every_way(|lab| {
        let files = [("a", 30), ("b", 50)].map(|(name, n)| (lab.cold_file(name, n * page()), n));
        let mut both = files.each_ref().map(|(file, _)| {
            lab.record("act").arg("map").arg(file).args(["await", "pid", "read"]).spawn()
        });
        for act in &mut both {
            act.wait_for("pid");
        }
        for act in &mut both {
            act.resume();
        }
        for (index, act) in both.into_iter().enumerate() {
            let ((own, pages), (other, _)) = (&files[index], &files[1 - index]);
            let (out, log) = act.finish();
            assert_eq!((log.file(own).misses(), log.file(other).len()), (*pages, 0));
            assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        }
    });
}

#[test]
fn a_recording_inside_another_is_whole_in_both_logs() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 30 * page());
        let inner = lab.record_command(lab.faultmap_path()).args(["run", "-o", "inner.csv", "--"]);
        let (_, outer) = inner.arg(lab.program("touch")).arg(&cold).run();
        assert_eq!(outer.file(&cold).misses(), 30);
        assert_eq!(Log::read(&lab.path("inner.csv")).file(&cold).misses(), 30);
    });
}

#[test]
fn another_user_can_neither_read_a_recording_nor_join_it_without_the_secret() {
    for launcher in [Launcher::Preload, Launcher::Run] {
        let Some(lab) = Lab::new(launcher, User::Root) else { return };
        let script = "echo $FAULTMAP_RECORDING >address; echo pid=$$; read line; exit 0";
        let mut shell = lab.record_command("dash").args(["-c", script]).spawn();
        let pid = shell.wait_for("pid");
        let address = fs::read_to_string(lab.path("address")).unwrap();
        let address = address.trim_end();
        let fields: Vec<_> = address.split(':').collect();
        let as_other = || {
            let mut command = lab.command("setpriv");
            command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
            command
        };

        let memory = format!("/proc/{}/fd/{}", fields[0], fields[1]);
        for path in [shell.log.display().to_string(), memory, format!("/proc/{pid}/environ")] {
            let out = lab.spawn(as_other().args(["head", "-c1", &path])).wait().code(1);
            assert!(out.stderr.contains("Permission denied"), "{out:?}");
        }
        let joins = |address: &str| {
            let mut cat = as_other();
            cat.arg("env").arg(format!("LD_PRELOAD={}", lab.library().display()));
            cat.arg(format!("FAULTMAP_RECORDING={address}")).args(["cat", "/proc/self/maps"]);
            let maps = lab.spawn(&mut cat).wait().success().stdout;
            maps.lines().any(|line| line.contains("memfd:faultmap") && line.contains(fields[2]))
        };
        let mut guess = fields.clone();
        guess[5] = "1";
        assert!(!joins(&guess.join(":")));
        // As a program does that has dropped its privileges.
        wait_until("the secret to work", || joins(address).then_some(()));
        assert!(shell.finish().1.with("process", "cat").is_empty());
    }
}

#[test]
fn run_forwards_signals_and_exits_as_the_program_then_does() {
    use libc::{SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGPWR, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    let usual = [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT, SIGPWR];
    let numbers = [&usual[..], &[libc::SIGWINCH, libc::SIGRTMIN() + 3, SIGTERM]].concat();
    every_user(|lab| {
        let mut program = lab.record("catch_signals").spawn();
        program.wait_for("ready");
        for number in &numbers {
            let kill = format!("kill -{number} {}", program.pid());
            lab.spawn(lab.command("dash").args(["-c", &kill])).wait().success();
            wait_until(&kill, || program.printed(&format!("signal{number}")));
        }
        let (out, log) = program.finish_eventually();
        assert_eq!(out.code(3).stdout.lines().count(), 1 + numbers.len());
        assert_eq!(log.note("exit"), Some("3"));
    });
}

#[test]
fn run_dies_of_a_forwarded_signal_that_killed_the_program_once_the_log_is_whole() {
    every_user(|lab| {
        let mut hold = lab.record("act").args(["await", "pid"]).spawn();
        let pid = hold.wait_for("pid");
        hold.signal(Signal::SIGTERM);
        Recorder::numbered(pid).wait_until_gone();
        let (out, log) = hold.finish_eventually();
        assert_eq!((out.status.signal(), log.note("signal")), (Some(15), Some("15")));
    });
}
