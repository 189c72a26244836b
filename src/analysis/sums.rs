//! Sums over rows that remember how far they can be trusted.

use std::time::Duration;

use crate::log::{Kind, Method, Row, method_of};
use crate::sys::memory::page_size;
use crate::types::{Extras, FaultCounts, Interval, RegionRow};

/// Adds a cell to a sum. The sum stays "not measured" until some cell was.
pub fn add_cell(sum: &mut Option<u64>, cell: Option<u64>) {
    if let Some(cell) = cell {
        *sum = Some(sum.unwrap_or(0).saturating_add(cell));
    }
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
    /// Some cell that could have added to the sum was empty.
    pub at_least: bool,
}

impl PartialSum {
    fn add(&mut self, cell: Option<u64>, matters: bool) {
        add_cell(&mut self.sum, cell);
        self.at_least |= matters && cell.is_none();
    }

    fn merge(&mut self, other: Self) {
        self.add(other.sum, false);
        self.at_least |= other.at_least;
    }

    pub fn method(self) -> Option<Method> {
        self.sum.map(|_| if self.at_least { Method::LowerBound } else { Method::Exact })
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
        let mut own = Self {
            touched: row.touched,
            method,
            loaded_touched: row.loaded_touched,
            ..Self::default()
        };
        own.written.add(row.written, true);
        own.loaded.add(row.loaded, row.resident > Some(0) && row.loaded_touched.is_some());
        self.merge(&own);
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
        PartialSum {
            sum: self
                .loaded
                .sum
                .zip(self.loaded_touched)
                .map(|(loaded, used)| loaded.saturating_sub(used)),
            at_least: self.loaded.at_least || self.method != Method::Exact,
        }
    }
}

/// The summable columns of any set of rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub misses: u64,
    pub method: Method,
    pub loaded: PartialSum,
    pub evicted: Option<u64>,
    pub read_bytes: Option<u64>,
    pub repeat_misses: Option<u64>,
    pub cached_misses: Option<u64>,
    pub minor_faults: Option<u64>,
    pub fault_us: Option<u64>,
    /// Whole microseconds if it comes from a log.
    pub stall: Option<Duration>,
    pub touches: TouchSums,
}

impl Sums {
    /// A region's row as the recorder has it, before it is written.
    pub fn of_region(row: &RegionRow, interval: &Interval) -> Self {
        let mut sums = Self::of_faults(row.misses, &row.extras, interval);
        sums.loaded.sum = row.loaded.get();
        sums.evicted = row.evicted.get();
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
        Self { read_bytes: interval.check.read_bytes.get(), ..unplaced }
    }

    fn of_faults(misses: u64, extras: &Extras, interval: &Interval) -> Self {
        let (none, detail) = (FaultCounts::default(), interval.detail);
        let counts = extras.get().unwrap_or(&none);
        let method = method_of(interval.method);
        Self {
            misses,
            method,
            repeat_misses: (method != Method::Estimated).then_some(counts.repeat_misses),
            minor_faults: (detail.minor_faults || detail.stalls).then_some(counts.minor_faults),
            stall: detail.stalls.then(|| Duration::from_nanos(counts.stall_time)),
            ..Self::default()
        }
    }

    /// The misses that are not taken to have found their page cached or on its way.
    pub fn reading_misses(&self) -> u64 {
        self.misses.saturating_sub(self.cached_misses.unwrap_or(0))
    }

    pub fn stall_us(&self) -> Option<u64> {
        self.stall.map(|stall| stall.as_micros().try_into().unwrap_or(u64::MAX))
    }

    fn add_stall(&mut self, stall: Option<Duration>) {
        if let Some(stall) = stall {
            self.stall = Some(self.stall.unwrap_or_default().saturating_add(stall));
        }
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
        self.loaded.add(row.loaded, may_have_loaded && matches!(row.kind, Kind::File | Kind::Shm));
        add_cell(&mut self.evicted, row.evicted);
        add_cell(&mut self.read_bytes, row.read_bytes);
        add_cell(&mut self.repeat_misses, row.repeat_misses);
        add_cell(&mut self.cached_misses, row.cached_misses);
        add_cell(&mut self.minor_faults, row.minor_faults);
        add_cell(&mut self.fault_us, row.fault_us);
        self.add_stall(row.stall_us.map(Duration::from_micros));
        self.touches.add(row);
    }

    pub fn merge(&mut self, other: &Self) {
        self.misses = self.misses.saturating_add(other.misses);
        self.method = combine(self.method, other.method);
        self.loaded.merge(other.loaded);
        add_cell(&mut self.evicted, other.evicted);
        add_cell(&mut self.read_bytes, other.read_bytes);
        add_cell(&mut self.repeat_misses, other.repeat_misses);
        add_cell(&mut self.cached_misses, other.cached_misses);
        add_cell(&mut self.minor_faults, other.minor_faults);
        add_cell(&mut self.fault_us, other.fault_us);
        self.add_stall(other.stall);
        self.touches.merge(&other.touches);
    }
}
