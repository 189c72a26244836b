//! First touches and writes: which pages of a region have had one, and how sure that is.
//!
//! Page tables show touches inside system calls too. Faults show a page that was touched and then
//! evicted between two scans. So both count.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::file::PageChanges;
use super::mappings::Mappings;
use super::process::Process;
use super::region::Region;
use super::regions::Regions;
use super::space::Segment;
use super::tags::Tags;
use crate::types::{FaultCounts, Pages, Pid, ScanReason, Spans, TouchScan, page_range};

/// What shows touches in this recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TouchTracking {
    /// Only a trap does, if there is one.
    Off,
    PageTables,
    /// perf reports each fault too.
    PageTablesAndFaults,
}

/// One region's pages, by their offsets.
#[derive(Debug, Default)]
pub(super) struct RegionTouches {
    pub ever: RoaringTreemap,
    /// In this interval.
    written: RoaringTreemap,
    /// Offsets, not pages.
    pub armed: Spans,
    /// It may have been written where that could not be told.
    pub has_unseen_writes: bool,
    /// Nothing has been mapped since the last scan.
    pub is_current: bool,
    /// The offsets that have had their last scan, and whether any were unmapped without one.
    seen_last: Spans,
    pub has_left_unseen: bool,
    /// Anonymous offsets to forget at the interval's end.
    unmapped: Spans,
    /// In this interval.
    pub was_seen: bool,
    pub lacks_writes: bool,
}

impl RegionTouches {
    pub fn is_armed(&self) -> bool {
        self.armed.start().is_some()
    }

    /// For two regions that share a row. It is as sure as the less sure of them.
    pub fn fold(&mut self, other: &Self) {
        if !other.is_armed() {
            self.armed = Spans::default();
        }
        self.has_unseen_writes |= other.has_unseen_writes;
        self.lacks_writes |= other.lacks_writes;
        self.is_current &= other.is_current;
        self.has_left_unseen |= other.has_left_unseen;
    }

    /// Anonymous memory that is mapped there later is new, though it may join the same region.
    pub fn note_unmapped(&mut self, offsets: Range<u64>, is_file: bool) {
        let watched: Spans = if is_file {
            offsets.clone().into()
        } else {
            self.armed.within(offsets.clone()).collect()
        };
        self.has_left_unseen |= !self.seen_last.covers(&watched);
        if !is_file {
            self.unmapped.insert(offsets.clone());
        }
        self.seen_last.remove(&offsets);
    }

    /// Forgets the anonymous memory that has been unmapped in a range.
    fn renew(&mut self, range: Range<u64>, page_size: u64) {
        for offsets in self.unmapped.within(range.clone()) {
            self.armed.remove(&offsets);
            let pages = offsets.start / page_size..offsets.end / page_size;
            self.ever.remove_range(pages.clone());
            self.written.remove_range(pages);
        }
        self.unmapped.remove(&range);
    }

    pub fn roll_over(&mut self, page_size: u64) {
        self.renew(0..u64::MAX, page_size);
        self.written.clear();
        (self.was_seen, self.lacks_writes, self.has_left_unseen) = <_>::default();
    }
}

/// One file's pages, whoever maps them.
#[derive(Debug, Default)]
pub(super) struct PageUsage {
    /// Since they last came into memory.
    touched: Pages,
    /// Loaded during the recording, and not touched since.
    unused: Pages,
}

impl PageUsage {
    pub fn add_touched(&mut self, pages: &Pages) {
        self.touched |= pages;
    }

    /// Ends the interval. Returns the loaded pages that have had their first touch in it.
    pub fn roll_over(&mut self, changes: &PageChanges, resident: &Pages) -> Pages {
        self.unused |= &changes.loaded;
        let used = &self.unused & &self.touched;
        let gone = &changes.evicted - resident;
        self.unused -= &used | &gone;
        self.touched -= gone;
        used
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TouchMark {
    Touched,
    Doubtful,
    Written,
}

/// The addresses of each process whose page tables are to be read.
pub(super) fn targets(Mappings { processes, regions }: &Mappings) -> Vec<(Pid, Spans)> {
    let page = regions.page_size();
    let whole_pages =
        |bytes: Range<u64>| bytes.start / page * page..bytes.end.next_multiple_of(page);
    let addresses = |process: &Process| {
        let mut spans = Spans::default();
        for segment in process.space.iter() {
            let region = &regions[segment.region];
            if region.source.file().is_none() {
                spans.extend(
                    process.tags.claims_on(*segment).map(|claim| whole_pages(claim.offsets)),
                );
            } else if regions.is_data(region) {
                spans.insert(segment.addresses());
            }
        }
        spans
    };
    processes.iter().map(|(pid, process)| (*pid, addresses(process))).collect()
}

pub(super) fn apply_scan(regions: &mut Regions, process: &Process, scan: &TouchScan) {
    let is_trap = regions.touch_tracking() == TouchTracking::Off;
    let page_size = regions.page_size();
    for segment in process.space.within(&scan.range) {
        let region = &regions[segment.region];
        if !is_trap && region.source.file().is_some() && !regions.is_data(region) {
            continue;
        }
        if scan.reason == ScanReason::Armed
            && let Some(touches) = &mut regions[segment.region].touches
        {
            // Each trap counts afresh. Its memory may be new, after a `munmap` that nobody saw.
            if is_trap {
                touches.unmapped.insert(segment.offsets());
            }
            touches.renew(segment.offsets(), page_size);
        }
        let marks = [
            (TouchMark::Touched, &scan.touched),
            (TouchMark::Touched, &scan.written),
            (TouchMark::Doubtful, &scan.doubtful),
            (TouchMark::Written, &scan.written),
        ];
        for (mark, runs) in marks {
            for part in parts_in(&segment, runs) {
                let touches = regions[segment.region].touches.as_ref();
                let is_armed =
                    touches.is_some_and(|t| t.armed.within(part.offsets()).next().is_some());
                let mark = if mark == TouchMark::Touched && !is_armed {
                    TouchMark::Doubtful
                } else {
                    mark
                };
                mark_pages(regions, &part, mark, &process.tags);
            }
        }
        note_scanned(&mut regions[segment.region], &segment, scan);
    }
}

/// The parts of a segment that lie in these sorted runs of addresses.
fn parts_in(segment: &Segment, runs: &[Range<u64>]) -> impl Iterator<Item = Segment> {
    let first = runs.partition_point(|run| run.end <= segment.start);
    runs[first..].iter().take_while(|run| run.start < segment.end).map(|run| segment.clipped(run))
}

/// Keeps what a scan means for how sure the region's counts are.
fn note_scanned(region: &mut Region, segment: &Segment, scan: &TouchScan) {
    let is_file = region.source.file().is_some();
    let (is_whole, is_writable) = (segment.len() == region.mapped_bytes, region.was_writable);
    let touches = region.touches.get_or_insert_default();
    touches.was_seen = true;
    touches.lacks_writes |= scan.lacks_writes && is_writable;
    touches.is_current |= is_whole || scan.reason == ScanReason::Other;
    match scan.reason {
        ScanReason::Armed => {
            touches.armed.insert(segment.offsets());
            touches.has_unseen_writes = false;
        }
        ScanReason::Disarmed => {
            touches.armed.remove(&segment.offsets());
            touches.has_unseen_writes = true;
        }
        ScanReason::Last => touches.seen_last.insert(segment.offsets()),
        ScanReason::Other => {}
    }
    // A page in use past the limit of arming may have been written.
    touches.has_unseen_writes |= is_file
        && touches.is_armed()
        && parts_in(segment, &scan.doubtful)
            .any(|part| touches.armed.gaps(part.offsets()).next().is_some());
}

/// Returns whether a fault at this address is its page's first touch.
pub(super) fn note_fault(
    regions: &mut Regions,
    tags: &Tags,
    segment: &Segment,
    address: u64,
) -> bool {
    if regions.touch_tracking() == TouchTracking::Off {
        return false;
    }
    let region = &regions[segment.region];
    let is_followed =
        if region.source.file().is_some() { regions.is_data(region) } else { !tags.is_empty() };
    if !is_followed {
        return false;
    }
    regions[segment.region].touches.get_or_insert_default().is_current = false;
    let start = address - address % regions.page_size();
    let page = segment.clipped(&(start..start + regions.page_size()));
    mark_pages(regions, &page, TouchMark::Touched, tags)
}

/// Counts those pages of a segment that are new to the mark. Returns whether there were any.
fn mark_pages(regions: &mut Regions, segment: &Segment, mark: TouchMark, tags: &Tags) -> bool {
    let page_size = regions.page_size();
    let (key, pages) =
        (segment.region, segment.offset / page_size..segment.offsets().end / page_size);
    let file = regions[key].source.file();
    if let Some(file) = file {
        regions.files[file].usage.get_or_insert_default().touched.insert_range(page_range(&pages));
    }
    let mut touches = regions[key].touches.take().unwrap_or_default();
    let set = if mark == TouchMark::Written { &mut touches.written } else { &mut touches.ever };
    let add = |counts: &mut FaultCounts, pages| match mark {
        TouchMark::Written => counts.written += pages,
        TouchMark::Touched => counts.touched += pages,
        TouchMark::Doubtful => {
            (counts.touched, counts.doubtful) = (counts.touched + pages, counts.doubtful + pages)
        }
    };
    let mut fresh = 0;
    if set.contains_range(pages.clone()) {
        // They all have the mark already.
    } else if tags.is_empty() && file.is_some_and(|file| regions.files[file].labels.is_none()) {
        fresh = set.insert_range(pages);
        add(regions[key].extras.get_mut(), fresh);
    } else {
        for (page, address) in pages.zip(segment.addresses().step_by(page_size as usize)) {
            // Anonymous memory is followed only while it has a tag.
            let tag = tags.at(address);
            if (file.is_some() || tag.is_some()) && set.insert(page) {
                add(regions.extras_at(key, page * page_size, tag, 0).0.get_mut(), 1);
                fresh += 1;
            }
        }
    }
    regions[key].touches = Some(touches);
    fresh > 0
}
