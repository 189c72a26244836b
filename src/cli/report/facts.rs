//! What one log says about its own recording: its notes, and the sums of its check rows.

use std::collections::BTreeSet;
use std::time::Duration;

use super::audit::Counts;
use super::totals::add_cell;
use crate::cli::text::{count, counted, duration};
use crate::log::{Kind, Row, cells};

/// Distinct warnings that are kept of one log.
const MAX_WARNINGS: usize = 100;

#[derive(Default)]
pub(super) struct Facts {
    pub name: String,
    pub first_pid: Option<u32>,
    pub command: Option<String>,
    pub interval: Option<Duration>,
    pub page_size: Option<u64>,
    /// How the first process ended, such as `exit 0`.
    pub outcome: Option<String>,
    /// Over the intervals that have their check row.
    pub counts: Counts,
    pub lost: u64,
    pub gap: Option<Duration>,
    pub misses_before: Option<u64>,
    pub user_faults_only: bool,
    pub cut_off_at: Option<u64>,
    pub has_total: bool,
    pub partial: bool,
    ended: bool,
    /// Its place in a rotated log, from 0, and whether another file follows.
    part: u64,
    is_rotated: bool,
    lacks_neighbour: bool,
    alive: Option<String>,
    /// Misses since the last check row, which no counter covers yet.
    unchecked: Option<u64>,
    last_check: Option<Duration>,
    is_reordered: bool,
    has_repeated_times: bool,
    warnings: Vec<String>,
    further_warnings: u64,
}

impl Facts {
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn add(&mut self, row: &Row) {
        self.ended = false;
        add_cell(&mut self.unchecked, row.misses);
        match (row.kind, row.split_note()) {
            (Kind::Note, Some((key, value))) => self.add_note(key, value),
            (Kind::Check, _) => {
                let last = self.last_check.replace(row.time);
                self.is_reordered |= last > Some(row.time);
                self.has_repeated_times |= last == Some(row.time);
                self.first_pid = row.pid;
                self.lost = self.lost.saturating_add(row.lost.unwrap_or(0));
                self.counts.merge(Counts {
                    logged: self.unchecked.take().unwrap_or(0),
                    counter: row.counter_misses,
                    task: row.task_misses,
                });
            }
            _ => {}
        }
    }

    fn add_note(&mut self, key: &str, value: &str) {
        let seconds = || cells::seconds(value.as_bytes());
        match key {
            "command" => self.command = Some(value.into()),
            "interval" => self.interval = seconds().filter(|interval| !interval.is_zero()),
            "exit" | "signal" => self.outcome = Some(format!("{key} {value}")),
            "page_size" => self.page_size = value.parse().ok().filter(|&size| size > 0),
            "perf" => self.user_faults_only = value == "user",
            "misses_before" => add_cell(&mut self.misses_before, value.parse().ok()),
            "gap" => {
                let before = self.gap.unwrap_or_default();
                self.gap = Some(before.saturating_add(seconds().unwrap_or_default()));
            }
            "alive" => self.alive = Some(value.into()),
            "total" => (self.has_total, self.partial) = (true, self.partial || value != "exact"),
            "end" => (self.ended, self.is_rotated) = (true, value == "rotated"),
            "part" => self.part = value.parse().map_or(0, |part: u64| part.saturating_sub(1)),
            "warning" if self.warnings.iter().any(|known| known == value) => {}
            "warning" if self.warnings.len() < MAX_WARNINGS => self.warnings.push(value.into()),
            "warning" => self.further_warnings += 1,
            _ => {}
        }
    }

    /// Finds the files of rotated logs whose predecessor or successor is not among them.
    pub fn link_parts(logs: &mut [Self]) {
        let parts: BTreeSet<_> = logs.iter().map(|log| (log.first_pid, log.part)).collect();
        for log in logs {
            let neighbours = [log.part.checked_sub(1), log.is_rotated.then_some(log.part + 1)];
            log.lacks_neighbour = neighbours
                .into_iter()
                .flatten()
                .any(|part| !parts.contains(&(log.first_pid, part)));
            log.has_total &= !log.lacks_neighbour && !log.is_rotated;
        }
    }

    /// Whether the log has its last row, and no rotated file beside it is missing.
    pub fn is_complete(&self) -> bool {
        self.ended && self.cut_off_at.is_none() && !self.lacks_neighbour
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::json!({"path": self.name, "command": self.command, "complete": self.is_complete()})
    }

    /// Whether region rows still wait for their check row.
    pub fn is_mid_interval(&self) -> bool {
        self.unchecked.is_some()
    }

    /// Whether misses that belong to a region may have gone to a check row instead.
    pub fn has_holes(&self) -> bool {
        self.lost > 0 || self.gap.is_some()
    }

    /// What a reader must know before trusting this log's numbers, gravest first.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.is_reordered {
            caveats.push(
                "rows are out of time order: the log was sorted, or joined to another".into(),
            );
        }
        if self.has_repeated_times {
            caveats.push(
                "intervals share a time: a spreadsheet rounded it, or rows were copied".into(),
            );
        }
        if let Some(line) = self.cut_off_at {
            caveats.push(format!("the log is cut off in line {line}; only whole rows are counted"));
        } else if !self.ended {
            caveats.push("the log has no end: it is still growing, or its recorder died".into());
        }
        if self.lacks_neighbour {
            caveats.push("the log was rotated, and not all of its files are here".into());
        }
        if self.partial {
            caveats.push("the total is a lower bound: a process died before its last count".into());
        }
        if self.lost > 0 {
            let lost = counted(self.lost, "record", "records");
            caveats.push(format!("a full ring lost {lost}; lost misses are under [unplaced]"));
        }
        if let Some(gap) = self.gap {
            caveats.push(format!(
                "a gap of {} has no rows; its misses are under [unplaced] in the next interval",
                duration(gap)
            ));
        }
        if let Some(pids) = &self.alive {
            caveats.push(format!("still running when the recording ended: {pids}"));
        }
        caveats.extend(self.warnings.iter().cloned());
        if self.further_warnings > 0 {
            caveats.push(format!("{} more in the log's notes", count(self.further_warnings)));
        }
        caveats
    }
}
