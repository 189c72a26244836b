//! A set of ranges.

use std::ops::Range;

/// Sorted ranges that neither overlap nor touch. Most sets hold one range, and there is a set for
/// each of tens of thousands of mappings, so this is a bare vector and not a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Spans(Vec<Range<u64>>);

impl Spans {
    pub fn insert(&mut self, mut new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        if self.0.is_empty() {
            self.0.reserve_exact(1);
        }
        let first = self.0.partition_point(|span| span.end < new.start);
        let after = self.0.partition_point(|span| span.start <= new.end);
        if first == after {
            return self.0.insert(first, new);
        }
        new.start = new.start.min(self.0[first].start);
        new.end = new.end.max(self.0[after - 1].end);
        self.0[first] = new;
        self.0.drain(first + 1..after);
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        let first = self.0.partition_point(|span| span.end <= range.start);
        let after = self.0.partition_point(|span| span.start < range.end);
        if first < after && !range.is_empty() {
            let rests = [self.0[first].start..range.start, range.end..self.0[after - 1].end];
            self.0.splice(first..after, rests.into_iter().filter(|rest| !rest.is_empty()));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.0.iter().cloned()
    }

    pub fn start(&self) -> Option<u64> {
        self.0.first().map(|span| span.start)
    }

    /// How many ranges there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The sum of the ranges' lengths.
    pub fn total(&self) -> u64 {
        self.iter().map(|span| span.end - span.start).sum()
    }

    /// The set's ranges that overlap `range`, each whole.
    pub fn touching(&self, range: &Range<u64>) -> &[Range<u64>] {
        let rest = &self.0[self.0.partition_point(|span| span.end <= range.start)..];
        &rest[..rest.partition_point(|span| span.start < range.end)]
    }

    pub fn total_within(&self, range: Range<u64>) -> u64 {
        self.within(range).map(|span| span.end - span.start).sum()
    }

    /// The parts of the set that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let first = self.0.partition_point(|span| span.end <= range.start);
        self.0[first..]
            .iter()
            .map(move |span| span.start.max(range.start)..span.end.min(range.end))
            .take_while(|part| !part.is_empty())
    }

    /// The parts of `range` that are not in the set.
    pub fn gaps(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let mut from = range.start;
        self.within(range.clone())
            .chain(std::iter::once(range.end..range.end))
            .map(move |part| std::mem::replace(&mut from, part.end)..part.start)
            .filter(|gap| !gap.is_empty())
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|span| self.gaps(span).next().is_none())
    }

    /// For a set of byte offsets, the pages whose first byte is in it.
    pub fn pages(&self, page_size: u64) -> Self {
        self.iter()
            .map(|span| span.start.div_ceil(page_size)..span.end.div_ceil(page_size))
            .collect()
    }
}

impl Extend<Range<u64>> for Spans {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        for range in ranges {
            self.insert(range);
        }
    }
}

impl FromIterator<Range<u64>> for Spans {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut spans = Self::default();
        spans.extend(ranges);
        spans
    }
}

impl From<Range<u64>> for Spans {
    fn from(range: Range<u64>) -> Self {
        std::iter::once(range).collect()
    }
}
