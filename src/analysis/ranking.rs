//! The orders in which the lines of a report can come.

use std::cmp::Reverse;

use super::residency::Level;
use super::sums::Sums;

/// What puts a line first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    /// The time lost where it was measured, and elsewhere a guess at it.
    Cost,
    Time,
    Misses,
    Loaded,
    Resident,
}

impl Ranking {
    /// Sorts the first line lowest.
    pub fn key(self, sums: &Sums, level: Option<Level>) -> impl Ord + use<> {
        let first = match self {
            Self::Cost => sums.cost(),
            Self::Time => sums.lost_us().unwrap_or(0),
            Self::Misses => sums.misses,
            Self::Loaded => sums.loaded.sum.unwrap_or(0),
            Self::Resident => level.map_or(0, |level| level.resident),
        };
        Reverse((first, sums.misses, sums.loaded.sum))
    }
}
