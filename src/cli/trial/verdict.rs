//! Whether two sets of times differ by more than chance: the exact Mann-Whitney test.
//!
//! It uses only ranks, so it assumes no distribution, and one disturbed run cannot decide it.

/// The chance of any false verdict in a whole trial. Its comparisons share it.
const RISK: f64 = 0.05;

/// A smaller difference of the medians is not worth a change.
const LEAST_RATIO: f64 = 1.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    Faster,
    Slower,
    Unclear,
}

#[derive(Clone, Copy, serde::Serialize)]
pub(super) struct Spread {
    pub median: u64,
    pub min: u64,
    pub max: u64,
}

impl Spread {
    pub fn of(values: &[u64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_unstable();
        let (min, max) = (*sorted.first()?, *sorted.last()?);
        Some(Self {
            median: sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]),
            min,
            max,
        })
    }
}

/// The median of `times` over that of `others`.
pub(super) fn ratio(times: &[u64], others: &[u64]) -> f64 {
    let median = |times| Spread::of(times).map_or(f64::NAN, |spread| spread.median as f64);
    median(times) / median(others)
}

/// How `times` compares with as many `others`, as one of so many comparisons.
pub(super) fn compare(times: &[u64], others: &[u64], comparisons: usize) -> Comparison {
    let beats = |quick: &[u64], slow: &[u64]| {
        let inversions = quick.iter().map(|time| slow.iter().filter(|other| time >= other).count());
        ratio(slow, quick) >= LEAST_RATIO && is_rare(quick.len(), inversions.sum(), comparisons)
    };
    match (beats(times, others), beats(others, times)) {
        (true, _) => Comparison::Faster,
        (_, true) => Comparison::Slower,
        _ => Comparison::Unclear,
    }
}

/// Whether a verdict is possible at all: if every run of one beats every run of the other.
/// One comparison needs 4 runs, and up to six need 5.
pub(super) fn can_tell(runs: usize, comparisons: usize) -> bool {
    is_rare(runs, 0, comparisons)
}

fn is_rare(runs: usize, inversions: usize, comparisons: usize) -> bool {
    2.0 * chance(runs, inversions) * comparisons as f64 <= RISK
}

/// The share of all orders of two sets of `runs` in which at most `inversions` pairs go the other way.
fn chance(runs: usize, inversions: usize) -> f64 {
    // `orders[n][u]` counts the orders of n runs of ours, and those of theirs so far, with u
    // inversions.
    let mut orders = vec![vec![0.0; inversions + 1]; runs + 1];
    for counts in &mut orders {
        counts[0] = 1.0;
    }
    for theirs in 1..=runs {
        for ours in 1..=runs {
            for count in theirs..=inversions {
                orders[ours][count] += orders[ours - 1][count - theirs];
            }
        }
    }
    let all: f64 = (1..=runs).map(|n| (runs + n) as f64 / n as f64).product();
    orders[runs].iter().sum::<f64>() / all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chances_are_those_of_counting_every_order() {
        let orders = (0u32..1 << 12).filter(|order| order.count_ones() == 6);
        let inversions_of = |order: u32| -> u32 {
            (0..12)
                .filter(|at| order >> at & 1 == 1)
                .map(|at| (!order & ((1 << at) - 1)).count_ones())
                .sum()
        };
        for inversions in 0..=36 {
            let count = orders.clone().filter(|order| inversions_of(*order) <= inversions).count();
            assert!(
                (chance(6, inversions as usize) - count as f64 / 924.0).abs() < 1e-9,
                "{inversions}"
            );
        }
    }

    #[test]
    fn a_verdict_needs_a_difference_that_is_both_steady_and_large() {
        let usual = [200, 201, 202, 203, 204, 205, 206];
        assert_eq!(compare(&[100, 101, 102, 103, 104, 105, 900], &usual, 1), Comparison::Faster);
        assert_eq!(compare(&usual.map(|time| time * 2), &usual, 3), Comparison::Slower);
        assert_eq!(compare(&usual.map(|time| time - 7), &usual, 1), Comparison::Unclear);
        assert_eq!(compare(&[100, 101, 102, 103, 300, 301, 302], &usual, 1), Comparison::Unclear);
        assert_eq!(compare(&[1, 2, 3], &usual[..3], 1), Comparison::Unclear);
        assert_eq!([can_tell(3, 1), can_tell(4, 1), can_tell(4, 2)], [false, true, false]);
    }
}
