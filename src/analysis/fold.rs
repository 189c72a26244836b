//! Reads logs once, and keeps what every rendering needs. Memory grows with keys, never with rows.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::audit::Audit;
use super::files::FileTable;
use super::glob::Glob;
use super::group::{By, Group, Groups};
use super::log_status::LogStatus;
use super::notes::LogNotes;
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
    /// The check rows.
    pub unplaced: Group,
}

impl Analysis {
    pub fn audit(&self) -> Audit {
        Audit::of(&self.logs)
    }

    /// Whether misses that belong to a region may have gone to a check row instead.
    pub fn has_holes(&self) -> bool {
        self.logs.iter().any(LogStatus::has_holes)
    }

    pub fn misses_before(&self) -> Option<u64> {
        self.logs.iter().filter_map(|log| log.notes.misses_before).reduce(u64::saturating_add)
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
            unplaced: Group::default(),
        })
    }

    /// Shows `watch` every row, notes included.
    pub fn add_log(
        &mut self,
        path: &Path,
        mut reader: Reader,
        mut watch: impl FnMut(FoldedRow),
    ) -> Result<(), Error> {
        let mut status = LogStatus::new(path.into());
        let (mut row, mut grouped_path) = (Row::default(), String::new());
        let mut current = None;
        while reader.read_row(&mut row)? {
            status.add(&row);
            let mut is_grouped = false;
            if row.kind != Kind::Note {
                let tick = match current {
                    Some((time, tick)) if time == row.time => tick,
                    _ => self.enter(row.time, status.notes.interval_or_default()),
                };
                current = Some((row.time, tick));
                is_grouped = self.add_row(&mut row, tick, &mut grouped_path);
            }
            let own_path =
                if is_grouped { &grouped_path } else { row.path.as_deref().unwrap_or_default() };
            watch(FoldedRow { row: &row, own_path, notes: &status.notes });
        }
        status.cut_off_at = reader.cut_off_at();
        // Rows after the last check row are only the start of their interval.
        if let Some((time, _)) = current
            && status.is_mid_interval()
            && let Some(sums) = self.0.intervals.get_mut(&time)
        {
            sums.method = Method::LowerBound;
        }
        self.0.logs.push(status);
        Ok(())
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
    fn add_row(&mut self, row: &mut Row, tick: i64, own_path: &mut String) -> bool {
        let Self(analysis) = self;
        let is_region = row.kind != Kind::Check;
        // Tags come before the grouping of files, since their residency is added up path by path.
        if is_region && analysis.by == By::Tag {
            analysis.groups.add(row, tick);
        } else if is_region && analysis.by == By::File && row.tag.is_some() {
            analysis.tags.add(row, tick);
        }
        let glob = analysis.files.add(row, analysis.logs.len());
        if let Some(glob) = glob {
            analysis.files.fold(row, glob, own_path);
        }
        analysis.total.add(row);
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
        LogStatus::link_parts(&mut analysis.logs);
        // A region whose every sample was lost has no row that could say so.
        if analysis.has_holes() {
            for sums in analysis.groups.sums_mut().chain(analysis.tags.sums_mut()) {
                sums.method = combine(sums.method, Method::LowerBound);
            }
        }
        // What the regions lack is on the check rows, so that part is not short of anything.
        if analysis.unplaced.sums.method == Method::LowerBound {
            analysis.unplaced.sums.method = Method::Exact;
        }
        let is_whole = analysis.logs.iter().all(|log| log.is_complete() && !log.notes.is_partial);
        analysis.total.method = if is_whole { Method::Exact } else { Method::LowerBound };
        analysis
    }
}

/// How many decimals spell `time` exactly.
pub fn decimals(time: Duration) -> usize {
    (0..9).find(|&n| time.subsec_nanos().is_multiple_of(10u32.pow(9 - n))).unwrap_or(9) as usize
}
