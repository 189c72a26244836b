//! Closing an interval: its counters, its samples, its rows and its check, in that order.
//!
//! Each step takes what the one before it gives. An [`EndedInterval`] borrows the model, so no event
//! can be applied while samples are awaited, and only it gives the rows that the ledger needs.

use super::engine::{BUSY_SLEEP, SAMPLE_WAIT};
use super::notes::PendingNotes;
use super::observers::Observers;
use super::sampling::Sampling;
use super::schedule::Schedule;
use crate::model::{Counters, EndedInterval, IntervalRows, Ledger, Model, TaskGrowth};
use crate::observe::sampler::LAST_ROUND_CREDIT;
use crate::sys::clock;
use crate::types::{CheckRow, Detail, Interval, Nanos};

/// The engine's parts, for as long as it takes to close one interval.
pub(super) struct IntervalCloser<'a> {
    pub observers: &'a mut Observers,
    pub sampling: &'a mut Sampling,
    pub ledger: &'a mut Ledger,
    pub notes: &'a mut PendingNotes,
    pub schedule: &'a Schedule,
    pub detail: Detail,
    /// The recording ends with it.
    pub is_last: bool,
}

impl IntervalCloser<'_> {
    pub fn close(mut self, model: &mut Model) -> Interval {
        let counters = self.read_counters(model);
        // At once: while samples are awaited, a process can exit and report more than the counters had.
        let growth = counters.map(|counters| (counters, self.observers.tree_mut().take_growth()));
        let mut ended = model.end_interval();
        if counters.is_some() || ended.has_ended_file_region() {
            self.sample(&mut ended);
        }
        let rows = self.make_rows(ended, growth);
        let check = self.check(&rows, counters, model);
        self.assemble(rows, check)
    }

    /// `None` after a stop or a long stall: what can be read now says nothing of the intervals between.
    fn read_counters(&mut self, model: &mut Model) -> Option<Counters> {
        if self.is_last {
            let counters = self.observers.read_counters(model);
            self.observers.apply_before(Nanos::MAX, model);
            return Some(Counters { samples_ahead: 0, ..counters });
        }
        let next_ends_at = self.schedule.ends_at() + self.schedule.step();
        let is_overdue = next_ends_at <= self.observers.complete_until();
        (!is_overdue).then(|| self.observers.read_counters(model))
    }

    /// Has residency sampled, and keeps the rings drained meanwhile.
    fn sample(&mut self, ended: &mut EndedInterval) {
        let deadline = if self.is_last {
            clock::now() + 3 * LAST_ROUND_CREDIT
        } else if ended.has_ended_file_region() {
            // The wait holds up the next interval, so one that is far behind does not wait at all.
            self.schedule.ends_at() + SAMPLE_WAIT
        } else {
            clock::now() + SAMPLE_WAIT.min(self.schedule.step() / 2)
        };
        let mut has_asked = false;
        loop {
            if !has_asked && !self.sampling.is_in_round() {
                self.sampling.begin_round(
                    ended.file_targets(),
                    ended.memory_targets(),
                    self.is_last,
                );
                has_asked = true;
            }
            let now = clock::now();
            if !self.sampling.is_in_round() || now >= deadline {
                return;
            }
            self.observers.wait((deadline - now).min(BUSY_SLEEP), &[]);
            let take_file = |key, sample| ended.take_file_sample(key, sample);
            let memory = self.sampling.collect(self.observers, self.notes, take_file);
            // Before that, they are the late answers for an earlier interval.
            if has_asked {
                ended.take_memory_samples(memory);
            }
            self.observers.drain();
        }
    }

    fn make_rows(
        &mut self,
        mut ended: EndedInterval,
        growth: Option<(Counters, TaskGrowth)>,
    ) -> IntervalRows {
        if let Some((counters, growth)) = growth {
            ended.estimate(&growth, self.ledger.unaccounted(&counters));
        }
        let (rows, unused_files) = ended.into_rows(self.schedule.ends_at(), clock::now());
        self.sampling.release(unused_files);
        rows
    }

    fn check(
        &mut self,
        rows: &IntervalRows,
        counters: Option<Counters>,
        model: &mut Model,
    ) -> CheckRow {
        let mut entry = self.ledger.enter(rows, counters);
        if entry.has_unplaced() && self.observers.rules().reports_misses && !self.is_last {
            // The kernel counts a fault just before it writes the sample. A second reading rules that out.
            entry.confirm(&self.observers.read_counters(model));
        }
        entry.into_check_row(self.observers.lost() + model.refused_tags())
    }

    fn assemble(self, rows: IntervalRows, check: CheckRow) -> Interval {
        let (unfollowed, any_ran_unfollowed) = self.observers.tree_mut().take_unfollowed();
        for pid in unfollowed {
            self.notes.unfollowed(pid);
        }
        self.notes.warn_all(self.observers.take_warnings());
        self.observers.tidy();
        let is_in_doubt = rows.is_in_doubt || any_ran_unfollowed || check.lost > 0;
        Interval {
            unix_millis: self.schedule.unix_millis(),
            pid: self.observers.tree().first(),
            process: self.observers.first_name().clone(),
            method: self.observers.rules().method(is_in_doubt),
            rows: rows.regions,
            check,
            unplaced: rows.unplaced,
            detail: self.detail,
            notes: self.notes.take(),
        }
    }
}
