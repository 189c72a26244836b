//! Clocks. The C library reads the first two without entering the kernel.

use super::raw::{pointer, syscall};
use crate::types::{Nanos, SECOND};

fn read(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the time is a valid place to write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    nanos(time)
}

fn nanos(time: libc::timespec) -> Nanos {
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

/// The clock that the records of perf and of the hooks are stamped with.
pub(crate) fn now() -> Nanos {
    read(libc::CLOCK_MONOTONIC)
}

/// The same, by a system call. For a single reading that is quicker, since a process takes page faults
/// for its first use of the other.
pub(crate) fn now_by_system_call() -> Option<Nanos> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let arguments = [libc::CLOCK_MONOTONIC as usize, pointer(&raw mut time)];
    // SAFETY: the time is a valid place to write.
    unsafe { syscall(libc::SYS_clock_gettime, arguments) }.ok()?;
    Some(nanos(time))
}

pub(crate) fn unix_time() -> Nanos {
    read(libc::CLOCK_REALTIME)
}

/// CPU time that the calling thread has used.
pub(crate) fn thread_cpu_time() -> Nanos {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}
