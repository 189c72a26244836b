//! The addresses on which our advice stands in for the program's, and by which rules.
//!
//! A fixed table without a lock, which a forked child inherits. Threads that race on one mapping can
//! leave an entry stale. That only misplaces a hint, and the next `mmap` there clears it.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

const CAPACITY: usize = 4096;
const FREE: u64 = 0;
/// As a start, it overlaps nothing.
const BUSY: u64 = u64::MAX;

struct AdvisedRange {
    /// Released and acquired, for the other two.
    start: AtomicU64,
    end: AtomicU64,
    rules: AtomicU64,
}

/// All zeros is an empty table.
pub(super) struct AdvisedRanges {
    /// No entry from here on has ever been used.
    used: AtomicUsize,
    next_victim: AtomicUsize,
    entries: [AdvisedRange; CAPACITY],
}

impl AdvisedRanges {
    /// Returns false if an older range had to make room.
    pub fn remember(&self, range: Range<u64>, rules: u64) -> bool {
        let claim = |entry: &AdvisedRange| {
            entry.start.load(Relaxed) == FREE
                && entry.start.compare_exchange(FREE, BUSY, Acquire, Relaxed).is_ok()
        };
        let free = self.entries.iter().position(claim);
        let at = free.unwrap_or_else(|| self.next_victim.fetch_add(1, Relaxed)) % CAPACITY;
        self.used.fetch_max(at + 1, Relaxed);
        let entry = &self.entries[at];
        entry.start.store(BUSY, Relaxed);
        entry.end.store(range.end, Relaxed);
        entry.rules.store(rules, Relaxed);
        entry.start.store(range.start, Release);
        free.is_some()
    }

    fn overlapping(
        &self,
        range: Range<u64>,
    ) -> impl Iterator<Item = (&AdvisedRange, Range<u64>, u64)> {
        self.entries.iter().take(self.used.load(Relaxed)).filter_map(move |entry| {
            let held = entry.start.load(Acquire)..entry.end.load(Relaxed);
            (held.start != FREE && held.start.max(range.start) < held.end.min(range.end))
                .then(|| (entry, held, entry.rules.load(Relaxed)))
        })
    }

    /// The parts of `range` that are remembered.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, u64)> {
        let Range { start, end } = range;
        self.overlapping(range)
            .map(move |(_, held, rules)| (held.start.max(start)..held.end.min(end), rules))
    }

    /// Returns false if an older range had to make room for the far side of a hole.
    pub fn forget(&self, range: Range<u64>) -> bool {
        let mut had_room = true;
        for (entry, held, rules) in self.overlapping(range.clone()) {
            if entry.start.compare_exchange(held.start, FREE, Release, Relaxed).is_ok() {
                for rest in [held.start..range.start, range.end..held.end] {
                    had_room &= rest.is_empty() || self.remember(rest, rules);
                }
            }
        }
        had_room
    }
}
