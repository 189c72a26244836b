//! One region: what it maps, and what has happened to it in this interval.

use std::ops::Range;

use super::claims::Claim;
use super::parts::Tagged;
use super::space::Segment;
use super::touches::RegionTouches;
use crate::types::{Advice, Backing, Extras, FileId, FileKey, Measure, Nanos, Pid, Spans, Text};

/// What a region's memory is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum RegionSource {
    File(FileKey),
    Heap,
    Stack,
    #[default]
    Anonymous,
}

impl RegionSource {
    pub fn file(self) -> Option<FileKey> {
        if let Self::File(key) = self { Some(key) } else { None }
    }
}

/// One mapping of one process. It keeps its identity when it is split, shrunk, grown or moved.
#[derive(Debug, Default)]
pub(super) struct Region {
    pub pid: Pid,
    pub source: RegionSource,
    /// A file with several names goes by the one that it was mapped under.
    pub path: Option<Text>,
    /// That of its faults, where a cgroup or the host is recorded.
    pub cgroup: Option<Text>,
    /// Given with its first row.
    pub number: Measure,
    pub advice: Advice,
    /// When a hook last told of advice that an inspection shows too.
    pub advised_at: Nanos,
    /// The offsets at which it has private copies of its file's pages, once any was seen in swap.
    pub copied: Option<Box<Spans>>,
    pub mapped_bytes: u64,
    /// All that it has ever had mapped lies within these.
    pub address_hull: Range<u64>,
    pub offset_hull: Range<u64>,
    /// A forked child's copy has that of the original.
    pub lineage: u64,
    /// The size of its largest part that may have a row in every interval.
    pub largest_part: Option<u64>,
    /// In this interval, with those of its tagged parts.
    pub misses: u64,
    /// Of its untagged part.
    pub extras: Extras,
    pub tagged: Option<Box<Tagged>>,
    pub touches: Option<Box<RegionTouches>>,
    /// Offsets that were unmapped in this interval, and the address of the lowest of them.
    pub unmapped: Spans,
    pub unmapped_address: u64,
    /// The process's name at the moment when the region ended.
    pub ended_in: Option<Text>,
    pub is_new: bool,
    /// A forked child's copy, which has rows only for what happens to it there.
    pub is_inherited: bool,
    /// Children may have copies of it.
    pub is_passed_on: bool,
    /// Its process has ended with misses that are yet to be estimated.
    pub awaits_estimate: bool,
    /// The library was in its process when it was mapped.
    pub is_hooked: bool,
    pub is_folded: bool,
    pub has_changed: bool,
    pub has_moved: bool,
    pub was_sampled: bool,
    pub was_writable: bool,
}

impl Region {
    /// Accounts for a segment that has come into its address space.
    pub fn add_segment(&mut self, segment: &Segment) {
        self.mapped_bytes += segment.len();
        self.widen(segment);
    }

    pub fn widen(&mut self, segment: &Segment) {
        let hulls = [&mut self.address_hull, &mut self.offset_hull];
        for (hull, new) in hulls.into_iter().zip([segment.addresses(), segment.offsets()]) {
            *hull = if hull.is_empty() {
                new
            } else {
                hull.start.min(new.start)..hull.end.max(new.end)
            };
        }
    }

    pub fn has_copied(&self, offset: u64) -> bool {
        let byte = offset..offset.saturating_add(1);
        self.copied.as_ref().is_some_and(|copied| copied.total_within(byte) > 0)
    }

    /// Keeps in mind, until the interval's end, what a tag named that has ended.
    pub fn keep_ended(&mut self, claim: Claim<Text>) {
        self.tagged.get_or_insert_default().keep_ended(claim);
    }
}

/// What a forked child's copy of a region is made from. It can outlive the region and its file.
#[derive(Clone, Debug)]
pub(super) struct RegionOrigin {
    pub source: RegionSource,
    pub file: Option<(FileId, Text)>,
    pub lineage: u64,
    pub advice: Advice,
    pub was_writable: bool,
}

impl RegionOrigin {
    /// Whether a report of the place where it lay is of its file.
    pub fn is_backed_by(&self, backing: &Backing) -> bool {
        let (Some((own, own_path)), Backing::File { id, path }) = (&self.file, backing) else {
            return false;
        };
        own.inode == id.inode && (own.device == id.device || own_path == path)
    }
}
