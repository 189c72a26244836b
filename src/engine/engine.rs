//! The engine's loop: events into the model, and an interval out at each boundary.

use std::os::fd::BorrowedFd;

use super::advice::AdviceOutcome;
use super::close::IntervalCloser;
use super::failure::{RecordingFailure, catch_panic};
use super::notes::{self, PendingNotes};
use super::observers::Observers;
use super::poller::ProcessPoller;
use super::sampling::Sampling;
use super::schedule::Schedule;
use crate::analysis::RunningSums;
use crate::model::{Backlog, Ledger, Model, Readers};
use crate::observe::hook_server::HookServer;
use crate::observe::registry;
use crate::output::outputs::Outputs;
use crate::sys::clock;
use crate::sys::launch::Ended;
use crate::types::{
    CheckRow, Detail, Event, EventKind, Interval, MILLISECOND, Nanos, Note, NoteKey, Pid, SECOND,
};

/// The sleeps of a recording that has long been quiet, that is idle, and that is busy. A ring that
/// is filling ends one early.
const QUIET_SLEEP: Nanos = SECOND;
const IDLE_SLEEP: Nanos = 250 * MILLISECOND;
pub(super) const BUSY_SLEEP: Nanos = 5 * MILLISECOND;

/// How long an interval waits for its samples.
pub(super) const SAMPLE_WAIT: Nanos = 200 * MILLISECOND;

/// A recording under way. Its host calls [`Engine::run`], and within that [`Engine::step`] until it
/// sees a reason to end.
pub(crate) struct Engine {
    observers: Observers,
    sampling: Sampling,
    model: Model,
    ledger: Ledger,
    readers: Readers,
    backlog: Backlog,
    poller: ProcessPoller,
    notes: PendingNotes,
    schedule: Schedule,
    detail: Detail,
    outputs: Outputs,
}

/// All that is left to write when a recording ends.
struct LastInterval {
    interval: Interval,
    /// What the program is to print as it exits, if nothing has failed.
    warning: Option<String>,
    failure: Option<RecordingFailure>,
}

impl Engine {
    /// Returns once the files that are mapped already have been sampled, so before the program goes
    /// on to use them.
    pub(super) fn start(
        observers: Observers,
        sampling: Sampling,
        model: Model,
        notes: PendingNotes,
        schedule: Schedule,
        detail: Detail,
        outputs: Outputs,
    ) -> Result<Self, RecordingFailure> {
        let (ledger, readers, backlog) = <_>::default();
        let poller = ProcessPoller::new(&observers, schedule.began(), detail.held_files);
        let mut engine = Self {
            observers,
            sampling,
            model,
            ledger,
            readers,
            backlog,
            poller,
            notes,
            schedule,
            detail,
            outputs,
        };
        let sampled = catch_panic(|| {
            if !detail.is_scoped {
                engine.sampling.follow(engine.observers.tree().first());
            }
            engine.scan_ahead();
            engine.sampling.begin_round(engine.model.take_wanted_files(), Vec::new(), 0, false);
            engine.wait_while(|it| it.sampling.is_in_round() || it.sampling.is_scanning_ahead());
        });
        if let Err(panic) = sampled {
            let last = engine.last_interval_after_panic(panic);
            return Err(engine.finish(last).expect_err("a panic is a failure"));
        }
        Ok(engine)
    }

    /// Records for as long as `follow` runs, and completes the outputs. `follow` returns the value of
    /// the note `end=`. Even after a panic, the log says what happened and the program is released.
    pub fn run(
        mut self,
        follow: impl FnOnce(&mut Self) -> &'static str,
    ) -> Result<Option<RunningSums>, RecordingFailure> {
        let last = catch_panic(|| {
            let reason = follow(&mut self);
            self.last_interval(reason)
        });
        let last = last.unwrap_or_else(|panic| self.last_interval_after_panic(panic));
        self.finish(last)
    }

    /// Sleeps until there is work or one of `others` is readable, and does the work.
    pub fn step(&mut self, others: &[BorrowedFd]) {
        if let Some(server) = self.observers.hook_server() {
            self.sampling.serve_hooks(server);
        }
        let resample_at = self.model.want_loading_files(clock::now());
        let scan_at = self.sampling.ask(&mut self.model);
        self.sampling.inspect(&self.observers);
        let sweeps = self.observers.sweeps();
        let sweep_at = sweeps.and_then(|sweeps| sweeps.ask(&self.model, &self.schedule));
        let due_times =
            [resample_at, scan_at, sweep_at, self.poller.due_at()].into_iter().flatten();
        let due_at = due_times.fold(self.schedule.ends_at(), Nanos::min);

        let now = clock::now();
        let age = now - self.schedule.began();
        let sleep = if self.observers.is_busy() {
            BUSY_SLEEP
        } else if self.observers.is_quiet(now) {
            QUIET_SLEEP
        } else {
            // Programs map most files as they start, and one without the hooks wakes nobody.
            (age / 4).clamp(BUSY_SLEEP, IDLE_SLEEP)
        };
        let sleep = sleep.min(self.observers.rules().longest_sleep);
        self.observers.wait(sleep.min(due_at.saturating_sub(now)), others);
        self.poller.poll(&mut self.observers, &mut self.sampling, &mut self.model);
        self.catch_up();
    }

    /// Takes in all that has happened, and closes the intervals that have ended.
    fn catch_up(&mut self) {
        let take_file = |key, sample| self.model.take_file_sample(key, sample);
        self.sampling.collect(&mut self.observers, &mut self.notes, take_file);
        for (pid, files) in self.sampling.take_listings() {
            if self.model.take_listing(pid, files) {
                self.notes.too_many_held_files();
            }
        }
        self.observers.drain();
        self.scan_ahead();
        let until = self.observers.complete_until();
        loop {
            self.observers.apply_before(self.schedule.ends_at(), &mut self.model);
            self.feed_trace();
            if self.schedule.ends_at() > until {
                return;
            }
            for interval in self.close_interval(false) {
                self.outputs.send(interval);
            }
            self.schedule.advance();
        }
    }

    /// Returns the intervals that are ready to be written.
    fn close_interval(&mut self, is_last: bool) -> Vec<Interval> {
        let Self { observers, sampling, model, ledger, readers, backlog, notes, schedule, .. } =
            self;
        let (detail, is_model_large) = (self.detail, model.is_large());
        IntervalCloser {
            observers,
            sampling,
            ledger,
            readers,
            backlog,
            notes,
            schedule,
            detail,
            is_last,
            closed_at: clock::now().min(schedule.ends_at()),
            is_model_large,
        }
        .close(model);
        self.backlog.take_settled().collect()
    }

    fn scan_ahead(&mut self) {
        if let Some(dormant) = self.observers.dormant() {
            self.sampling.scan_ahead(dormant);
        }
    }

    fn feed_trace(&mut self) {
        if let Some(events) = self.model.take_traced() {
            self.outputs.send_to_trace(events, self.observers.lost());
        }
    }

    /// Waits a short while for the recorder's other threads, and keeps the rings drained meanwhile.
    fn wait_while(&mut self, is_busy: impl Fn(&mut Self) -> bool) {
        let deadline = clock::now() + SAMPLE_WAIT / 2;
        while is_busy(self) && clock::now() < deadline {
            self.observers.wait(MILLISECOND, &[]);
            self.catch_up();
        }
    }

    /// Gives misses at unknown addresses a last chance of being placed.
    fn wait_for_scans(&mut self) {
        self.wait_while(|engine| {
            engine.model.has_waiting_faults()
                && (engine.sampling.ask(&mut engine.model).is_some()
                    || engine.sampling.is_scanning())
        });
    }

    fn sweep_once_more(&mut self) {
        let is_sweeping =
            |engine: &mut Self| engine.observers.sweeps().is_some_and(|s| s.is_sweeping());
        self.wait_while(is_sweeping);
        if let Some(sweeps) = self.observers.sweeps() {
            sweeps.sweep(&self.model);
        }
        self.wait_while(is_sweeping);
    }

    pub fn warn(&mut self, text: &str) {
        self.notes.warn_all([text]);
    }

    pub fn hook_server(&self) -> Option<&HookServer> {
        self.observers.hook_server()
    }

    /// Where the rules of `--advise` were not followed, if anywhere.
    pub fn advice_shortfall(&self) -> Option<String> {
        AdviceOutcome::of(&self.observers, &self.model).shortfall
    }

    /// How long after a fork the child may still be unknown.
    pub fn fork_delay(&self) -> Nanos {
        self.observers.rules().fork_delay
    }

    /// Whether misses happen that this recording can never count, and a new one would.
    pub fn is_blind(&self) -> bool {
        self.observers.is_blind()
    }

    /// Whether the first process is in its exit handler.
    pub fn first_is_exiting(&self) -> bool {
        self.observers.tree().first_is_exiting()
    }

    /// For when a process has just ended: until its parent reaps it, its last totals can be read.
    pub fn read_processes(&mut self) {
        self.observers.tree_mut().read();
    }

    /// Takes what only its parent learns of a process's end, before it is reaped.
    pub fn child_has_ended(&mut self, &Ended { pid, wait_status, read_bytes }: &Ended) {
        self.observers.tree_mut().read_ended(pid, read_bytes);
        self.catch_up();
        if pid == self.observers.tree().first() {
            self.observers.tree_mut().set_wait_status(wait_status);
        }
    }

    /// The recorded processes that still run.
    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.observers.tree().running()
    }

    /// Whether any recorded process but the first still runs.
    pub fn others_run(&mut self) -> bool {
        loop {
            let births = self.observers.tree().tasks().births();
            self.observers.discover();
            if self.observers.tree().others_running().next().is_some() {
                return true;
            }
            // One of them may have forked and died since the rings were last read.
            self.catch_up();
            if self.observers.tree().tasks().births() == births {
                return false;
            }
        }
    }

    /// Takes the tags that have ended with their mapping out of this process's registry.
    pub fn forget_unmapped_tags(&mut self) {
        let (first, newest_id) = (self.observers.tree().first(), self.observers.newest_tag());
        self.wait_while(|engine| engine.sampling.is_scanning());
        self.model.want_scan(first);
        self.sampling.scan_now(&mut self.model);
        self.wait_while(|engine| engine.sampling.is_scanning());
        self.catch_up();
        if self.observers.lost() == 0 {
            registry::forget_unmapped(newest_id, |id| self.model.has_tag(first, id));
        }
    }

    /// The summary as it would be if the interval ended now, but without samples.
    pub fn snapshot(&mut self) -> Option<RunningSums> {
        let counted = self.observers.read_counters(&mut self.model).misses;
        self.catch_up();
        self.wait_for_scans();
        let (mut summary, rows) = (self.outputs.summary()?.clone(), self.model.rows_so_far());
        for held in self.backlog.intervals() {
            summary.add(held);
        }
        let placed = self.ledger.total() + rows.iter().map(|row| row.misses).sum::<u64>();
        let check = CheckRow {
            misses: counted.saturating_sub(placed),
            lost: self.observers.lost() + self.model.refused_tags() - self.ledger.lost(),
            ..CheckRow::default()
        };
        let is_in_doubt = check.lost > 0 || self.model.is_in_doubt_so_far();
        summary.add(&Interval {
            method: self.observers.rules().method(is_in_doubt),
            rows,
            check,
            notes: self.notes.waiting().into(),
            detail: self.detail,
            ..Interval::default()
        });
        Some(summary)
    }

    fn last_interval(&mut self, reason: &str) -> LastInterval {
        self.observers.stop_counting();
        self.catch_up();
        self.wait_for_scans();
        self.sweep_once_more();
        if self.first_is_exiting() {
            let pid = self.observers.tree().first();
            self.observers.push(Event { time: clock::now(), pid, kind: EventKind::Gone });
        }
        let mut intervals = self.close_interval(true);
        let mut interval = intervals.pop().expect("the last interval waits for nothing");
        for earlier in intervals {
            self.outputs.send(earlier);
        }
        self.feed_trace();
        let trace_failure = self.outputs.finish_trace(&mut interval.notes).err();

        let unmatched = notes::unmatched_labels(&self.model.unmatched_labels());
        interval.notes.extend(unmatched.iter().map(Note::warning));
        let AdviceOutcome { notes, shortfall } = AdviceOutcome::of(&self.observers, &self.model);
        interval.notes.extend(notes);
        let warnings: Vec<_> = unmatched.into_iter().chain(shortfall).collect();
        interval.notes.extend(notes::refused_tags(self.model.refused_tags()));
        let is_exact = self.observers.has_every_miss(&self.ledger);
        interval.notes.extend(notes::closing(self.observers.tree(), is_exact, reason));
        LastInterval {
            interval,
            warning: (!warnings.is_empty()).then(|| warnings.join("; ")),
            failure: trace_failure.map(RecordingFailure::NotWritten),
        }
    }

    /// The model cannot be trusted, so there are no rows. Nor is there a note `end`, whose absence
    /// is how every reader knows an unfinished log.
    fn last_interval_after_panic(&mut self, panic: String) -> LastInterval {
        for held in self.backlog.intervals() {
            self.outputs.send(held.clone());
        }
        let mut notes = self.notes.take();
        let _ = self.outputs.finish_trace(&mut notes);
        notes.extend([Note::warning(&panic), Note::new(NoteKey::Total, "partial")]);
        let interval = Interval {
            unix_millis: self.schedule.unix_millis(),
            pid: self.observers.tree().first(),
            process: self.observers.first_name().clone(),
            method: self.observers.rules().method(true),
            detail: self.detail,
            notes,
            ..Interval::default()
        };
        LastInterval { interval, warning: None, failure: Some(RecordingFailure::Panicked(panic)) }
    }

    fn finish(self, last: LastInterval) -> Result<Option<RunningSums>, RecordingFailure> {
        let outcome = match (self.outputs.finish(last.interval), last.failure) {
            (Ok(summary), None) => Ok(summary),
            (Ok(_), Some(failure)) | (_, Some(failure @ RecordingFailure::Panicked(_))) => {
                Err(failure)
            }
            (Err(why), _) => Err(RecordingFailure::NotWritten(why)),
        };
        // Before the perf events are closed, which takes the kernel a while.
        if let Some(server) = self.observers.hook_server() {
            let failure = outcome.as_ref().err().map(RecordingFailure::text);
            server.allow_exit(failure.or(last.warning.as_deref()));
        }
        outcome
    }
}
