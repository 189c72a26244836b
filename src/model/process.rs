//! One process's mappings, and how each call changes them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

use super::inheritance::{Inheritance, SharedMappings};
use super::inspections::INSPECTED_ADVICE;
use super::region::RegionSource;
use super::regions::{RegionKey, Regions};
use super::space::{Segment, SegmentMap};
use super::tags::Tags;
use crate::types::{
    Advice, Backing, Code, FileKey, MILLISECOND, Mapping, Nanos, Pid, Scan, Spans, Text,
};

pub(super) const EVERYTHING: Range<u64> = 0..u64::MAX;

/// A call is stamped before it is made, so a scan that begins this much later may still not show it.
const CALL_TIME: Nanos = MILLISECOND;

/// How many unmappings of files are kept in mind.
const RECENT: usize = 32;

/// How a mapping became known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LearnedFrom {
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
    /// Where a cgroup or the host is recorded: that of its latest fault.
    pub cgroup: Option<Text>,
    pub space: SegmentMap,
    /// What it has from its parent, and is not in `space` yet.
    inheritance: Option<Inheritance>,
    /// What its next child can share with the earlier ones, unless its files' mappings have changed.
    shared: Weak<SharedMappings>,
    /// Shared with its parent until either changes them.
    pub tags: Arc<Tags>,
    /// The next file that it maps is its executable.
    pub is_execing: bool,
    /// The library is in it.
    pub has_hooks: bool,
    /// By the totals that it has reported at its exit.
    pub has_never_missed: bool,
    /// Made when the trace first needs it. What has been unmapped since can stay: nothing runs there.
    code: Option<Code>,
    /// `None` if it has gained a region since.
    pub size_when_scanned: Option<u64>,
    /// It has inherited so much that its parent's scans stand for it, until its size changes.
    pub is_like_parent: bool,
    /// When it last got a new address space. A scan that began earlier shows the old one.
    image_since: Nanos,
    /// What is between the two halves of an `mremap`, by its old address. It still counts as mapped.
    moving: FxHashMap<u64, (Nanos, Vec<Segment>)>,
    /// The latest pieces of files to have gone, which a scan must not bring back.
    recently_gone: VecDeque<(Nanos, Segment, RegionSource)>,
}

impl Process {
    pub fn new(pid: Pid, name: Text) -> Self {
        let threads = FxHashSet::from_iter([pid]);
        Self {
            pid,
            name,
            threads,
            cgroup: None,
            space: SegmentMap::default(),
            inheritance: None,
            shared: Weak::new(),
            tags: Arc::default(),
            code: None,
            is_execing: false,
            has_hooks: false,
            has_never_missed: false,
            size_when_scanned: None,
            is_like_parent: false,
            image_since: 0,
            moving: <_>::default(),
            recently_gone: VecDeque::new(),
        }
    }

    pub fn fork(&mut self, pid: Pid, time: Nanos, regions: &mut Regions) -> Self {
        let mut child = Self::new(pid, self.name.clone());
        (child.image_since, child.has_hooks) = (time, self.has_hooks);
        (child.tags, child.code) = (self.tags.clone(), self.code.clone());
        let known = self.shared.upgrade();
        let (mut copies, mut data) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for segment in self.space.iter() {
            // Code and anonymous memory are few regions, and copied at once.
            let file = regions[segment.region].source.file();
            let is_listed = match &known {
                Some(shared) => shared.has(segment.start),
                None => file.is_some_and(|file| !regions.files[file].is_background),
            };
            if !is_listed {
                let region = *copies.entry(segment.region).or_insert_with(|| {
                    let origin = regions.pass_on(segment.region);
                    regions.inherit(&origin, pid)
                });
                regions[region].add_segment(segment);
                child.space.insert(Segment { region, ..*segment });
            } else if known.is_none() {
                data.entry(segment.region).or_default().push(*segment);
            }
        }
        let shared = known.unwrap_or_else(|| {
            let own = data.into_iter().map(|(key, segments)| (regions.pass_on(key), segments));
            let all = own.chain(self.inheritance.iter().flat_map(Inheritance::passed_on));
            Arc::new(SharedMappings::new(all.collect()))
        });
        self.shared = Arc::downgrade(&shared);
        child.inheritance = Some(Inheritance::new(pid, shared));
        child.is_like_parent = child.has_long_inheritance();
        child
    }

    /// Makes regions of its own of all that it has inherited in `range`.
    pub fn take_inherited(&mut self, range: &Range<u64>, regions: &mut Regions) {
        if let Some(inheritance) = &mut self.inheritance {
            inheritance.take_range(range, &mut self.space, regions);
        }
    }

    pub fn take_inherited_of(
        &mut self,
        file: FileKey,
        wanted: impl Fn(&Segment) -> bool,
        regions: &mut Regions,
    ) {
        if let Some(inheritance) = &mut self.inheritance {
            inheritance.take_of_file(file, wanted, &mut self.space, regions);
        }
    }

    /// Returns whether it had an inherited copy of this lineage to take.
    pub fn take_inherited_copy(&mut self, lineage: u64, regions: &mut Regions) -> bool {
        let inheritance = self.inheritance.as_mut();
        inheritance.is_some_and(|all| all.take_lineage(lineage, &mut self.space, regions))
    }

    pub fn has_long_inheritance(&self) -> bool {
        self.inheritance.as_ref().is_some_and(Inheritance::is_long)
    }

    /// Where it has a file from its parent, and no region of its own yet.
    pub fn inherited_segments(&self, file: FileKey) -> impl Iterator<Item = Segment> {
        let all =
            self.inheritance.iter().flat_map(move |inheritance| inheritance.segments_of(file));
        all.map(|(_, segment)| segment)
    }

    /// Comes with each change to a region.
    fn unshare(&mut self, region: RegionKey, regions: &Regions) {
        if regions[region].source.file().is_some() {
            self.shared = Weak::new();
        }
    }

    /// Ends every mapping, at `exec` or exit.
    pub fn clear(&mut self, time: Nanos, regions: &mut Regions) {
        let space = std::mem::take(&mut self.space);
        let moving = std::mem::take(&mut self.moving);
        for segment in space.iter().chain(moving.values().flat_map(|(_, segments)| segments)) {
            for claim in self.tags.claims_on(*segment) {
                regions[segment.region].keep_ended(claim);
            }
            regions.note_unmapped(segment, &self.name);
        }
        (self.tags, self.inheritance, self.shared) = <_>::default();
        (self.is_like_parent, self.has_hooks) = (false, false);
        self.threads = FxHashSet::from_iter([self.pid]);
        self.image_since = time;
        self.code = None;
    }

    /// Ends what lay in `range` at `time`. A record can come late, so newer mappings stay.
    pub fn unmap(&mut self, range: &Range<u64>, time: Nanos, regions: &mut Regions) {
        for segment in self.space.cut(range, time) {
            self.note_gone(segment, time, regions);
            self.note_unmapped(&segment, time, regions);
        }
    }

    fn note_gone(&mut self, segment: Segment, time: Nanos, regions: &Regions) {
        if let source @ RegionSource::File(_) = regions[segment.region].source
            && time != Nanos::MAX
        {
            self.recently_gone.truncate(RECENT - 1);
            self.recently_gone.push_front((time, segment, source));
        }
    }

    /// Accounts for a segment that has gone, and ends the tags that were on it by `time`.
    fn note_unmapped(&mut self, segment: &Segment, time: Nanos, regions: &mut Regions) {
        self.unshare(segment.region, regions);
        if self.tags.has_any_in(&segment.addresses()) {
            for claim in Arc::make_mut(&mut self.tags).cut(*segment, time) {
                regions[segment.region].keep_ended(claim);
            }
        }
        regions.note_unmapped(segment, &self.name);
    }

    pub fn untag(&mut self, id: u64, regions: &mut Regions) {
        let Some(hull) = self.tags.hull_of(id) else { return };
        let Some(tag) = Arc::make_mut(&mut self.tags).remove(id) else { return };
        for segment in self.space.within(&hull) {
            for claim in tag.claims_on(segment) {
                regions[segment.region].keep_ended(claim);
            }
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
        learned_from: LearnedFrom,
        regions: &mut Regions,
    ) -> Option<RegionKey> {
        let is_file = matches!(area.backing, Backing::File { .. });
        let Range { start, end } = area.addresses;
        let offset_of = |at: u64| if is_file { area.offset.saturating_add(at - start) } else { at };
        let is_same = |s: &Segment, regions: &Regions| {
            regions.may_be(s.region, &area.backing) && s.offset == offset_of(s.start)
        };
        if let Some(old) = self.space.starting_at(start)
            && (old.end, old.protection) == (end, area.protection)
            && is_same(old, regions)
        {
            old.as_of = old.as_of.max(time);
            return None;
        }

        if area.protection & Mapping::EXECUTABLE != 0 {
            self.code = None;
        }
        let mut pieces = self.space.cut(&area.addresses, time);
        for replaced in pieces.extract_if(.., |s| !is_same(s, regions)).collect::<Vec<_>>() {
            // The kernel calls the heap's first pages anonymous until it grows. They keep their tags.
            if !is_file && regions[replaced.region].source.file().is_none() {
                regions.note_unmapped(&replaced, &self.name);
                continue;
            }
            // A tag that is newer than our knowledge of the old mapping may well be for the new one.
            self.note_unmapped(
                &replaced,
                if learned_from == LearnedFrom::Scan { replaced.as_of } else { time },
                regions,
            );
        }
        let newer = self.space.within(&area.addresses);
        let source = regions.source_of(&area.backing);
        let gone = self.recently_gone.iter().filter(|(at, _, was)| {
            learned_from == LearnedFrom::Scan && Some(*was) == source && at + CALL_TIME > time
        });
        let gone: Vec<_> = gone
            .map(|(_, segment, _)| *segment)
            .filter(|s| s.start < end && start < s.end)
            .collect();
        if !gone.is_empty() {
            self.size_when_scanned = None;
        }
        let taken: Spans =
            pieces.iter().chain(&newer).chain(&gone).map(Segment::addresses).collect();
        // Anonymous memory grows by merging, as in the kernel. Each mapping of a file is its own.
        let mut region = if is_file { None } else { pieces.first().map(|s| s.region) };
        let mut created = None;
        // A file mapped without access cannot miss, and `mprotect` reports it again. Our own
        // residency probes are such mappings.
        if area.protection != 0 || !is_file {
            for gap in taken.gaps(start..end) {
                let region = *region
                    .get_or_insert_with(|| *created.insert(regions.create(self.pid, area, time)));
                let (start, end, offset) = (gap.start, gap.end, offset_of(gap.start));
                let piece = Segment { start, end, offset, region, protection: 0, as_of: 0 };
                regions[region].add_segment(&piece);
                pieces.push(piece);
            }
        }
        pieces.sort_unstable_by_key(|s| s.start);
        for piece in pieces {
            self.unshare(piece.region, regions);
            regions[piece.region].was_writable |= area.protection & Mapping::WRITABLE != 0;
            if let RegionSource::File(file) = regions[piece.region].source {
                self.has_hooks |= regions.files[file].is_ours;
                if area.protection & Mapping::EXECUTABLE != 0 {
                    regions.files[file].is_background = true;
                }
            }
            regions[piece.region].is_hooked |= self.has_hooks;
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
        // The list has the times at which its segments were last confirmed.
        self.shared = Weak::new();
        if let Some(inheritance) = &mut self.inheritance {
            inheritance.take_changed(scan, &mut self.space, regions);
        }
        let mut added = Vec::new();
        for area in &scan.mappings {
            if !self.inheritance.as_ref().is_some_and(|inheritance| inheritance.covers(area)) {
                self.take_inherited(&area.addresses, regions);
                added.extend(self.learn(area, scan.began, LearnedFrom::Scan, regions));
            }
        }
        self.unmap(&EVERYTHING, scan.began.saturating_sub(1), regions);
        added
    }

    /// Advice on part of a region is added to the region's. Only advice on all of it takes any away.
    pub fn advise(
        &mut self,
        range: &Range<u64>,
        (set, clear): (Advice, Advice),
        time: Nanos,
        regions: &mut Regions,
    ) {
        let mut covered = FxHashMap::<RegionKey, u64>::default();
        for segment in self.space.within(range) {
            *covered.entry(segment.region).or_default() += segment.len();
        }
        for (key, bytes) in covered {
            let region = &mut regions[key];
            if set.union(clear).intersects(INSPECTED_ADVICE) {
                region.advised_at = time;
            }
            let clear = if bytes == region.mapped_bytes { clear } else { Advice::empty() };
            self.change_advice(key, (set, clear), regions);
        }
    }

    pub fn change_advice(
        &mut self,
        key: RegionKey,
        (set, clear): (Advice, Advice),
        regions: &mut Regions,
    ) {
        self.unshare(key, regions);
        let region = &mut regions[key];
        let advice = region.advice.difference(clear).union(set);
        region.has_changed |= advice != region.advice;
        region.advice = advice;
    }

    /// The first half of an `mremap`. Another thread can reuse the old addresses before the call returns.
    pub fn begin_move(
        &mut self,
        range: &Range<u64>,
        stays: bool,
        time: Nanos,
        regions: &mut Regions,
    ) {
        let segments = if stays { self.space.within(range) } else { self.space.cut(range, time) };
        for segment in &segments {
            self.unshare(segment.region, regions);
            if stays {
                regions[segment.region].mapped_bytes += segment.len();
            } else {
                self.note_gone(*segment, time, regions);
            }
        }
        for abandoned in self.moving.insert(range.start, (time, segments)).unwrap_or_default().1 {
            regions.note_unmapped(&abandoned, &self.name);
        }
    }

    /// The second half. Returns false if it is unknown what was moved.
    pub fn finish_move(
        &mut self,
        from: u64,
        to: &Range<u64>,
        time: Nanos,
        trusted_from: Nanos,
        regions: &mut Regions,
    ) -> bool {
        self.unmap(to, Nanos::MAX, regions);
        let (left_at, segments) = self.moving.remove(&from).unwrap_or_default();
        let kept = from..from.saturating_add(to.end - to.start);
        if let Some(last) = segments.last()
            && from != to.start
            && self.space.at(from).is_none()
            && !self.tags.is_empty()
        {
            Arc::make_mut(&mut self.tags).shift(&(from..last.end.min(kept.end)), to.start, left_at);
        }
        for (index, old) in segments.iter().enumerate() {
            if old.start >= kept.end {
                self.note_unmapped(old, left_at, regions);
                continue;
            }
            let mut new = old.clipped(&kept);
            let cut_off = new.end..old.end;
            (new.start, new.end) = (to.start + (new.start - from), to.start + (new.end - from));
            let region = &mut regions[new.region];
            if index + 1 == segments.len() {
                region.mapped_bytes += to.end - new.end;
                new.end = to.end;
            }
            if region.source.file().is_none() {
                new.offset = new.start;
            }
            region.has_changed = true;
            region.has_moved |= from != to.start;
            // What was in doubt at its old address is in doubt at the new one.
            if new.as_of >= trusted_from {
                new.as_of = time;
            }
            if new.protection & Mapping::EXECUTABLE != 0 {
                self.code = None;
            }
            region.widen(&new);
            regions.note_reshaped(new.region);
            self.unshare(new.region, regions);
            self.space.insert(new);
            if !cut_off.is_empty() {
                self.note_unmapped(&old.clipped(&cut_off), left_at, regions);
            }
            let region = &mut regions[new.region];
            if region.mapped_bytes == new.len() {
                region.address_hull = new.addresses();
            }
        }
        !segments.is_empty()
    }

    /// A region's rows have one cgroup, so those that have faulted in another end, and begin anew.
    pub fn move_to(&mut self, cgroup: Text, regions: &mut Regions) {
        if self.cgroup.replace(cgroup).is_none() {
            return;
        }
        let segments = self.space.iter().filter(|segment| regions[segment.region].cgroup.is_some());
        for segment in segments.copied().collect::<Vec<_>>() {
            let (mapping, advice) = (regions.mapping_of(&segment), regions[segment.region].advice);
            self.unmap(&mapping.addresses, Nanos::MAX, regions);
            if let Some(key) = self.learn(&mapping, segment.as_of, LearnedFrom::Record, regions) {
                regions[key].advice = advice;
            }
        }
    }

    /// Its executable mappings, for the trace.
    pub fn code(&mut self, regions: &Regions) -> Code {
        let mapping = |segment| regions.mapping_of(segment);
        let executable =
            self.space.iter().filter(|segment| segment.protection & Mapping::EXECUTABLE != 0);
        self.code.get_or_insert_with(|| executable.map(mapping).collect()).clone()
    }
}
