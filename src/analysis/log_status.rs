//! How complete one log is: its notes, the sums of its check rows, and what it lacks.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::audit::AuditCounts;
use super::notes::{LogNote, LogNotes};
use super::sums::add_cell;
use crate::log::{Kind, Row};

/// Distinct warnings that are kept of one log.
const MAX_WARNINGS: usize = 100;

#[derive(Default)]
pub struct LogStatus {
    pub path: PathBuf,
    pub notes: LogNotes,
    pub warnings: Vec<String>,
    /// How many did not fit in `warnings`.
    pub further_warnings: u64,
    pub first_pid: Option<u32>,
    /// Over the intervals that have their check row.
    pub counts: AuditCounts,
    pub lost: u64,
    /// The line that stops short of its end.
    pub cut_off_at: Option<u64>,
    /// Its last row is the note `end`.
    pub has_end: bool,
    /// It is a file of a rotated log, and the one before or after it was not read.
    pub lacks_neighbour: bool,
    pub is_reordered: bool,
    pub has_repeated_times: bool,
    /// Misses since the last check row, which no counter covers yet.
    unchecked: Option<u64>,
    last_check: Option<Duration>,
}

impl LogStatus {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, ..Self::default() }
    }

    pub(super) fn add(&mut self, row: &Row) {
        add_cell(&mut self.unchecked, row.misses);
        let note = LogNote::parse(row);
        self.has_end = matches!(note, Some(LogNote::End(_)));
        match note {
            Some(LogNote::Warning(text)) => self.add_warning(text),
            Some(note) => self.notes.add(note),
            None if row.kind == Kind::Check => self.add_check(row),
            None => {}
        }
    }

    fn add_check(&mut self, row: &Row) {
        let last = self.last_check.replace(row.time);
        self.is_reordered |= last > Some(row.time);
        self.has_repeated_times |= last == Some(row.time);
        self.first_pid = row.pid;
        self.lost = self.lost.saturating_add(row.lost.unwrap_or(0));
        self.counts.merge(AuditCounts {
            logged: self.unchecked.take().unwrap_or(0),
            unplaced: row.misses.unwrap_or(0),
            counter: row.counter_misses,
            task: row.task_misses,
        });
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

    /// Finds the files of rotated logs whose predecessor or successor is not among them.
    pub(super) fn link_parts(logs: &mut [Self]) {
        let parts: BTreeSet<_> = logs.iter().map(|log| (log.first_pid, log.notes.part)).collect();
        for log in logs {
            let part = log.notes.part;
            let neighbours = [part.checked_sub(1), log.notes.is_rotated().then_some(part + 1)];
            log.lacks_neighbour = neighbours
                .into_iter()
                .flatten()
                .any(|part| !parts.contains(&(log.first_pid, part)));
        }
    }

    pub fn name(&self) -> String {
        self.path.to_string_lossy().into()
    }

    /// Whether the log has its last row, and no rotated file beside it is missing.
    pub fn is_complete(&self) -> bool {
        self.has_end && self.cut_off_at.is_none() && !self.lacks_neighbour
    }

    /// Whether it has the counters' last reading, after which no miss can come late.
    pub(super) fn is_settled(&self) -> bool {
        self.notes.has_total && !self.lacks_neighbour && !self.notes.is_rotated()
    }

    /// Whether region rows still wait for their check row.
    pub(super) fn is_mid_interval(&self) -> bool {
        self.unchecked.is_some()
    }

    pub(super) fn has_holes(&self) -> bool {
        self.lost > 0 || self.notes.gap.is_some()
    }
}
