//! The calling thread's signal mask.

use libc::c_int;

use super::raw::{pointer, syscall};

/// Blocks every signal until it is dropped.
pub(crate) struct AllBlocked {
    mask_before: u64,
}

impl AllBlocked {
    pub fn new() -> Option<Self> {
        swap_mask(u64::MAX).map(|mask_before| Self { mask_before })
    }

    /// Takes back a signal that this thread has raised meanwhile.
    pub fn discard(&self, signal: c_int) {
        let (set, at_once) = (1u64 << (signal - 1), libc::timespec { tv_sec: 0, tv_nsec: 0 });
        let arguments = [pointer(&set), 0, pointer(&at_once), size_of_val(&set)];
        // SAFETY: the set and the timeout are valid, and the signal's details are not asked for.
        let _ = unsafe { syscall(libc::SYS_rt_sigtimedwait, arguments) };
    }
}

impl Drop for AllBlocked {
    fn drop(&mut self) {
        swap_mask(self.mask_before);
    }
}

fn swap_mask(mask: u64) -> Option<u64> {
    let (how, mut before) = (libc::SIG_SETMASK as usize, 0u64);
    let arguments = [how, pointer(&mask), pointer(&raw mut before), size_of_val(&mask)];
    // SAFETY: both masks are of the kernel's size.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) }.ok()?;
    Some(before)
}
