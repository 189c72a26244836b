//! One process's mappings, and how each call changes them.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::regions::{RegionKey, Regions, Source};
use super::space::{Segment, Space};
use super::tags::Tags;
use crate::types::{Advice, Backing, Code, MILLISECOND, Mapping, Nanos, Pid, Scan, Spans, Text};

const EVERYTHING: Range<u64> = 0..u64::MAX;

/// A call is stamped before it is made, so a scan that begins this much later may still not show it.
const CALL_TIME: Nanos = MILLISECOND;

/// How many unmappings of files are kept in mind.
const RECENT: usize = 32;

/// Who tells of a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Witness {
    /// It was made just now.
    Record,
    /// It was made some time after what it replaces was last seen.
    Scan,
}

#[derive(Debug)]
pub(super) struct Process {
    pub pid: Pid,
    pub name: Text,
    pub threads: FxHashSet<Pid>,
    pub space: Space,
    pub tags: Tags,
    /// The next file that it maps is its executable.
    pub is_execing: bool,
    /// Made when the trace first needs it. What has been unmapped since can stay: nothing runs there.
    pub code: Option<Code>,
    /// `None` if it has gained a region since.
    pub size_when_scanned: Option<u64>,
    /// When it last got a new address space. A scan that began earlier shows the old one.
    image_since: Nanos,
    /// What an `mremap` has picked up and not yet put down, by old address. It still counts as mapped.
    pub moving: FxHashMap<u64, (Nanos, Vec<Segment>)>,
    /// The latest pieces of files to have gone, which a scan must not bring back.
    recently_gone: VecDeque<(Nanos, Segment, Source)>,
}

impl Process {
    pub fn new(pid: Pid, name: Text) -> Self {
        let threads = FxHashSet::from_iter([pid]);
        Self {
            pid,
            name,
            threads,
            space: Space::default(),
            tags: Tags::default(),
            code: None,
            is_execing: false,
            size_when_scanned: None,
            image_since: 0,
            moving: <_>::default(),
            recently_gone: VecDeque::new(),
        }
    }

    pub fn fork(&self, pid: Pid, time: Nanos, regions: &mut Regions) -> Self {
        let mut child = Self::new(pid, self.name.clone());
        child.image_since = time;
        child.space = self.space.clone();
        child.tags = self.tags.clone();
        child.code = self.code.clone();
        let mut copies = FxHashMap::default();
        for segment in child.space.iter_mut() {
            segment.region = *copies
                .entry(segment.region)
                .or_insert_with(|| regions.inherit(segment.region, pid));
            regions[segment.region].mapped_bytes += segment.len();
        }
        child
    }

    /// Ends every mapping, at `exec` or exit.
    pub fn clear(&mut self, time: Nanos, regions: &mut Regions) {
        let space = std::mem::take(&mut self.space);
        let moving = std::mem::take(&mut self.moving);
        for segment in space.iter().chain(moving.values().flat_map(|(_, segments)| segments)) {
            self.tags.claims_on(*segment).for_each(|claim| regions[segment.region].retire(claim));
            regions.depart(segment, &self.name);
        }
        self.tags = Tags::default();
        self.threads = FxHashSet::from_iter([self.pid]);
        self.image_since = time;
        self.code = None;
    }

    /// Ends what lay in `range` at `time`. A record can come late, so newer mappings stay.
    pub fn unmap(&mut self, range: &Range<u64>, time: Nanos, regions: &mut Regions) {
        for segment in self.space.cut(range, time) {
            self.note_gone(segment, time, regions);
            self.depart(&segment, time, regions);
        }
    }

    pub fn note_gone(&mut self, segment: Segment, time: Nanos, regions: &Regions) {
        if let source @ Source::File(_) = regions[segment.region].source
            && time != Nanos::MAX
        {
            self.recently_gone.truncate(RECENT - 1);
            self.recently_gone.push_front((time, segment, source));
        }
    }

    /// Accounts for a segment that has gone, and ends the tags that were on it by `time`.
    pub fn depart(&mut self, segment: &Segment, time: Nanos, regions: &mut Regions) {
        if !self.tags.is_empty() {
            self.tags
                .cut(*segment, time)
                .into_iter()
                .for_each(|claim| regions[segment.region].retire(claim));
        }
        regions.depart(segment, &self.name);
    }

    pub fn untag(&mut self, id: u64, regions: &mut Regions) {
        let Some(tag) = self.tags.remove(id) else { return };
        for segment in self.space.within(tag.hull()) {
            tag.claims_on(segment).for_each(|claim| regions[segment.region].retire(claim));
        }
    }

    /// Whether the kernel's report can only be of a new mapping, though it looks like the old one
    /// whose `munmap` nobody saw. `mprotect` is reported only when it changes something.
    pub fn is_mapped_anew(&self, area: &Mapping, regions: &Regions) -> bool {
        matches!(area.backing, Backing::File { .. })
            && self.space.at(area.addresses.start).is_some_and(|old| {
                old.addresses() == area.addresses
                    && old.protection == area.protection
                    && old.len() == regions[old.region].mapped_bytes
            })
    }

    /// Makes the address space agree with an area as it was at `time`. Parts that already show the
    /// same memory keep their region. Returns the new region, if one was needed.
    pub fn learn(
        &mut self,
        area: &Mapping,
        time: Nanos,
        witness: Witness,
        regions: &mut Regions,
    ) -> Option<RegionKey> {
        let source = regions.source_of(&area.backing);
        let is_file = matches!(area.backing, Backing::File { .. });
        let Range { start, end } = area.addresses;
        let offset_of = |at: u64| if is_file { area.offset.saturating_add(at - start) } else { at };
        let is_same = |s: &Segment, regions: &Regions| {
            Some(regions[s.region].source) == source && s.offset == offset_of(s.start)
        };
        if let Some(old) = self.space.starting_at(start)
            && (old.end, old.protection) == (end, area.protection)
            && is_same(old, regions)
        {
            old.as_of = old.as_of.max(time);
            return None;
        }

        self.code.take_if(|_| area.protection & Mapping::EXECUTABLE != 0);
        let mut pieces = self.space.cut(&area.addresses, time);
        for replaced in pieces.extract_if(.., |s| !is_same(s, regions)).collect::<Vec<_>>() {
            // The kernel calls the heap's first pages anonymous until it grows. They keep their tags.
            if !is_file && regions[replaced.region].source.file().is_none() {
                regions.depart(&replaced, &self.name);
                continue;
            }
            // A tag that is newer than our knowledge of the old mapping may well be for the new one.
            self.depart(
                &replaced,
                if witness == Witness::Scan { replaced.as_of } else { time },
                regions,
            );
        }
        let newer = self.space.within(&area.addresses);
        let gone = self.recently_gone.iter().filter(|(at, _, was)| {
            witness == Witness::Scan && Some(*was) == source && at + CALL_TIME > time
        });
        let gone: Vec<_> = gone
            .map(|(_, segment, _)| *segment)
            .filter(|s| s.start < end && start < s.end)
            .collect();
        self.size_when_scanned.take_if(|_| !gone.is_empty());
        let taken: Spans =
            pieces.iter().chain(&newer).chain(&gone).map(Segment::addresses).collect();
        // Anonymous memory grows by merging, as in the kernel. Each mapping of a file is its own.
        let mut region = pieces.first().map(|s| s.region).filter(|_| !is_file);
        let mut created = None;
        // A file mapped without access cannot miss, and `mprotect` reports it again. Our own
        // residency probes are such mappings.
        if area.protection != 0 || !is_file {
            for gap in taken.gaps(start..end) {
                let region = *region.get_or_insert_with(|| {
                    *created.insert(regions.create(self.pid, &area.backing))
                });
                regions[region].mapped_bytes += gap.end - gap.start;
                let (start, end, offset) = (gap.start, gap.end, offset_of(gap.start));
                pieces.push(Segment { start, end, offset, region, protection: 0, as_of: 0 });
            }
        }
        pieces.sort_unstable_by_key(|s| s.start);
        for piece in pieces {
            regions[piece.region].was_writable |= area.protection & Mapping::WRITABLE != 0;
            if area.protection & Mapping::EXECUTABLE != 0
                && let Source::File(file) = regions[piece.region].source
            {
                regions.files[file].is_background = true;
            }
            self.space.insert_joined(Segment { protection: area.protection, as_of: time, ..piece });
        }
        created
    }

    /// Applies a scan to all that has not changed since it began. Returns the regions that it adds.
    pub fn reconcile(&mut self, scan: &Scan, regions: &mut Regions) -> Vec<RegionKey> {
        // A process that is exiting shows no mappings.
        if scan.began < self.image_since || scan.mappings.is_empty() {
            return Vec::new();
        }
        // It may show what is being moved at either address.
        if self.moving.values().any(|(left_at, _)| left_at + 1000 * CALL_TIME > scan.began) {
            self.size_when_scanned = None;
            return Vec::new();
        }
        let added = scan
            .mappings
            .iter()
            .filter_map(|m| self.learn(m, scan.began, Witness::Scan, regions))
            .collect();
        self.unmap(&EVERYTHING, scan.began.saturating_sub(1), regions);
        added
    }

    /// Advice on part of a region is added to the region's. Only advice on all of it takes any away.
    pub fn advise(&self, range: &Range<u64>, set: Advice, clear: Advice, regions: &mut Regions) {
        let mut covered = FxHashMap::<RegionKey, u64>::default();
        for segment in self.space.within(range) {
            *covered.entry(segment.region).or_default() += segment.len();
        }
        for (key, bytes) in covered {
            let region = &mut regions[key];
            let kept = if bytes == region.mapped_bytes {
                region.advice.without(clear)
            } else {
                region.advice
            };
            region.has_changed |= kept.with(set) != region.advice;
            region.advice = kept.with(set);
        }
    }
}
