//! The engine's loop: events into the model, and an interval out at each boundary.

use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;

use super::Error;
use super::intake::Intake;
use super::notes::{self, Notes};
use super::outputs::Outputs;
use super::sampling::Sampling;
use super::schedule::Schedule;
use crate::Summary;
use crate::model::{Closing, Counters, Ledger, MAX_TAGS, Model};
use crate::observe::sampler::LAST_ROUND_CREDIT;
use crate::sys::clock;
use crate::trace::writer::Tracer;
use crate::types::{
    Check, Detail, Event, Interval, MILLISECOND, Method, Nanos, Note, SECOND, Text, What,
};

/// The longest and the shortest sleep. Rings and the shim's bell end one early.
const IDLE_SLEEP: Nanos = 250 * MILLISECOND;
const BUSY_SLEEP: Nanos = 5 * MILLISECOND;

/// How long an interval waits for its samples.
const SAMPLE_WAIT: Nanos = 200 * MILLISECOND;

/// A host calls [`Engine::step`] until it sees a reason to call [`Engine::finish`].
pub(super) struct Engine {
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

    fn take_in(&mut self, closing: Option<&mut Closing>) {
        self.sampling.collect(&mut self.model, &mut self.intake, &mut self.notes, closing);
        self.intake.drain();
        let warnings =
            self.intake.touching.iter_mut().flat_map(|touching| touching.warnings.drain(..));
        warnings.for_each(|text| self.notes.add(Note::warning(text)));
    }

    fn apply_before(&mut self, time: Nanos) {
        while let Some(event) = self.intake.next_before(time) {
            if let (What::Named(name), true) = (&event.what, event.pid == self.intake.census.first)
            {
                self.first_name = name.clone();
            }
            self.model.apply(event);
        }
        self.model.applied_until = time.min(self.intake.complete_until);
        self.feed_trace();
    }

    fn feed_trace(&mut self) {
        if let Some(tracer) = &mut self.outputs.tracer {
            tracer.send(self.model.take_traced(), self.intake.lost());
        }
    }

    fn audit(&mut self) -> Counters {
        let (counters, running) = self.intake.audit();
        for (pid, stat) in running {
            self.model.measured(pid, &stat.name, stat.mapped_bytes);
            if pid == self.intake.census.first && self.intake.perf.is_none() {
                self.first_name = stat.name;
            }
        }
        counters
    }

    fn close(&mut self, is_last: bool) -> (Interval, Option<Counters>) {
        // After a stop or a long stall, what can be read now says nothing of the intervals between.
        let is_overdue =
            !is_last && self.schedule.ends_at + self.schedule.step() <= self.intake.complete_until;
        let mut counters = (!is_overdue).then(|| self.audit());
        if let Some(counters) = counters.as_mut().filter(|_| is_last) {
            self.apply_before(Nanos::MAX);
            counters.samples_ahead = 0;
        }
        let mut closing = self.model.begin_close();
        if !is_overdue || closing.is_last_chance() {
            self.sample(&mut closing, is_last);
        }
        let has_perf = self.intake.perf.is_some();
        if let Some(counters) = &counters {
            let growth = self.intake.census.tasks.take_growth();
            self.model.cut_short(self.intake.census.tasks.take_cut_short());
            if !has_perf {
                self.model.estimate(&closing, &growth, self.ledger.unaccounted(counters));
            }
        }
        let (rows, released) = self.model.finish_close(closing, clock::now());
        self.sampling.release(released);
        self.ledger.place(rows.iter().map(|row| row.misses).sum());

        let mut unplaced = counters.map_or(0, |counters| self.ledger.unaccounted(&counters));
        if unplaced > 0 && has_perf && !is_last {
            // The kernel counts a fault just before it writes the sample. A second look rules that out.
            let again = self.audit();
            unplaced = unplaced.min(self.ledger.unaccounted(&again));
        }
        let check = self.ledger.check(counters.as_ref(), unplaced, self.lost());
        let (escaped, has_unfollowed) = self.intake.census.tasks.take_escapes();
        escaped.into_iter().for_each(|pid| self.notes.escaped(pid));
        let is_in_doubt = self.model.take_doubt(self.schedule.ends_at) || has_unfollowed;
        let method = self.method(is_in_doubt || check.lost > 0);
        self.tidy();
        let (pid, process) = (self.intake.census.first, self.first_name.clone());
        let interval = Interval {
            unix_millis: self.schedule.unix_millis,
            pid,
            process,
            method,
            rows,
            check,
            strays: self.model.take_strays(),
            detail: self.detail,
            notes: self.notes.take(),
        };
        (interval, counters)
    }

    fn lost(&self) -> u64 {
        self.intake.lost() + self.model.refused_tags
    }

    fn method(&self, is_in_doubt: bool) -> Method {
        match self.intake.perf {
            None => Method::Estimated,
            Some(_) if is_in_doubt => Method::LowerBound,
            Some(_) => Method::Exact,
        }
    }

    /// The summary as it would be if the interval ended now, but without samples.
    pub fn snapshot(&mut self) -> Option<Summary> {
        let counted = self.audit().misses;
        self.catch_up();
        self.wait_for_scans();
        let (mut summary, rows) = (self.outputs.summary.clone()?, self.model.rows_so_far());
        let placed = summary.misses + rows.iter().map(|row| row.misses).sum::<u64>();
        let check = Check {
            misses: counted.saturating_sub(placed),
            lost: self.lost() - summary.lost,
            ..Check::default()
        };
        let method = self.method(check.lost > 0 || self.model.is_in_doubt_so_far());
        let notes = self.notes.waiting().into();
        summary.add(&Interval {
            method,
            rows,
            check,
            notes,
            detail: self.detail,
            ..Interval::default()
        });
        Some(summary)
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
    fn wait_while(&mut self, is_busy: impl Fn(&mut Self) -> bool) {
        let deadline = clock::now() + SAMPLE_WAIT / 2;
        while is_busy(self) && clock::now() < deadline {
            self.intake.wait(MILLISECOND, &[]);
            self.catch_up();
        }
    }

    /// Has residency sampled, and keeps the rings drained meanwhile.
    fn sample(&mut self, closing: &mut Closing, is_last: bool) {
        let wait = match (is_last, closing.is_last_chance()) {
            (true, _) => 3 * LAST_ROUND_CREDIT,
            // The wait holds up the next interval, so one that is far behind does not wait at all.
            (false, true) => (self.schedule.ends_at + SAMPLE_WAIT).saturating_sub(clock::now()),
            (false, false) => SAMPLE_WAIT.min(self.schedule.step() / 2),
        };
        let deadline = clock::now() + wait;
        let mut has_asked = false;
        loop {
            if !has_asked && !self.sampling.is_in_round {
                self.sampling.begin_round(&mut self.model, closing, is_last);
                has_asked = true;
            }
            let now = clock::now();
            if !self.sampling.is_in_round || now >= deadline {
                return;
            }
            self.intake.wait((deadline - now).min(BUSY_SLEEP), &[]);
            self.take_in(has_asked.then_some(closing));
        }
    }

    fn tidy(&mut self) {
        let now = clock::now();
        if now >= self.probes_reset_at + SECOND * 9 / 10 {
            self.probes_reset_at = now;
            self.intake.shrink();
            self.intake
                .door()
                .iter()
                .flat_map(|door| &door.header().probed)
                .for_each(|hash| hash.store(0, Relaxed));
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

    /// Completes the log. `reason` is the value of the note `end=`.
    pub fn finish(mut self, reason: &str) -> Result<Option<Summary>, Error> {
        self.intake.perf.iter_mut().for_each(|perf| perf.stop());
        self.catch_up();
        self.wait_for_scans();
        self.sweep_once_more();
        let census = &self.intake.census;
        if census.first_is_leaving {
            self.intake.push(Event { time: clock::now(), pid: census.first, what: What::Gone });
        }
        let (mut last, counters) = self.close(true);
        self.feed_trace();
        let traced = self.outputs.tracer.take().map_or(Ok(Vec::new()), Tracer::finish);
        last.notes.extend(
            traced
                .as_ref()
                .map_or_else(std::slice::from_ref, Vec::as_slice)
                .iter()
                .map(Note::warning),
        );

        let unmatched = notes::unmatched_labels(&self.model.unmatched_labels());
        let unmatched: Vec<_> = unmatched.into_iter().chain(self.advice_shortfall()).collect();
        last.notes.extend(unmatched.iter().map(Note::warning));
        let unmatched = (!unmatched.is_empty()).then(|| unmatched.join("; "));
        if let refused @ 1.. = self.model.refused_tags {
            last.notes.push(Note::warning(format!(
                "{refused} tags were lost: a process can have {MAX_TAGS} at once"
            )));
        }
        let census = &self.intake.census;
        last.notes.extend(census.wait_status.map(|status| match status & 0x7f {
            0 => Note::new("exit", status >> 8 & 0xff),
            signal => Note::new("signal", signal),
        }));
        let alive: Vec<_> = census.others_running().take(1000).map(|pid| pid.to_string()).collect();
        last.notes.extend((!alive.is_empty()).then(|| Note::new("alive", alive.join(" "))));
        let is_exact = census.tasks.is_complete()
            && counters.is_some_and(|c| c.task_misses == self.ledger.total());
        last.notes.push(Note::new("total", if is_exact { "exact" } else { "partial" }));
        last.notes.push(Note::new("end", reason));

        let written = self.outputs.finish(last).and_then(|summary| traced.map(|_| summary));
        // Before the events are closed, which takes the kernel a while.
        if let Some(door) = self.intake.door() {
            door.dismiss(written.as_ref().err().or(unmatched.as_ref()).map(String::as_str));
        }
        written.map_err(Error::Incomplete)
    }

    /// Where the rules of `--advise` were not followed, if anywhere.
    pub fn advice_shortfall(&self) -> Option<String> {
        self.intake.door()?.header().advice.shortfall()
    }

    fn sweep_once_more(&mut self) {
        let is_sweeping =
            |engine: &mut Self| engine.intake.touching.as_ref().is_some_and(|t| t.is_sweeping);
        self.wait_while(is_sweeping);
        self.intake.touching.iter_mut().for_each(|touching| touching.sweep(&self.model));
        self.wait_while(is_sweeping);
    }

    /// Gives misses at unknown addresses a last chance of being placed.
    fn wait_for_scans(&mut self) {
        self.wait_while(|engine| {
            engine.model.has_parked_faults()
                && (engine.sampling.ask(&mut engine.model).is_some()
                    || engine.sampling.is_scanning())
        });
    }
}
