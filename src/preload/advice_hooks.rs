//! The hooks on `madvise`, `mlock` and their kin. They keep the rules in [`super::hooks`].

// Each function has the contract of the C function that it is named after.
#![allow(clippy::missing_safety_doc, missing_docs)]

use libc::{c_int, c_long, c_ulong, c_void};
use nix::errno::Errno;

use super::advise::{self};
use super::hooks::keeping_errno;
use super::sandboxed::syscall;
use super::session::Session;
use super::touches::{self};
use crate::protocol::message::Message;
use crate::protocol::touch_requests::Ask;
use crate::sys::clock;
use crate::types::Advice;

pub unsafe fn madvise(start: *mut c_void, length: usize, advice: c_int) -> c_int {
    let [address, size] = [start.expose_provenance(), length].map(|word| word as c_ulong);
    // SAFETY: this is the program's own call.
    let result =
        unsafe { syscall(libc::SYS_madvise, address, size, advice as c_ulong, 0, 0, 0) } as c_int;
    if result == 0 {
        report_madvise(start, length, advice);
    }
    advise::insist(start, length, advice);
    result
}

pub(super) fn report_madvise(start: *const c_void, length: usize, advice: c_int) {
    let pattern = Advice::RANDOM.with(Advice::SEQUENTIAL);
    let (set, clear) = match advice {
        libc::MADV_NORMAL => (Advice::NONE, pattern),
        libc::MADV_RANDOM => (Advice::RANDOM, pattern),
        libc::MADV_SEQUENTIAL => (Advice::SEQUENTIAL, pattern),
        libc::MADV_WILLNEED => (Advice::WILLNEED, Advice::NONE),
        libc::MADV_POPULATE_READ | libc::MADV_POPULATE_WRITE => (Advice::POPULATE, Advice::NONE),
        libc::MADV_HUGEPAGE => (Advice::HUGEPAGE, Advice::NOHUGEPAGE),
        libc::MADV_NOHUGEPAGE => (Advice::NOHUGEPAGE, Advice::HUGEPAGE),
        _ => return,
    };
    report_advice(start, length, set, clear);
}

pub unsafe fn posix_madvise(start: *mut c_void, length: usize, advice: c_int) -> c_int {
    // As in glibc: this one is only a hint, while Linux's advice of that number discards data.
    if advice == libc::POSIX_MADV_DONTNEED {
        return 0;
    }
    keeping_errno(|| {
        // SAFETY: this is the program's own call.
        if unsafe { madvise(start, length, advice) } == 0 { 0 } else { Errno::last_raw() }
    })
}

pub unsafe fn mlock(start: *const c_void, length: usize) -> c_int {
    // SAFETY: this is the program's own call.
    unsafe { mlock2(start, length, 0) }
}

pub unsafe fn mlock2(start: *const c_void, length: usize, flags: c_int) -> c_int {
    // As in glibc, which matters to a seccomp filter.
    let number = if flags == 0 { libc::SYS_mlock } else { libc::SYS_mlock2 };
    let [address, size] = [start.expose_provenance(), length].map(|word| word as c_ulong);
    // SAFETY: this is the program's own call.
    let result = unsafe { syscall(number, address, size, flags as c_ulong, 0, 0, 0) } as c_int;
    if result == 0 {
        report_advice(start, length, Advice::LOCKED, Advice::NONE);
    }
    result
}

pub unsafe fn munlock(start: *const c_void, length: usize) -> c_int {
    // SAFETY: this is the program's own call.
    let result = unsafe { libc::syscall(libc::SYS_munlock, start, length) } as c_int;
    if result == 0 {
        report_advice(start, length, Advice::NONE, Advice::LOCKED);
    }
    result
}

pub unsafe fn mlockall(flags: c_int) -> c_int {
    if flags & libc::MCL_CURRENT != 0 && flags & libc::MCL_ONFAULT == 0 {
        touches::ask(Ask::Filling, 0, u64::MAX, 0);
    }
    // SAFETY: this is the program's own call.
    let result = unsafe { libc::syscall(libc::SYS_mlockall, c_long::from(flags)) } as c_int;
    if let (0, Some(session)) = (result, Session::current()) {
        session.stay_small();
    }
    result
}

pub(super) fn report_advice(start: *const c_void, length: usize, set: Advice, clear: Advice) {
    if let Some(session) = Session::current().filter(|_| set.with(clear) != Advice::NONE) {
        let (address, length) = (start.addr() as u64, length as u64);
        keeping_errno(|| {
            session.send(
                clock::now(),
                Message::Advised { address, length, set: set.bits(), clear: clear.bits() },
            )
        });
    }
}
