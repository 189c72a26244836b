//! The audit: the kernel's counters against the misses that regions got.

use super::closing::IntervalRows;
use crate::types::{CheckRow, Measure, RegionRow};

/// The counters' growth since the recording began.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    pub counter_misses: Option<u64>,
    pub task_misses: Option<u64>,
    /// `pgmajfault`. It comes late and counts other faults, so it is logged and has no say.
    pub kernel_misses: Option<u64>,
    pub read_bytes: Option<u64>,
    /// The best lower bound of all misses so far.
    pub misses: u64,
    /// Samples that had been read by then, but belong to a later interval.
    pub samples_ahead: u64,
    /// The same for the misses inside calls that load pages, which no sample tells of.
    pub claims_ahead: u64,
}

/// What the log has said so far. All of it is cumulative and only growth is written, so no cell is
/// negative, and a counter that runs a little ahead of the samples evens out.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    placed: u64,
    unplaced: u64,
    counter_misses: u64,
    task_misses: u64,
    kernel_misses: u64,
    read_bytes: u64,
    lost: u64,
    latest_task_misses: Option<u64>,
}

impl Ledger {
    /// Begins an interval's entry. `counters` is `None` for one that the recorder slept through.
    pub fn enter(
        &mut self,
        rows: &mut IntervalRows,
        counters: Option<Counters>,
    ) -> LedgerEntry<'_> {
        self.placed += rows.regions.iter().map(|row| row.misses).sum::<u64>();
        if let Some(counters) = counters {
            // Some of what is ahead came after the counters were read, and would cut a true claim short.
            let counters = Counters { samples_ahead: 0, claims_ahead: 0, ..counters };
            self.grant_claims(&mut rows.regions, &counters);
        }
        let unplaced = counters.map_or(0, |counters| self.unaccounted(&counters));
        LedgerEntry { ledger: self, counters, unplaced }
    }

    /// Gives rows the misses of their calls that load pages, as far as the counters show misses that
    /// no sample told of.
    fn grant_claims(&mut self, rows: &mut [RegionRow], counters: &Counters) {
        for row in rows {
            let claimed = row.extras.get().map_or(0, |counts| counts.claimed_misses);
            let granted = claimed.min(self.unaccounted(counters));
            row.misses += granted;
            self.placed += granted;
        }
    }

    /// All lost records in the log so far.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// Whether the log has just the misses that task accounting showed at the latest entry.
    pub fn matches_task_accounting(&self) -> bool {
        self.latest_task_misses == Some(self.total())
    }

    /// All misses in the log so far.
    pub fn total(&self) -> u64 {
        self.placed + self.unplaced
    }

    /// Misses that the counters show and that neither the log nor a waiting sample accounts for.
    pub fn unaccounted(&self, counters: &Counters) -> u64 {
        let known = self.total() + counters.samples_ahead;
        counters.misses.saturating_sub(known).saturating_sub(counters.claims_ahead)
    }
}

/// An interval whose placed misses are in the ledger, and whose unplaced ones are not yet.
#[must_use]
pub(crate) struct LedgerEntry<'a> {
    ledger: &'a mut Ledger,
    counters: Option<Counters>,
    unplaced: u64,
}

impl LedgerEntry<'_> {
    pub fn has_unplaced(&self) -> bool {
        self.unplaced > 0
    }

    /// Keeps only the unplaced misses that a later reading shows too.
    pub fn confirm(&mut self, later: &Counters) {
        self.unplaced = self.unplaced.min(self.ledger.unaccounted(later));
    }

    /// `lost` is how many records have been lost since the recording began.
    pub fn into_check_row(self, lost: u64) -> CheckRow {
        let Self { ledger, counters, unplaced } = self;
        ledger.unplaced += unplaced;
        ledger.latest_task_misses = counters.and_then(|c| c.task_misses);
        CheckRow {
            misses: unplaced,
            counter_misses: growth(
                &mut ledger.counter_misses,
                counters.and_then(|c| c.counter_misses),
            ),
            task_misses: growth(&mut ledger.task_misses, ledger.latest_task_misses),
            kernel_misses: growth(
                &mut ledger.kernel_misses,
                counters.and_then(|c| c.kernel_misses),
            ),
            read_bytes: growth(&mut ledger.read_bytes, counters.and_then(|c| c.read_bytes)),
            lost: growth(&mut ledger.lost, Some(lost)).get().unwrap_or(0),
        }
    }
}

fn growth(written: &mut u64, now: Option<u64>) -> Measure {
    let growth = now.map(|now| now.saturating_sub(*written));
    *written += growth.unwrap_or(0);
    growth.into()
}
