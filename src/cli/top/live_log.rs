//! All that the view knows of a recording, and how far its numbers can be trusted.

use std::time::{Duration, SystemTime};

use super::counts::{CountsByName, LineCounts, MAX_NAMES, Window};
use crate::analysis::{FileNames, Level, LogEnd, LogNote, LogNotes, MappedRegions};
use crate::cli::logs::columns::shows_populating;
use crate::cli::logs::remarks;
use crate::cli::text;
use crate::log::{Kind, Method, Row};

const MAX_WARNINGS: usize = 100;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct LiveLog {
    sums: LiveSums,
    notes: LogNotes,
    pid: Option<u32>,
    /// The log was a pipe, and nobody writes to it any more.
    is_closed: bool,
    unreadable: u64,
    /// When the latest interval was written.
    written: Option<SystemTime>,
    /// The recording began before the rows that were read.
    lacks_start: bool,
    is_after_gap: bool,
    warnings: Vec<String>,
}

/// The sums of the rows that were read.
#[derive(Clone, Default)]
pub(super) struct LiveSums {
    pub files: CountsByName,
    pub tags: CountsByName,
    /// Cgroups and processes, and the files of each.
    pub owners: CountsByName,
    pub owned_files: CountsByName,
    file_names: FileNames,
    pub all: LineCounts,
    pub untagged: LineCounts,
    pub unplaced: LineCounts,
    tagged_regions: MappedRegions,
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
pub(super) struct LineMethods {
    pub rate: Method,
    pub peak: Method,
    pub total: Method,
}

impl LiveLog {
    /// Another file has the log's name. Only after a rotation is it the same recording.
    pub fn next_file(&mut self) {
        if self.notes.end.take() != Some(LogEnd::Rotated) {
            *self = Self::default();
        }
    }

    /// Rows were passed over, so the sums start again.
    pub fn skip(&mut self) {
        (self.sums, self.lacks_start) = (LiveSums::default(), true);
    }

    /// Any other kind of row is ignored.
    pub fn note(&mut self, row: &Row) {
        let Some(note) = LogNote::parse(row) else { return };
        if note == LogNote::Format {
            if self.pid != row.pid || self.has_ended() {
                *self = Self::default();
            }
            // Each file of a rotated log has a total of its own.
            (self.pid, self.notes.is_partial) = (row.pid, false);
        } else if let LogNote::Recording(identity) = note
            && self.notes.recording.as_ref().is_some_and(|known| known != identity)
        {
            *self = Self { pid: row.pid, ..Self::default() };
        } else if matches!(note, LogNote::Part(part) if part != self.notes.part + 1) {
            self.skip();
        } else if let LogNote::Alive(pids) = note {
            self.warn(remarks::still_running(pids));
        } else if let LogNote::Warning(text) = note {
            self.warn(text.into());
        }
        self.is_after_gap |= matches!(note, LogNote::Gap(_));
        self.notes.add(note);
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn count_unreadable_row(&mut self) {
        self.unreadable += 1;
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.drain(..self.warnings.len().saturating_sub(MAX_WARNINGS - 1));
            self.warnings.push(warning);
        }
    }

    /// Adds an interval's rows, of which the check row is the last.
    pub fn add(&mut self, rows: &mut [Row], written: SystemTime) {
        if self.sums.file_names.count() > 8 * MAX_NAMES {
            self.sums.file_names = FileNames::default();
        }
        for row in rows.iter_mut() {
            self.sums.file_names.rename(row);
        }
        let rows = &*rows;
        let Some(last) = rows.last() else { return };
        let step = self.interval().as_secs_f64();
        let (first, before) = self.sums.span.unwrap_or((last.time, last.time));
        self.sums.span = Some((first, last.time.max(before)));
        let steps = (last.time.saturating_sub(before).as_secs_f64() / step).round();
        self.sums.tick += u64::from(steps as u32);
        (self.pid, self.written) = (self.pid.or(last.pid), Some(written));

        let (now, sums) = (self.window(), &mut self.sums);
        if std::mem::take(&mut self.is_after_gap) {
            sums.gap_at = Some(now.tick);
        }
        for row in rows {
            sums.all.count(row, now);
            sums.is_estimated |= row.method == Some(Method::Estimated);
            if row.method == Some(Method::LowerBound) || row.lost > Some(0) {
                sums.lost_at = Some(now.tick);
            }
            if row.kind == Kind::Check {
                sums.unplaced.count(row, now);
            } else if row.tag.is_none() {
                sums.untagged.count(row, now);
            }
        }
        let regions = &rows[..rows.len() - usize::from(last.kind == Kind::Check)];
        sums.files.add_by_path(regions, now);
        sums.owners.add_by_owner(regions, &mut sums.owned_files, now);
        sums.tags.add_by_tag(regions, &mut sums.tagged_regions, now);
    }

    pub fn sums(&self) -> &LiveSums {
        &self.sums
    }

    pub fn notes(&self) -> &LogNotes {
        &self.notes
    }

    /// The first process, unless a cgroup or the host is recorded.
    pub fn pid(&self) -> Option<u32> {
        self.pid.filter(|_| self.notes.scope.is_none())
    }

    pub fn written(&self) -> Option<SystemTime> {
        self.written
    }

    /// Whether there is any time lost to show.
    pub fn has_times(&self) -> bool {
        self.sums.all.total.stall.is_some() || shows_populating(&self.sums.all.total)
    }

    /// A line's residency, and whether it is only the last sample of something that was unmapped.
    /// Once the recording is over, it is what a report shows.
    pub fn level(&self, line: &LineCounts) -> Option<(Level, bool)> {
        if !self.has_ended()
            && let Some(level) = line.mapped_level(&self.sums.tagged_regions)
        {
            return Some((level, false));
        }
        line.last_level().map(|level| (level, !self.has_ended()))
    }

    pub fn interval(&self) -> Duration {
        self.notes.interval_or_default().max(Duration::from_millis(10))
    }

    /// The fewest intervals that make up a second.
    pub fn window(&self) -> Window {
        let length = SECOND.as_nanos().div_ceil(self.interval().as_nanos()) as u64;
        Window { tick: self.sums.tick, length }
    }

    pub fn per_second(&self, in_window: u64) -> f64 {
        in_window as f64 / (self.interval().as_secs_f64() * self.window().length as f64)
    }

    /// How much time the rows cover, if there are any.
    pub fn length(&self) -> Option<Duration> {
        self.sums.span.map(|(first, last)| (last - first).saturating_add(self.interval()))
    }

    pub fn lacks_start(&self) -> bool {
        self.lacks_start
    }

    pub fn has_ended(&self) -> bool {
        self.is_closed || self.notes.has_ended()
    }

    /// For the line of a file or a tag, or else for the sum of all lines.
    pub fn methods(&self, is_sum: bool) -> LineMethods {
        let (LiveSums { lost_at, gap_at, is_estimated, .. }, now) = (&self.sums, self.window());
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
            lost_at.is_some() || if is_sum { self.notes.is_partial } else { gap_at.is_some() };
        LineMethods {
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
                self.is_closed && self.notes.end.is_none(),
                "the log stops short of its end: its recorder died, or could not write",
            ),
            (
                self.unreadable > 0,
                &format!("{unreadable} could not be read; faultmap report names the first"),
            ),
            (
                self.notes.is_partial && self.has_ended(),
                "the total is a lower bound: not every miss could be counted",
            ),
            (
                self.sums.lost_at.is_some(),
                "a full ring lost records; their misses are under [unplaced]",
            ),
            (
                self.sums.gap_at.is_some(),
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
