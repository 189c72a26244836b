//! A recording's results: so far, and at its end.

use super::Error;
use super::engine::Engine;
use super::notes::{self};
use crate::analysis::RunningSums;
use crate::model::MAX_TAGS;
use crate::sys::clock;
use crate::trace::writer::Tracer;
use crate::types::{CheckRow, Event, EventKind, Interval, Note, NoteKey, WarningCause};

impl Engine {
    /// The summary as it would be if the interval ended now, but without samples.
    pub fn snapshot(&mut self) -> Option<RunningSums> {
        let counted = self.audit().misses;
        self.catch_up();
        self.wait_for_scans();
        let (mut summary, rows) = (self.outputs.summary.clone()?, self.model.rows_so_far());
        let placed = summary.misses + rows.iter().map(|row| row.misses).sum::<u64>();
        let check = CheckRow {
            misses: counted.saturating_sub(placed),
            lost: self.lost() - summary.lost,
            ..CheckRow::default()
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

    /// Completes the log. `reason` is the value of the note `end=`.
    pub fn finish(mut self, reason: &str) -> Result<Option<RunningSums>, Error> {
        self.intake.perf.iter_mut().for_each(|perf| perf.stop());
        self.catch_up();
        self.wait_for_scans();
        self.sweep_once_more();
        let census = &self.intake.census;
        if census.first_is_leaving {
            self.intake.push(Event {
                time: clock::now(),
                pid: census.first,
                kind: EventKind::Gone,
            });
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
        last.notes.extend(unmatched.iter().map(Note::warning));
        let shortfall = self.advice_shortfall();
        if let Some(shortfall) = &shortfall {
            if self.intake.door().is_some_and(|door| door.header().advice.has_unmatched_rule()) {
                last.notes.push(WarningCause::UnmatchedAdvice.note());
            }
            last.notes.push(Note::warning(shortfall));
        }
        let unmatched: Vec<_> = unmatched.into_iter().chain(shortfall).collect();
        let unmatched = (!unmatched.is_empty()).then(|| unmatched.join("; "));
        if let refused @ 1.. = self.model.refused_tags {
            last.notes.push(Note::warning(format!(
                "{refused} tags were lost: a process can have {MAX_TAGS} at once"
            )));
        }
        let census = &self.intake.census;
        last.notes.extend(census.wait_status.map(|status| match status & 0x7f {
            0 => Note::new(NoteKey::Exit, status >> 8 & 0xff),
            signal => Note::new(NoteKey::Signal, signal),
        }));
        let alive: Vec<_> = census.others_running().take(1000).map(|pid| pid.to_string()).collect();
        last.notes.extend((!alive.is_empty()).then(|| Note::new(NoteKey::Alive, alive.join(" "))));
        let is_exact = census.tasks.is_complete()
            && counters.is_some_and(|c| c.task_misses == self.ledger.total());
        last.notes.push(Note::new(NoteKey::Total, if is_exact { "exact" } else { "partial" }));
        last.notes.push(Note::new(NoteKey::End, reason));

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
