//! One process's address space: which region holds each address.

use std::collections::BTreeMap;
use std::ops::Range;

use super::regions::RegionKey;
use crate::types::Nanos;

/// A stretch of addresses that belongs to one region.
#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub start: u64,
    pub end: u64,
    /// Where `start` lies in the file. Anonymous memory uses the address itself.
    pub offset: u64,
    pub region: RegionKey,
    pub protection: u8,
    /// The latest moment at which this is known to have been true.
    pub as_of: Nanos,
}

impl Segment {
    pub fn addresses(&self) -> Range<u64> {
        self.start..self.end
    }

    pub fn len(&self) -> u64 {
        self.end - self.start
    }

    pub fn offsets(&self) -> Range<u64> {
        self.offset..self.offset_of(self.end)
    }

    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset.saturating_add(address - self.start)
    }

    /// The part that lies in `range`, which must overlap it.
    pub fn clipped(&self, range: &Range<u64>) -> Self {
        let start = self.start.max(range.start);
        Self { start, end: self.end.min(range.end), offset: self.offset_of(start), ..*self }
    }
}

/// Segments that do not overlap, by their start.
#[derive(Clone, Debug, Default)]
pub(super) struct SegmentMap(BTreeMap<u64, Segment>);

impl SegmentMap {
    pub fn at(&self, address: u64) -> Option<&Segment> {
        self.0.range(..=address).next_back().map(|(_, s)| s).filter(|s| address < s.end)
    }

    pub fn starting_at(&mut self, address: u64) -> Option<&mut Segment> {
        self.0.get_mut(&address)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Segment> {
        self.0.values()
    }

    /// The parts of segments that lie in `range`, in order.
    pub fn within(&self, range: &Range<u64>) -> Vec<Segment> {
        self.known_by(range, Nanos::MAX)
    }

    /// Those of them that are not known to be true after `moment`.
    fn known_by(&self, range: &Range<u64>, moment: Nanos) -> Vec<Segment> {
        if range.is_empty() {
            return Vec::new();
        }
        let below_end = self.0.range(..range.end).rev().map(|(_, segment)| segment);
        let mut parts: Vec<_> = below_end
            .take_while(|s| s.end > range.start)
            .filter(|s| s.as_of <= moment)
            .map(|s| s.clipped(range))
            .collect();
        parts.reverse();
        parts
    }

    /// Removes and returns what lies in `range`, except segments known to be true after `moment`.
    pub fn cut(&mut self, range: &Range<u64>, moment: Nanos) -> Vec<Segment> {
        let parts = self.known_by(range, moment);
        for part in &parts {
            let Some(&whole) = self.at(part.start) else { continue };
            self.0.remove(&whole.start);
            for rest in [whole.start..part.start, part.end..whole.end] {
                if !rest.is_empty() {
                    self.insert(whole.clipped(&rest));
                }
            }
        }
        parts
    }

    /// The segment's addresses must be free.
    pub fn insert(&mut self, segment: Segment) {
        self.0.insert(segment.start, segment);
    }

    /// As [`Self::insert`], but extends the segment before it if that differs in nothing else.
    pub fn insert_joined(&mut self, new: Segment) {
        match self.0.range_mut(..new.start).next_back() {
            Some((_, s))
                if (s.end, s.offsets().end, s.region, s.protection, s.as_of)
                    == (new.start, new.offset, new.region, new.protection, new.as_of) =>
            {
                s.end = new.end;
            }
            _ => self.insert(new),
        }
    }
}
