//! Overlapping named ranges, and which name wins where.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// Of nested ranges the smallest wins, and of equal ones the newest. The lower rank is the winner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Rank {
    pub length: u64,
    pub newness: Reverse<u64>,
}

/// Some or all of a named range, with the rank of the whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Claim<Name> {
    pub offsets: Range<u64>,
    pub rank: Rank,
    pub name: Name,
}

/// Returns what each claim wins, in order and without overlaps.
pub(super) fn resolve_overlaps<Name: Clone>(mut claims: Vec<Claim<Name>>) -> Vec<Claim<Name>> {
    claims.retain(|claim| !claim.offsets.is_empty());
    claims.sort_unstable_by_key(|claim| claim.offsets.start);
    if claims.is_sorted_by(|a, b| a.offsets.end <= b.offsets.start) {
        return claims;
    }
    let mut won: Vec<Claim<Name>> = Vec::with_capacity(claims.len());
    let mut open = BinaryHeap::<Reverse<(Rank, usize)>>::new();
    let (mut next, mut at) = (0, 0);
    loop {
        while open.peek().is_some_and(|Reverse((_, index))| claims[*index].offsets.end <= at) {
            open.pop();
        }
        let next_start = claims.get(next).map(|claim| claim.offsets.start);
        match (open.peek(), next_start) {
            (None, None) => return won,
            (Some(Reverse((_, index))), _) if next_start.is_none_or(|start| at < start) => {
                let best = &claims[*index];
                let end = best.offsets.end.min(next_start.unwrap_or(u64::MAX));
                won.push(Claim { offsets: at..end, ..best.clone() });
                at = end;
            }
            _ => {
                at = claims[next].offsets.start;
                open.push(Reverse((claims[next].rank, next)));
                next += 1;
            }
        }
    }
}

/// The settled claims that overlap `offsets`.
pub(super) fn overlapping<'a, Name>(
    settled: &'a [Claim<Name>],
    offsets: &Range<u64>,
) -> &'a [Claim<Name>] {
    let rest = &settled[settled.partition_point(|claim| claim.offsets.end <= offsets.start)..];
    &rest[..rest.partition_point(|claim| claim.offsets.start < offsets.end)]
}

pub(super) fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
