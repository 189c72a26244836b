//! The engine's side of `--touches`: a sweep of the page tables just before each interval ends.

use super::schedule::Schedule;
use crate::model::Model;
use crate::observe::touches::{Reply, TouchScanner};
use crate::sys::clock;
use crate::types::{Event, MILLISECOND, Nanos};

pub(crate) const READAHEAD_WARNING: &str = "--touches turns fault-around off, which also changes readahead, so misses and loaded can differ from a plain recording's";

/// How long before an interval's end its sweep begins.
const LEAD: Nanos = 20 * MILLISECOND;

pub(crate) struct Touching {
    toucher: TouchScanner,
    /// The end of the latest interval that has had its sweep.
    swept_for: Nanos,
    pub is_sweeping: bool,
    pub warnings: Vec<String>,
}

impl Touching {
    pub fn new(toucher: TouchScanner) -> Self {
        Self { toucher, swept_for: 0, is_sweeping: false, warnings: Vec::new() }
    }

    /// Begins this interval's sweep, or returns when it is due.
    pub fn ask(&mut self, model: &Model, schedule: &Schedule) -> Option<Nanos> {
        let due = Some(schedule.ends_at - LEAD.min(schedule.step() / 4))
            .filter(|_| self.swept_for != schedule.ends_at)?;
        if clock::now() < due {
            return Some(due);
        }
        self.swept_for = schedule.ends_at;
        self.sweep(model);
        None
    }

    pub fn sweep(&mut self, model: &Model) {
        self.is_sweeping = self.is_sweeping || self.toucher.sweep(model.touch_targets());
    }

    pub fn drain(&mut self, mut emit: impl FnMut(Event)) {
        for reply in self.toucher.replies.try_iter() {
            match reply {
                Reply::Scan(event) => emit(event),
                Reply::Swept => self.is_sweeping = false,
                Reply::Warning(text) => self.warnings.push(text),
            }
        }
    }
}
