//! The thread that notes each fault and lets it go on.
//!
//! A waiting thread may hold any lock, the allocator's too, so the loop takes none, allocates nothing
//! and runs none of the program's code. The userfaultfd is in this thread's own descriptor table. So
//! however the thread ends, the kernel unregisters the memory and wakes every waiter.

use std::os::fd::AsFd;
use std::sync::Arc;

use crossbeam_channel::Receiver;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::SystemCalls;
use super::layout::{WRONG_KIND, refuse};
use crate::observe::registry::journal::Journal;
use crate::sys::trap::{TrappedFaults, Waiter, keep_only};
use crate::sys::{clock, thread};
use crate::types::Error;
use crate::types::failed_to;

/// So many faults in a row that cannot be resolved are no race with the program.
const MAX_RETRIES: u32 = 10_000;

/// Dropping it ends the thread, and waits until the memory is free of the trap.
pub(super) struct Handler {
    pid: u32,
    stop: Arc<EventFd>,
    /// Gives the outcome of the start, and is disconnected at the end.
    status: Option<Receiver<Result<(), Error>>>,
}

impl Handler {
    /// `note` is [`Journal::add`], unless a test wants the handler to fail.
    pub fn start(
        journal: Arc<Journal>,
        is_shared: bool,
        calls: SystemCalls,
        note: fn(&Journal, &Waiter) -> nix::Result<()>,
    ) -> Result<Self, Error> {
        let stop = EventFd::from_flags(EfdFlags::EFD_CLOEXEC).map_err(failed_to("set a trap"))?;
        let (stop, (send_status, status)) = (Arc::new(stop), crossbeam_channel::bounded(1));
        let stopped = stop.clone();
        thread::spawn("faultmap-trap", move || {
            let outcome = open(&journal, is_shared, calls, &stopped).map(|faults| {
                let mut guard = FailureGuard(&journal, Err(Errno::ENOTRECOVERABLE));
                let _ = send_status.send(Ok(()));
                guard.1 = serve(&faults, &stopped, |waiter| note(&journal, waiter));
            });
            // The last owner closes it, and that has to be in the program's table.
            drop(stopped);
            if outcome.is_err() {
                let _ = send_status.send(outcome);
            }
        })
        .map_err(failed_to("start the trap's thread"))?;
        let started = status.recv().unwrap_or(Err(Error::Stopped));
        let handler = Self { pid: std::process::id(), stop, status: Some(status) };
        started.map(|()| handler)
    }

    /// False in a forked child, where the memory is not trapped.
    pub fn is_here(&self) -> bool {
        self.pid == std::process::id()
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        let status = self.status.take();
        if !self.is_here() {
            // The event is the parent's too, and the channel's lock may have been held at the fork.
            return std::mem::forget(status);
        }
        if self.stop.write(1).is_ok()
            && let Some(status) = status
        {
            while status.recv().is_ok() {}
        }
    }
}

/// Records a failure, or a panic, before the first touch can go unseen.
struct FailureGuard<'a>(&'a Journal, nix::Result<()>);

impl Drop for FailureGuard<'_> {
    fn drop(&mut self) {
        if let Err(cause) = self.1 {
            let _ = self.0.failure.set((clock::now(), cause));
        }
    }
}

fn open(
    journal: &Journal,
    is_shared: bool,
    calls: SystemCalls,
    stop: &EventFd,
) -> Result<TrappedFaults, Error> {
    keep_only(stop.as_fd()).map_err(failed_to("give the trap descriptors of its own"))?;
    let faults = TrappedFaults::open(calls == SystemCalls::FailWithEfault, is_shared).map_err(|cause| {
        failed_to(match (cause, calls) {
            (Errno::EPERM, SystemCalls::Trapped) => {
                "trap system calls, which needs CAP_SYS_PTRACE or vm.unprivileged_userfaultfd=1 \
                 (SystemCalls::FailWithEfault needs neither)"
            }
            _ => "open a userfaultfd, which needs Linux 5.14 and no seccomp filter against it",
        })(cause)
    })?;
    let addresses = &journal.addresses;
    faults.register(addresses, is_shared).map_err(|cause| match cause {
        Errno::EINVAL => refuse(addresses, WRONG_KIND),
        Errno::EBUSY => refuse(addresses, "another trap or userfaultfd has it; end that first"),
        Errno::EPERM => refuse(addresses, "its file is read-only or sealed; open it for writing"),
        _ => failed_to("register memory with userfaultfd")(cause),
    })?;
    Ok(faults)
}

fn serve(
    faults: &TrappedFaults,
    stop: &EventFd,
    note: impl Fn(&Waiter) -> nix::Result<()>,
) -> nix::Result<()> {
    let mut retries = 0;
    loop {
        let mut fds = [stop.as_fd(), faults.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut fds, PollTimeout::NONE) {
            Ok(_) if fds[0].any() == Some(true) => return Ok(()),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(cause) => return Err(cause),
        }
        let Some(waiter) = faults.next()? else { continue };
        // First, so that a thread that has touched a page finds it in the journal.
        note(&waiter)?;
        match faults.resolve(&waiter) {
            Ok(()) => retries = 0,
            // Meanwhile the page was filled, unmapped or cut from its file.
            Err(Errno::EEXIST | Errno::ENOENT | Errno::EFAULT | Errno::EAGAIN)
                if retries < MAX_RETRIES =>
            {
                retries += 1;
                faults.wake(&waiter)?;
            }
            Err(cause) => return Err(cause),
        }
    }
}
