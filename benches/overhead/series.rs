//! One mode's runs of a workload, and their medians.

use crate::measure::{Run, Watched};
use crate::mode::Mode;

pub struct Series {
    pub mode: Mode,
    pub watched: Watched,
    /// One for each round.
    pub runs: Vec<Run>,
}

pub type Figure = fn(&Run) -> Option<f64>;

pub const WHOLE: Figure = |run| Some(run.whole.as_secs_f64());
pub const WORK: Figure = |run| Some(run.work?.as_secs_f64());
pub const RECORDER_CPU: Figure = |run| Some(run.recorder_cpu?.as_secs_f64());
pub const ALL_CPU: Figure = |run| Some((run.recorder_cpu? + run.report?.1).as_secs_f64());
pub const ANSWER: Figure = |run| Some((run.whole + run.report?.0).as_secs_f64());
pub const LOG: Figure = |run| Some(run.log_bytes? as f64);
pub const MISSES: Figure = |run| Some(run.placed_misses? as f64);
pub const LOST: Figure = |run| Some(run.lost? as f64);

impl Series {
    pub fn spread(&self, figure: Figure) -> Option<Spread> {
        Spread::of(self.runs.iter().filter_map(figure))
    }

    /// Compares runs of the same round, which cancels slow drift in the machine's speed.
    pub fn against(
        &self,
        other: &Self,
        figure: Figure,
        compare: fn(f64, f64) -> f64,
    ) -> Option<Spread> {
        Spread::of(
            self.runs
                .iter()
                .zip(&other.runs)
                .filter_map(|(own, other)| Some(compare(figure(own)?, figure(other)?))),
        )
    }

    pub fn ratio(&self, other: &Self, figure: Figure) -> Option<Spread> {
        self.against(other, figure, |own, other| own / other)
    }
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    fn of(figures: impl Iterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = figures.collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Some(Self { low: sorted[0], median, high: sorted[last] })
    }
}
