//! Decides whether misses rose too much. It passes or fails only where lost data cannot change that.
//!
//! Each count is a range, and one from an incomplete log has no upper end. So an incomplete AFTER can
//! fail but never pass, and an incomplete BEFORE can pass but never fail. A recording that ended while
//! the work went on is incomplete too, unless both were made to last equally long.

use super::{Diff, DiffLine, Pair, SIDES};
use crate::analysis::{Analysis, AuditVerdict, LogEnd};
use crate::cli::logs::layout::UNTAGGED;
use crate::cli::text::{count, counted};
use crate::log::Method;

/// How much misses may rise, in total and on each line that both logs have.
#[derive(Clone, Copy)]
pub struct Gate {
    /// A rise of more than this share fails,
    pub percent: f64,
    /// if it is also this many misses or more.
    pub min_misses: u64,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GateVerdict {
    /// Nothing rose too much.
    Pass,
    /// The logs lack what it would take to tell.
    Inconclusive,
    /// Something rose too much.
    Fail,
}

impl GateVerdict {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        }
    }
}

/// What a [`Gate`] says of a [`Diff`].
pub struct GateResult {
    /// The worst of all that were compared.
    pub verdict: GateVerdict,
    pub(super) gate: Gate,
    /// One for each thing that has the verdict, unless that is a pass.
    pub(super) reasons: Vec<String>,
    /// Lines whose misses are estimates, and count only towards the total.
    pub(super) estimated: u64,
}

/// The least and the most that a count can have been.
type MissBounds = (u64, u64);

impl Gate {
    fn is_exceeded(self, before: u64, after: u64) -> bool {
        let rise = after.saturating_sub(before);
        rise >= self.min_misses.max(1) && rise as f64 * 100.0 > before as f64 * self.percent
    }

    fn compare(self, [before, after]: [MissBounds; 2]) -> GateVerdict {
        if self.is_exceeded(before.1, after.0) {
            GateVerdict::Fail
        } else if after.1 == u64::MAX || self.is_exceeded(before.0, after.1) {
            GateVerdict::Inconclusive
        } else {
            GateVerdict::Pass
        }
    }

    pub(super) fn judge(self, diff: &Diff) -> GateResult {
        let is_estimate = |line: &&DiffLine| {
            line.sides.iter().flatten().any(|sums| sums.method == Method::Estimated)
        };
        let shared = diff.lines.iter().filter(|line| line.only_in().is_none());
        let (estimated, counted): (Vec<_>, Vec<_>) = shared.partition(is_estimate);
        let lacks = lacks(diff.analyses);
        let holes = diff.analyses.map(Analysis::has_holes);
        let mut found: Vec<_> = unfit(diff).map(|why| (GateVerdict::Inconclusive, why)).collect();
        let mut compared = Vec::new();
        if diff.analyses.into_iter().all(|analysis| flaw(analysis).is_none()) {
            compared.push((&diff.total, true));
            compared.extend(counted.into_iter().map(|line| (line, false)));
        }
        for (line, is_total) in compared {
            let misses = line.misses();
            let verdict = self.compare([0, 1].map(|side| match misses[side] {
                least if lacks[side].is_some() => (least, u64::MAX),
                // What a line lost is among the unplaced misses.
                least if holes[side] && !is_total => {
                    (least, least.saturating_add(diff.unplaced.misses()[side]))
                }
                exact => (exact, exact),
            }));
            let name = if line.name.is_empty() { UNTAGGED } else { line.name };
            let went = format!("{name} went from {} to {}", count(misses[0]), count(misses[1]));
            match (verdict, lacks.iter().flatten().last()) {
                (GateVerdict::Pass, _) => {}
                (GateVerdict::Fail, _) => found.push((verdict, went)),
                (_, Some(_)) if !is_total && !found.is_empty() => {}
                (_, Some(lack)) => found.push((verdict, format!("{went}, but {lack}"))),
                (_, None) => found.push((verdict, format!("{went}, but records were lost"))),
            }
        }
        let verdict = found.iter().map(|(verdict, _)| *verdict).max().unwrap_or(GateVerdict::Pass);
        let reasons = found.into_iter().filter(|one| one.0 == verdict).map(|one| one.1).collect();
        GateResult { verdict, gate: self, reasons, estimated: estimated.len() as u64 }
    }
}

/// For each side, why its work may have had any number of misses more.
fn lacks(analyses: Pair<&Analysis>) -> Pair<Option<String>> {
    let is_like_for_like = have_one_duration(analyses);
    [0, 1].map(|side| {
        let (analysis, name) = (analyses[side], SIDES[side]);
        if analysis.total.method != Method::Exact {
            return Some(format!("{name} is incomplete"));
        }
        let why = analysis.logs.iter().find_map(|log| log.notes.early_end())?;
        (!is_like_for_like).then(|| format!("{name} ended while the work went on ({why})"))
    })
}

/// Whether `attach --duration` ended both, after the same time.
fn have_one_duration(analyses: Pair<&Analysis>) -> bool {
    let timed = analyses.map(|analysis| {
        let mut last_files = analysis.logs.iter().filter(|log| log.notes.has_ended());
        let notes = &last_files.next()?.notes;
        let (start, end) = analysis.span?;
        let is_timed = notes.end == Some(LogEnd::Duration) && last_files.next().is_none();
        is_timed.then_some((notes.duration, end - start, notes.interval_or_default()))
    });
    match timed {
        [Some((Some(before), ..)), Some((Some(after), ..))] => before == after,
        // Version 0.1.0 does not note it. One duration can reach into one interval more or fewer.
        [Some((_, before, step)), Some((_, after, other_step))] => {
            before.abs_diff(after) <= step.max(other_step)
        }
        _ => false,
    }
}

/// Why its counts are not even lower bounds of some work's, if so.
fn flaw(analysis: &Analysis) -> Option<&'static str> {
    if analysis.span.is_none() {
        Some("is empty")
    } else if analysis.logs.iter().any(|log| log.notes.end == Some(LogEnd::ExecFailed)) {
        Some("is of a program that could not start")
    } else if analysis.audit().verdict == AuditVerdict::Disagree {
        Some("disagrees with its counters")
    } else if matches!(analysis.total.method, Method::UpperBound | Method::Estimated) {
        Some("has rows twice")
    } else {
        None
    }
}

/// Why the two recordings cannot pass, whatever their numbers.
fn unfit(diff: &Diff) -> impl Iterator<Item = String> {
    let sides = diff.analyses.into_iter().zip(SIDES);
    let unsound = sides.filter_map(|(analysis, side)| Some(format!("{side} {}", flaw(analysis)?)));
    // A program that gave up early has few misses.
    let outcomes =
        diff.analyses.map(|one| one.logs.iter().find_map(|log| log.notes.outcome.as_deref()));
    let failed = match outcomes {
        [Some(before), Some(after)] if after != before && after != "exit 0" => {
            Some(format!("the program ended with {after}, and before with {before}"))
        }
        _ => None,
    };
    unsound.chain(failed)
}

impl GateResult {
    /// The verdict and its first reasons, in one line that is not yet safe for a terminal.
    pub fn sentence(&self) -> String {
        const NAMED: usize = 3;
        let Gate { percent, min_misses } = self.gate;
        let least = counted(min_misses.max(1), "miss", "misses");
        let limit = format!("more than {percent}% and at least {least}");
        let mut reasons = self.reasons[..self.reasons.len().min(NAMED)].join("; ");
        if self.reasons.len() > NAMED {
            reasons += &format!("; and {} more", count((self.reasons.len() - NAMED) as u64));
        }
        let mut sentence = match self.verdict {
            GateVerdict::Pass => format!("Passed: no rise of {limit}."),
            GateVerdict::Fail => format!("FAILED, with a rise of {limit}: {reasons}."),
            GateVerdict::Inconclusive => format!("INCONCLUSIVE: {reasons}. Record it again."),
        };
        if self.estimated > 0 {
            let lines = counted(self.estimated, "estimated line", "estimated lines");
            sentence += &format!(" {lines} counted only towards the total.");
        }
        sentence
    }
}
