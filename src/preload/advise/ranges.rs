//! The addresses on which our advice stands in for the program's, and by which rules.
//!
//! A fixed table without a lock, which a forked child inherits. Threads that race on one mapping can
//! leave an entry stale. That only misplaces a hint, and the next `mmap` there clears it.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const CAPACITY: usize = 4096;
const FREE: u64 = 0;
/// As a start, it overlaps nothing.
const BUSY: u64 = u64::MAX;

struct Entry {
    /// Released and acquired, for the other two.
    start: AtomicU64,
    end: AtomicU64,
    rules: AtomicU64,
}

static TABLE: [Entry; CAPACITY] = [const {
    Entry { start: AtomicU64::new(FREE), end: AtomicU64::new(0), rules: AtomicU64::new(0) }
}; CAPACITY];
/// No entry from here on has ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);
static NEXT_VICTIM: AtomicUsize = AtomicUsize::new(0);

/// Returns false if an older range had to make room.
pub(super) fn remember(range: Range<u64>, rules: u64) -> bool {
    let claim = |entry: &Entry| {
        entry.start.load(Relaxed) == FREE
            && entry.start.compare_exchange(FREE, BUSY, Acquire, Relaxed).is_ok()
    };
    let free = TABLE.iter().position(claim);
    let at = free.unwrap_or_else(|| NEXT_VICTIM.fetch_add(1, Relaxed)) % CAPACITY;
    USED.fetch_max(at + 1, Relaxed);
    let entry = &TABLE[at];
    entry.start.store(BUSY, Relaxed);
    entry.end.store(range.end, Relaxed);
    entry.rules.store(rules, Relaxed);
    entry.start.store(range.start, Release);
    free.is_some()
}

fn overlapping(range: Range<u64>) -> impl Iterator<Item = (&'static Entry, Range<u64>, u64)> {
    TABLE.iter().take(USED.load(Relaxed)).filter_map(move |entry| {
        let held = entry.start.load(Acquire)..entry.end.load(Relaxed);
        (held.start != FREE && held.start.max(range.start) < held.end.min(range.end))
            .then(|| (entry, held, entry.rules.load(Relaxed)))
    })
}

/// The parts of `range` that are remembered.
pub(super) fn within(range: Range<u64>) -> impl Iterator<Item = (Range<u64>, u64)> {
    let Range { start, end } = range;
    overlapping(range)
        .map(move |(_, held, rules)| (held.start.max(start)..held.end.min(end), rules))
}

/// Returns false if an older range had to make room for the far side of a hole.
pub(super) fn forget(range: Range<u64>) -> bool {
    let mut had_room = true;
    for (entry, held, rules) in overlapping(range.clone()) {
        if entry.start.compare_exchange(held.start, FREE, Release, Relaxed).is_ok() {
            for rest in [held.start..range.start, range.end..held.end] {
                had_room &= rest.is_empty() || remember(rest, rules);
            }
        }
    }
    had_room
}
