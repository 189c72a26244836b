//! `faultmap attach`: the command is the recorder of a process that already runs.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::engine::start::{self, Setup, Subject};
use crate::engine::{Config, Error};
use crate::observe::perf::Reach;
use crate::observe::procfs::Procfs;
use crate::sys::pidfd;
use crate::sys::sandbox::Survivable;
use crate::types::Pid;
use crate::types::failed_to;

/// Records a process and its descendants until they have ended, `duration` has passed, or a signal
/// asks us to stop. `started` gets the log's path and a warning, if any. Returns the log's path.
pub fn attach(
    config: &Config,
    pid: u32,
    duration: Option<Duration>,
    started: impl FnOnce(&Path, Option<&str>),
) -> Result<PathBuf, Error> {
    let procfs = start::procfs()?;
    check_target(procfs, pid)
        .map_err(|why| failed_to(format!("attach to {pid}"))(std::io::Error::other(why)))?;
    let survivable = Survivable::find();
    start::claim_process();
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    (signals | Signal::SIGXFSZ).thread_block().map_err(failed_to("block signals"))?;
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK)
        .map_err(failed_to("receive signals"))?;
    let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::empty())
        .map_err(failed_to("make a timer"))?;

    let setup = Setup::new(config, Subject { procfs, survivable, pid, reach: Reach::Tree })?;
    let path = setup.log_path();
    let (mut engine, warning) = setup.start()?;
    if let Some(duration) = duration {
        // A time of 0 would disarm it.
        let once = Expiration::OneShot(duration.max(Duration::from_nanos(1)).into());
        timer.set(once, TimerSetTimeFlags::empty()).map_err(failed_to("set a timer"))?;
    }
    started(&path, warning.as_deref());

    let mut pidfd = survivable.pidfd.then(|| pidfd::open(pid).ok()).flatten();
    let reason = loop {
        engine.step(
            &[signals.as_fd(), timer.as_fd()]
                .into_iter()
                .chain(pidfd.iter().map(AsFd::as_fd))
                .collect::<Vec<_>>(),
        );
        if matches!(signals.read_signal(), Ok(Some(_))) {
            break "signal";
        }
        if duration.is_some() && timer.get() == Ok(None) {
            break "duration";
        }
        if pidfd.as_ref().map_or_else(|| !procfs.is_running(pid), pidfd::has_ended) {
            if pidfd.take().is_some() {
                // Its parent may not have reaped it yet, and then its last totals can still be read.
                engine.intake.census.read();
            }
            if !engine.others_run() {
                break "exit";
            }
        }
    };
    engine.finish(reason).map(|_| path)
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
