//! Which process's `smaps` is read next: one that has missed, and ever more seldom.

use rustc_hash::FxHashMap;

use crate::types::{MILLISECOND, Nanos, Pid, SECOND};

/// A process waits half the time since its first inspection for the next, within these bounds.
const SHORTEST_PAUSE: Nanos = 20 * MILLISECOND;
const LONGEST_PAUSE: Nanos = 30 * SECOND;

/// Inspections take at most 1/200 of the time, but for what may be spent at once.
const SHARE: Nanos = 200;
const FREE_COST: Nanos = 5 * MILLISECOND;

#[derive(Default)]
pub(super) struct InspectionOrder {
    processes: FxHashMap<Pid, Inspected>,
    is_under_way: bool,
    /// When all of their cost so far will have been earned.
    earned_at: Nanos,
    checked_at: Nanos,
}

struct Inspected {
    misses: u64,
    first_at: Nanos,
    next_at: Nanos,
}

impl InspectionOrder {
    /// Of the processes that are due, the one with the most misses since its last inspection. For
    /// the first inspection those include the misses from before the recording.
    pub fn take_due(
        &mut self,
        misses_by_process: impl FnOnce() -> FxHashMap<Pid, u64>,
        now: Nanos,
    ) -> Option<Pid> {
        let is_affordable = now + SHARE * FREE_COST >= self.earned_at;
        if self.is_under_way || !is_affordable || now < self.checked_at + SHORTEST_PAUSE / 2 {
            return None;
        }
        self.checked_at = now;
        let running = misses_by_process();
        self.processes.retain(|pid, _| running.contains_key(pid));
        let new_misses = |(pid, misses): &(Pid, u64)| match self.processes.get(pid) {
            Some(known) if now < known.next_at => 0,
            Some(known) => misses.saturating_sub(known.misses),
            None => *misses,
        };
        let (pid, misses) =
            running.into_iter().filter(|task| new_misses(task) > 0).max_by_key(new_misses)?;
        let first_at = self.processes.get(&pid).map_or(now, |known| known.first_at);
        let next_at = now + ((now - first_at) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.processes.insert(pid, Inspected { misses, first_at, next_at });
        self.is_under_way = true;
        Some(pid)
    }

    pub fn finish(&mut self, cost: Nanos, now: Nanos) {
        self.is_under_way = false;
        self.earned_at = self.earned_at.max(now) + SHARE * cost;
    }
}
