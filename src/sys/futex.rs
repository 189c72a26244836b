//! Waiting on a word of shared memory, and telling whether its owner lives.

use core::sync::atomic::{AtomicU32, Ordering};

use rustix::thread::futex::{self, Flags, Timespec};

use crate::types::{Nanos, SECOND};

/// Sleeps while `word` holds `expected`, at most for `timeout`. May return early.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Nanos) {
    let timeout = Timespec { tv_sec: (timeout / SECOND) as _, tv_nsec: (timeout % SECOND) as _ };
    let _ = futex::wait(word, Flags::empty(), expected, Some(&timeout));
}

pub(crate) fn wake_all(word: &AtomicU32) {
    let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}

/// Whether the thread that called `thread::hold_while` on this word is still in that call.
pub(crate) fn is_held(word: &AtomicU32) -> bool {
    // Relaxed: it guards no other data.
    word.load(Ordering::Relaxed) & libc::FUTEX_TID_MASK != 0
}
