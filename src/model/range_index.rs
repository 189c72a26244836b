//! Ranges that may overlap, and the best of those that hold an address, in logarithmic time.
//!
//! Each range lies in one smallest aligned block of 2ⁿ bytes, and so reaches across its middle. Of
//! the ranges of a block, an address below the middle is in those that start by it, and one above in
//! those that end after it. Either is one stretch of a tree that is sorted by the ranges' edges.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use super::claims::Rank;

/// A tree for each size of block, by its logarithm.
#[derive(Clone, Debug, Default)]
pub(super) struct RangeIndex(BTreeMap<u32, Tree>);

impl RangeIndex {
    /// The range must not be empty, nor overlap another of the same rank.
    pub fn insert(&mut self, range: &Range<u64>, rank: Rank) {
        let tree = self.0.entry(block_bits(range)).or_default();
        for edge in edges(range) {
            let (before, after) = split(tree.take(), (edge, rank));
            *tree = join(join(before, Node::leaf((edge, rank))), after);
        }
    }

    pub fn remove(&mut self, range: &Range<u64>, rank: Rank) {
        let Some(tree) = self.0.get_mut(&block_bits(range)) else { return };
        for edge in edges(range) {
            remove(tree, (edge, rank));
        }
        if tree.is_none() {
            self.0.remove(&block_bits(range));
        }
    }

    /// The lowest rank among the ranges that hold `address`.
    pub fn best_at(&self, address: u64) -> Option<Rank> {
        let in_tree = |(bits, tree): (&u32, &Tree)| {
            let (first, last) = edges_around(address, *bits);
            best(tree, Some(first), Some(last))
        };
        self.0.iter().filter_map(in_tree).min()
    }

    /// The ranks of the ranges that overlap `range`, each once.
    pub fn overlapping(&self, range: &Range<u64>) -> Vec<Rank> {
        let mut ranks = Vec::new();
        if !range.is_empty() {
            for (bits, tree) in &self.0 {
                let (first, last) = edges_around(range.start, *bits);
                collect(tree, first, last.max(range.end - 1), &mut ranks);
            }
        }
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }
}

fn block_bits(range: &Range<u64>) -> u32 {
    u64::BITS - (range.start ^ (range.end - 1)).leading_zeros()
}

/// Its first byte, and its last if that is another.
fn edges(range: &Range<u64>) -> impl Iterator<Item = u64> {
    [range.start, range.end - 1].into_iter().take(1 + usize::from(range.end - range.start > 1))
}

/// Where a range that holds `address` has an edge, if its block has 2^`bits` bytes.
fn edges_around(address: u64, bits: u32) -> (u64, u64) {
    let within = u64::MAX.unbounded_shr(u64::BITS - bits);
    let is_below_middle = address & within <= within / 2;
    if is_below_middle { (address & !within, address) } else { (address, address | within) }
}

/// A treap: sorted by entry, and balanced by keeping the higher priority nearer the root.
type Tree = Option<Box<Node>>;
type Entry = (u64, Rank);

#[derive(Clone, Debug)]
struct Node {
    entry: Entry,
    priority: u64,
    /// The lowest rank here and below.
    best: Rank,
    left: Tree,
    right: Tree,
}

impl Node {
    fn leaf(entry: Entry) -> Tree {
        let priority = BuildHasherDefault::<DefaultHasher>::default().hash_one(entry);
        Some(Box::new(Self { entry, priority, best: entry.1, left: None, right: None }))
    }

    fn update(&mut self) {
        let below = self.left.iter().chain(&self.right).map(|node| node.best);
        self.best = below.fold(self.entry.1, Rank::min);
    }
}

/// The entries before `at`, and the others.
fn split(tree: Tree, at: Entry) -> (Tree, Tree) {
    let Some(mut node) = tree else { return (None, None) };
    let other;
    if node.entry < at {
        (node.right, other) = split(node.right.take(), at);
        node.update();
        (Some(node), other)
    } else {
        (other, node.left) = split(node.left.take(), at);
        node.update();
        (other, Some(node))
    }
}

fn join(before: Tree, after: Tree) -> Tree {
    let mut root = match (before, after) {
        (None, tree) | (tree, None) => return tree,
        (Some(mut before), Some(after)) if before.priority > after.priority => {
            before.right = join(before.right.take(), Some(after));
            before
        }
        (before, Some(mut after)) => {
            after.left = join(before, after.left.take());
            after
        }
    };
    root.update();
    Some(root)
}

fn remove(tree: &mut Tree, entry: Entry) {
    let Some(node) = tree else { return };
    if node.entry == entry {
        *tree = join(node.left.take(), node.right.take());
    } else {
        remove(if entry < node.entry { &mut node.left } else { &mut node.right }, entry);
        node.update();
    }
}

/// Of the entries from `first` to `last`. `None` is a limit that the whole tree is known to keep.
fn best(tree: &Tree, first: Option<u64>, last: Option<u64>) -> Option<Rank> {
    let node = tree.as_ref()?;
    let (edge, rank) = node.entry;
    match (first, last) {
        (None, None) => Some(node.best),
        (Some(limit), _) if edge < limit => best(&node.right, first, last),
        (_, Some(limit)) if edge > limit => best(&node.left, first, last),
        _ => {
            let below = [best(&node.left, first, None), best(&node.right, None, last)];
            Some(below.into_iter().flatten().fold(rank, Rank::min))
        }
    }
}

fn collect(tree: &Tree, first: u64, last: u64, into: &mut Vec<Rank>) {
    let Some(node) = tree else { return };
    let (edge, rank) = node.entry;
    if first <= edge {
        collect(&node.left, first, last, into);
    }
    if (first..=last).contains(&edge) {
        into.push(rank);
    }
    if edge <= last {
        collect(&node.right, first, last, into);
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use proptest::prelude::*;

    use super::*;

    fn depth(tree: &Tree) -> u32 {
        tree.as_ref().map_or(0, |node| 1 + depth(&node.left).max(depth(&node.right)))
    }

    #[test]
    fn trees_stay_shallow_however_ranges_overlap() {
        for step in [0, 1, 4096] {
            let mut index = RangeIndex::default();
            for id in 0..20_000 {
                let rank = Rank { length: 1 << 30, newness: Reverse(id) };
                index.insert(&(id * step..id * step + (1 << 30)), rank);
            }
            assert!(index.0.values().all(|tree| depth(tree) < 50));
        }
    }

    proptest! {
        #![proptest_config(crate::model::tests::seeded())]

        #[test]
        fn it_finds_what_a_search_of_all_ranges_finds(
            base in prop::sample::select(&[0, (1 << 63) - 40, u64::MAX - 100][..]),
            ranges in prop::collection::vec((0..60u64, 1..30u64, any::<bool>()), 0..30),
            length in 0..20u64,
        ) {
            let (mut index, mut kept, mut dropped) = (RangeIndex::default(), vec![], vec![]);
            for ((start, length, stays), id) in ranges.into_iter().zip(0..) {
                let (range, rank) = (base + start..base + start + length, Rank { length, newness: Reverse(id) });
                index.insert(&range, rank);
                if stays { kept.push((rank, range)) } else { dropped.push((rank, range)) }
            }
            for (rank, range) in dropped {
                index.remove(&range, rank);
            }
            kept.sort_by_key(|(rank, _)| *rank);
            for at in base..base + 80 {
                let holder = kept.iter().find(|(_, range)| range.contains(&at));
                prop_assert_eq!(index.best_at(at), holder.map(|(rank, _)| *rank));
                let met = kept.iter().filter(|(_, range)| (at..at + length).any(|byte| range.contains(&byte)));
                prop_assert_eq!(index.overlapping(&(at..at + length)), Vec::from_iter(met.map(|(rank, _)| *rank)));
            }
        }
    }
}
