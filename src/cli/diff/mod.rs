//! `faultmap diff`: the analyses of two logs, side by side. `docs/commands.md` describes it.

pub mod command;
mod gate;
mod quantity;
mod render;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::gate::{Gate, GateResult, GateVerdict};
pub use self::quantity::Quantity;
use crate::analysis::{Analysis, AuditVerdict, By, Ranking, Sums};
use crate::cli::logs::columns::shows_populating;
use crate::cli::logs::layout::UNPLACED;
use crate::cli::logs::remarks;

/// Before and after.
type Pair<T> = [T; 2];

const SIDES: Pair<&str> = ["before", "after"];

/// A file, a group or a tag. A side is `None` if its log has no row of it.
struct DiffLine<'a> {
    name: &'a str,
    sides: Pair<Option<&'a Sums>>,
}

impl DiffLine<'_> {
    fn misses(&self) -> Pair<u64> {
        self.sides.map(|side| side.map_or(0, |sums| sums.misses))
    }

    fn change(&self) -> i128 {
        let [before, after] = self.misses();
        i128::from(after) - i128::from(before)
    }

    /// By how much its cost has changed, in either direction.
    fn cost_change(&self) -> u64 {
        let [before, after] = self.sides.map(|side| side.map_or(0, Sums::cost));
        before.abs_diff(after)
    }

    /// There is none of a rise from nothing.
    fn percent(&self) -> Option<f64> {
        match self.misses() {
            [0, 0] => Some(0.0),
            [0, _] => None,
            [before, _] => Some(self.change() as f64 * 100.0 / before as f64),
        }
    }

    fn only_in(&self) -> Option<&'static str> {
        match self.sides {
            [_, None] => Some(SIDES[0]),
            [None, _] => Some(SIDES[1]),
            _ => None,
        }
    }
}

/// What changed from one recording to another.
pub struct Diff<'a> {
    analyses: Pair<&'a Analysis>,
    /// The largest change first, in either direction.
    lines: Vec<DiffLine<'a>>,
    unplaced: DiffLine<'a>,
    total: DiffLine<'a>,
    /// What the gate said, if there is one.
    pub judgement: Option<GateResult>,
}

impl<'a> Diff<'a> {
    /// Compares two analyses that were read with the same options, by file or by tag.
    pub fn new(before: &'a Analysis, after: &'a Analysis, gate: Option<Gate>) -> Self {
        let analyses = [before, after];
        let mut named = BTreeMap::<_, Pair<_>>::new();
        for (side, analysis) in analyses.into_iter().enumerate() {
            for (key, group) in analysis.groups.ranked(Ranking::Misses) {
                named.entry(&*key.name).or_default()[side] = Some(&group.sums);
            }
        }
        let mut lines: Vec<_> =
            named.into_iter().map(|(name, sides)| DiffLine { name, sides }).collect();
        lines.sort_by_key(|line| Reverse((line.change().abs(), line.misses())));
        let mut diff = Self {
            analyses,
            lines,
            unplaced: DiffLine { name: UNPLACED, sides: analyses.map(|s| Some(&s.unplaced.sums)) },
            total: DiffLine {
                name: "total",
                sides: analyses.map(|analysis| Some(&analysis.total)),
            },
            judgement: None,
        };
        diff.judgement = gate.map(|gate| gate.judge(&diff));
        diff
    }

    fn by(&self) -> By {
        self.analyses[0].by
    }

    /// Whether both sides have any time lost to compare.
    fn has_times(&self) -> bool {
        let totals = self.analyses.map(|analysis| &analysis.total);
        totals.iter().all(|total| total.stall.is_some())
            || totals.iter().all(|total| total.stall.is_none())
                && totals.into_iter().any(shows_populating)
    }

    /// Each log's caveats, and what makes the two hard to compare.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.judgement.iter().flat_map(|it| it.ungated.clone()));
        if self.by() == By::Tag && !self.analyses.iter().any(|one| one.groups.has_names()) {
            warnings.push("nothing has a tag; record with --labels FILE".into());
        }
        let [before, after] = self.analyses.map(|one| one.total.touches.touched.is_some());
        if before != after {
            warnings.push("only one log has --touches, which changes what misses".into());
        }
        let own = self.analyses.map(|analysis| {
            let mut own = remarks::warnings(analysis);
            let audit = analysis.audit();
            own.extend(
                (audit.verdict == AuditVerdict::Disagree).then(|| remarks::audit_sentence(&audit)),
            );
            own
        });
        for (side, warning) in
            own.iter().enumerate().flat_map(|(n, all)| all.iter().map(move |w| (n, w)))
        {
            match own[1 - side].contains(warning) {
                true if side == 1 => {}
                true => warnings.push(format!("both: {warning}")),
                false => warnings.push(format!("{}: {warning}", SIDES[side])),
            }
        }
        warnings
    }
}
