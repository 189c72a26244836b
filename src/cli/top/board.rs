//! All that the view knows of a recording, and how far its numbers can be trusted.

use std::time::{Duration, SystemTime};

use super::tally::{Entry, Tally, Window};
use crate::cli::text;
use crate::log::{Kind, Method, Row, cells};

const MAX_WARNINGS: usize = 100;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Board {
    pub counted: Counted,
    pub pid: Option<u32>,
    pub command: Option<String>,
    /// How the first process ended, such as `exit 0`.
    pub outcome: Option<String>,
    /// The value of the note `end`.
    pub end: Option<String>,
    /// The log was a pipe, and nobody writes to it any more.
    pub is_closed: bool,
    pub unreadable: u64,
    /// When the latest interval was written.
    pub written: Option<SystemTime>,
    interval: Option<Duration>,
    /// How many files of a rotated log came before this one.
    files_before: u64,
    /// The recording began before the rows that were read.
    lacks_start: bool,
    is_partial: bool,
    is_after_gap: bool,
    warnings: Vec<String>,
}

/// The sums of the rows that were read.
#[derive(Clone, Default)]
pub(super) struct Counted {
    pub files: Tally,
    pub tags: Tally,
    pub all: Entry,
    pub untagged: Entry,
    pub unplaced: Entry,
    pub has_stalls: bool,
    /// The times of the first and the latest interval.
    span: Option<(Duration, Duration)>,
    tick: u64,
    is_estimated: bool,
    /// The latest intervals in which records were lost, and that made up for a gap.
    lost_at: Option<u64>,
    gap_at: Option<u64>,
}

/// The methods of one kind of line.
#[derive(Clone, Copy)]
pub(super) struct Trust {
    pub rate: Method,
    pub peak: Method,
    pub total: Method,
}

impl Board {
    /// Another file has the log's name. Only after a rotation is it the same recording.
    pub fn next_file(&mut self) {
        if self.end.take().as_deref() != Some("rotated") {
            *self = Self::default();
        }
    }

    /// Rows were passed over, so the sums start again.
    pub fn skip(&mut self) {
        (self.counted, self.lacks_start) = (Counted::default(), true);
    }

    pub fn note(&mut self, row: &Row) {
        let Some((key, value)) = row.split_note() else { return };
        match key {
            "format" => {
                if self.pid != row.pid || self.has_ended() {
                    *self = Self::default();
                }
                (self.pid, self.end) = (row.pid, None);
            }
            "part" => {
                let before = value.parse().map_or(0, |part: u64| part.saturating_sub(1));
                if std::mem::replace(&mut self.files_before, before) + 1 != before {
                    self.skip();
                }
            }
            "command" => self.command = Some(value.into()),
            "interval" => self.interval = cells::seconds(value.as_bytes()),
            "exit" | "signal" => self.outcome = Some(format!("{key} {value}")),
            "end" => self.end = Some(value.into()),
            "total" => self.is_partial = value != "exact",
            "gap" => self.is_after_gap = true,
            "alive" => self.warn(format!("still running when the recording ended: {value}")),
            "warning" => self.warn(value.into()),
            _ => {}
        }
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.drain(..self.warnings.len().saturating_sub(MAX_WARNINGS - 1));
            self.warnings.push(warning);
        }
    }

    /// Adds an interval's rows, of which the check row is the last.
    pub fn add(&mut self, rows: &[Row], written: SystemTime) {
        let Some(last) = rows.last() else { return };
        let step = self.interval().as_secs_f64();
        let (first, before) = self.counted.span.unwrap_or((last.time, last.time));
        self.counted.span = Some((first, last.time.max(before)));
        let steps = (last.time.saturating_sub(before).as_secs_f64() / step).round();
        self.counted.tick += u64::from(steps as u32);
        (self.pid, self.written) = (self.pid.or(last.pid), Some(written));

        let (now, counted) = (self.window(), &mut self.counted);
        if std::mem::take(&mut self.is_after_gap) {
            counted.gap_at = Some(now.tick);
        }
        for row in rows {
            counted.all.count(row, now);
            counted.has_stalls |= row.stall_us.is_some();
            counted.is_estimated |= row.method == Some(Method::Estimated);
            if row.method == Some(Method::LowerBound) || row.lost > Some(0) {
                counted.lost_at = Some(now.tick);
            }
            if row.kind == Kind::Check {
                counted.unplaced.count(row, now);
            } else if row.tag.is_none() {
                counted.untagged.count(row, now);
            }
        }
        let regions = &rows[..rows.len() - usize::from(last.kind == Kind::Check)];
        counted.files.add(regions, false, now);
        counted.tags.add(regions, true, now);
    }

    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(SECOND).max(Duration::from_millis(10))
    }

    /// The fewest intervals that make up a second.
    pub fn window(&self) -> Window {
        let length = SECOND.as_nanos().div_ceil(self.interval().as_nanos()) as u64;
        Window { tick: self.counted.tick, length }
    }

    pub fn per_second(&self, in_window: u64) -> f64 {
        in_window as f64 / (self.interval().as_secs_f64() * self.window().length as f64)
    }

    /// How much time the rows cover, if there are any.
    pub fn length(&self) -> Option<Duration> {
        self.counted.span.map(|(first, last)| (last - first).saturating_add(self.interval()))
    }

    pub fn lacks_start(&self) -> bool {
        self.lacks_start
    }

    pub fn has_ended(&self) -> bool {
        self.is_closed || self.end.as_ref().is_some_and(|end| end != "rotated")
    }

    /// For the line of a file or a tag, or else for the sum of all lines.
    pub fn trust(&self, is_sum: bool) -> Trust {
        let (Counted { lost_at, gap_at, is_estimated, .. }, now) = (&self.counted, self.window());
        let is_recent = |at: &Option<u64>| at.is_some_and(|at| at + now.length > now.tick);
        let method = |is_low: bool, is_vague: bool| match (is_low || self.unreadable > 0, is_vague)
        {
            // Without perf, only the split among the lines is estimated.
            _ if *is_estimated && !is_sum => Method::Estimated,
            (_, true) => Method::Estimated,
            (true, _) => Method::LowerBound,
            _ => Method::Exact,
        };
        // The interval after a gap carries all of the gap's misses, unplaced.
        let has_holes =
            lost_at.is_some() || if is_sum { self.is_partial } else { gap_at.is_some() };
        Trust {
            rate: method(is_recent(lost_at), is_recent(gap_at)),
            peak: method(has_holes, gap_at.is_some()),
            total: method(has_holes, false),
        }
    }

    /// What the user must know before trusting the numbers, gravest first.
    pub fn warnings(&self) -> Vec<String> {
        let unreadable = text::counted(self.unreadable, "row", "rows");
        let own = [
            (
                self.is_closed && self.end.is_none(),
                "the log stops short of its end: its recorder died, or could not write",
            ),
            (
                self.unreadable > 0,
                &format!("{unreadable} could not be read; faultmap report names the first"),
            ),
            (
                self.is_partial && self.has_ended(),
                "the total is a lower bound: not every miss could be counted",
            ),
            (
                self.counted.lost_at.is_some(),
                "a full ring lost records; their misses are under [unplaced]",
            ),
            (
                self.counted.gap_at.is_some(),
                "some intervals were not written; their misses are under [unplaced]",
            ),
            (
                self.lacks_start,
                "only the end of this log was read; faultmap report counts all of it",
            ),
        ];
        let own = own.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into());
        own.chain(self.warnings.iter().cloned()).collect()
    }
}
