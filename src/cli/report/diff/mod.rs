//! Two summaries side by side. `docs/commands.md` describes the output.

pub mod command;
mod gate;
mod render;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::gate::{Gate, Judgement, Verdict};
use super::group::UNPLACED;
use super::totals::Totals;
use super::{By, Summary};

/// Before and after.
type Pair<T> = [T; 2];

const SIDES: Pair<&str> = ["before", "after"];

/// A file, a group or a tag. A side is `None` if its log has no row of it.
struct Line<'a> {
    name: &'a str,
    sides: Pair<Option<&'a Totals>>,
}

impl Line<'_> {
    fn misses(&self) -> Pair<u64> {
        self.sides.map(|side| side.map_or(0, |totals| totals.misses))
    }

    fn change(&self) -> i128 {
        let [before, after] = self.misses();
        i128::from(after) - i128::from(before)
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
    summaries: Pair<&'a Summary>,
    /// The largest change first, in either direction.
    lines: Vec<Line<'a>>,
    unplaced: Line<'a>,
    total: Line<'a>,
    /// What the gate said, if there is one.
    pub judgement: Option<Judgement>,
}

impl<'a> Diff<'a> {
    /// Compares two summaries that were read with the same options, by file or by tag.
    pub fn new(before: &'a Summary, after: &'a Summary, gate: Option<Gate>) -> Self {
        let summaries = [before, after];
        let mut named = BTreeMap::<_, Pair<_>>::new();
        for (side, summary) in summaries.into_iter().enumerate() {
            for (key, group) in summary.groups.ranked() {
                named.entry(&*key.name).or_default()[side] = Some(&group.totals);
            }
        }
        let mut lines: Vec<_> =
            named.into_iter().map(|(name, sides)| Line { name, sides }).collect();
        lines.sort_by_key(|line| Reverse((line.change().abs(), line.misses())));
        let mut diff = Self {
            summaries,
            lines,
            unplaced: Line { name: UNPLACED, sides: summaries.map(|s| Some(&s.unplaced.totals)) },
            total: Line { name: "total", sides: summaries.map(|summary| Some(&summary.total)) },
            judgement: None,
        };
        diff.judgement = gate.map(|gate| gate.judge(&diff));
        diff
    }

    fn by(&self) -> By {
        self.summaries[0].by
    }

    /// Each log's caveats, and what makes the two hard to compare.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.by() == By::Tag && !self.summaries.iter().any(|one| one.groups.has_names()) {
            warnings.push("nothing has a tag; record with --labels FILE".into());
        }
        let [before, after] = self.summaries.map(|one| one.total.usage.touched.is_some());
        if before != after {
            warnings.push("only one log has --touches, which changes what misses".into());
        }
        let own = self.summaries.map(|summary| {
            let mut own = summary.warnings();
            let audit = summary.audit();
            own.extend(
                (audit.verdict == super::audit::Verdict::Disagree).then(|| audit.sentence()),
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
