//! Telling the user what went wrong.

use rustix::fd::BorrowedFd;
use rustix::io::{Errno, IoSlice, writev};

use crate::sys::files;
use crate::sys::signals::BlockedSignals;

// SAFETY: it is only written to and examined, which fails if the program has closed it.
const STDERR: BorrowedFd = unsafe { BorrowedFd::borrow_raw(2) };

/// Prints one line on standard error, without a signal for the program.
pub(super) fn warn(text: &[u8]) {
    let Some(signals) = BlockedSignals::these(&[libc::SIGPIPE, libc::SIGXFSZ, libc::SIGTTOU])
    else {
        return;
    };
    match writev(STDERR, &[b"faultmap: ", text, b"\n"].map(IoSlice::new)) {
        Err(Errno::PIPE) => signals.discard(libc::SIGPIPE),
        Err(Errno::FBIG) => signals.discard(libc::SIGXFSZ),
        _ => {}
    }
}

/// The device and the inode of what standard error is now.
pub(super) fn identity() -> Option<(u64, u64)> {
    files::fstat(STDERR).ok().map(|file| (file.st_dev, file.st_ino))
}
