//! The sums that a table shows, and the marks that say how far each can be trusted.

use crate::analysis::{Level, PartialSum, StallHistogram, Sums};
use crate::cli::text::{bytes, count, micros, nanos, share};
use crate::log::Method;

pub const NOT_MEASURED: &str = "-";

pub fn size(number: Option<u64>) -> String {
    number.map_or(NOT_MEASURED.into(), bytes)
}

/// What stands before a figure in a sentence, where a table has a mark.
pub fn qualifier(method: Method) -> &'static str {
    match method {
        Method::Exact => "",
        Method::LowerBound => "at least ",
        Method::UpperBound => "at most ",
        Method::Estimated => "an estimated ",
    }
}

/// What stands before a figure in a table.
pub fn sign(method: Method) -> &'static str {
    match method {
        Method::Exact => "",
        Method::LowerBound => "≥",
        Method::UpperBound => "≤",
        Method::Estimated => "~",
    }
}

/// Calls that load files are timed exactly, however misses are counted.
pub fn populating_method(sums: &Sums) -> Method {
    if sums.method == Method::Estimated { Method::Exact } else { sums.method }
}

fn time(number: Option<u64>) -> String {
    number.map_or(NOT_MEASURED.into(), nanos)
}

/// Without its mark. A lower bound is rounded down.
pub fn resident_share(Level { resident, mapped, method, .. }: Level) -> String {
    match method {
        Method::Exact => share(resident, mapped),
        _ => format!("{}%", u128::from(resident.min(mapped)) * 100 / u128::from(mapped.max(1))),
    }
}

/// Whether calls that load files took long enough to be shown.
pub fn shows_populating(all: &Sums) -> bool {
    all.populate_us() >= Some(1000)
}

/// Spells sums with their marks, and remembers which marks need explaining.
pub struct Columns<'a> {
    /// A column is shown only if the whole recording has something in it.
    all: &'a Sums,
    at_least: bool,
    at_most: bool,
    estimated: bool,
}

impl<'a> Columns<'a> {
    pub fn new(all: &'a Sums) -> Self {
        Self { all, at_least: false, at_most: false, estimated: false }
    }

    pub fn mark(&mut self, method: Method, number: String) -> String {
        match method {
            Method::Exact => return number,
            Method::LowerBound => self.at_least = true,
            Method::UpperBound => self.at_most = true,
            Method::Estimated => self.estimated = true,
        }
        format!("{}{number}", sign(method))
    }

    pub fn amount(&mut self, amount: PartialSum) -> String {
        amount
            .method()
            .zip(amount.sum)
            .map_or(NOT_MEASURED.into(), |(method, sum)| self.mark(method, bytes(sum)))
    }

    pub fn time(&mut self, method: Method, time: Option<u64>) -> String {
        time.map_or(NOT_MEASURED.into(), |time| self.mark(method, micros(time)))
    }

    /// The share that is in memory.
    pub fn resident(&mut self, level: Option<Level>) -> String {
        level.map_or(NOT_MEASURED.into(), |level| self.mark(level.method, resident_share(level)))
    }

    /// Each column's title and cell. An interval has no `stalls`, and lacks what only a whole recording can tell.
    pub fn titled(
        &mut self,
        sums: &Sums,
        stalls: Option<&StallHistogram>,
    ) -> Vec<(&'static str, String)> {
        let number = |cell: Option<u64>| cell.map_or(NOT_MEASURED.into(), count);
        let mut cells = vec![("misses", self.mark(sums.method, count(sums.misses)))];
        if self.all.repeat_misses > Some(0) {
            cells.push(("repeats", number(sums.repeat_misses)));
        }
        if shows_populating(self.all) {
            let method = populating_method(sums);
            if self.all.stall_us().is_some() {
                cells.push(("time lost", self.time(method, sums.lost_us())));
            }
            cells.push(("populating", self.time(method, sums.populate_us())));
        }
        if self.all.stall_us().is_some() {
            cells.push(("stalled", self.time(sums.method, sums.stall_us())));
            cells.extend(stalls.into_iter().flat_map(|stalls| {
                ["p50", "p99", "max"].into_iter().zip(stalls.percentiles(sums).map(time))
            }));
        } else if self.all.minor_faults.is_some() {
            cells.push(("minor", number(sums.minor_faults)));
        }
        cells.push(("loaded", self.amount(sums.loaded)));
        if self.all.evicted > Some(0) {
            cells.push(("evicted", self.amount(sums.evicted())));
        }
        if self.all.touches.touched.is_some() {
            let touches = sums.touches;
            let touched = touches.touched.map(|sum| self.mark(touches.method, bytes(sum)));
            cells.extend([
                ("touched", touched.unwrap_or(NOT_MEASURED.into())),
                ("written", self.amount(touches.written)),
            ]);
            if stalls.is_some() {
                cells.push(("never touched", self.amount(touches.unused())));
            }
        }
        cells
    }

    pub fn titles(&self, has_percentiles: bool) -> Vec<&'static str> {
        let cells = Self::new(self.all)
            .titled(self.all, has_percentiles.then_some(&StallHistogram::default()));
        cells.into_iter().map(|(title, _)| title).collect()
    }

    pub fn cells(&mut self, sums: &Sums, stalls: Option<&StallHistogram>) -> Vec<String> {
        self.titled(sums, stalls).into_iter().map(|(_, cell)| cell).collect()
    }

    /// Explains the marks that were used.
    pub fn legend(&self) -> String {
        let marks = [
            (self.at_least, "≥ at least"),
            (self.at_most, "≤ at most"),
            (self.estimated, "~ estimated"),
        ];
        marks.iter().filter(|(used, _)| *used).map(|(_, text)| *text).collect::<Vec<_>>().join("; ")
    }
}
