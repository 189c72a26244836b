//! The end of an interval: its audit, its samples and its rows.

use std::sync::atomic::Ordering::Relaxed;

use super::engine::{BUSY_SLEEP, Engine, SAMPLE_WAIT};
use crate::model::{Closing, Counters};
use crate::observe::sampler::LAST_ROUND_CREDIT;
use crate::sys::clock;
use crate::types::{Interval, Nanos, SECOND};

impl Engine {
    pub fn close(&mut self, is_last: bool) -> (Interval, Option<Counters>) {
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
            unplaced: self.model.take_unplaced(),
            detail: self.detail,
            notes: self.notes.take(),
        };
        (interval, counters)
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
}
