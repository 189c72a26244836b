//! The engine's side of `--touches`: a sweep of the page tables just before each interval ends.

use super::schedule::Schedule;
use crate::model::Model;
use crate::observe::touches::{ScanReply, TouchScanner};
use crate::sys::clock;
use crate::types::{Event, MILLISECOND, Nanos, Note, NoteKey};

const READAHEAD_WARNING: &str = "--touches turns fault-around off, which also changes readahead, so misses and loaded can differ from a plain recording's";

/// How long before an interval's end its sweep begins.
const HEAD_START: Nanos = 20 * MILLISECOND;

pub(super) struct TouchSweeps {
    scanner: TouchScanner,
    /// The end of the latest interval that has had its sweep.
    swept_for: Nanos,
    is_sweeping: bool,
    warnings: Vec<String>,
}

impl TouchSweeps {
    pub fn new(scanner: TouchScanner) -> Self {
        Self { scanner, swept_for: 0, is_sweeping: false, warnings: Vec::new() }
    }

    /// Whether the hooks can have a mapping armed before it is used.
    pub fn takes_requests(&self) -> bool {
        self.scanner.takes_requests()
    }

    pub fn opening_notes(&self) -> [Note; 2] {
        let warning = if self.takes_requests() {
            READAHEAD_WARNING
        } else {
            "the library is not in the program, so touched is an upper bound"
        };
        [Note::new(NoteKey::Touches, "on"), Note::warning(warning)]
    }

    pub fn is_sweeping(&self) -> bool {
        self.is_sweeping
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Begins this interval's sweep, or returns when it is due.
    pub fn ask(&mut self, model: &Model, schedule: &Schedule) -> Option<Nanos> {
        if self.swept_for == schedule.ends_at() {
            return None;
        }
        let due = schedule.ends_at() - HEAD_START.min(schedule.step() / 4);
        if clock::now() < due {
            return Some(due);
        }
        self.swept_for = schedule.ends_at();
        self.sweep(model);
        None
    }

    pub fn sweep(&mut self, model: &Model) {
        self.is_sweeping = self.is_sweeping || self.scanner.sweep(model.touch_targets());
    }

    pub fn drain(&mut self, mut emit: impl FnMut(Event)) {
        for reply in self.scanner.replies.try_iter() {
            match reply {
                ScanReply::Scan(event) => emit(event),
                ScanReply::Swept => self.is_sweeping = false,
                ScanReply::Warning(text) => self.warnings.push(text),
            }
        }
    }
}
