//! What a gate can be put on, and how well each figure of it is known.

use crate::analysis::Sums;
use crate::cli::text::{bytes, count, counted, micros};
use crate::log::Method;

/// Smaller rises never fail: a file system reads that much of its own, and a disk varies by that much.
const LEAST_BYTES: u64 = 1 << 20;
const LEAST_MICROS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Quantity {
    /// Major faults
    Misses,
    /// Bytes loaded; in total, the bytes read from storage if those are more
    Loaded,
    /// Time lost, which needs logs that were recorded with --stalls
    Time,
}

impl Quantity {
    pub(super) const ALL: [Self; 3] = [Self::Misses, Self::Loaded, Self::Time];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Misses => "misses",
            Self::Loaded => "loaded",
            Self::Time => "time",
        }
    }

    /// A line's figure. `all` is the total of its recording.
    pub(super) fn of(self, sums: &Sums, all: &Sums) -> (u64, Method) {
        match self {
            Self::Misses => (sums.misses, sums.method),
            // Only the total has bytes read, and task accounting counts those exactly.
            Self::Loaded => match sums.read_bytes {
                Some(read) => (read.max(sums.loaded_from_storage()), Method::Exact),
                None => (
                    sums.loaded.sum.unwrap_or(0),
                    sums.loaded.method().unwrap_or(Method::LowerBound),
                ),
            },
            Self::Time => {
                let is_timed = all.stall.is_some() || (all.misses == 0 && all.populate.is_some());
                let method = if is_timed { Method::Exact } else { Method::LowerBound };
                (sums.lost_us().unwrap_or(0), method)
            }
        }
    }

    /// Why a log has only a lower bound of its total.
    pub(super) fn lack(self) -> &'static str {
        match self {
            Self::Misses => "is incomplete",
            Self::Loaded => "does not show all that was read",
            Self::Time => "was recorded without --stalls",
        }
    }

    pub(super) fn least_rise(self, min_misses: u64) -> u64 {
        match self {
            Self::Misses => min_misses.max(1),
            Self::Loaded => LEAST_BYTES,
            Self::Time => LEAST_MICROS,
        }
    }

    pub(super) fn spell(self, figure: u64) -> String {
        match self {
            Self::Misses => count(figure),
            Self::Loaded => bytes(figure),
            Self::Time => micros(figure),
        }
    }

    pub(super) fn spell_with_unit(self, figure: u64) -> String {
        if self == Self::Misses { counted(figure, "miss", "misses") } else { self.spell(figure) }
    }
}
