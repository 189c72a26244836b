//! The audit: the kernel's counters against the misses that regions got.

use crate::types::{CheckRow, Measure};

/// The counters' growth since the recording began.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    pub counter_misses: Option<u64>,
    pub task_misses: u64,
    pub read_bytes: Option<u64>,
    /// The best lower bound of all misses so far.
    pub misses: u64,
    /// Samples that had been read by then, but belong to a later interval.
    pub samples_ahead: u64,
}

/// What the log has said so far. All of it is cumulative and only growth is written, so no cell is
/// negative, and a counter that runs a little ahead of the samples evens out.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    placed: u64,
    unplaced: u64,
    counter_misses: u64,
    task_misses: u64,
    read_bytes: u64,
    lost: u64,
}

impl Ledger {
    pub fn place(&mut self, misses: u64) {
        self.placed += misses;
    }

    /// All misses in the log so far.
    pub fn total(&self) -> u64 {
        self.placed + self.unplaced
    }

    /// Misses that the counters show and that neither the log nor a waiting sample accounts for.
    pub fn unaccounted(&self, counters: &Counters) -> u64 {
        counters.misses.saturating_sub(self.total() + counters.samples_ahead)
    }

    /// The `check` row. `counters` is `None` for an interval that the recorder slept through.
    pub fn check(&mut self, counters: Option<&Counters>, unplaced: u64, lost: u64) -> CheckRow {
        self.unplaced += unplaced;
        CheckRow {
            misses: unplaced,
            counter_misses: growth(
                &mut self.counter_misses,
                counters.and_then(|c| c.counter_misses),
            ),
            task_misses: growth(&mut self.task_misses, counters.map(|c| c.task_misses)),
            read_bytes: growth(&mut self.read_bytes, counters.and_then(|c| c.read_bytes)),
            lost: growth(&mut self.lost, Some(lost)).get().unwrap_or(0),
        }
    }
}

fn growth(written: &mut u64, now: Option<u64>) -> Measure {
    let growth = now.map(|now| now.saturating_sub(*written));
    *written += growth.unwrap_or(0);
    growth.into()
}
