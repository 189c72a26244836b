//! What the model hands to the writer.

use super::{Advice, Detail, Extras, Nanos, Note, Pid, Pressure, ScopeCells, Text, TouchCells};

/// A number that may not have been measured. It is half the size of an `Option<u64>`, which counts
/// when an interval has 60,000 rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Measure(u64);

impl Measure {
    pub const NONE: Self = Self(u64::MAX);

    pub fn get(self) -> Option<u64> {
        (self != Self::NONE).then_some(self.0)
    }

    /// The sum of those of the two that were measured.
    pub fn plus(self, other: Self) -> Self {
        self.get().into_iter().chain(other.get()).reduce(u64::saturating_add).into()
    }
}

impl Default for Measure {
    fn default() -> Self {
        Self::NONE
    }
}

impl From<Option<u64>> for Measure {
    fn from(value: Option<u64>) -> Self {
        value.map_or(Self::NONE, Self)
    }
}

impl From<u64> for Measure {
    fn from(value: u64) -> Self {
        Self(value)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RegionKind {
    #[default]
    File,
    Shm,
    Anon,
    /// Not a region, but a file that is held open.
    Read,
}

/// In order of falling certainty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CountMethod {
    #[default]
    Exact,
    LowerBound,
    Estimated,
}

/// The cells that stand in where a file's pages cannot be sampled, were not in time, or are not mapped.
#[derive(Clone, Debug, Default)]
pub(crate) struct IndirectCells {
    pub read_loaded: Measure,
    pub read_method: CountMethod,
    pub least_resident: Measure,
    pub least_file_resident: Measure,
}

/// One region's row. The fields are the log's columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct RegionRow {
    pub kind: RegionKind,
    pub pid: Pid,
    pub process: Text,
    pub region: Measure,
    pub path: Text,
    pub tag: Option<Text>,
    pub misses: u64,
    pub extras: Extras,
    pub touches: Option<Box<TouchCells>>,
    pub indirect: Option<Box<IndirectCells>>,
    pub scoped: Option<Box<ScopeCells>>,
    pub resident: Measure,
    pub loaded: Measure,
    pub loaded_method: CountMethod,
    pub evicted: Measure,
    pub address: Measure,
    pub offset: Measure,
    pub size: Measure,
    pub file_mapped: Measure,
    pub file_resident: Measure,
    pub advice: Advice,
    pub ended: bool,
    /// The library is in its process.
    pub is_hooked: bool,
}

impl RegionRow {
    /// A row of the same part, for an interval in which it was not looked at.
    pub fn without_figures(&self) -> Self {
        let Self { kind, pid, region, address, offset, size, advice, is_hooked, .. } = *self;
        let (process, path, tag) = (self.process.clone(), self.path.clone(), self.tag.clone());
        Self {
            kind,
            pid,
            process,
            region,
            path,
            tag,
            address,
            offset,
            size,
            advice,
            is_hooked,
            scoped: self.scoped.clone(),
            ..<_>::default()
        }
    }

    pub fn read_loaded(&self) -> Measure {
        self.indirect.as_ref().map_or(Measure::NONE, |cells| cells.read_loaded)
    }

    pub fn add_read_loaded(&mut self, bytes: u64, method: CountMethod) {
        let cells = self.indirect.get_or_insert_default();
        cells.read_loaded = cells.read_loaded.plus(bytes.into());
        cells.read_method = cells.read_method.max(method);
    }

    /// `None` where no hook could have timed a call.
    pub fn populate_time(&self, detail: Detail) -> Option<Nanos> {
        let time = self.extras.get().map_or(0, |counts| counts.populate_time);
        (time > 0 || (self.is_hooked && detail.populate_calls)).then_some(time)
    }

    pub fn has_faults(&self) -> bool {
        self.misses > 0
            || self.extras.is_some()
            || self.touches.as_ref().is_some_and(|cells| cells.is_any())
    }
}

/// The audit of one interval.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CheckRow {
    /// Misses that no region got.
    pub misses: u64,
    pub counter_misses: Measure,
    pub task_misses: Measure,
    pub kernel_misses: Measure,
    pub read_bytes: Measure,
    pub lost: u64,
}

/// Everything that the log says about one interval.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interval {
    pub unix_millis: u64,
    /// The first process.
    pub pid: Pid,
    pub process: Text,
    pub method: CountMethod,
    pub rows: Vec<RegionRow>,
    pub check: CheckRow,
    pub pressure: Pressure,
    /// Of the faults that perf reported and no region got.
    pub unplaced: Extras,
    /// Which columns were measured.
    pub detail: Detail,
    pub notes: Vec<Note>,
}

impl Interval {
    /// Of calls that loaded only code, if there were any.
    pub fn unplaced_populate_time(&self) -> Option<Nanos> {
        self.unplaced.get().map(|counts| counts.populate_time).filter(|time| *time > 0)
    }

    /// Placed and unplaced.
    pub fn misses(&self) -> u64 {
        self.check.misses + self.rows.iter().map(|row| row.misses).sum::<u64>()
    }
}
