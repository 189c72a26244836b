//! One process's tags: names for ranges of addresses, which may nest and overlap.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::claims::{Claim, Rank};
use super::space::{Segment, SegmentMap};
use crate::types::{Nanos, Spans, Text};

/// A program that forgets its tags must not fill the recorder's memory.
pub(crate) const MAX_TAGS: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct AddressTag {
    pub name: Text,
    pub rank: Rank,
    since: Nanos,
    /// The range that it is indexed under.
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

    pub fn hull(&self) -> &Range<u64> {
        &self.hull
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
    /// Each tag's end by its start and id, in classes by the logarithm of its length. Within a class,
    /// only tags that start shortly before an address can hold it.
    classes: BTreeMap<u32, BTreeMap<(u64, u64), u64>>,
}

impl Tags {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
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
        self.classes
            .entry(tag.rank.length.ilog2())
            .or_default()
            .insert((tag.hull.start, id), tag.hull.end);
        self.by_id.insert(id, tag);
    }

    pub fn remove(&mut self, id: u64) -> Option<AddressTag> {
        let tag = self.by_id.remove(&id)?;
        self.classes.get_mut(&tag.rank.length.ilog2())?.remove(&(tag.hull.start, id));
        Some(tag)
    }

    /// Takes from a new tag the addresses at which nothing is mapped.
    pub fn keep_mapped(&mut self, id: u64, space: &SegmentMap) {
        let Some(tag) = self.by_id.get_mut(&id) else { return };
        let mapped: Spans = space.within(&tag.hull).iter().map(Segment::addresses).collect();
        if mapped.total() == 0 {
            self.remove(id);
        } else if mapped.total() < tag.rank.length {
            tag.rest = Some(mapped);
        }
    }

    fn ids_near(
        class: u32,
        starts: &BTreeMap<(u64, u64), u64>,
        range: Range<u64>,
    ) -> impl Iterator<Item = u64> {
        let earliest = range.start.saturating_sub(u64::MAX >> (63 - class));
        let candidates = starts.range((earliest, 0)..(range.end.max(earliest), 0));
        candidates.filter(move |(_, end)| **end > range.start).map(|((_, id), _)| *id)
    }

    fn ids_in(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        self.classes
            .iter()
            .flat_map(move |(class, starts)| Self::ids_near(*class, starts, range.clone()))
    }

    /// The tag that wins at an address.
    pub fn at(&self, address: u64) -> Option<&AddressTag> {
        let byte = address..address.saturating_add(1);
        self.classes.iter().find_map(|(class, starts)| {
            let tags = Self::ids_near(*class, starts, byte.clone()).map(|id| &self.by_id[&id]);
            tags.filter(|tag| tag.within(&byte).next().is_some()).min_by_key(|tag| tag.rank)
        })
    }

    pub fn claims_on(&self, segment: Segment) -> impl Iterator<Item = Claim<Text>> {
        self.ids_in(segment.addresses()).flat_map(move |id| self.by_id[&id].claims_on(segment))
    }

    /// Takes a segment's addresses from the tags that were made by `time`. Returns what they named.
    pub fn cut(&mut self, segment: Segment, time: Nanos) -> Vec<Claim<Text>> {
        let mut claims = Vec::new();
        for id in self.ids_in(segment.addresses()).collect::<Vec<_>>() {
            let Some(tag) = self.by_id.get_mut(&id).filter(|tag| tag.since <= time) else {
                continue;
            };
            claims.extend(tag.claims_on(segment));
            let rest: Spans = tag
                .within(&(0..segment.start))
                .chain(tag.within(&(segment.end..u64::MAX)))
                .collect();
            if tag.rest.insert(rest).start().is_none() {
                self.remove(id);
            }
        }
        claims
    }

    /// Moves the tags that lay wholly in `from` at `time`, as their memory has moved.
    pub fn shift(&mut self, from: &Range<u64>, to_address: u64, time: Nanos) {
        let shifted = |range: Range<u64>| {
            to_address + (range.start - from.start)..to_address + (range.end - from.start)
        };
        for id in self.ids_in(from.clone()).collect::<Vec<_>>() {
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
