//! What faults add up to in an interval.

use rustc_hash::FxHashMap;

use super::{Nanos, PageFault};

/// What is known of a fault's page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MissKind {
    /// It had been in memory, and was read again.
    Repeat,
    /// It was in memory or on its way, as far as can be told.
    Cached,
    /// It is a private copy, and so came from swap and not from the file.
    Swapped,
    Other,
}

/// The faults that one part of a region has had in an interval.
#[derive(Clone, Debug, Default)]
pub(crate) struct PartCounts {
    pub misses: u64,
    pub extras: Extras,
}

impl PartCounts {
    pub fn add(&mut self, other: Self) {
        self.misses += other.misses;
        self.extras.add(other.extras);
    }
}

/// The counts that most rows lack. They take one word until there are any.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras(Option<Box<FaultCounts>>);

#[derive(Clone, Debug, Default)]
pub(crate) struct FaultCounts {
    pub repeat_misses: u64,
    pub cached_misses: u64,
    pub swap_misses: u64,
    pub ordered_misses: u64,
    pub minor_faults: u64,
    /// Pages first touched; those of them that may only have been mapped; and pages written.
    pub touched: u64,
    pub doubtful: u64,
    pub written: u64,
    pub fault_time: Nanos,
    pub stall_time: Nanos,
    /// Of the calls that load pages. Their misses count once task accounting has borne them out.
    pub populate_time: Nanos,
    pub claimed_misses: u64,
    /// How many stalls took each time. Times are cut to their 8 highest bits, which bounds the table.
    pub stalls: FxHashMap<Nanos, u64>,
}

impl Extras {
    pub fn get(&self) -> Option<&FaultCounts> {
        self.0.as_deref()
    }

    pub fn is_some(&self) -> bool {
        self.0.is_some()
    }

    pub fn get_mut(&mut self) -> &mut FaultCounts {
        self.0.get_or_insert_default()
    }

    pub fn count(&mut self, fault: &PageFault, kind: MissKind) {
        if kind == MissKind::Other && !fault.is_minor && fault.took.get().is_none() {
            return;
        }
        let counts = self.0.get_or_insert_default();
        counts.repeat_misses += u64::from(kind == MissKind::Repeat);
        counts.cached_misses += u64::from(kind == MissKind::Cached);
        counts.swap_misses += u64::from(kind == MissKind::Swapped);
        counts.minor_faults += u64::from(fault.is_minor);
        counts.fault_time += fault.took.get().unwrap_or(0);
        if let Some(stall) = fault.stall() {
            counts.stall_time += stall;
            let low_bits = (Nanos::BITS - stall.leading_zeros()).saturating_sub(8);
            *counts.stalls.entry(stall >> low_bits << low_bits).or_default() += 1;
        }
    }

    /// Takes what a hook has reported, which can be any number.
    pub fn count_populate(&mut self, time: Nanos, misses: u64) {
        let counts = self.0.get_or_insert_default();
        counts.populate_time = counts.populate_time.saturating_add(time);
        counts.claimed_misses = counts.claimed_misses.saturating_add(misses);
    }

    pub fn add(&mut self, other: Self) {
        let Some(other) = other.0 else { return };
        self.count_populate(other.populate_time, other.claimed_misses);
        let counts = self.0.get_or_insert_default();
        counts.repeat_misses += other.repeat_misses;
        counts.cached_misses += other.cached_misses;
        counts.swap_misses += other.swap_misses;
        counts.ordered_misses += other.ordered_misses;
        counts.minor_faults += other.minor_faults;
        counts.touched += other.touched;
        counts.doubtful += other.doubtful;
        counts.written += other.written;
        counts.fault_time += other.fault_time;
        counts.stall_time += other.stall_time;
        for (time, count) in other.stalls {
            *counts.stalls.entry(time).or_default() += count;
        }
    }
}
