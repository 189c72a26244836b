//! The recorder that the preloaded library starts: a process of its own, for a whole process tree.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::engine::Engine;
use crate::engine::start::{self, Setup, Subject};
use crate::engine::{Config, Error};
use crate::observe::perf::Reach;
use crate::observe::procfs::Procfs;
use crate::protocol::address::RecorderAddress;
use crate::sys::sandbox::Survivable;
use crate::sys::{clock, pidfd};
use crate::types::{MILLISECOND, Nanos, Pid};

/// Without perf, a daemon's last fork is known only once the child has run and said so.
const LINGER: Nanos = 250 * MILLISECOND;

/// What the recorder tells the waiting program.
pub(crate) enum Answer {
    /// With a warning to print, or nothing.
    Recording(RecorderAddress, String),
    Failed(String),
}

/// Records `pid` and its descendants until all have ended. `let_go` closes inherited descriptors.
/// If `answer` is never called, the program records itself.
pub(crate) fn record(pid: Pid, let_go: impl FnOnce(), answer: impl FnOnce(Answer) -> bool) {
    let _ = nix::sys::prctl::set_name(c"faultmap");
    start::claim_process();
    let Some(procfs) =
        Procfs::new().ok().filter(|procfs| std::fs::File::open(procfs.path(pid, "maps")).is_ok())
    else {
        return;
    };
    let survivable = Survivable::find();
    outlive_intermediate(procfs, pid);
    match begin(procfs, survivable, pid, let_go) {
        Ok((engine, invitation, warning)) => {
            if answer(Answer::Recording(invitation, warning)) {
                follow(engine, survivable);
            }
        }
        Err(error) => drop(answer(Answer::Failed(error.to_string()))),
    }
}

/// The process that forked the recorder, and leads its session, must not be taken for one of the
/// program's own children. Under PID 1 it stays.
fn outlive_intermediate(procfs: Procfs, first: Pid) {
    let Ok(leader) = nix::unistd::getsid(None) else { return };
    let deadline = clock::now() + 200 * MILLISECOND;
    let is_child =
        || procfs.stat(leader.as_raw() as Pid).is_some_and(|s| s.reading.parent == first);
    while first != 1 && is_child() && clock::now() < deadline {
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

fn begin(
    procfs: Procfs,
    survivable: Survivable,
    pid: Pid,
    let_go: impl FnOnce(),
) -> Result<(Engine, RecorderAddress, String), Error> {
    let subject = Subject { procfs, survivable, pid, reach: Reach::Tree };
    let mut setup = Setup::for_shim(&Config::from_environment()?, subject)?;
    let_go();
    // So that the program's first folder can be unmounted.
    let _ = std::env::set_current_dir("/");
    let mut door = start::door(procfs)?;
    door.listen();
    let invitation = door.invitation;
    setup.door = Some(door);
    let (engine, warning) = setup.start()?;
    Ok((engine, invitation, warning.unwrap_or_default()))
}

fn follow(mut engine: Engine, survivable: Survivable) {
    let first = engine.intake.census.first;
    let mut pidfd = survivable.pidfd.then(|| pidfd::open(first).ok()).flatten();
    // All signals are blocked since before the exec.
    let signals = SignalFd::with_flags(
        &SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]),
        SfdFlags::SFD_NONBLOCK,
    )
    .ok();
    let (mut first_has_ended, mut alone_since) = (false, None);
    let reason = loop {
        engine.step(
            &pidfd
                .iter()
                .map(AsFd::as_fd)
                .chain(signals.iter().map(AsFd::as_fd))
                .collect::<Vec<_>>(),
        );
        if signals.as_ref().is_some_and(|signals| matches!(signals.read_signal(), Ok(Some(_)))) {
            break "signal";
        }
        let census = &engine.intake.census;
        let is_waiting = !first_has_ended && census.first_is_leaving;
        if !first_has_ended {
            if !is_waiting
                && pidfd
                    .as_ref()
                    .map_or_else(|| census.procfs.is_running(first), |fd| !pidfd::has_ended(fd))
            {
                continue;
            }
            (first_has_ended, pidfd) = (true, None);
            // Its parent may not have reaped it yet, and then its last totals can still be read.
            engine.intake.census.read();
        }
        let announced = engine.intake.door().map(|door| door.header().forks_announced.load(SeqCst));
        // The end of PID 1 is the end of all, and of the recorder.
        if first == 1 || !engine.others_run() {
            let since = *alone_since.get_or_insert(clock::now());
            let begun = engine.intake.door().map(|door| door.header().forks_begun.load(SeqCst));
            let knows_all = is_waiting && (first == 1 || begun == announced);
            if knows_all || engine.intake.perf.is_some() || clock::now() >= since + LINGER {
                break "exit";
            }
        } else {
            alone_since = None;
            engine.intake.door().inspect(|door| door.dismiss(None));
        }
    };
    let _ = engine.finish(reason);
}
