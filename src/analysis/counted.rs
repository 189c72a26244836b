//! Which rows of a log have been counted, so that a copy adds only those that it alone has.
//!
//! A whole interval is remembered by its time. Only notes, and the rows of an interval that a copy may
//! have cut in two, are remembered one by one.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::identity::row_key;
use super::times::TimeSet;
use crate::log::{Kind, Row};

/// Bounds the memory for a log that has no end of notes, or one endless interval.
const MAX_SINGLE_ROWS: usize = 1 << 20;

#[derive(Default)]
pub(super) struct CountedRows {
    /// Of the check rows.
    times: TimeSet,
    /// The one of `times` whose first rows may be lacking.
    headless: Option<Duration>,
    single: FxHashSet<u64>,
}

impl CountedRows {
    pub fn contains(&self, row: &Row) -> bool {
        let is_in_whole_interval = row.kind != Kind::Note
            && self.headless != Some(row.time)
            && self.times.contains(row.time);
        is_in_whole_interval || !self.single.is_empty() && self.single.contains(&row_key(row))
    }

    pub fn intervals(&self) -> u64 {
        self.times.count()
    }

    pub fn merge(&mut self, reading: LogReading) {
        let LogReading { counted, open_rows, is_reordered, .. } = reading;
        self.times.merge(counted.times);
        // A sorted log has its intervals' rows anywhere.
        self.headless = self.headless.or(counted.headless.filter(|_| !is_reordered));
        self.single.extend(counted.single.into_iter().chain(open_rows));
    }
}

/// The rows of the log that is being read. They are no copies of each other, whatever their order.
#[derive(Default)]
pub(super) struct LogReading {
    counted: CountedRows,
    /// Those since the last check row that share the time `open_time`.
    open_rows: Vec<u64>,
    open_time: Duration,
    /// The next check row's interval may have begun before the file does.
    is_headless: bool,
    last_check: Option<Duration>,
    is_reordered: bool,
}

impl LogReading {
    pub fn new(has_opening: bool) -> Self {
        Self { is_headless: !has_opening, ..Self::default() }
    }

    pub fn is_reordered(&self) -> bool {
        self.is_reordered
    }

    /// Returns `false` for a second check row of one time.
    pub fn add(&mut self, row: &Row) -> bool {
        if row.kind == Kind::Note {
            if self.counted.single.len() < MAX_SINGLE_ROWS {
                self.counted.single.insert(row_key(row));
            }
            return true;
        }
        if std::mem::replace(&mut self.open_time, row.time) != row.time {
            self.open_rows.clear();
        }
        if self.open_rows.len() < MAX_SINGLE_ROWS {
            self.open_rows.push(row_key(row));
        }
        if row.kind != Kind::Check {
            return true;
        }
        if std::mem::take(&mut self.is_headless) {
            self.counted.headless = Some(row.time);
            self.counted.single.extend(&self.open_rows);
        }
        self.open_rows.clear();
        self.is_reordered |= self.last_check.replace(row.time) > Some(row.time);
        self.counted.times.insert(row.time)
    }
}
