//! What the kernel says of the memory that the program has to live in.

use super::{Measure, Text};

/// A reading of the program's cgroup and of the host. Sizes are bytes, and the fields are the log's columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pressure {
    /// The limit that binds, or else the host's memory.
    pub memory_limit: Measure,
    /// Which cgroup's file holds that limit.
    pub limit_file: Option<Text>,
    pub memory_used: Measure,
    /// These have grown by so much since the reading before.
    pub limit_hits: Measure,
    pub reclaimed: Measure,
    pub host_reclaimed: Measure,
    pub refaulted: Measure,
    pub swapped_in: Measure,
}

impl Pressure {
    /// Makes this one cover the time of an earlier reading too.
    pub fn add_earlier(&mut self, earlier: Self) {
        if self.memory_limit == Measure::NONE {
            self.memory_used = earlier.memory_used;
        }
        if self.memory_limit == Measure::NONE || earlier.limit_hits.get() > self.limit_hits.get() {
            (self.memory_limit, self.limit_file) = (earlier.memory_limit, earlier.limit_file);
        }
        self.limit_hits = self.limit_hits.plus(earlier.limit_hits);
        self.reclaimed = self.reclaimed.plus(earlier.reclaimed);
        self.host_reclaimed = self.host_reclaimed.plus(earlier.host_reclaimed);
        self.refaulted = self.refaulted.plus(earlier.refaulted);
        self.swapped_in = self.swapped_in.plus(earlier.swapped_in);
    }
}
