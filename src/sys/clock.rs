//! Clocks. The C library reads the first two without entering the kernel.

use crate::types::{Nanos, SECOND};

fn read(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the time is a valid place to write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

/// The clock that the records of perf and of the hooks are stamped with.
pub(crate) fn now() -> Nanos {
    read(libc::CLOCK_MONOTONIC)
}

pub(crate) fn unix_time() -> Nanos {
    read(libc::CLOCK_REALTIME)
}

/// CPU time that the calling thread has used.
pub(crate) fn thread_cpu_time() -> Nanos {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}
