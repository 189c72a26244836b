//! `faultmap attach`: the command is the recorder of a process that already runs, of a cgroup or
//! of the host.

use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::own_process::{self, ExitWatch};
use crate::engine::{
    Config, Error, HostOptions, OpenedRecording, Placement, Platform, StartedRecording,
};
use crate::observe::perf::Reach;
use crate::observe::procfs::Procfs;
use crate::output::whereabouts::LogWhereabouts;
use crate::types::{Pid, Scope, failed_to};

pub enum AttachTarget {
    /// With its descendants.
    Process(Pid),
    Scope(Scope),
}

/// Records until a process and its descendants have ended, `duration` has passed, or a signal asks us
/// to stop. `started` gets the log's path and a warning, if any.
pub fn attach(
    config: &Config,
    target: AttachTarget,
    duration: Option<Duration>,
    started: impl FnOnce(&Path, Option<&str>),
) -> Result<LogWhereabouts, Error> {
    let platform = Platform::check(Placement::OwnProcess)?;
    let (platform, host) = match target {
        AttachTarget::Process(pid) => {
            check_target(platform.procfs(), pid)
                .map_err(|why| failed_to(format!("attach to {pid}"))(std::io::Error::other(why)))?;
            (platform, HostOptions::new(pid, Reach::Tree))
        }
        AttachTarget::Scope(scope) => {
            let command =
                Some([vec![b"faultmap".into(), b"attach".into()], scope.arguments()].concat());
            let host = HostOptions::new(std::process::id(), Reach::Host);
            (platform.wary(), HostOptions { scope: Some(scope), command, ..host })
        }
    };
    own_process::tune();
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    let signals = own_process::receive_signals(signals)?;
    let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::empty())
        .map_err(failed_to("make a timer"))?;

    let (pid, host) = (host.pid, HostOptions { duration, ..host });
    let StartedRecording { engine, log_path, log, warning, .. } =
        OpenedRecording::open(platform, config, host)?.start()?;
    if let Some(duration) = duration {
        // A time of 0 would disarm it.
        let once = Expiration::OneShot(duration.max(Duration::from_nanos(1)).into());
        timer.set(once, TimerSetTimeFlags::empty()).map_err(failed_to("set a timer"))?;
    }
    started(&log_path, warning.as_deref());

    // For a cgroup or the host it is our own, so the recording outlasts all others.
    let mut first = ExitWatch::new(platform, pid);
    let mut is_blind = false;
    engine.run(|engine| {
        loop {
            let fds = [signals.as_fd(), timer.as_fd()].into_iter().chain(first.fd());
            engine.step(&fds.collect::<Vec<_>>());
            if matches!(signals.read_signal(), Ok(Some(_))) {
                return "signal";
            }
            if duration.is_some() && timer.get() == Ok(None) {
                return "duration";
            }
            if first.has_ended(engine) && !engine.others_run() {
                return "exit";
            }
            is_blind = engine.is_blind();
            if is_blind {
                return "finished";
            }
        }
    })?;
    if is_blind {
        let why = std::io::Error::other("the log ends here; start another recording");
        return Err(failed_to("follow a CPU that came online")(why));
    }
    Ok(log.get())
}

fn check_target(procfs: Procfs, pid: Pid) -> Result<(), String> {
    if pid == std::process::id() || !procfs.is_running(pid) {
        return Err("no such process runs".into());
    }
    if let Some(process) = procfs.process_of(pid).filter(|process| *process != pid) {
        return Err(format!("it is a thread; attach to its process, {process}"));
    }
    match std::fs::File::open(procfs.path(pid, "maps")) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!(
            "{error}; it is another user's or not dumpable, so run this as root (in a container: with CAP_SYS_PTRACE)"
        )),
    }
}
