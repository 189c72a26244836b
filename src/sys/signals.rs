//! The calling thread's signal mask.

use libc::c_int;

use super::raw::{pointer, syscall};

/// Blocks signals until it is dropped.
pub(crate) struct BlockedSignals {
    mask_before: u64,
}

impl BlockedSignals {
    pub fn all() -> Option<Self> {
        change_mask(libc::SIG_BLOCK, u64::MAX).map(|mask_before| Self { mask_before })
    }

    pub fn these(signals: &[c_int]) -> Option<Self> {
        let set = signals.iter().fold(0, |set, signal| set | bit(*signal));
        change_mask(libc::SIG_BLOCK, set).map(|mask_before| Self { mask_before })
    }

    /// Takes back a signal that this thread has raised meanwhile.
    pub fn discard(&self, signal: c_int) {
        let (set, at_once) = (bit(signal), libc::timespec { tv_sec: 0, tv_nsec: 0 });
        let arguments = [pointer(&set), 0, pointer(&at_once), size_of_val(&set)];
        // SAFETY: the set and the timeout are valid, and the signal's details are not asked for.
        let _ = unsafe { syscall(libc::SYS_rt_sigtimedwait, arguments) };
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        change_mask(libc::SIG_SETMASK, self.mask_before);
    }
}

fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Returns the mask as it was.
fn change_mask(how: c_int, mask: u64) -> Option<u64> {
    let mut before = 0u64;
    let arguments = [how as usize, pointer(&mask), pointer(&raw mut before), size_of_val(&mask)];
    // SAFETY: both masks are of the kernel's size.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) }.ok()?;
    Some(before)
}
