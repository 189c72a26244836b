//! What happened to one thing, such as a file or a call stack, in each stretch of time.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::analysis::{Level, Sums};
use crate::log::{Method, Row};
use crate::trace::Fault;

/// What a cell counts, by the titles of the table's columns. Times are in nanoseconds.
pub const FIELDS: [&str; 9] = [
    "misses",
    "minor",
    "stalled",
    "repeats",
    "populating",
    "loaded",
    "evicted",
    "read",
    "allocated",
];

/// One for each of [`FIELDS`].
type CellCounts = [u64; FIELDS.len()];

#[derive(Clone, Copy, Default)]
pub struct TrackCell {
    /// The number of its stretch of time.
    at: i64,
    counts: CellCounts,
    /// The latest sample. There was none if nothing is `mapped`.
    resident: u64,
    mapped: u64,
    is_bounded: bool,
    /// The sample does not hold past this cell.
    ends: bool,
}

impl TrackCell {
    pub fn empty(at: i64) -> Self {
        Self { at, ..Self::default() }
    }

    pub fn of_row(at: i64, row: &Row) -> Self {
        let mut sums = Sums::default();
        sums.add(row);
        let nanos = |micros: Option<u64>| micros.map(|micros| micros.saturating_mul(1000));
        let counts = [
            Some(sums.misses),
            sums.minor_faults,
            nanos(sums.stall_us()),
            sums.repeat_misses,
            nanos(sums.populate_us()),
            sums.loaded.sum,
            sums.evicted,
            sums.read_bytes,
            sums.loaded.sum.map(|loaded| loaded - sums.loaded_from_storage()),
        ];
        Self { counts: counts.map(Option::unwrap_or_default), ..Self::empty(at) }
    }

    pub fn of_fault(at: i64, fault: &Fault) -> Self {
        let mut cell = Self::empty(at);
        let stall = fault.stall_ns().unwrap_or(0);
        cell.counts[..3].copy_from_slice(&[fault.is_major.into(), (!fault.is_major).into(), stall]);
        cell
    }

    pub fn with_level(self, level: Option<Level>, ends: bool) -> Self {
        let Some(Level { resident, mapped, method, .. }) = level else {
            return Self { ends, ..self };
        };
        Self { resident, mapped, is_bounded: method != Method::Exact, ends, ..self }
    }

    fn absorb(&mut self, later: Self) {
        for (sum, more) in self.counts.iter_mut().zip(later.counts) {
            *sum = sum.saturating_add(more);
        }
        if later.mapped > 0 {
            (self.resident, self.mapped) = (later.resident, later.mapped);
            self.is_bounded = later.is_bounded;
        }
        self.ends = later.ends;
    }

    fn has_counts(&self) -> bool {
        self.counts != CellCounts::default()
    }

    fn level(&self) -> (u64, u64, bool) {
        (self.resident, self.mapped, self.ends)
    }
}

/// Cells in order of time. A stretch in which nothing happened has none.
#[derive(Default)]
pub struct Track {
    cells: Vec<TrackCell>,
}

impl Track {
    /// The counts of several tracks, without their residency.
    pub fn merged<'a>(tracks: impl IntoIterator<Item = &'a Self>) -> Self {
        let cells = tracks.into_iter().flat_map(|track| &track.cells);
        let counted =
            |cell: &TrackCell| TrackCell { counts: cell.counts, ..TrackCell::empty(cell.at) };
        let mut all = Self { cells: cells.map(counted).collect() };
        all.cells.sort_unstable_by_key(|cell| cell.at);
        all.widen(1);
        all
    }

    /// Returns how many cells it added.
    pub fn add(&mut self, cell: TrackCell) -> usize {
        let place = match self.cells.last() {
            Some(last) if last.at > cell.at => {
                self.cells.partition_point(|known| known.at <= cell.at)
            }
            _ => self.cells.len(),
        };
        match self.cells[..place].last_mut() {
            Some(known) if known.at == cell.at => known.absorb(cell),
            Some(known) if !cell.has_counts() && !cell.ends && known.level() == cell.level() => {}
            _ => {
                self.cells.insert(place, cell);
                return 1;
            }
        }
        0
    }

    /// Makes one stretch of every `factor`, and returns how many cells are left.
    pub fn widen(&mut self, factor: i64) -> usize {
        for cell in &mut self.cells {
            cell.at = cell.at.div_euclid(factor);
        }
        self.cells.dedup_by(|later, kept| {
            let is_same = later.at == kept.at;
            if is_same {
                kept.absorb(*later);
            }
            is_same
        });
        self.cells.shrink_to_fit();
        self.cells.len()
    }

    pub fn end_residency(&mut self) {
        if let Some(last) = self.cells.last_mut() {
            last.ends = true;
        }
    }

    /// Its misses and its minor faults.
    pub fn faults(&self) -> [u64; 2] {
        [0, 1].map(|field| self.cells.iter().map(|cell| cell.counts[field]).sum())
    }

    /// Whether some sample of its residency is a lower bound.
    pub fn is_bounded(&self) -> bool {
        self.cells.iter().any(|cell| cell.is_bounded)
    }

    /// A `Track` of `assets/data.js`, in which stretch `first` is 0.
    pub fn counts_json(&self, first: i64) -> Value {
        let cells = Vec::from_iter(self.cells.iter().filter(|cell| cell.has_counts()));
        let mut json = json!({"at": Value::from_iter(cells.iter().map(|cell| cell.at - first))});
        for (field, name) in FIELDS.into_iter().enumerate() {
            if cells.iter().any(|cell| cell.counts[field] > 0) {
                json[name] = cells.iter().map(|cell| cell.counts[field]).collect();
            }
        }
        json
    }

    /// A `Level` of `assets/data.js` for each sample that changes something.
    pub fn levels_json(&self, first: i64) -> Value {
        let (mut levels, mut sample) = (Vec::new(), None);
        for cell in &self.cells {
            let own = (cell.mapped > 0).then_some((cell.resident, cell.mapped));
            if let Some((resident, mapped)) = own.or(sample)
                && (cell.ends || own.is_some_and(|own| Some(own) != sample))
            {
                levels.push((cell.at - first, resident, mapped, u8::from(!cell.ends)));
            }
            sample = if cell.ends { None } else { own.or(sample) };
        }
        json!(levels)
    }
}

pub type Tracks = FxHashMap<Box<str>, Track>;

/// Like `entry`, but a name that is known allocates nothing.
pub fn named<'a, T: Default>(map: &'a mut FxHashMap<Box<str>, T>, name: &str) -> &'a mut T {
    if !map.contains_key(name) {
        map.insert(name.into(), T::default());
    }
    map.get_mut(name).expect("it was just inserted")
}
