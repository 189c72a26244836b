//! First touches and writes: which pages of a region have had one, and how sure that is.
//!
//! Page tables show touches inside system calls too. Faults show a page that was touched and then
//! evicted between two looks. So both count.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::Model;
use super::regions::Regions;
use super::space::Segment;
use super::tags::Tags;
use crate::types::{Detail, FaultCounts, Pages, Pid, ScanReason, Spans, TouchScan, page_range};

/// One region's pages, by their offsets.
#[derive(Debug, Default)]
pub(super) struct Touches {
    pub ever: RoaringTreemap,
    /// In this interval.
    written: RoaringTreemap,
    /// Offsets, not pages.
    pub armed: Spans,
    /// It has been written where that could not be told.
    pub has_blind_spot: bool,
    /// Nothing has been mapped since the last look.
    pub is_current: bool,
    /// The offsets that have had their last look, and whether any were unmapped without one.
    seen_last: Spans,
    pub has_left_unseen: bool,
    /// Anonymous offsets to forget at the interval's end.
    departed: Spans,
    /// In this interval.
    pub was_seen: bool,
}

impl Touches {
    pub fn is_armed(&self) -> bool {
        self.armed.start().is_some()
    }

    /// For two regions that share a row. It is as sure as the less sure of them.
    pub fn fold(&mut self, other: &Self) {
        if !other.is_armed() {
            self.armed = Spans::default();
        }
        self.has_blind_spot |= other.has_blind_spot;
        self.is_current &= other.is_current;
        self.has_left_unseen |= other.has_left_unseen;
    }

    /// Anonymous memory that is mapped there later is new, though it may join the same region.
    pub fn depart(&mut self, offsets: Range<u64>, is_file: bool) {
        let watched: Spans = if is_file {
            offsets.clone().into()
        } else {
            self.armed.within(offsets.clone()).collect()
        };
        self.has_left_unseen |= !self.seen_last.covers(&watched);
        if !is_file {
            self.departed.insert(offsets.clone());
        }
        self.seen_last.remove(&offsets);
    }

    /// Forgets the anonymous memory that has been unmapped in a range.
    fn renew(&mut self, range: Range<u64>, page_size: u64) {
        for offsets in self.departed.within(range.clone()) {
            self.armed.remove(&offsets);
            let pages = offsets.start / page_size..offsets.end / page_size;
            self.ever.remove_range(pages.clone());
            self.written.remove_range(pages);
        }
        self.departed.remove(&range);
    }

    pub fn roll_over(&mut self, page_size: u64) {
        self.renew(0..u64::MAX, page_size);
        self.written.clear();
        (self.was_seen, self.has_left_unseen) = (false, false);
    }
}

/// One file's pages, whoever maps them.
#[derive(Debug, Default)]
pub(super) struct Usage {
    /// Since they last came into memory.
    pub touched: Pages,
    /// Loaded during the recording, and not touched since.
    pub unused: Pages,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Touched,
    Doubtful,
    Written,
}

impl Model {
    /// `detail` is what perf reports. Comes before any mapping.
    pub fn follow_touches(&mut self, detail: Detail) {
        self.regions.touch_faults = Some(detail.touches);
        self.faults.skips_minor = !detail.minor_faults && !detail.stalls;
    }

    /// The addresses of each process whose page tables are to be read.
    pub fn touch_targets(&self) -> Vec<(Pid, Spans)> {
        let addresses = |process: &super::Process| {
            let mut spans = Spans::default();
            for segment in process.space.iter() {
                if self.regions[segment.region].source.file().is_none() {
                    let page = self.page_size;
                    let whole_pages = |bytes: Range<u64>| {
                        bytes.start / page * page..bytes.end.next_multiple_of(page)
                    };
                    spans.extend(
                        process.tags.claims_on(*segment).map(|claim| whole_pages(claim.offsets)),
                    );
                } else if self.regions.is_data(&self.regions[segment.region]) {
                    spans.insert(segment.addresses());
                }
            }
            spans
        };
        self.processes.iter().map(|(pid, process)| (*pid, addresses(process))).collect()
    }

    pub(super) fn take_touches(&mut self, pid: Pid, scan: &TouchScan) {
        let Some(process) = self.processes.get(&pid) else { return };
        // Without `--touches` it comes from a trap.
        let is_trap = self.regions.touch_faults.is_none();
        for segment in process.space.within(&scan.range) {
            let region = &self.regions[segment.region];
            if !is_trap && region.source.file().is_some() && !self.regions.is_data(region) {
                continue;
            }
            if scan.reason == ScanReason::Armed
                && let Some(touches) = &mut self.regions[segment.region].touches
            {
                // Each trap counts afresh. Its memory may be new, after a `munmap` that nobody saw.
                if is_trap {
                    touches.departed.insert(segment.offsets());
                }
                touches.renew(segment.offsets(), self.page_size);
            }
            let marks = [
                (Mark::Touched, &scan.touched),
                (Mark::Touched, &scan.written),
                (Mark::Doubtful, &scan.doubtful),
                (Mark::Written, &scan.written),
            ];
            for (mark, runs) in marks {
                let first = runs.partition_point(|run| run.end <= segment.start);
                for run in runs[first..].iter().take_while(|run| run.start < segment.end) {
                    let is_armed = self.regions[segment.region].touches.as_ref().is_some_and(|t| {
                        t.armed.within(segment.clipped(run).offsets()).next().is_some()
                    });
                    let mark =
                        if mark == Mark::Touched && !is_armed { Mark::Doubtful } else { mark };
                    self.regions.mark(&segment.clipped(run), mark, &process.tags, self.page_size);
                }
            }
            let region = &mut self.regions[segment.region];
            let is_file = region.source.file().is_some();
            let is_whole = segment.len() == region.mapped_bytes;
            let touches = region.touches.get_or_insert_default();
            touches.was_seen = true;
            touches.is_current |= is_whole || scan.reason == ScanReason::Other;
            match scan.reason {
                ScanReason::Armed => {
                    touches.armed.insert(segment.offsets());
                    touches.has_blind_spot = false;
                }
                ScanReason::Disarmed => {
                    touches.armed.remove(&segment.offsets());
                    touches.has_blind_spot = true;
                }
                ScanReason::Last => touches.seen_last.insert(segment.offsets()),
                ScanReason::Other => {}
            }
            // A page in use past the limit of arming may have been written.
            let first = scan.doubtful.partition_point(|run| run.end <= segment.start);
            touches.has_blind_spot |= is_file
                && touches.is_armed()
                && scan.doubtful[first..]
                    .iter()
                    .take_while(|run| run.start < segment.end)
                    .any(|run| touches.armed.gaps(segment.clipped(run).offsets()).next().is_some());
        }
    }

    /// Returns whether a fault at this address is its page's first touch.
    pub(super) fn touch_by_fault(&mut self, pid: Pid, segment: &Segment, address: u64) -> bool {
        let region = &self.regions[segment.region];
        let Some(process) = self.processes.get(&pid) else { return false };
        let is_followed = if region.source.file().is_some() {
            self.regions.is_data(region)
        } else {
            !process.tags.is_empty()
        };
        if self.regions.touch_faults.is_none() || !is_followed {
            return false;
        }
        self.regions[segment.region].touches.get_or_insert_default().is_current = false;
        let start = address - address % self.page_size;
        self.regions.mark(
            &segment.clipped(&(start..start + self.page_size)),
            Mark::Touched,
            &process.tags,
            self.page_size,
        )
    }
}

impl Regions {
    /// Counts those pages of a segment that are new to the mark. Returns whether there were any.
    fn mark(&mut self, segment: &Segment, mark: Mark, tags: &Tags, page_size: u64) -> bool {
        let (key, pages) =
            (segment.region, segment.offset / page_size..segment.offsets().end / page_size);
        let file = self[key].source.file();
        if let Some(file) = file {
            self.files[file].usage.get_or_insert_default().touched.insert_range(page_range(&pages));
        }
        let mut touches = self[key].touches.take().unwrap_or_default();
        let set = if mark == Mark::Written { &mut touches.written } else { &mut touches.ever };
        let add = |counts: &mut FaultCounts, pages| match mark {
            Mark::Written => counts.written += pages,
            Mark::Touched => counts.touched += pages,
            Mark::Doubtful => {
                (counts.touched, counts.doubtful) =
                    (counts.touched + pages, counts.doubtful + pages)
            }
        };
        let mut fresh = 0;
        if set.contains_range(pages.clone()) {
        } else if tags.is_empty() && file.is_some_and(|file| self.files[file].labels.is_none()) {
            fresh = set.insert_range(pages);
            add(self[key].extras.get_mut(), fresh);
        } else {
            for (page, address) in pages.zip(segment.addresses().step_by(page_size as usize)) {
                // Anonymous memory is followed only while it has a tag.
                let tag = tags.at(address);
                if (file.is_some() || tag.is_some()) && set.insert(page) {
                    add(self.extras_at(key, page * page_size, tag, 0).0.get_mut(), 1);
                    fresh += 1;
                }
            }
        }
        self[key].touches = Some(touches);
        fresh > 0
    }
}
