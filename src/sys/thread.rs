//! The recorder's threads.

use std::io;

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::types::Pid;

/// Starts a thread that takes no signal: inside a program they are all the program's, and a failed
/// write to the log is to be an error, not a `SIGPIPE`. Returns its id.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Pid> {
    let (tell, told) = crossbeam_channel::bounded(1);
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let spawned =
        std::thread::Builder::new().name(name.into()).stack_size(1 << 20).spawn(move || {
            let _ = tell.send(id());
            work();
        });
    mask.thread_set_mask()?;
    spawned?;
    told.recv().map_err(io::Error::other)
}

pub(crate) fn id() -> Pid {
    nix::unistd::gettid().as_raw() as Pid
}

/// Has libc's `fork` call these. They must not panic.
pub(crate) fn around_fork(
    before: extern "C" fn(),
    in_parent: extern "C" fn(),
    in_child: extern "C" fn(),
) {
    // SAFETY: they are safe functions, and libc forgets them if their library is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
