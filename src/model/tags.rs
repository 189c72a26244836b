//! One process's tags: names for ranges of addresses, which may nest and overlap.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::claims::{Claim, Rank};
use super::range_index::RangeIndex;
use super::space::{Segment, SegmentMap};
use crate::types::{Nanos, Spans, Text};

/// A program that forgets its tags must not fill the recorder's memory.
pub(crate) const MAX_TAGS: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct AddressTag {
    pub name: Text,
    pub rank: Rank,
    since: Nanos,
    hull: Range<u64>,
    /// What is left of that, if some has been unmapped.
    rest: Option<Spans>,
}

impl AddressTag {
    fn within(&self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<'_> {
        let range = super::claims::intersection(&self.hull, range);
        let whole = (self.rest.is_none() && !range.is_empty()).then(|| range.clone());
        whole.into_iter().chain(self.rest.iter().flat_map(move |rest| rest.within(range.clone())))
    }

    /// What it names of a segment, as offsets.
    pub fn claims_on(&self, segment: Segment) -> impl Iterator<Item = Claim<Text>> {
        self.within(&segment.addresses()).map(move |part| Claim {
            offsets: segment.offset_of(part.start)..segment.offset_of(part.end),
            rank: self.rank,
            name: self.name.clone(),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tags {
    by_id: FxHashMap<u64, AddressTag>,
    /// What is left of each tag. A rank has the tag's id.
    index: RangeIndex,
}

impl Tags {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn names(&self) -> impl Iterator<Item = Text> {
        self.by_id.values().map(|tag| tag.name.clone())
    }

    pub fn contains(&self, id: u64) -> bool {
        self.by_id.contains_key(&id)
    }

    /// Ids grow, so the larger is the newer. Returns false if there are too many tags.
    pub fn add(&mut self, id: u64, addresses: Range<u64>, name: Text, time: Nanos) -> bool {
        self.remove(id);
        let has_room = self.by_id.len() < MAX_TAGS;
        if has_room && !addresses.is_empty() {
            let rank = Rank { length: addresses.end - addresses.start, newness: Reverse(id) };
            self.insert(id, AddressTag { name, rank, since: time, hull: addresses, rest: None });
        }
        has_room
    }

    fn insert(&mut self, id: u64, tag: AddressTag) {
        for range in tag.within(&tag.hull) {
            self.index.insert(&range, tag.rank);
        }
        self.by_id.insert(id, tag);
    }

    pub fn remove(&mut self, id: u64) -> Option<AddressTag> {
        let tag = self.by_id.remove(&id)?;
        for range in tag.within(&tag.hull) {
            self.index.remove(&range, tag.rank);
        }
        Some(tag)
    }

    /// Takes these addresses from a tag.
    fn shrink(&mut self, id: u64, gone: &Range<u64>) {
        let Some(tag) = self.by_id.get_mut(&id) else { return };
        let rest = tag.rest.get_or_insert_with(|| tag.hull.clone().into());
        for piece in rest.touching(gone) {
            self.index.remove(piece, tag.rank);
            for left in [piece.start..gone.start, gone.end..piece.end] {
                if !left.is_empty() {
                    self.index.insert(&left, tag.rank);
                }
            }
        }
        rest.remove(gone);
        if rest.start().is_none() {
            self.by_id.remove(&id);
        }
    }

    /// Takes from a new tag the addresses at which nothing is mapped.
    pub fn keep_mapped(&mut self, id: u64, space: &SegmentMap) {
        let Some(tag) = self.by_id.get(&id) else { return };
        let mapped: Spans = space.within(&tag.hull).iter().map(Segment::addresses).collect();
        for gap in mapped.gaps(tag.hull.clone()) {
            self.shrink(id, &gap);
        }
    }

    fn ids_in(&self, range: &Range<u64>) -> impl Iterator<Item = u64> + use<> {
        self.index.overlapping(range).into_iter().map(|rank| rank.newness.0)
    }

    pub fn has_any_in(&self, range: &Range<u64>) -> bool {
        self.ids_in(range).next().is_some()
    }

    pub fn hull_of(&self, id: u64) -> Option<Range<u64>> {
        self.by_id.get(&id).map(|tag| tag.hull.clone())
    }

    /// The tag that wins at an address.
    pub fn at(&self, address: u64) -> Option<&AddressTag> {
        self.by_id.get(&self.index.best_at(address)?.newness.0)
    }

    pub fn claims_on(&self, segment: Segment) -> impl Iterator<Item = Claim<Text>> {
        self.ids_in(&segment.addresses()).flat_map(move |id| self.by_id[&id].claims_on(segment))
    }

    /// Takes a segment's addresses from the tags that were made by `time`. Returns what they named.
    pub fn cut(&mut self, segment: Segment, time: Nanos) -> Vec<Claim<Text>> {
        let mut claims = Vec::new();
        for id in self.ids_in(&segment.addresses()) {
            let Some(tag) = self.by_id.get(&id).filter(|tag| tag.since <= time) else { continue };
            claims.extend(tag.claims_on(segment));
            self.shrink(id, &segment.addresses());
        }
        claims
    }

    /// Moves the tags that lay wholly in `from` at `time`, as their memory has moved.
    pub fn shift(&mut self, from: &Range<u64>, to_address: u64, time: Nanos) {
        let shifted = |range: Range<u64>| {
            to_address + (range.start - from.start)..to_address + (range.end - from.start)
        };
        for id in self.ids_in(from) {
            let is_inside = |tag: &AddressTag| {
                from.start <= tag.hull.start && tag.hull.end <= from.end && tag.since <= time
            };
            if is_inside(&self.by_id[&id])
                && let Some(tag) = self.remove(id)
            {
                let rest = tag.rest.map(|rest| rest.iter().map(shifted).collect());
                self.insert(id, AddressTag { hull: shifted(tag.hull), rest, ..tag });
            }
        }
    }
}
