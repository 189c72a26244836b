//! A region as it stands at the end of an interval: its extent, and the tags on it.

use std::ops::Range;

use super::claims::Claim;
use super::mappings::Mappings;
use super::region::RegionSource;
use super::regions::{RegionKey, Regions};
use super::space::Segment;
use crate::types::{Spans, Text};

#[derive(Debug)]
pub(super) struct RegionShape {
    pub region: RegionKey,
    pub source: RegionSource,
    /// Its first segment. Empty once it has ended.
    pub addresses: Range<u64>,
    /// The offsets that its rows cover.
    pub offsets: Spans,
    /// Addresses follow offsets throughout, as they do unless a part has been moved.
    pub is_linear: bool,
}

impl RegionShape {
    pub fn of(mappings: &Mappings, key: RegionKey) -> Self {
        let region = &mappings.regions[key];
        let has_ended = region.ended_in.is_some();
        let mut offsets = if has_ended { region.unmapped.clone() } else { Spans::default() };
        let mut addresses = region.unmapped_address..region.unmapped_address;
        for segment in segments(mappings, key) {
            if offsets.start().is_none_or(|lowest| segment.offset < lowest) {
                addresses = segment.addresses();
            }
            offsets.insert(segment.offsets());
        }
        let is_linear = !region.has_moved || addresses.end - addresses.start == offsets.total();
        Self { region: key, source: region.source, addresses, offsets, is_linear }
    }

    /// The pages that the region had mapped at any time in this interval.
    pub fn pages_used(&self, regions: &Regions) -> Spans {
        let mut offsets = self.offsets.clone();
        offsets.extend(regions[self.region].unmapped.iter());
        offsets.pages(regions.page_size())
    }
}

/// What is mapped of a region now, in order.
pub(super) fn segments(Mappings { processes, regions }: &Mappings, key: RegionKey) -> Vec<Segment> {
    let region = &regions[key];
    let process = processes.get(&region.pid).filter(|_| region.ended_in.is_none());
    let mut segments = process.map(|p| p.space.within(&region.address_hull)).unwrap_or_default();
    segments.retain(|segment| segment.region == key);
    segments
}

/// A region's live tags, and those that ended in this interval.
pub(super) fn tags_on(mappings: &Mappings, key: RegionKey) -> Vec<Claim<Text>> {
    let region = &mappings.regions[key];
    let mut claims = Vec::from_iter(region.tagged.iter().flat_map(|tagged| tagged.ended_claims()));
    if let Some(process) = mappings.processes.get(&region.pid).filter(|p| !p.tags.is_empty()) {
        for segment in segments(mappings, key) {
            claims.extend(process.tags.claims_on(segment));
        }
    }
    claims
}
