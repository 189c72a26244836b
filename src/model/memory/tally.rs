//! One file's misses since its last note, and the curve with a range that they make.

use super::larger::BatchLoads;
use crate::types::{Curve, CurveDoubt, CurvePoint};

/// The usual error: a share of the repeat misses, a share of the distance to the nearer end of the
/// curve, and a share of the size.
const BASE_ERROR: f64 = 0.025;
const RELATIVE_ERROR: f64 = 0.08;
const SIZE_ERROR: f64 = 0.06;

/// With readahead, a larger cache also changes which pages come with each miss, and so how many
/// misses are first ones.
const READAHEAD_ERROR: f64 = 0.25;

/// The error that is added for each miss on a page that left out of turn, and for each repeat miss where
/// nearly all fits. There, a few pages come and go many times between two samples.
const OUT_OF_TURN_ERROR: f64 = 0.25;
const NEAR_FIT_ERROR: f64 = 0.08;

/// Beside a scan the error is up to this share of the misses.
const SCAN_ERROR: f64 = 0.25;

/// A note leaves out the points that change its curve by less than this share of its misses.
const NEGLIGIBLE: f64 = 0.004;

/// Each batch adds points, so beyond this many a tally leaves some out too.
const MANY_POINTS: usize = 128;

/// Of the misses that a curve has go, at least this share has to be known to be repeats.
const LEAST_KNOWN_REPEATS: f64 = 0.01;

/// From this share of the misses on, those with an unknown past make a doubt.
const DOUBTED_SHARE: f64 = 0.25;

/// What holds for all files of a batch. Sizes are in bytes.
pub(super) struct BatchFacts {
    /// The extra memory of each larger cache.
    pub sizes: Vec<u64>,
    /// How much had been loaded and was gone again, before the batch and after it.
    pub gone: (u64, u64),
    pub resident: u64,
    /// How much was resident before any miss.
    pub at_start: u64,
    /// If the program was short of memory before the recording, how much else it may have used then.
    pub unseen: Option<u64>,
}

/// What holds for all files of a note.
#[derive(Clone, Copy, Default)]
pub(super) struct NoteFacts {
    /// Each chosen page stands for several.
    pub is_thinned: bool,
    /// By how many bytes samples may have misjudged the cache.
    pub level_error: u64,
    pub is_beside_scan: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct MissTally {
    misses: u64,
    repeats: u64,
    warm_writes: u64,
    /// Those in a file whose cache cannot be seen.
    hidden: u64,
    /// Those that go on from an earlier one.
    ascending: u64,
    /// Those in batches in which most pages came without one.
    in_readahead_scan: u64,
    has_readahead: bool,
    chosen_loads: u64,
    /// The rest is in misses as far as the chosen pages tell.
    curve: Curve,
    /// Those on pages that may have been used before the recording.
    doubtful: f64,
    /// The repeats that rest on a guess about readahead.
    guessed: f64,
    added_error: f64,
}

impl MissTally {
    pub fn misses(&self) -> u64 {
        self.misses
    }

    pub fn ascending(&self) -> u64 {
        self.ascending
    }

    fn is_readahead_scan(&self) -> bool {
        2 * self.in_readahead_scan > self.misses
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        size_of_val(self.curve.points())
    }

    pub fn add_miss(&mut self, is_repeat: bool, is_hidden: bool, is_ascending: bool) {
        self.misses += 1;
        self.repeats += u64::from(is_repeat);
        self.hidden += u64::from(is_hidden);
        self.ascending += u64::from(is_ascending);
    }

    /// It read nothing, so it stays whatever the memory.
    pub fn add_warm_write(&mut self) {
        self.misses += 1;
        self.warm_writes += 1;
    }

    pub fn add_readahead_scan(&mut self, misses: u64) {
        self.in_readahead_scan += misses;
    }

    pub fn note_readahead(&mut self) {
        self.has_readahead = true;
    }

    pub fn merge(&mut self, other: &Self) {
        self.misses += other.misses;
        self.repeats += other.repeats;
        self.warm_writes += other.warm_writes;
        self.hidden += other.hidden;
        self.ascending += other.ascending;
        self.in_readahead_scan += other.in_readahead_scan;
        self.has_readahead |= other.has_readahead;
        self.chosen_loads += other.chosen_loads;
        self.curve.add(&other.curve);
        self.doubtful += other.doubtful;
        self.guessed += other.guessed;
        self.added_error += other.added_error;
    }

    /// Each load stands for `misses_each`. With `is_guess`, nothing has shown what a miss reads.
    pub fn add_loads(
        &mut self,
        loads: &BatchLoads,
        misses_each: f64,
        facts: &BatchFacts,
        is_guess: bool,
    ) {
        self.chosen_loads += u64::from(loads.real);
        let misses = |loads: u32| f64::from(loads) * misses_each;
        let repeats = misses(loads.real - loads.new);
        let mut points = vec![CurvePoint::exact(0, repeats)];
        if facts.sizes.last() > Some(&0) {
            for (size, loads) in facts.sizes.iter().zip(&loads.larger) {
                let point = CurvePoint::exact(*size, misses(*loads));
                let open = CurvePoint { low: 0.0, high: repeats.max(point.high), ..point };
                points.push(if is_guess { open } else { point });
            }
        } else if repeats > 0.0 {
            // No sample has seen a page gone, so these may have been evicted on request.
            let extra_bytes = facts.resident.max(1);
            points.push(CurvePoint { extra_bytes, misses: 0.0, low: 0.0, high: repeats });
        }
        self.curve.add(&Curve::new(points));
        self.guessed += if is_guess { repeats } else { 0.0 };
        self.added_error += OUT_OF_TURN_ERROR * misses(loads.out_of_turn);
        if facts.gone.1 < facts.resident / 8 {
            self.added_error += NEAR_FIT_ERROR * repeats;
        }

        if loads.new_repeats > 0 {
            let among = facts.unseen.unwrap_or(u64::MAX).min(facts.at_start);
            self.curve.add(&curve_of_old_pages(misses(loads.new_repeats), facts, among, true));
        }
        let first = misses(loads.new - loads.new_repeats);
        match facts.unseen.filter(|_| first > 0.0) {
            Some(unseen) => {
                self.curve.add(&curve_of_old_pages(first, facts, unseen, false));
                self.doubtful += first;
            }
            None => self.curve.add(&Curve::new([CurvePoint::exact(0, first)])),
        }
        if self.curve.points().len() > MANY_POINTS {
            self.curve = self.curve.simplified(self.curve.recorded() * NEGLIGIBLE / 4.0);
        }
    }

    pub fn doubt(&self, facts: NoteFacts) -> Option<CurveDoubt> {
        if 2 * self.hidden > self.misses {
            Some(CurveDoubt::NoResidency)
        } else if self.is_readahead_scan() {
            Some(CurveDoubt::ReadaheadScan)
        } else if self.guessed > DOUBTED_SHARE * self.curve.recorded() {
            Some(CurveDoubt::NoSample)
        } else if self.doubtful > DOUBTED_SHARE * self.curve.recorded() {
            Some(CurveDoubt::ShortRecording)
        } else {
            self.is_upset_by_scan(facts).then_some(CurveDoubt::Scan)
        }
    }

    /// First misses stay, whatever goes on beside them.
    fn is_upset_by_scan(&self, facts: NoteFacts) -> bool {
        self.curve.end().misses < self.curve.recorded()
            && (facts.is_beside_scan || facts.level_error > self.end() / 10)
    }

    /// `end` is the size at which the curves of other files become level.
    pub fn curve(&self, facts: NoteFacts, end: u64) -> Curve {
        // Readahead is only inferred, so it takes some known repeats to say that pages were loaded again.
        let all = self.curve.recorded();
        let going = (all - self.curve.end().misses) / all.max(1.0) * self.misses as f64;
        if self.doubtful == 0.0 && (self.repeats as f64) < LEAST_KNOWN_REPEATS * going {
            return Curve::new([CurvePoint::exact(0, self.misses as f64)]);
        }
        let reading = self.misses - self.warm_writes;
        let unknown = if self.chosen_loads == 0 { reading } else { self.hidden };
        let mut curve = self.unknown_curve(unknown as f64, end);
        curve.add(&Curve::new([CurvePoint::exact(0, self.warm_writes as f64)]));
        if unknown < reading {
            curve.add(&self.ranged_curve((reading - unknown) as f64, facts));
        }
        curve.simplified(self.misses as f64 * NEGLIGIBLE + 0.5)
    }

    /// Of misses that no chosen page tells of. Any amount of memory may or may not remove the repeats.
    fn unknown_curve(&self, misses: f64, end: u64) -> Curve {
        let first = misses * (1.0 - self.repeats as f64 / self.misses as f64);
        let mut points = vec![CurvePoint::exact(0, misses)];
        if first < misses {
            let open = CurvePoint { low: first, ..points[0] };
            points.push(CurvePoint { extra_bytes: (end / 64).max(1), ..open });
            points.push(CurvePoint { extra_bytes: end.max(2), ..open });
        }
        Curve::new(points)
    }

    pub fn end(&self) -> u64 {
        self.curve.end().extra_bytes
    }

    fn ranged_curve(&self, misses: f64, facts: NoteFacts) -> Curve {
        let likely = self.falling_curve();
        let (all, floor) = (likely.recorded(), likely.end().misses);
        let mut sizes = Vec::from_iter(likely.points().iter().map(|point| point.extra_bytes));
        let end = likely.end().extra_bytes;
        let slack = |size: u64| (size as f64 * SIZE_ERROR) as u64 + facts.level_error;
        if floor < all {
            // The range is the curve moved to either side, and bends where that does.
            for size in likely.points().iter().map(|point| point.extra_bytes) {
                sizes.extend([size.saturating_sub(facts.level_error), size + facts.level_error]);
            }
            sizes.push(end + slack(end + slack(end)));
            sizes.sort_unstable();
            sizes.dedup();
        }
        let mut points = vec![CurvePoint::exact(0, misses)];
        let mut high: f64 = all;
        for &size in &sizes[1..] {
            let point = likely.at(size);
            let nearer_end = (all - point.misses).min(point.misses - floor);
            let mut error = BASE_ERROR * (all - floor)
                + RELATIVE_ERROR * nearer_end
                + self.added_error.min(nearer_end);
            if self.has_readahead {
                error += READAHEAD_ERROR * floor.min(all - floor);
            }
            if facts.is_thinned {
                let share = (point.misses / all).clamp(0.1, 0.9);
                error += all * (share * (1.0 - share) / self.chosen_loads as f64).sqrt();
            }
            let scan_error = match self.is_upset_by_scan(facts) && size <= end + facts.level_error {
                true => SCAN_ERROR * (all - floor),
                false => 0.0,
            };
            let least = (likely.end().low - error).max(0.0);
            let low = (likely.at(size + slack(size)).low - error - scan_error).max(least);
            high = high.min(likely.at(size.saturating_sub(slack(size))).high + error + scan_error);
            let [likely, low, high] = [point.misses, low, high].map(|count| count / all * misses);
            points.push(CurvePoint { extra_bytes: size, misses: likely, low, high });
        }
        Curve::new(points)
    }

    /// Chance can make a larger cache miss more, and notes can part a miss from its cause.
    fn falling_curve(&self) -> Curve {
        let mut least = self.curve.at(0);
        let fall = |point: &CurvePoint| {
            least = CurvePoint {
                extra_bytes: point.extra_bytes,
                misses: point.misses.min(least.misses),
                low: point.low.min(least.low),
                high: point.high.min(least.high),
            };
            least
        };
        Curve::new(self.curve.points().iter().map(fall))
    }
}

/// A larger cache would still have had pages from before the recording, in the room that those which
/// came since had left. They may be any `among` so many bytes, or just the right ones. Unless they
/// `are_known` to have been in memory, they may also be none.
fn curve_of_old_pages(misses: f64, facts: &BatchFacts, among: u64, are_known: bool) -> Curve {
    let (before, after) = (facts.gone.0.max(1), facts.gone.1.max(facts.gone.0) + 3);
    let (middle, end) = (before.midpoint(after), after + among);
    let point = |extra_bytes: u64| {
        let falling = |from: u64, to: u64| {
            misses * (to.saturating_sub(extra_bytes) as f64 / (to - from) as f64).min(1.0)
        };
        let likely = falling(middle, end);
        let high = if are_known { likely } else { misses };
        CurvePoint { extra_bytes, misses: likely, low: falling(before, after).min(likely), high }
    };
    Curve::new([0, before, middle, after, end].map(point))
}
