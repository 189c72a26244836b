//! The distribution of stall times, from the histograms of any set of rows.

use std::collections::BTreeMap;

use super::sums::Sums;
use crate::log::{Row, histogram};

/// How many stalls took each time in nanoseconds. It is sparse, since there is one for each line.
#[derive(Clone, Default)]
pub struct StallHistogram {
    counts: BTreeMap<u64, u64>,
    /// A cell could not be read, so the percentiles would be wrong.
    is_damaged: bool,
}

impl StallHistogram {
    pub fn add(&mut self, row: &Row) {
        let Some(cell) = &row.stall_histogram else { return };
        let Some(found) = histogram::decode(cell) else {
            self.is_damaged = true;
            return;
        };
        for step in found.iter_recorded() {
            self.count(step.value_iterated_to(), step.count_at_value());
        }
    }

    pub(super) fn count(&mut self, time: u64, count: u64) {
        let sum = self.counts.entry(time).or_default();
        *sum = sum.saturating_add(count);
    }

    pub fn merge(&mut self, other: &Self) {
        for (&time, &count) in &other.counts {
            self.count(time, count);
        }
        self.is_damaged |= other.is_damaged;
    }

    /// The median, the 99th percentile and the maximum of the stalls in `sums`. A histogram rounds up, but
    /// no stall is longer than all of them together.
    pub fn percentiles(&self, sums: &Sums) -> [Option<u64>; 3] {
        if self.is_damaged {
            return [None; 3];
        }
        let total: u128 = self.counts.values().map(|count| u128::from(*count)).sum();
        let longest = sums.stall_us().map_or(u64::MAX, |micros| micros.saturating_mul(1000));
        [50, 99, 100].map(|percent| {
            let mut seen = 0;
            let reached = self.counts.iter().find(|(_, count)| {
                seen += u128::from(**count);
                seen * 100 >= total * percent
            });
            reached.map(|(time, _)| longest.min(*time))
        })
    }
}
