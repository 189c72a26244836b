//! The mappings of data files that a forked child has not used yet.
//!
//! All children of a process share one list of them, so an idle worker costs the same however much
//! its parent has mapped. A child gets a region of its own when an event first concerns that address.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::region::{RegionOrigin, RegionSource};
use super::regions::Regions;
use super::space::{Segment, SegmentMap};
use crate::types::{FileKey, Mapping, Nanos, Pid, Scan};

const FEW_REGIONS: usize = 1024;

/// A parent's regions at the moment of a fork.
#[derive(Debug)]
pub(super) struct SharedMappings {
    /// Sorted by their file.
    regions: Vec<(RegionOrigin, Vec<Segment>)>,
    by_lineage: FxHashMap<u64, usize>,
    /// The addresses of each segment in order, with the index of its region.
    by_address: Vec<(Range<u64>, usize)>,
}

impl SharedMappings {
    pub fn new(mut regions: Vec<(RegionOrigin, Vec<Segment>)>) -> Self {
        regions.sort_by_key(|(origin, _)| origin.source);
        let by_lineage = regions.iter().map(|(origin, _)| origin.lineage).zip(0..).collect();
        let mut by_address = Vec::with_capacity(regions.len());
        for (index, (_, segments)) in regions.iter().enumerate() {
            by_address.extend(segments.iter().map(|segment| (segment.addresses(), index)));
        }
        by_address.sort_unstable_by_key(|(addresses, _)| addresses.start);
        Self { regions, by_lineage, by_address }
    }

    pub fn has(&self, address: u64) -> bool {
        !self.overlapping(&(address..address.saturating_add(1))).is_empty()
    }

    fn overlapping(&self, range: &Range<u64>) -> &[(Range<u64>, usize)] {
        let first = self.by_address.partition_point(|(addresses, _)| addresses.end <= range.start);
        let rest = &self.by_address[first..];
        &rest[..rest.partition_point(|(addresses, _)| addresses.start < range.end)]
    }
}

/// One child's view of them.
#[derive(Debug)]
pub(super) struct Inheritance {
    pid: Pid,
    shared: Arc<SharedMappings>,
    /// The indices of the regions that are in the child's own address space by now, or have left it.
    taken: FxHashSet<usize>,
    /// When the latest scan began that showed all others.
    confirmed_at: Nanos,
}

impl Inheritance {
    pub fn new(pid: Pid, shared: Arc<SharedMappings>) -> Self {
        Self { pid, shared, taken: FxHashSet::default(), confirmed_at: 0 }
    }

    fn untaken(&self) -> impl Iterator<Item = (usize, &(RegionOrigin, Vec<Segment>))> {
        self.shared.regions.iter().enumerate().filter(|(index, _)| !self.taken.contains(index))
    }

    /// What the child's own children inherit of it.
    pub fn passed_on(&self) -> impl Iterator<Item = (RegionOrigin, Vec<Segment>)> {
        self.untaken().map(|(_, (origin, segments))| {
            (origin.clone(), segments.iter().map(|segment| self.confirmed(segment)).collect())
        })
    }

    /// Whether it is so long that the child is not to be given all of it without need.
    pub fn is_long(&self) -> bool {
        self.shared.regions.len() > FEW_REGIONS
    }

    /// Each with the index of its region.
    pub fn segments_of(&self, file: FileKey) -> impl Iterator<Item = (usize, Segment)> {
        let (all, source) = (&self.shared.regions, RegionSource::File(file));
        let first = all.partition_point(|(origin, _)| origin.source < source);
        let indices = (first..all.len()).take_while(move |index| all[*index].0.source == source);
        let untaken = indices.filter(|index| !self.taken.contains(index));
        untaken.flat_map(|index| all[index].1.iter().map(move |segment| (index, *segment)))
    }

    fn confirmed(&self, segment: &Segment) -> Segment {
        Segment { as_of: segment.as_of.max(self.confirmed_at), ..*segment }
    }

    fn take(&mut self, index: usize, space: &mut SegmentMap, regions: &mut Regions) {
        if self.taken.insert(index) {
            let (origin, segments) = &self.shared.regions[index];
            let region = regions.inherit(origin, self.pid);
            for segment in segments {
                let segment = Segment { region, ..self.confirmed(segment) };
                regions[region].add_segment(&segment);
                space.insert(segment);
            }
        }
    }

    /// Gives the child regions of its own for all that lies in `range`.
    pub fn take_range(
        &mut self,
        range: &Range<u64>,
        space: &mut SegmentMap,
        regions: &mut Regions,
    ) {
        for (_, index) in self.shared.clone().overlapping(range) {
            self.take(*index, space, regions);
        }
    }

    /// The same for a file's regions with a segment that is `wanted`.
    pub fn take_of_file(
        &mut self,
        file: FileKey,
        wanted: impl Fn(&Segment) -> bool,
        space: &mut SegmentMap,
        regions: &mut Regions,
    ) {
        let chosen = self.segments_of(file).filter(|(_, segment)| wanted(segment));
        for (index, _) in Vec::from_iter(chosen) {
            self.take(index, space, regions);
        }
    }

    /// The same for the copy of one region. Returns false if it has none to take.
    pub fn take_lineage(
        &mut self,
        lineage: u64,
        space: &mut SegmentMap,
        regions: &mut Regions,
    ) -> bool {
        let index =
            self.shared.by_lineage.get(&lineage).filter(|index| !self.taken.contains(index));
        index.copied().inspect(|index| self.take(*index, space, regions)).is_some()
    }

    /// Takes the regions that a scan does not show just as they were, and so confirms the others.
    pub fn take_changed(&mut self, scan: &Scan, space: &mut SegmentMap, regions: &mut Regions) {
        let is_shown = |origin: &RegionOrigin, segment: &Segment| {
            let index = scan.mappings.partition_point(|area| area.addresses.end < segment.end);
            scan.mappings.get(index).is_some_and(|area| {
                let distance = segment.start.checked_sub(area.addresses.start);
                distance.and_then(|distance| area.offset.checked_add(distance))
                    == Some(segment.offset)
                    && area.protection == segment.protection
                    && origin.is_backed_by(&area.backing)
            })
        };
        let changed = self.untaken().filter(|(_, (origin, segments))| {
            !segments.iter().all(|segment| is_shown(origin, segment))
        });
        for index in Vec::from_iter(changed.map(|(index, _)| index)) {
            self.take(index, space, regions);
        }
        self.confirmed_at = self.confirmed_at.max(scan.began);
    }

    /// Whether all of an area is among the regions that have not been taken.
    pub fn covers(&self, area: &Mapping) -> bool {
        let mut reached = area.addresses.start;
        for (addresses, index) in self.shared.overlapping(&area.addresses) {
            if addresses.start > reached || self.taken.contains(index) {
                return false;
            }
            reached = addresses.end;
        }
        reached >= area.addresses.end
    }
}
