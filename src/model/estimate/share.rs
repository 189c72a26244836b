//! Sharing exact totals among claims, within bounds that widen level by level.

use super::evidence::{Bounds, EVERY_PAGE, LEVELS, REMOTE};

/// What one process cannot have of a shared file is offered to the others this often.
const PASSES: usize = 3;

/// The kernel stops reading windows only after this many misses.
const MISSES_WITH_WINDOWS: u64 = 100;

/// A region's claim on its process's misses, and on its file's.
#[derive(Debug)]
pub(super) struct RegionClaim {
    pub process: usize,
    pub file: usize,
    pub bounds: Bounds,
    pub misses: u64,
}

#[derive(Debug)]
pub(super) struct ProcessMisses {
    /// The process's misses that no region has got yet.
    pub unplaced: u64,
    /// It maps a file that cannot be sampled, which explains them as well as a remote bound does.
    pub has_unseen_file: bool,
}

/// No process gives more than it has, and no claim or file gets more than its bound. Returns what
/// each file got.
pub(super) fn share(
    claims: &mut [RegionClaim],
    processes: &mut [ProcessMisses],
    files: &[Bounds],
) -> Vec<u64> {
    let mut placed = vec![0; files.len()];
    for level in 0..LEVELS {
        let offer = |process: &ProcessMisses| {
            let is_excluded = (level >= REMOTE && process.has_unseen_file)
                || (level == EVERY_PAGE && process.unplaced < MISSES_WITH_WINDOWS);
            if is_excluded { 0 } else { process.unplaced }
        };
        for _ in 0..PASSES {
            let rooms: Vec<u64> =
                files.iter().zip(&placed).map(|(bounds, placed)| bounds[level] - placed).collect();
            let room =
                |claim: &RegionClaim| (claim.bounds[level] - claim.misses).min(rooms[claim.file]);
            let mut amounts: Vec<u64> = claims.iter().map(room).collect();
            let offers: Vec<u64> = processes.iter().map(offer).collect();
            fit(&mut amounts, |index| claims[index].process, &offers);
            fit(&mut amounts, |index| claims[index].file, &rooms);
            if amounts.iter().all(|amount| *amount == 0) {
                break;
            }
            for (claim, amount) in claims.iter_mut().zip(amounts) {
                claim.misses += amount;
                processes[claim.process].unplaced -= amount;
                placed[claim.file] += amount;
            }
        }
    }
    placed
}

/// Scales down the amounts of each group that exceeds its limit, so that they add up to just that.
pub(in crate::model) fn fit(
    amounts: &mut [u64],
    group_of: impl Fn(usize) -> usize,
    limits: &[u64],
) {
    let mut sums = vec![0u128; limits.len()];
    for (index, amount) in amounts.iter().enumerate() {
        sums[group_of(index)] += u128::from(*amount);
    }
    let mut remainders = vec![0u128; limits.len()];
    for (index, amount) in amounts.iter_mut().enumerate() {
        let group = group_of(index);
        let (limit, sum) = (u128::from(limits[group]), sums[group]);
        if sum > limit {
            let scaled = u128::from(*amount) * limit + remainders[group];
            (*amount, remainders[group]) = ((scaled / sum) as u64, scaled % sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bounds() -> impl Strategy<Value = Bounds> {
        prop::array::uniform7(0..500u64).prop_map(|mut bounds| {
            bounds.sort_unstable();
            bounds
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn no_miss_is_made_or_lost_and_no_bound_is_passed(
            totals in vec(0..1000u64, 3),
            files in vec(bounds(), 3),
            claims in vec((0..3usize, 0..3usize, bounds()), 0..12),
        ) {
            let claim = |(process, file, bounds)| RegionClaim { process, file, bounds, misses: 0 };
            let mut claims: Vec<_> = claims.into_iter().map(claim).collect();
            let process = |&unplaced| ProcessMisses { unplaced, has_unseen_file: false };
            let mut processes: Vec<_> = totals.iter().map(process).collect();
            share(&mut claims, &mut processes, &files);
            prop_assert!(claims.iter().all(|claim| claim.misses <= claim.bounds[LEVELS - 1]));
            for index in 0..3 {
                let sum = |of: fn(&RegionClaim) -> usize| -> u64 {
                    claims.iter().filter(|claim| of(claim) == index).map(|claim| claim.misses).sum()
                };
                prop_assert_eq!(sum(|c| c.process) + processes[index].unplaced, totals[index]);
                prop_assert!(sum(|c| c.file) <= files[index][LEVELS - 1]);
            }
        }
    }

    #[test]
    fn rounding_drops_no_miss() {
        let mut amounts = [1; 7];
        fit(&mut amounts, |_| 0, &[3]);
        assert_eq!(amounts.iter().sum::<u64>(), 3);
    }
}
