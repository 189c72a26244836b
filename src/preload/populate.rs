//! Timing the calls that load pages ahead of their use. They wait without a fault that perf could see.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::c_int;

use super::sandboxed::{is_sandboxed, thread_id};
use super::session::Session;
use crate::protocol::message::HookMessage;
use crate::sys::{clock, process};
use crate::types::Nanos;

/// After `mlockall` with `MCL_FUTURE`, every `mmap` loads its file.
static LOCKS_FUTURE: AtomicBool = AtomicBool::new(false);

pub(super) fn locks_future() -> bool {
    LOCKS_FUTURE.load(Relaxed)
}

pub(super) fn set_locks_future(is_on: bool) {
    LOCKS_FUTURE.store(is_on, Relaxed);
}

/// A call that is under way.
pub(super) struct PopulateTimer {
    session: &'static Session,
    began: Nanos,
    /// 0 unless the call's misses are counted.
    tid: u64,
}

impl PopulateTimer {
    pub fn start() -> Option<Self> {
        Some(Self { session: Session::current()?, began: clock::now(), tid: 0 })
    }

    /// `None` for advice that loads nothing.
    #[inline(never)]
    pub fn of_madvise(address: u64, length: u64, advice: c_int) -> Option<Self> {
        let can_miss = matches!(advice, libc::MADV_POPULATE_READ | libc::MADV_POPULATE_WRITE);
        if !can_miss && advice != libc::MADV_WILLNEED {
            return None;
        }
        let mut timer = Self::start()?;
        // Without perf these misses are estimated like any others.
        if can_miss && timer.session.has_perf() && !is_sandboxed() {
            timer.tid = thread_id().into();
            let (tid, misses) = (timer.tid, thread_misses());
            timer
                .session
                .send(timer.began, HookMessage::Populating { address, length, tid, misses });
        }
        Some(timer)
    }

    /// A call that failed may have loaded a part, so its time counts too.
    #[inline(never)]
    pub fn stop(self, address: u64, length: u64) {
        let Self { session, began, tid } = self;
        // Another thread may have sandboxed the process meanwhile.
        let misses = if tid == 0 || is_sandboxed() { 0 } else { thread_misses() };
        let now = clock::now();
        let took = now.saturating_sub(began);
        session.send(now, HookMessage::Populated { address, length, took, tid, misses });
    }
}

fn thread_misses() -> u64 {
    process::usage(libc::RUSAGE_THREAD).map_or(0, |usage| usage.ru_majflt as u64)
}
