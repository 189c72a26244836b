//! The engine's loop: events into the model, and an interval out at each boundary.

use std::os::fd::BorrowedFd;

use super::intake::Intake;
use super::notes::Notes;
use super::outputs::Outputs;
use super::sampling::Sampling;
use super::schedule::Schedule;
use crate::model::{Closing, Counters, Ledger, Model};
use crate::sys::clock;
use crate::types::{CountMethod, Detail, EventKind, MILLISECOND, Nanos, Note, SECOND, Text};

/// The sleeps of a recording that has long been quiet, that is idle, and that is busy. Rings and the
/// shim's bell end one early.
const QUIET_SLEEP: Nanos = SECOND;
const IDLE_SLEEP: Nanos = 250 * MILLISECOND;
pub(crate) const BUSY_SLEEP: Nanos = 5 * MILLISECOND;

/// How long an interval waits for its samples.
pub(crate) const SAMPLE_WAIT: Nanos = 200 * MILLISECOND;

/// A host calls [`Engine::step`] until it sees a reason to call [`Engine::finish`].
pub(crate) struct Engine {
    pub intake: Intake,
    pub model: Model,
    pub ledger: Ledger,
    pub sampling: Sampling,
    pub outputs: Outputs,
    /// How many threads the recording has.
    pub thread_count: usize,
    pub detail: Detail,
    pub notes: Notes,
    pub schedule: Schedule,
    pub first_name: Text,
    pub probes_reset_at: Nanos,
}

impl Engine {
    /// Sleeps until there is work or one of `others` is readable, and does the work.
    pub fn step(&mut self, others: &[BorrowedFd]) {
        let glance_at = self.model.glance(clock::now()).unwrap_or(Nanos::MAX);
        let scan_at = self.sampling.ask(&mut self.model).unwrap_or(Nanos::MAX).min(glance_at);
        let sweep_at = self
            .intake
            .touching
            .as_mut()
            .and_then(|touching| touching.ask(&self.model, &self.schedule));
        let scan_at = scan_at.min(sweep_at.unwrap_or(Nanos::MAX));
        let now = clock::now();
        // Programs map most files as they start, and one without the shim rings no bell.
        let age = now - self.schedule.began;
        let sleep = if self.intake.is_shim_busy {
            BUSY_SLEEP
        } else if self.intake.perf.is_some() && now > self.intake.last_news + QUIET_SLEEP {
            QUIET_SLEEP
        } else {
            (age / 4).clamp(BUSY_SLEEP, IDLE_SLEEP)
        };
        self.intake.wait(sleep.min(self.schedule.ends_at.min(scan_at).saturating_sub(now)), others);
        if self.intake.perf.is_none() && age < SECOND {
            self.audit();
        }
        self.catch_up();
    }

    /// Takes in all that has happened, and closes the intervals that have ended.
    pub fn catch_up(&mut self) {
        self.take_in(None);
        let until = self.intake.complete_until;
        while self.schedule.ends_at <= until {
            self.apply_before(self.schedule.ends_at);
            let (interval, _) = self.close(false);
            self.outputs.send(interval);
            self.schedule.advance();
        }
        self.apply_before(self.schedule.ends_at);
    }

    pub fn take_in(&mut self, closing: Option<&mut Closing>) {
        self.sampling.collect(&mut self.model, &mut self.intake, &mut self.notes, closing);
        self.intake.drain();
        let warnings =
            self.intake.touching.iter_mut().flat_map(|touching| touching.warnings.drain(..));
        warnings.for_each(|text| self.notes.add(Note::warning(text)));
    }

    pub fn apply_before(&mut self, time: Nanos) {
        while let Some(event) = self.intake.next_before(time) {
            if let (EventKind::Named(name), true) =
                (&event.kind, event.pid == self.intake.census.first)
            {
                self.first_name = name.clone();
            }
            self.model.apply(event);
        }
        self.model.applied_until = time.min(self.intake.complete_until);
        self.feed_trace();
    }

    pub fn feed_trace(&mut self) {
        if let Some(tracer) = &mut self.outputs.tracer {
            tracer.send(self.model.take_traced(), self.intake.lost());
        }
    }

    pub fn audit(&mut self) -> Counters {
        let (counters, running) = self.intake.audit();
        for (pid, stat) in running {
            self.model.measured(pid, &stat.name, stat.mapped_bytes);
            if pid == self.intake.census.first && self.intake.perf.is_none() {
                self.first_name = stat.name;
            }
        }
        counters
    }

    pub fn lost(&self) -> u64 {
        self.intake.lost() + self.model.refused_tags
    }

    pub fn method(&self, is_in_doubt: bool) -> CountMethod {
        match self.intake.perf {
            None => CountMethod::Estimated,
            Some(_) if is_in_doubt => CountMethod::LowerBound,
            Some(_) => CountMethod::Exact,
        }
    }

    /// Samples the files that are mapped already, before the program goes on to use them.
    pub fn take_baselines(&mut self) {
        self.sampling.begin_baselines(&mut self.model);
        self.wait_while(|engine| engine.sampling.is_in_round);
    }

    /// Brings the first process's mappings up to date.
    pub fn rescan(&mut self) {
        self.wait_while(|engine| engine.sampling.is_scanning());
        self.model.want_scan(self.intake.census.first);
        self.sampling.scan_now(&mut self.model);
        self.wait_while(|engine| engine.sampling.is_scanning());
        self.catch_up();
    }

    /// Waits a short while for the sampler, and keeps the rings drained meanwhile.
    pub fn wait_while(&mut self, is_busy: impl Fn(&mut Self) -> bool) {
        let deadline = clock::now() + SAMPLE_WAIT / 2;
        while is_busy(self) && clock::now() < deadline {
            self.intake.wait(MILLISECOND, &[]);
            self.catch_up();
        }
    }

    /// Whether any recorded process but the first still runs.
    pub fn others_run(&mut self) -> bool {
        loop {
            let births = self.intake.census.tasks.births();
            self.intake.discover();
            if self.intake.census.others_running().next().is_some() {
                return true;
            }
            // One of them may have forked and died since the rings were last read.
            self.catch_up();
            if self.intake.census.tasks.births() == births {
                return false;
            }
        }
    }
}
