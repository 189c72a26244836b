//! Closing an interval: its counters, its samples, its rows and its check, in that order.
//!
//! Each step takes what the one before it gives. An [`EndedInterval`] borrows the model, so no event
//! can be applied while samples are awaited, and only it gives the rows that the ledger needs.

use super::engine::{BUSY_SLEEP, SAMPLE_WAIT};
use super::notes::PendingNotes;
use super::observers::Observers;
use super::sampling::Sampling;
use super::schedule::Schedule;
use crate::model::{
    Backlog, Counters, EndedInterval, IntervalRows, Ledger, Model, Readers, TaskGrowth,
};
use crate::observe::sampler::LAST_ROUND_CREDIT;
use crate::sys::clock;
use crate::types::{CheckRow, Detail, Interval, Nanos, SECOND};

/// How long after its end an interval may wait for the sample that its estimate needs.
const MAX_HOLD: Nanos = SECOND;

/// The engine's parts, for as long as it takes to close one interval.
pub(super) struct IntervalCloser<'a> {
    pub observers: &'a mut Observers,
    pub sampling: &'a mut Sampling,
    pub ledger: &'a mut Ledger,
    pub readers: &'a mut Readers,
    pub backlog: &'a mut Backlog,
    pub notes: &'a mut PendingNotes,
    pub schedule: &'a Schedule,
    pub detail: Detail,
    /// The recording ends with it.
    pub is_last: bool,
    /// No later than the interval's end, nor than the start of its round.
    pub closed_at: Nanos,
    /// Work on the model may take long enough for a ring to fill.
    pub is_model_large: bool,
}

impl IntervalCloser<'_> {
    /// Adds the interval to the backlog, where it may be settled at once.
    pub fn close(mut self, model: &mut Model) {
        let counters = self.read_counters(model);
        // At once: while samples are awaited, a process can exit and report more than the counters had.
        let growth = counters.map(|_| self.observers.tree_mut().take_growth());
        let reads = self.observers.tree_mut().take_reads();
        let unplaced = counters.map_or(0, |counters| self.ledger.unaccounted(&counters));

        let borrowed = &mut *model;
        let mut ended =
            self.observers.drain_during(self.is_model_large, || borrowed.end_interval());
        if let Some(read_bytes) = counters.and_then(|counters| counters.read_bytes) {
            ended.take_read_bytes(read_bytes, &reads);
        }
        let is_last_chance = self.is_last || ended.has_ended_file_region();
        let is_due = self.is_last || (counters.is_some() && self.sampling.is_due(self.schedule));
        // One that is far behind has its samples too late to be of use.
        if is_due || (is_last_chance && clock::now() < self.schedule.ends_at() + SAMPLE_WAIT) {
            self.sample(&mut ended, is_due, is_last_chance, unplaced > 0);
        }
        let (mut rows, waiting) = self.make_rows(ended, growth, unplaced, is_last_chance);
        let check = self.check(&mut rows, counters, model);
        self.readers.add(reads, &rows.regions);
        self.notes.add_all(self.readers.take_notes(self.schedule.ends_at(), self.is_last));
        self.note_curve(model);
        let interval = self.assemble(rows, check);
        self.backlog.push(interval, self.schedule.ends_at(), waiting);
    }

    /// `None` after a stop or a long stall: what can be read now says nothing of the intervals between.
    fn read_counters(&mut self, model: &mut Model) -> Option<Counters> {
        if self.is_last {
            let counters = self.observers.read_counters(model);
            self.observers.apply_before(Nanos::MAX, model);
            return Some(Counters { samples_ahead: 0, claims_ahead: 0, ..counters });
        }
        let next_ends_at = self.schedule.ends_at() + self.schedule.step();
        let is_overdue = next_ends_at <= self.observers.complete_until();
        if is_overdue {
            return None;
        }
        self.observers.read_populate_calls(self.schedule.ends_at(), model);
        Some(self.observers.read_counters(model))
    }

    /// Has residency sampled, and keeps the rings drained meanwhile.
    fn sample(
        &mut self,
        ended: &mut EndedInterval,
        with_idle: bool,
        is_last_chance: bool,
        has_unplaced: bool,
    ) {
        let deadline = if self.is_last {
            clock::now() + 3 * LAST_ROUND_CREDIT
        } else if is_last_chance {
            self.schedule.ends_at() + SAMPLE_WAIT
        } else {
            clock::now() + SAMPLE_WAIT.min(self.schedule.step() / 2)
        };
        let with_surveys = has_unplaced || self.backlog.oldest_ended_at().is_some();
        let mut has_asked = false;
        loop {
            if !has_asked && !self.sampling.is_in_round() {
                let targets = || ended.begin_round(with_idle, with_surveys);
                let (files, memory) = self.observers.drain_during(self.is_model_large, targets);
                self.sampling.begin_round(files, memory, self.schedule.ends_at(), self.is_last);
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

    /// Estimates the misses of the intervals that samples have covered, or that can wait no longer.
    /// Hands `growth` back if this one is not among them.
    fn make_rows(
        &mut self,
        mut ended: EndedInterval,
        growth: Option<TaskGrowth>,
        unplaced: u64,
        is_last_chance: bool,
    ) -> (IntervalRows, Option<TaskGrowth>) {
        let ended_at = self.schedule.ends_at();
        let oldest = self.backlog.oldest_ended_at();
        let can_wait = !self.observers.rules().reports_misses
            && !is_last_chance
            && (unplaced > 0 || oldest.is_some())
            && ended_at + self.schedule.step() <= oldest.unwrap_or(ended_at) + MAX_HOLD;
        let covered_until = if can_wait { self.sampling.covered_until() } else { ended_at };
        let mut due = self.backlog.settle_until(covered_until);
        let (mut waiting, mut own_misses) = (None, 0);
        if ended_at > covered_until {
            waiting = Some(growth.unwrap_or_default());
        } else if let Some(growth) = growth {
            let (sum, misses) = due.get_or_insert_default();
            sum.add(growth);
            (*misses, own_misses) = (*misses + unplaced, unplaced);
        }
        let backlog = &mut *self.backlog;
        let mut rows = self.observers.drain_during(self.is_model_large, || {
            if let Some((growth, misses)) = &due {
                ended.estimate(growth, *misses, covered_until.min(self.closed_at));
            }
            let mut rows = ended.into_rows(ended_at, clock::now());
            backlog.take_shares(&mut rows.regions, own_misses);
            rows
        });
        self.sampling.release(std::mem::take(&mut rows.unused_files));
        self.sampling.note_work(rows.work, ended_at);
        (rows, waiting)
    }

    fn check(
        &mut self,
        rows: &mut IntervalRows,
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

    fn note_curve(&mut self, model: &mut Model) {
        let (now, is_last) = (self.schedule.ends_at(), self.is_last);
        let is_long = model.has_long_curve_work(now);
        let notes = self.observers.drain_during(is_long, || model.take_curve_notes(now, is_last));
        self.notes.add_all(notes);
    }

    fn assemble(&mut self, rows: IntervalRows, check: CheckRow) -> Interval {
        let (unfollowed, any_ran_unfollowed) = self.observers.tree_mut().take_unfollowed();
        for pid in unfollowed {
            self.notes.unfollowed(pid);
        }
        self.notes.warn_all(self.observers.take_warnings());
        self.observers.tidy();
        let is_in_doubt = rows.is_in_doubt
            || any_ran_unfollowed
            || check.lost > 0
            || (check.misses > 0 && self.observers.has_loss_ahead());
        Interval {
            unix_millis: self.schedule.unix_millis(),
            pid: self.observers.tree().first(),
            process: self.observers.first_name().clone(),
            method: self.observers.rules().method(is_in_doubt),
            rows: rows.regions,
            check,
            pressure: self.sampling.take_pressure(),
            unplaced: rows.unplaced,
            detail: self.detail,
            notes: self.notes.take(),
        }
    }
}
