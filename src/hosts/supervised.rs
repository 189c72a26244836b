//! Standing between a program and whoever started it: passing signals and notifications on,
//! and reaping orphans.

use std::os::fd::{AsFd, BorrowedFd};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid as NixPid, getpgid, getpid, getsid};

use super::notify::NotifyRelay;
use crate::sys::launch::{self, Ended};
use crate::types::Pid;

/// What a supervisor or a person may send to what they take to be the program.
/// `SIGKILL` cannot be passed on, so it ends only the recorder.
const FORWARDED: [Signal; 14] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGWINCH,
    Signal::SIGABRT,
    Signal::SIGPWR,
    Signal::SIGURG,
    Signal::SIGIO,
    Signal::SIGPROF,
    Signal::SIGVTALRM,
];

/// Our child, the program.
pub(super) struct Supervised {
    pid: Pid,
    signals: SignalFd,
    relay: Option<NotifyRelay>,
}

impl Supervised {
    /// Those that [`Self::new`] has to be given.
    pub fn signals() -> SigSet {
        launch::with_real_time(FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect())
    }

    pub fn new(pid: Pid, signals: SignalFd, relay: Option<NotifyRelay>) -> Self {
        Self { pid, signals, relay }
    }

    /// One becomes readable when [`Self::wait`] has work.
    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.relay.iter().map(NotifyRelay::fd).chain([self.signals.as_fd()]).collect()
    }

    /// Passes signals on until the program has ended, and leaves it unreaped.
    ///
    /// A container's first process also gets all orphans. `meanwhile` is shown each before it is reaped,
    /// and with `None` it sleeps until one of [`Self::fds`] is readable at the latest.
    pub fn wait(&self, mut meanwhile: impl FnMut(Option<&Ended>)) -> Ended {
        loop {
            self.forward();
            let ended = launch::peek_ended();
            if let Some(relay) = &self.relay {
                relay.relay(self.pid);
            }
            match ended {
                Some(ended) if ended.pid == self.pid => return ended,
                Some(orphan) => {
                    meanwhile(Some(&orphan));
                    launch::reap(orphan.pid);
                }
                None => meanwhile(None),
            }
        }
    }

    pub fn wait_idly(&self) -> Ended {
        self.wait(|orphan| {
            if orphan.is_none() {
                let readable = |fd| PollFd::new(fd, PollFlags::POLLIN);
                let _ =
                    ppoll(&mut Vec::from_iter(self.fds().into_iter().map(readable)), None, None);
            }
        })
    }

    fn forward(&self) {
        while let Ok(Some(info)) = self.signals.read_signal() {
            let signal = info.ssi_signo as i32;
            // The terminal signals the whole process group, but hangs up only on a session's leader.
            // A `kill` of the group looks like one of us alone, so the child can get that signal twice.
            let has_reached_child = info.ssi_code == libc::SI_KERNEL
                && signal != libc::SIGALRM
                && !(signal == libc::SIGHUP && getsid(None) == Ok(getpid()))
                && getpgid(Some(NixPid::from_raw(self.pid as i32))) == getpgid(None);
            // What the child sends to its group or its parent is not meant to come back.
            if signal != libc::SIGCHLD && !has_reached_child && info.ssi_pid != self.pid {
                launch::send(self.pid, signal);
            }
        }
    }
}
