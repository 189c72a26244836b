//! Reads logs once, and keeps what every rendering needs. Memory grows with keys, never with rows.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::audit::Audit;
use super::counted::LogReading;
use super::file_names::FileNames;
use super::files::FileTable;
use super::glob::Glob;
use super::group::{By, Group, Groups};
use super::identity::LogIdentity;
use super::joined::JoinedLogs;
use super::log_status::LogStatus;
use super::notes::LogNotes;
use super::parts;
use super::pressure::PressureSums;
use super::series::TimeAxis;
use super::sums::{Sums, combine};
use crate::log::{Error, Kind, Method, Reader, Row};

/// One or more logs, added up.
pub struct Analysis {
    pub by: By,
    pub logs: Vec<LogStatus>,
    pub files: FileTable,
    pub total: Sums,
    /// The start of the first interval and the end of the last.
    pub span: Option<(Duration, Duration)>,
    /// Decimals that spell every time exactly.
    pub decimals: usize,
    pub axis: Option<TimeAxis>,
    /// Filled for [`By::Time`].
    pub intervals: BTreeMap<Duration, Sums>,
    /// Filled for every other [`By`].
    pub groups: Groups,
    /// Filled for [`By::File`], from tagged rows only.
    pub tags: Groups,
    /// Filled from the rows that have one.
    pub cgroups: Groups,
    pub file_names: FileNames,
    /// Some residency is a lower bound.
    pub has_least_levels: bool,
    /// The check rows.
    pub unplaced: Group,
    pub pressure: PressureSums,
}

impl Analysis {
    pub fn audit(&self) -> Audit {
        Audit::of(&self.logs)
    }

    /// Whether misses that belong to a region may have gone to a check row instead.
    pub fn has_holes(&self) -> bool {
        self.logs.iter().any(LogStatus::has_holes)
    }

    /// Of all cgroups on a host, the check rows tell only of those that missed most.
    pub fn has_readings_of(&self, cgroup: &str) -> bool {
        let is_leading = || self.cgroups.misses_of(cgroup) > self.total.misses / 2;
        self.pressure.is_under_reached_limit(cgroup).unwrap_or_else(is_leading)
    }

    /// Whether perf counted in every log.
    pub fn has_perf(&self) -> bool {
        self.logs.iter().all(|log| log.counts().counter.is_some())
    }

    pub fn misses_before(&self) -> Option<u64> {
        self.logs.iter().filter_map(|log| log.notes.misses_before).reduce(u64::saturating_add)
    }

    /// How many of the bytes read from storage have a file, and how many there were.
    pub fn named_bytes(&self) -> Option<(u64, u64)> {
        let read = self.total.read_bytes?;
        Some((self.total.loaded_from_storage().min(read), read))
    }

    /// For a flaw that may touch any sum over time.
    fn doubt_sums(&mut self, method: Method) {
        for sums in self.lines() {
            sums.doubt(method);
        }
        self.unplaced.sums.doubt(method);
        self.total.doubt(method);
    }

    fn lines(&mut self) -> impl Iterator<Item = &mut Sums> {
        self.groups.sums_mut().chain(self.tags.sums_mut()).chain(self.cgroups.sums_mut())
    }

    /// What a note says, if all logs agree on it.
    pub fn common_note<'a, T: PartialEq>(
        &'a self,
        note: impl Fn(&'a LogNotes) -> Option<T>,
    ) -> Option<T> {
        let first = note(&self.logs.first()?.notes);
        if self.logs.iter().all(|log| note(&log.notes) == first) { first } else { None }
    }
}

/// A row that has just been added, for a reader that keeps more than an [`Analysis`] does.
pub struct FoldedRow<'a> {
    /// A row of a grouped file has the glob as its `path`, and the sums over the group as its
    /// `file_mapped` and `file_resident`.
    pub row: &'a Row,
    /// The path that the log has.
    pub own_path: &'a str,
    /// Of the row's log, up to and including this row.
    pub notes: &'a LogNotes,
}

/// An [`Analysis`] to which logs are still being added, in any order.
pub struct Fold(Analysis);

impl Fold {
    /// The files that one of `globs` matches count as one file, named by it. The first match wins.
    pub fn new(by: By, globs: &[Glob]) -> Self {
        Self(Analysis {
            by,
            logs: Vec::new(),
            files: FileTable::new(globs),
            total: Sums::default(),
            span: None,
            decimals: 0,
            axis: None,
            intervals: BTreeMap::new(),
            groups: Groups::new(by),
            tags: Groups::new(By::Tag),
            cgroups: Groups::new(By::Cgroup),
            file_names: FileNames::default(),
            has_least_levels: false,
            unplaced: Group::default(),
            pressure: PressureSums::default(),
        })
    }

    /// Shows `watch` every row that no earlier copy had, notes included.
    pub fn add_file(
        &mut self,
        path: &Path,
        reader: Reader,
        mut watch: impl FnMut(FoldedRow),
    ) -> Result<(), Error> {
        let mut logs = JoinedLogs::new(reader);
        loop {
            self.add_log(path, &mut logs, &mut watch)?;
            if !logs.has_more() {
                return Ok(());
            }
        }
    }

    fn add_log(
        &mut self,
        path: &Path,
        rows: &mut JoinedLogs,
        watch: &mut impl FnMut(FoldedRow),
    ) -> Result<(), Error> {
        let identity = rows.begin_log()?;
        let mut reading = LogReading::new(identity.has_opening);
        let log = self.place_log(path, identity);
        let (mut grouped_path, mut current) = (String::new(), None);
        while let Some(row) = rows.next_row()? {
            if !self.0.logs[log].add(row, &mut reading) {
                continue;
            }
            let mut is_grouped = false;
            if row.kind != Kind::Note {
                let tick = match current {
                    Some((time, tick)) if time == row.time => tick,
                    _ => self.enter(row.time, self.0.logs[log].notes.interval_or_default()),
                };
                current = Some((row.time, tick));
                is_grouped = self.add_row(row, log, tick, &mut grouped_path);
            }
            let own_path =
                if is_grouped { &grouped_path } else { row.path.as_deref().unwrap_or_default() };
            watch(FoldedRow { row, own_path, notes: &self.0.logs[log].notes });
        }
        self.0.logs[log].end_reading(reading, rows.has_end(), rows.cut_off_at());
        Ok(())
    }

    /// The number of the log that has this identity, which may be a new one.
    fn place_log(&mut self, path: &Path, identity: LogIdentity) -> usize {
        let logs = &mut self.0.logs;
        if let Some(original) = logs.iter().position(|log| log.is_copied_by(&identity)) {
            logs[original].add_copy(path, identity);
            return original;
        }
        logs.push(LogStatus::new(path.into(), identity));
        logs.len() - 1
    }

    /// Extends the analysis to an interval, and gives its tick.
    fn enter(&mut self, start: Duration, interval: Duration) -> i64 {
        let Self(analysis) = self;
        let end = start.saturating_add(interval);
        let (first, last) = analysis.span.unwrap_or((start, end));
        analysis.span = Some((first.min(start), last.max(end)));
        analysis.decimals = analysis.decimals.max(decimals(start)).max(decimals(interval));
        analysis.axis.get_or_insert(TimeAxis::new(start, interval)).place(start)
    }

    /// Returns whether the row's file is in a group, and so its path has moved to `own_path`.
    fn add_row(&mut self, row: &mut Row, log: usize, tick: i64, own_path: &mut String) -> bool {
        let Self(analysis) = self;
        let is_region = row.kind != Kind::Check;
        analysis.has_least_levels |= row.least_resident.is_some();
        if row.cgroup.is_some() {
            analysis.file_names.rename(row);
            analysis.cgroups.add(row, tick);
        }
        // Tags come before the grouping of files, since their residency is added up path by path.
        if is_region && analysis.by == By::Tag {
            analysis.groups.add(row, tick);
        } else if is_region && analysis.by == By::File && row.tag.is_some() {
            analysis.tags.add(row, tick);
        }
        let glob = analysis.files.add(row, log);
        if let Some(glob) = glob {
            analysis.files.fold(row, glob, own_path);
        }
        analysis.total.add(row);
        analysis.pressure.add(row);
        if !is_region {
            analysis.unplaced.count(row, tick);
        }
        if analysis.by == By::Time {
            analysis.intervals.entry(row.time).or_default().add_to_interval(row);
        } else if is_region && analysis.by != By::Tag {
            analysis.groups.add(row, tick);
        }
        glob.is_some()
    }

    /// Applies what only all of the logs together can tell.
    pub fn finish(self) -> Analysis {
        let Self(mut analysis) = self;
        if analysis.by == By::File {
            // The last row of a group need not have been its latest.
            for (name, level) in analysis.files.group_levels() {
                analysis.groups.set_level(name, level);
            }
        }
        let page_size = analysis.common_note(|notes| notes.page_size);
        analysis.files.find_clusters(page_size.unwrap_or(4096));
        parts::link(&mut analysis.logs);
        // Rows after the last check row are only the start of their interval.
        for time in analysis.logs.iter().filter_map(LogStatus::open_interval) {
            if let Some(sums) = analysis.intervals.get_mut(&time) {
                sums.method = Method::LowerBound;
            }
        }
        // A region whose every sample was lost has no row that could say so.
        if analysis.has_holes() {
            for sums in analysis.lines() {
                sums.method = combine(sums.method, Method::LowerBound);
            }
        }
        // What the regions lack is on the check rows, so that part is not short of anything.
        if analysis.unplaced.sums.method == Method::LowerBound {
            analysis.unplaced.sums.method = Method::Exact;
        }
        let is_whole = analysis.logs.iter().all(|log| log.is_complete() && !log.notes.is_partial);
        analysis.total.method = if is_whole { Method::Exact } else { Method::LowerBound };
        if analysis.logs.iter().any(|log| log.lacks_start() || log.missing_intervals() > 0) {
            analysis.doubt_sums(Method::LowerBound);
        }
        if analysis.logs.iter().any(LogStatus::has_copied_rows) {
            analysis.doubt_sums(Method::UpperBound);
        }
        analysis
    }
}

/// How many decimals spell `time` exactly.
pub fn decimals(time: Duration) -> usize {
    (0..9).find(|&n| time.subsec_nanos().is_multiple_of(10u32.pow(9 - n))).unwrap_or(9) as usize
}
