//! Reading `/proc` between the intervals' ends, where no event tells of a new mapping.

use super::observers::Observers;
use crate::model::Model;
use crate::sys::clock;
use crate::types::{MILLISECOND, Nanos, SECOND};

/// The pause after a reading is so many times what it took, and at least so long: while the program
/// misses, and while it does not.
const BUSY_PAUSE: (Nanos, Nanos) = (50, 2 * MILLISECOND);
const IDLE_PAUSE: (Nanos, Nanos) = (200, 10 * MILLISECOND);

pub(super) struct ProcessPoller {
    next_at: Nanos,
    until: Nanos,
    misses: u64,
}

impl ProcessPoller {
    pub fn new(observers: &Observers, began: Nanos) -> Self {
        let until = match observers.hook_server() {
            _ if observers.rules().reports_processes => 0,
            // The hooks may not be in every process, and programs map most files as they start.
            Some(_) => began + SECOND,
            None => Nanos::MAX,
        };
        Self { next_at: began, until, misses: 0 }
    }

    pub fn due_at(&self) -> Option<Nanos> {
        (self.next_at < self.until).then_some(self.next_at)
    }

    /// Has the model learn of each process whose size has changed, if it is time.
    pub fn poll(&mut self, observers: &mut Observers, model: &mut Model) {
        if self.due_at().is_none_or(|at| clock::now() < at) {
            return;
        }
        let before = clock::thread_cpu_time();
        let misses = observers.read_counters(model).misses;
        let is_busy = std::mem::replace(&mut self.misses, misses) != misses;
        let (times, least) = if is_busy { BUSY_PAUSE } else { IDLE_PAUSE };
        self.next_at = clock::now() + least.max(times * (clock::thread_cpu_time() - before));
    }
}
