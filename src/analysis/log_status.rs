//! How complete one log is, with all copies of it: its notes, the sums of its check rows, and what it lacks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::audit::AuditCounts;
use super::counted::{CountedRows, LogReading};
use super::fold::decimals;
use super::identity::LogIdentity;
use super::notes::{LogNote, LogNotes};
use super::parts::PartLinks;
use crate::log::{Kind, Row};

/// Distinct warnings that are kept of one log.
const MAX_WARNINGS: usize = 100;

#[derive(Default)]
pub struct LogStatus {
    pub path: PathBuf,
    /// Where its rows were found again.
    pub copies: Vec<PathBuf>,
    pub notes: LogNotes,
    pub warnings: Vec<String>,
    /// How many did not fit in `warnings`.
    pub further_warnings: u64,
    pub first_pid: Option<u32>,
    pub lost: u64,
    /// The line that stops short of its end.
    pub cut_off_at: Option<u64>,
    pub links: PartLinks,
    pub is_reordered: bool,
    pub has_repeated_times: bool,
    /// Its last row is the note `end`.
    has_end: bool,
    has_format: bool,
    identity: LogIdentity,
    counted: CountedRows,
    /// Of the first check row of each time, with the rows before it.
    counts: AuditCounts,
    /// Of further check rows of those times.
    repeated_counts: AuditCounts,
    /// The latest time and the misses of the rows since the last check row.
    unchecked: Option<(Duration, u64)>,
    /// The first and the last interval that it has, or that its notes say it had.
    span: Option<(Duration, Duration)>,
    /// The most that a check row's time has.
    decimals: usize,
}

impl LogStatus {
    pub(super) fn new(path: PathBuf, identity: LogIdentity) -> Self {
        Self { path, identity, ..Self::default() }
    }

    /// Whether it is of a cgroup or a unit. Its counter then only counts the samples that came.
    pub fn is_of_a_cgroup(&self) -> bool {
        self.notes.scope.as_ref().is_some_and(|scope| scope != "--all")
    }

    /// Whether something other than its own samples vouches for its misses.
    pub(super) fn is_checked(&self) -> bool {
        let counts = self.counts();
        let has_every_sample = self.lost == 0 && counts.kernel.is_some();
        counts.counter.is_some() && (has_every_sample || !self.is_of_a_cgroup())
    }

    pub(super) fn is_copied_by(&self, other: &LogIdentity) -> bool {
        self.identity.is_shared_by(other, self.span.unwrap_or_default().1)
    }

    pub(super) fn add_copy(&mut self, path: &Path, identity: LogIdentity) {
        self.copies.push(path.into());
        if !self.identity.has_opening {
            self.identity = identity;
        }
    }

    /// Returns `false` for a row that an earlier copy had.
    pub(super) fn add(&mut self, row: &Row, reading: &mut LogReading) -> bool {
        if self.counted.contains(row) {
            // This copy may have brought rows that the earlier one had only the check row of.
            if row.kind == Kind::Check {
                let rest = self.unchecked.take_if(|(time, _)| *time == row.time);
                self.counts.logged = self.counts.logged.saturating_add(rest.unwrap_or_default().1);
            }
            return false;
        }
        let is_first_of_time = reading.add(row);
        if let Some(misses) = row.misses {
            let before = self.unchecked.unwrap_or_default().1;
            self.unchecked = Some((row.time, before.saturating_add(misses)));
        }
        if row.kind == Kind::Check {
            self.add_check(row, is_first_of_time);
        } else if let Some(note) = LogNote::parse(row) {
            self.add_note(note, row.time);
        }
        true
    }

    /// Comes after the last row of the log, and of each copy.
    pub(super) fn end_reading(
        &mut self,
        reading: LogReading,
        has_end: bool,
        cut_off_at: Option<u64>,
    ) {
        self.is_reordered |= reading.is_reordered();
        self.counted.merge(reading);
        if self.has_end && self.cut_off_at.is_none() {
            return;
        }
        (self.has_end, self.cut_off_at) = (has_end, cut_off_at);
        // It goes by the name of a copy that has its end.
        if let Some(copy) = self.copies.last_mut().filter(|_| self.has_end) {
            std::mem::swap(&mut self.path, copy);
        }
    }

    fn add_note(&mut self, note: LogNote, time: Duration) {
        match note {
            LogNote::Warning(text) => self.add_warning(text),
            LogNote::Gap(gap) => self.extend_span(time.saturating_sub(gap)),
            LogNote::End(_) => self.extend_span(time),
            LogNote::Format => {
                self.has_format = true;
                // It must not undo the end that a copy without its start has brought.
                return self.extend_span(time);
            }
            _ => {}
        }
        self.notes.add(note);
    }

    fn add_check(&mut self, row: &Row, is_first_of_time: bool) {
        self.extend_span(row.time);
        self.decimals = self.decimals.max(decimals(row.time));
        self.has_repeated_times |= !is_first_of_time;
        self.first_pid = row.pid;
        self.lost = self.lost.saturating_add(row.lost.unwrap_or(0));
        let counts = if is_first_of_time { &mut self.counts } else { &mut self.repeated_counts };
        counts.merge(AuditCounts {
            logged: self.unchecked.take().unwrap_or_default().1,
            unplaced: row.misses.unwrap_or(0),
            counter: row.counter_misses,
            task: row.task_misses,
            kernel: row.kernel_misses,
        });
    }

    fn extend_span(&mut self, time: Duration) {
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
    }

    fn add_warning(&mut self, text: &str) {
        if self.warnings.iter().any(|known| known == text) {
            return;
        }
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(text.into());
        } else {
            self.further_warnings += 1;
        }
    }

    pub fn name(&self) -> String {
        self.path.to_string_lossy().into()
    }

    /// Over the intervals that have their check row. The kernel counted a copied interval only once.
    pub fn counts(&self) -> AuditCounts {
        let (mut counts, mut repeated) = (self.counts, self.repeated_counts);
        if self.has_copied_rows() {
            (repeated.counter, repeated.task, repeated.kernel) = (None, None, None);
        }
        counts.merge(repeated);
        counts
    }

    /// Whether a spreadsheet has cut decimals off its times.
    fn has_rounded_times(&self) -> bool {
        self.has_repeated_times && self.decimals < self.notes.interval.map_or(0, decimals)
    }

    pub(super) fn has_copied_rows(&self) -> bool {
        self.has_repeated_times && !self.has_rounded_times()
    }

    /// The start of its first interval and the end of its last, where they can be told.
    pub(super) fn extent(&self) -> Option<(Duration, Duration)> {
        let (first, last) = self.span.filter(|_| !self.has_rounded_times())?;
        Some((first, last.saturating_add(self.notes.interval?)))
    }

    /// How many have no check row, and no note `gap` to say why.
    pub fn missing_intervals(&self) -> u64 {
        let Some((start, end)) = self.extent().filter(|_| self.counted.intervals() > 0) else {
            return 0;
        };
        let written = (end - start).saturating_sub(self.notes.gap.unwrap_or_default());
        let expected = written.as_nanos() / self.notes.interval_or_default().as_nanos();
        u64::try_from(expected).unwrap_or(u64::MAX).saturating_sub(self.counted.intervals())
    }

    /// Whether it has intervals and a recorder's closing notes, but not its opening ones.
    pub fn lacks_start(&self) -> bool {
        self.notes.has_total && !self.has_format && self.counted.intervals() > 0
    }

    /// Whether rows may have followed its last one. None did if the next file begins there.
    pub fn lacks_end(&self) -> bool {
        !self.has_end && !self.links.is_continued
    }

    /// Whether intervals are missing before its last one, or a file beside it is.
    fn lacks_intervals(&self) -> bool {
        let PartLinks { lacks_neighbour, has_hole_after, .. } = self.links;
        lacks_neighbour || has_hole_after || self.lacks_start() || self.missing_intervals() > 0
    }

    /// Whether it has every row that was written, and no rotated file beside it is missing.
    pub fn is_complete(&self) -> bool {
        !self.lacks_end() && self.cut_off_at.is_none() && !self.lacks_intervals()
    }

    /// Whether it has the counters' last reading, after which no miss can come late.
    pub(super) fn is_settled(&self) -> bool {
        self.notes.has_total && !self.links.lacks_neighbour && !self.notes.is_rotated()
    }

    /// The interval whose region rows still wait for their check row.
    pub(super) fn open_interval(&self) -> Option<Duration> {
        self.unchecked.map(|(time, _)| time)
    }

    pub(super) fn has_holes(&self) -> bool {
        self.lost > 0 || self.notes.gap.is_some()
    }
}
