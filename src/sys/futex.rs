//! Waiting on a word of shared memory, and telling whether its owner lives.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::types::{Nanos, SECOND};

/// Sleeps while `word` holds `expected`, at most for `timeout`. May return early.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Nanos) {
    let timeout =
        libc::timespec { tv_sec: (timeout / SECOND) as _, tv_nsec: (timeout % SECOND) as _ };
    // SAFETY: the kernel only reads the word and the timeout, and both outlive the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, expected, &timeout) };
}

/// Safe to call from a hook.
pub(crate) fn wake_all(word: &AtomicU32) {
    // SAFETY: the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Whether the thread that called [`hold_while`] on this word is still in that call.
pub(crate) fn is_held(word: &AtomicU32) -> bool {
    // Relaxed: it guards no other data.
    word.load(Ordering::Relaxed) & libc::FUTEX_TID_MASK != 0
}

/// Marks `word` as held for the duration of `work`. The kernel clears it if the process is killed
/// meanwhile, since it is registered as a robust futex. The thread must use no robust mutex.
pub(crate) fn hold_while(word: &AtomicU32, work: impl FnOnce()) {
    // `struct robust_list_head` and one entry. The list is circular, and the word lies at a fixed
    // distance from its entry, so the list can stay out of memory that the program can write.
    let list = Box::leak(Box::new([0usize; 4]));
    let (head, entry) = (ptr::from_ref(&list[0]).addr(), ptr::from_ref(&list[3]).addr());
    *list = [entry, word.as_ptr().addr().wrapping_sub(entry), 0, head];
    // SAFETY: the list is leaked, so it is valid when the thread ends. The kernel changes the word
    // only if it then holds this thread's id, and copes with it being unmapped.
    unsafe { libc::syscall(libc::SYS_set_robust_list, list.as_ptr(), 3 * size_of::<usize>()) };
    word.store(super::thread::id(), Ordering::Relaxed);
    work();
    word.store(0, Ordering::Relaxed);
    // SAFETY: an empty list, for a word that may soon be unmapped and its address reused.
    unsafe { list.as_mut_ptr().write_volatile(head) };
}
