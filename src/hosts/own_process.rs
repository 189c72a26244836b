//! What the hosts share whose process does nothing but record.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::engine::{Engine, Error, Platform};
use crate::observe::procfs::Procfs;
use crate::sys::own_process::keep_heap_small;
use crate::sys::{descriptors, pidfd};
use crate::types::{Pid, failed_to};

/// Changes the settings of the whole process to suit a recorder.
pub(super) fn tune() {
    descriptors::raise_limit();
    keep_heap_small();
}

/// Has these signals come through a descriptor. A log that grows past `ulimit -f` is to be an error,
/// so `SIGXFSZ` is blocked too.
pub(super) fn receive_signals(signals: SigSet) -> Result<SignalFd, Error> {
    for blocked in [signals, Signal::SIGXFSZ.into()] {
        blocked.thread_block().map_err(failed_to("block signals"))?;
    }
    SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK).map_err(failed_to("receive signals"))
}

/// Watches for the end of a process that is not our child.
pub(super) struct ExitWatch {
    procfs: Procfs,
    pid: Pid,
    pidfd: Option<OwnedFd>,
    has_ended: bool,
}

impl ExitWatch {
    pub fn new(platform: Platform, pid: Pid) -> Self {
        let pidfd = if platform.survivable().pidfd { pidfd::open(pid).ok() } else { None };
        Self { procfs: platform.procfs(), pid, pidfd, has_ended: false }
    }

    /// Becomes readable when the process ends.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// Whether it has ended or is in its exit handler. The engine then reads its last totals, once.
    pub fn has_ended(&mut self, engine: &mut Engine) -> bool {
        if !self.has_ended && (engine.first_is_exiting() || !self.is_running()) {
            (self.has_ended, self.pidfd) = (true, None);
            engine.read_processes();
        }
        self.has_ended
    }

    fn is_running(&self) -> bool {
        match &self.pidfd {
            Some(pidfd) => !pidfd::has_ended(pidfd),
            None => self.procfs.is_running(self.pid),
        }
    }
}
