//! Sums over rows that remember how far they can be trusted.

use std::time::Duration;

use crate::log::{Kind, Method, Row, method_of};
use crate::sys::memory::page_size;
use crate::types::{Extras, FaultCounts, Interval, RegionKind, RegionRow};

/// For ranking what was not timed: the microseconds of a miss on a usual SSD, and the bytes that it
/// delivers in one.
const USUAL_MISS_US: u64 = 100;
const USUAL_BYTES_PER_US: u64 = 1024;

/// Adds a cell to a sum. The sum stays "not measured" until some cell was.
pub fn add_cell(sum: &mut Option<u64>, cell: Option<u64>) {
    if let Some(cell) = cell {
        *sum = Some(sum.unwrap_or(0).saturating_add(cell));
    }
}

fn add_time(sum: &mut Option<Duration>, time: Option<Duration>) {
    if let Some(time) = time {
        *sum = Some(sum.unwrap_or_default().saturating_add(time));
    }
}

fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

/// The method of a sum of two counts.
pub fn combine(a: Method, b: Method) -> Method {
    match (a, b) {
        (Method::Exact, other) | (other, Method::Exact) => other,
        _ if a == b => a,
        _ => Method::Estimated,
    }
}

/// A sum of a column whose cells may be empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct PartialSum {
    pub sum: Option<u64>,
    /// That of its cells, among which an empty one that could have added to it is a lower bound.
    method: Method,
}

impl PartialSum {
    /// `matters` if the cell, should it be empty, could have been more than 0.
    fn of_cell(cell: Option<u64>, method: Method, matters: bool) -> Self {
        match cell {
            Some(_) => Self { sum: cell, method },
            None if matters => Self { sum: None, method: Method::LowerBound },
            None => Self::default(),
        }
    }

    fn of_loaded(row: &Row, matters: bool) -> Self {
        // Without the column, `loaded` lacks the pages that came and went between two samples.
        let has_turnover = row.evicted > Some(0) || row.repeat_misses > Some(0);
        let unstated = if has_turnover { Method::LowerBound } else { Method::Exact };
        Self::of_cell(row.loaded, row.loaded_method.unwrap_or(unstated), matters)
    }

    fn merge(&mut self, other: Self) {
        add_cell(&mut self.sum, other.sum);
        self.method = combine(self.method, other.method);
    }

    pub fn method(self) -> Option<Method> {
        self.sum.map(|_| self.method)
    }
}

/// The sums of the columns that `--touches` fills.
#[derive(Clone, Copy, Debug, Default)]
pub struct TouchSums {
    pub touched: Option<u64>,
    pub method: Method,
    pub written: PartialSum,
    /// Of the rows that say how much of it was touched.
    loaded: PartialSum,
    loaded_touched: Option<u64>,
}

impl TouchSums {
    fn add(&mut self, row: &Row) {
        let Some(method) = row.touch_method else { return };
        // At most nothing is nothing. A region has such a row if it is armed just after an interval's end.
        let method = if row.touched == Some(0) { Method::Exact } else { method };
        let may_have_loaded = row.resident > Some(0) && row.loaded_touched.is_some();
        self.merge(&Self {
            touched: row.touched,
            method,
            written: PartialSum::of_cell(row.written, Method::Exact, true),
            loaded: PartialSum::of_loaded(row, may_have_loaded),
            loaded_touched: row.loaded_touched,
        });
    }

    fn merge(&mut self, other: &Self) {
        add_cell(&mut self.touched, other.touched);
        add_cell(&mut self.loaded_touched, other.loaded_touched);
        self.method = combine(self.method, other.method);
        self.written.merge(other.written);
        self.loaded.merge(other.loaded);
    }

    /// Bytes that were loaded and never touched.
    pub fn unused(&self) -> PartialSum {
        let of_rest = if self.method == Method::Exact { Method::Exact } else { Method::LowerBound };
        PartialSum {
            sum: self
                .loaded
                .sum
                .zip(self.loaded_touched)
                .map(|(loaded, used)| loaded.saturating_sub(used)),
            method: combine(self.loaded.method, of_rest),
        }
    }
}

/// The summable columns of any set of rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub misses: u64,
    pub method: Method,
    /// With `read_loaded`.
    pub loaded: PartialSum,
    /// The part of `loaded` that is on `read` rows.
    pub unmapped: u64,
    /// The part of `loaded` that is shared memory, and came without a miss, so not from swap.
    allocated: u64,
    /// Pages came and went between two samples.
    pub has_turnover: bool,
    pub evicted: Option<u64>,
    pub read_bytes: Option<u64>,
    pub repeat_misses: Option<u64>,
    pub cached_misses: Option<u64>,
    pub swap_misses: Option<u64>,
    pub minor_faults: Option<u64>,
    pub fault_us: Option<u64>,
    /// Whole microseconds if it comes from a log.
    pub stall: Option<Duration>,
    pub populate: Option<Duration>,
    pub touches: TouchSums,
}

impl Sums {
    /// A region's row as the recorder has it, before it is written.
    pub fn of_region(row: &RegionRow, interval: &Interval) -> Self {
        let mut sums = Self::of_faults(row.misses, &row.extras, interval);
        sums.loaded = PartialSum::of_cell(row.loaded.get(), method_of(row.loaded_method), false);
        if let Some(cells) = &row.indirect {
            let method = method_of(cells.read_method);
            sums.loaded.merge(PartialSum::of_cell(cells.read_loaded.get(), method, false));
        }
        if row.kind == RegionKind::Read {
            sums.unmapped = sums.loaded.sum.unwrap_or(0);
        }
        sums.evicted = row.evicted.get();
        sums.populate = row.populate_time(interval.detail).map(Duration::from_nanos);
        // The rows of an interval that is still open have the counts, but no cells yet.
        let (touched, doubtful) =
            row.extras.get().map_or((0, 0), |counts| (counts.touched, counts.doubtful));
        if row.touches.is_some() || touched > 0 {
            sums.touches.touched = Some((touched - doubtful) * page_size());
        }
        sums
    }

    /// An interval's check row as the recorder has it.
    pub fn of_unplaced(interval: &Interval) -> Self {
        let unplaced = Self::of_faults(interval.check.misses, &interval.unplaced, interval);
        let populate = interval.unplaced_populate_time().map(Duration::from_nanos);
        Self { read_bytes: interval.check.read_bytes.get(), populate, ..unplaced }
    }

    fn of_faults(misses: u64, extras: &Extras, interval: &Interval) -> Self {
        let (none, detail) = (FaultCounts::default(), interval.detail);
        let counts = extras.get().unwrap_or(&none);
        let method = method_of(interval.method);
        Self {
            misses,
            method,
            repeat_misses: (method != Method::Estimated).then_some(counts.repeat_misses),
            minor_faults: detail.has_minor_faults().then_some(counts.minor_faults),
            stall: detail.stalls.then(|| Duration::from_nanos(counts.stall_time)),
            ..Self::default()
        }
    }

    /// The misses that are not taken to have found their page cached, on its way, or copied to swap.
    pub fn reading_misses(&self) -> u64 {
        let others = [self.cached_misses, self.swap_misses].into_iter().flatten();
        others.fold(self.misses, u64::saturating_sub)
    }

    /// The bytes loaded that can have been read.
    pub fn loaded_from_storage(&self) -> u64 {
        self.loaded.sum.unwrap_or(0).saturating_sub(self.allocated)
    }

    /// It lacks, or estimates, the same pages as `loaded`.
    pub fn evicted(&self) -> PartialSum {
        PartialSum { sum: self.evicted, method: self.loaded.method }
    }

    pub fn stall_us(&self) -> Option<u64> {
        self.stall.map(micros)
    }

    pub fn populate_us(&self) -> Option<u64> {
        self.populate.map(micros)
    }

    /// The time lost, as far as it was measured: in stalls, and in calls that load files.
    pub fn lost_us(&self) -> Option<u64> {
        let mut lost = self.stall_us();
        add_cell(&mut lost, self.populate_us());
        lost
    }

    /// The time lost, with a guess for what was not timed. It is good only for ranking.
    pub fn cost(&self) -> u64 {
        let untimed_misses = if self.stall.is_some() { 0 } else { self.misses };
        let guess = untimed_misses.saturating_mul(USUAL_MISS_US);
        let guess = guess.saturating_add(self.unmapped / USUAL_BYTES_PER_US);
        self.lost_us().unwrap_or(0).saturating_add(guess)
    }

    /// Whether stalls were timed, or calls that load files took much more than its misses can have.
    pub fn is_timed(&self) -> bool {
        let by_misses = self.misses.saturating_mul(USUAL_MISS_US);
        self.stall.is_some() || self.populate_us() > Some(by_misses.saturating_mul(4).max(1000))
    }

    /// The bytes that it made the program wait for, as nearly as is known.
    pub fn weight(&self, page_size: u64) -> u64 {
        self.reading_misses().saturating_mul(page_size).max(self.loaded.sum.unwrap_or(0))
    }

    /// Whether nothing happened that a table would show.
    pub fn is_idle(&self) -> bool {
        let TouchSums { touched, written, .. } = self.touches;
        let shown =
            [self.loaded.sum, self.evicted, self.read_bytes, self.lost_us(), touched, written.sum];
        let minor_faults = self.minor_faults.filter(|_| self.stall.is_none());
        self.misses == 0 && shown.into_iter().chain([minor_faults]).all(|sum| sum <= Some(0))
    }

    pub(super) fn add_stall(&mut self, stall: Duration) {
        add_time(&mut self.stall, Some(stall));
    }

    /// For when rows are missing from the sums, or are in them twice.
    pub(super) fn doubt(&mut self, method: Method) {
        self.method = combine(self.method, method);
        self.loaded.method = combine(self.loaded.method, method);
    }

    pub fn add(&mut self, row: &Row) {
        self.add_as(row, row.method);
    }

    /// For a sum over all rows of an interval. Without perf, only the split among them is estimated.
    pub fn add_to_interval(&mut self, row: &Row) {
        self.add_as(row, row.method.filter(|&method| method != Method::Estimated));
    }

    fn add_as(&mut self, row: &Row, method: Option<Method>) {
        let misses = row.misses.unwrap_or(0);
        self.misses = self.misses.saturating_add(misses);
        self.method = combine(self.method, method.unwrap_or(Method::Exact));
        // A sample without `loaded` had no baseline, so what is resident may just have been loaded.
        let may_have_loaded = misses > 0 || row.resident.is_some_and(|bytes| bytes > 0);
        let is_sampled = matches!(row.kind, Kind::File | Kind::Shm);
        let is_lacking = may_have_loaded && is_sampled && row.read_loaded.is_none();
        self.loaded.merge(PartialSum::of_loaded(row, is_lacking));
        if let Some(bytes) = row.read_loaded {
            let method = row.read_method.unwrap_or(Method::Estimated);
            self.loaded.merge(PartialSum { sum: Some(bytes), method });
            if row.kind == Kind::Read {
                self.unmapped = self.unmapped.saturating_add(bytes);
            }
        }
        if row.kind == Kind::Shm && misses == 0 {
            self.allocated = self.allocated.saturating_add(row.loaded.unwrap_or(0));
        }
        self.has_turnover |= row.loaded_method == Some(Method::Estimated);
        add_cell(&mut self.evicted, row.evicted);
        add_cell(&mut self.read_bytes, row.read_bytes);
        add_cell(&mut self.repeat_misses, row.repeat_misses);
        add_cell(&mut self.cached_misses, row.cached_misses);
        add_cell(&mut self.swap_misses, row.swap_misses);
        add_cell(&mut self.minor_faults, row.minor_faults);
        add_cell(&mut self.fault_us, row.fault_us);
        add_time(&mut self.stall, row.stall_us.map(Duration::from_micros));
        add_time(&mut self.populate, row.populate_us.map(Duration::from_micros));
        self.touches.add(row);
    }

    pub fn merge(&mut self, other: &Self) {
        self.misses = self.misses.saturating_add(other.misses);
        self.method = combine(self.method, other.method);
        self.loaded.merge(other.loaded);
        self.unmapped = self.unmapped.saturating_add(other.unmapped);
        self.allocated = self.allocated.saturating_add(other.allocated);
        self.has_turnover |= other.has_turnover;
        add_cell(&mut self.evicted, other.evicted);
        add_cell(&mut self.read_bytes, other.read_bytes);
        add_cell(&mut self.repeat_misses, other.repeat_misses);
        add_cell(&mut self.cached_misses, other.cached_misses);
        add_cell(&mut self.swap_misses, other.swap_misses);
        add_cell(&mut self.minor_faults, other.minor_faults);
        add_cell(&mut self.fault_us, other.fault_us);
        add_time(&mut self.stall, other.stall);
        add_time(&mut self.populate, other.populate);
        self.touches.merge(&other.touches);
    }
}
