//! Clocks. Safe to call from a hook.

use nix::time::{ClockId, clock_gettime};

use crate::types::{Nanos, SECOND};

fn read(clock: ClockId) -> Nanos {
    clock_gettime(clock).map_or(0, |t| t.tv_sec() as u64 * SECOND + t.tv_nsec() as u64)
}

/// The clock that perf records and shim records are stamped with.
pub(crate) fn now() -> Nanos {
    read(ClockId::CLOCK_MONOTONIC)
}

pub(crate) fn unix_time() -> Nanos {
    read(ClockId::CLOCK_REALTIME)
}

/// CPU time that the calling thread has used.
pub(crate) fn thread_cpu_time() -> Nanos {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}
