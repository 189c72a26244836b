//! Whether the program is under a seccomp filter of its own, which may kill for any call of ours.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{c_int, c_long, c_ulong, clockid_t, pthread_t};

use super::objects;
use super::once::SetOnce;
use crate::types::Pid;

static IS_SANDBOXED: AtomicBool = AtomicBool::new(false);

/// The process may be under a filter that the recorder has not tried. From then on the library makes
/// no system call beyond the program's own.
pub(super) fn is_sandboxed() -> bool {
    IS_SANDBOXED.load(Relaxed)
}

pub(super) fn set_sandboxed() {
    IS_SANDBOXED.store(true, Relaxed);
}

/// Whether a system call installs a filter, or is the step that comes before that.
pub(super) fn announces_filter(number: c_long, [a, b, c]: [c_ulong; 3]) -> bool {
    // A null filter is how programs ask whether the kernel has seccomp.
    match (number, a as c_int) {
        (libc::SYS_prctl, libc::PR_SET_NO_NEW_PRIVS) => true,
        (libc::SYS_prctl, libc::PR_SET_SECCOMP) => {
            b != c_ulong::from(libc::SECCOMP_MODE_FILTER) || c != 0
        }
        (libc::SYS_seccomp, operation) => {
            operation == libc::SECCOMP_SET_MODE_FILTER as c_int && c != 0
        }
        _ => false,
    }
}

type ClockOfThread = unsafe extern "C" fn(pthread_t, *mut clockid_t) -> c_int;

/// Before glibc 2.34 it is in `libpthread`, which a program need not have.
static CLOCK_OF_THREAD: SetOnce<ClockOfThread> = SetOnce::new();

/// For the constructor, so that [`thread_id`] has nothing to look up.
pub(super) fn prepare() {
    let name = c"pthread_getcpuclockid";
    if let Some(found) = objects::later_objects().find_map(|object| object.find(name)) {
        // SAFETY: a function of that name has that type.
        CLOCK_OF_THREAD.set(unsafe { objects::as_function::<ClockOfThread>(found) });
    }
}

/// The calling thread's id without a system call, or 0. It comes from the C library's note of it,
/// which a raw `clone` leaves stale.
pub(super) fn thread_id() -> Pid {
    let mut clock = !0;
    if let Some(clock_of) = CLOCK_OF_THREAD.get() {
        // SAFETY: the thread is alive, and the clock is a valid place to write.
        unsafe { clock_of(libc::pthread_self(), &mut clock) };
    }
    // The kernel's name for a thread's clock is its id, inverted, above three bits of type.
    !(clock >> 3) as Pid
}
