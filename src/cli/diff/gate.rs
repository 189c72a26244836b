//! Decides whether misses, bytes or time rose too much. It passes or fails only where lost data cannot change that.
//!
//! Each count is a range, and one from an incomplete log has no upper end. So an incomplete AFTER can
//! fail but never pass, and an incomplete BEFORE can pass but never fail. A recording that ended while
//! the work went on is incomplete too, unless both were made to last equally long.

use super::{Diff, DiffLine, Pair, Quantity, SIDES};
use crate::analysis::{Analysis, AuditVerdict, LogEnd};
use crate::cli::logs::layout::UNTAGGED;
use crate::cli::text::{count, counted};
use crate::log::Method;

/// How much a figure may rise, in total and on each line that both logs have.
#[derive(Clone)]
pub struct Gate {
    pub on: Vec<Quantity>,
    /// A rise of more than this share fails,
    pub percent: f64,
    /// if a rise of misses is also this many or more.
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
    /// Lines whose figures are not known well enough, and count only towards the total.
    pub(super) estimated: u64,
    /// For a pass: what would have failed, had the gate been on it, and what it could not see.
    pub(super) ungated: Vec<String>,
}

/// The least and the most that a figure can have been.
type FigureBounds = (u64, u64);

/// What the gate says of one quantity.
#[derive(Default)]
struct Outcomes {
    found: Vec<(GateVerdict, String)>,
    estimated: u64,
    /// The first line that has risen too much, by what was measured.
    risen: Option<String>,
}

impl Gate {
    fn is_exceeded(&self, quantity: Quantity, before: u64, after: u64) -> bool {
        let rise = after.saturating_sub(before);
        rise >= quantity.least_rise(self.min_misses)
            && rise as f64 * 100.0 > before as f64 * self.percent
    }

    fn compare(&self, quantity: Quantity, [before, after]: [FigureBounds; 2]) -> GateVerdict {
        if self.is_exceeded(quantity, before.1, after.0) {
            GateVerdict::Fail
        } else if after.1 == u64::MAX || self.is_exceeded(quantity, before.0, after.1) {
            GateVerdict::Inconclusive
        } else {
            GateVerdict::Pass
        }
    }

    pub(super) fn judge(self, diff: &Diff) -> GateResult {
        let mut found: Vec<_> = unfit(diff).map(|why| (GateVerdict::Inconclusive, why)).collect();
        let (mut estimated, mut ungated) = (0, Vec::new());
        let is_comparable = diff.analyses.into_iter().all(|analysis| flaw(analysis).is_none());
        for quantity in Quantity::ALL.into_iter().filter(|_| is_comparable) {
            let mut outcomes = self.judge_one(quantity, diff);
            if self.on.contains(&quantity) {
                found.append(&mut outcomes.found);
                estimated = estimated.max(outcomes.estimated);
            } else if let Some(went) = outcomes.risen {
                ungated.push(format!("{went}, which --on {} would fail", quantity.as_str()));
            }
        }
        let verdict = found.iter().map(|(verdict, _)| *verdict).max().unwrap_or(GateVerdict::Pass);
        let reasons = found.into_iter().filter(|one| one.0 == verdict).map(|one| one.1).collect();
        let hides_calls = |one: &&Analysis| one.total.populate.is_none();
        if self.on == [Quantity::Time] && diff.analyses.iter().any(hides_calls) {
            ungated.push(
                "without the preloaded library, calls such as mlock are not timed; add --on loaded to judge them"
                    .into(),
            );
        }
        ungated.retain(|_| verdict == GateVerdict::Pass);
        GateResult { verdict, gate: self, reasons, estimated, ungated }
    }

    fn judge_one(&self, quantity: Quantity, diff: &Diff) -> Outcomes {
        let figures = |line: &DiffLine| {
            [0, 1].map(|side| {
                quantity.of(line.sides[side].unwrap_or(&<_>::default()), &diff.analyses[side].total)
            })
        };
        let (totals, mut lacks) = (figures(&diff.total), lacks(diff.analyses));
        for side in (0..2).filter(|side| totals[*side].1 != Method::Exact) {
            lacks[side].get_or_insert(format!("{} {}", SIDES[side], quantity.lack()));
        }
        // What a line lost is among the unplaced misses, and their time is unknown.
        let most_lost = [0, 1].map(|side| match quantity {
            Quantity::Misses if diff.analyses[side].has_holes() => diff.unplaced.misses()[side],
            Quantity::Time if diff.analyses[side].has_holes() => u64::MAX,
            _ => 0,
        });

        let mut outcomes = Outcomes::default();
        let shared = diff.lines.iter().filter(|line| line.only_in().is_none());
        for (place, line) in [&diff.total].into_iter().chain(shared).enumerate() {
            let (figures, is_total) = (figures(line), place == 0);
            let is_vague = |(_, method): (u64, Method)| {
                method == Method::Estimated
                    || (quantity == Quantity::Loaded && method != Method::Exact)
            };
            let verdict = self.compare(
                quantity,
                [0, 1].map(|side| match figures[side] {
                    (_, Method::Estimated) => (0, u64::MAX),
                    (least, _) if lacks[side].is_some() || is_vague(figures[side]) => {
                        (least, u64::MAX)
                    }
                    (exact, _) if is_total && quantity == Quantity::Misses => (exact, exact),
                    (least, _) => (least, least.saturating_add(most_lost[side])),
                }),
            );
            if !is_total && verdict != GateVerdict::Fail && figures.into_iter().any(is_vague) {
                outcomes.estimated += 1;
                continue;
            }
            let name = if line.name.is_empty() { UNTAGGED } else { line.name };
            let [before, after] = figures.map(|(figure, _)| quantity.spell(figure));
            let went = format!("{name} went from {before} to {after}");
            // Without --stalls, the time in calls that load files can still be compared.
            let has_time_risen = quantity == Quantity::Time
                && diff.has_times()
                && self.is_exceeded(quantity, figures[0].0, figures[1].0);
            if verdict == GateVerdict::Fail || has_time_risen {
                outcomes.risen.get_or_insert(went.clone());
            }
            let reason = match (verdict, lacks.iter().flatten().last()) {
                (GateVerdict::Pass, _) => continue,
                (GateVerdict::Fail, _) => went,
                (_, Some(_)) if !outcomes.found.is_empty() => continue,
                (_, Some(lack)) => format!("{went}, but {lack}"),
                (_, None) => format!("{went}, but records were lost"),
            };
            outcomes.found.push((verdict, reason));
        }
        outcomes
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
        let Gate { on, percent, min_misses } = &self.gate;
        let least = on.iter().map(|one| one.spell_with_unit(one.least_rise(*min_misses)));
        let least = least.collect::<Vec<_>>().join(" or ");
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
