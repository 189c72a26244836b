//! The hooks on `madvise`, `mlock` and their kin.

use libc::{c_int, c_uint, c_void};

use super::next;
use crate::preload::populate::{self, PopulateTimer};
use crate::preload::session::Session;
use crate::preload::{advise, touches};
use crate::protocol::message::HookMessage;
use crate::protocol::touch_requests::RequestKind;
use crate::sys::clock;
use crate::types::Advice;

pub(crate) unsafe fn madvise(start: *mut c_void, length: usize, advice: c_int) -> c_int {
    // SAFETY: this is the program's own call.
    advising(start, length, advice, || unsafe { next::madvise(start, length, advice) })
}

pub(crate) unsafe fn posix_madvise(start: *mut c_void, length: usize, advice: c_int) -> c_int {
    // SAFETY: this is the program's own call.
    let call = || unsafe { next::posix_madvise(start, length, advice) };
    // C libraries ignore this one: it is only a hint, while Linux's advice of that number discards data.
    if advice == libc::POSIX_MADV_DONTNEED { call() } else { advising(start, length, advice, call) }
}

fn advising(
    start: *mut c_void,
    length: usize,
    advice: c_int,
    call: impl FnOnce() -> c_int,
) -> c_int {
    touches::before_call(libc::SYS_madvise, start, length, advice);
    let timer = PopulateTimer::of_madvise(start.addr() as u64, length as u64, advice);
    let result = call();
    if let Some(timer) = timer {
        timer.stop(start.addr() as u64, length as u64);
    }
    if result == 0 {
        report_madvise(start, length, advice);
    }
    advise::repeat(start, length, advice);
    result
}

pub(crate) unsafe fn mlock(start: *mut c_void, length: usize) -> c_int {
    // SAFETY: this is the program's own call.
    locking(start, length, 0, || unsafe { next::mlock(start, length) })
}

pub(crate) unsafe fn mlock2(start: *mut c_void, length: usize, flags: c_uint) -> c_int {
    // SAFETY: this is the program's own call.
    locking(start, length, flags, || unsafe { next::mlock2(start, length, flags) })
}

fn locking(
    start: *mut c_void,
    length: usize,
    flags: c_uint,
    call: impl FnOnce() -> c_int,
) -> c_int {
    touches::before_call(libc::SYS_mlock2, start, length, flags as c_int);
    let timer = if flags & libc::MLOCK_ONFAULT == 0 { PopulateTimer::start() } else { None };
    let result = call();
    if let Some(timer) = timer {
        timer.stop(start.addr() as u64, length as u64);
    }
    if result == 0 {
        report_advice(start, length, Advice::LOCKED, Advice::empty());
    }
    result
}

pub(crate) unsafe fn munlock(start: *mut c_void, length: usize) -> c_int {
    // SAFETY: this is the program's own call.
    let result = unsafe { next::munlock(start, length) };
    if result == 0 {
        report_advice(start, length, Advice::empty(), Advice::LOCKED);
    }
    result
}

pub(crate) unsafe fn mlockall(flags: c_int) -> c_int {
    let loads = |which| flags & (which | libc::MCL_ONFAULT) == which;
    let mut timer = None;
    if loads(libc::MCL_CURRENT) {
        touches::request(RequestKind::Filling, 0, u64::MAX, 0);
        timer = PopulateTimer::start();
    }
    // SAFETY: this is the program's own call.
    let result = unsafe { next::mlockall(flags) };
    if let (0, Some(session)) = (result, Session::current()) {
        session.stay_small();
        populate::set_locks_future(loads(libc::MCL_FUTURE));
    }
    if let (0, Some(timer)) = (result, timer) {
        timer.stop(0, u64::MAX);
    }
    result
}

pub(in crate::preload) fn report_madvise(start: *const c_void, length: usize, advice: c_int) {
    let (set, clear) = match advice {
        libc::MADV_NORMAL => (Advice::empty(), Advice::PATTERN),
        libc::MADV_RANDOM => (Advice::RANDOM, Advice::PATTERN),
        libc::MADV_SEQUENTIAL => (Advice::SEQUENTIAL, Advice::PATTERN),
        libc::MADV_WILLNEED => (Advice::WILLNEED, Advice::empty()),
        libc::MADV_POPULATE_READ | libc::MADV_POPULATE_WRITE => (Advice::POPULATE, Advice::empty()),
        libc::MADV_HUGEPAGE => (Advice::HUGEPAGE, Advice::NOHUGEPAGE),
        libc::MADV_NOHUGEPAGE => (Advice::NOHUGEPAGE, Advice::HUGEPAGE),
        _ => return,
    };
    report_advice(start, length, set, clear);
}

pub(super) fn report_advice(start: *const c_void, length: usize, set: Advice, clear: Advice) {
    if !(set | clear).is_empty()
        && let Some(session) = Session::current()
    {
        let (address, length) = (start.addr() as u64, length as u64);
        let (set, clear) = (set.bits().into(), clear.bits().into());
        session.send(clock::now(), HookMessage::Advised { address, length, set, clear });
    }
}
