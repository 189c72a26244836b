//! What is followed and armed in one address space, and scanning its page tables.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::sys::pagemap::Pagemap;
use crate::sys::userfault::WriteWatch;
use crate::types::{ScanReason, Spans, TouchScan};

/// Arming takes up to 2 MiB of page tables for each GiB, so a process has only this much armed.
const MAX_ARMED: u64 = 16 << 30;

/// How far past a file's end a mapping is armed, for the file to grow into.
const GROWTH: u64 = 1 << 30;

/// Telling writes takes a marker for each page. A read-only mapping of this size or more gets them
/// only at its first sweep, so that a brief one costs little.
const MARKED_LATE: u64 = 4 << 20;

/// A tag splits its mapping in the kernel, and a process can have only so many mappings.
const MAX_TAGS: usize = 4096;

/// Requests are not trusted, so only this many mappings are kept, and as many for calls under way.
pub(super) const MAX_FILES: usize = 1 << 20;

/// What a forked child starts from.
#[derive(Clone, Default)]
pub(super) struct FollowedLayout {
    /// Each mapping of a file, and how much of it to arm, by its start.
    files: std::collections::BTreeMap<u64, (u64, u64)>,
    tags: FxHashMap<u64, Range<u64>>,
}

#[derive(Default)]
pub(super) struct FollowedSpace {
    pub watch: Option<WriteWatch>,
    /// It cannot be opened again once the process is not dumpable, or its first thread has ended.
    pub pagemap: Option<Rc<Pagemap>>,
    /// How many calls with `MAP_POPULATE` are under way.
    pub populating: u32,
    pub layout: FollowedLayout,
    followed: Spans,
    registered: Spans,
    armed: Spans,
    armed_bytes: u64,
    /// The part of `armed` that tells touches, and not yet writes.
    unmarked: Spans,
    /// What `mremap` has been given, by its old address, with addresses that count from there.
    moving: FxHashMap<u64, FollowedLayout>,
}

/// A process's page tables, and where their scans go.
pub(super) struct PageTables<'a> {
    pub pagemap: &'a Pagemap,
    pub emit: &'a mut dyn FnMut(TouchScan),
}

impl FollowedLayout {
    pub fn len(&self) -> usize {
        self.files.len() + self.tags.len()
    }

    fn files_in(&self, range: &Range<u64>) -> Vec<(Range<u64>, u64)> {
        let below_end = self.files.range(..range.end).rev();
        below_end
            .take_while(|(_, (end, _))| *end > range.start)
            .map(|(start, (end, wanted))| (*start..*end, *wanted))
            .collect()
    }

    /// Takes out what lies in `range`, and returns it with addresses that count from its start.
    fn cut(&mut self, range: &Range<u64>) -> Self {
        let mut part = Self::default();
        for (file, wanted) in self.files_in(range) {
            self.files.remove(&file.start);
            let piece = |start: u64, end| (end, wanted.saturating_sub(start - file.start));
            if file.start < range.start {
                self.files.insert(file.start, piece(file.start, range.start));
            }
            if range.end < file.end {
                self.files.insert(range.end, piece(range.end, file.end));
            }
            let start = file.start.max(range.start);
            part.files
                .insert(start - range.start, piece(start, file.end.min(range.end) - range.start));
        }
        let inside =
            self.tags.extract_if(|_, tag| range.start <= tag.start && tag.end <= range.end);
        part.tags =
            inside.map(|(id, tag)| (id, tag.start - range.start..tag.end - range.start)).collect();
        part
    }
}

impl FollowedSpace {
    pub fn new(watch: Option<WriteWatch>) -> Self {
        Self { watch, ..Self::default() }
    }

    /// Scans a range, whether it is followed or not.
    pub fn scan(&self, range: Range<u64>, reason: ScanReason, tables: &mut PageTables) {
        let mut scan = TouchScan::new(range.clone(), reason);
        // To the kernel, a page that was never armed counts as written.
        for part in self.armed.within(range.clone()).flat_map(|part| self.unmarked.gaps(part)) {
            tables.pagemap.take_written(&part, |run| scan.written.push(run));
        }
        scan.lacks_writes = self.unmarked.within(range.clone()).next().is_some();
        let seen = tables.pagemap.present(&range, |run, is_by_fault| {
            if is_by_fault && reason != ScanReason::Armed {
                scan.touched.extend(self.armed.within(run.clone()));
                scan.doubtful.extend(self.armed.gaps(run));
            } else {
                scan.doubtful.push(run);
            }
        });
        if seen.is_some() {
            (tables.emit)(scan);
        }
    }

    pub fn scan_followed(&self, range: &Range<u64>, reason: ScanReason, tables: &mut PageTables) {
        for part in self.followed.within(range.clone()) {
            self.scan(part, reason, tables);
        }
    }

    pub fn sweep(&mut self, range: Range<u64>, tables: &mut PageTables) {
        if self.populating == 0 {
            self.scan(range.clone(), ScanReason::Other, tables);
        } else {
            self.scan_followed(&range, ScanReason::Other, tables);
        }
        for part in Vec::from_iter(self.unmarked.within(range)) {
            if self.watch.as_ref().is_some_and(|watch| watch.arm(&part).is_ok()) {
                self.unmarked.remove(&part);
            }
        }
    }

    pub fn mapped(
        &mut self,
        range: Range<u64>,
        file_bytes: u64,
        is_read_only: bool,
        tables: &mut PageTables,
    ) {
        self.forget(&range);
        let marks_late = is_read_only && range.end - range.start >= MARKED_LATE;
        self.add_file(range, file_bytes.saturating_add(GROWTH), marks_late, tables);
    }

    fn add_file(
        &mut self,
        range: Range<u64>,
        wanted: u64,
        marks_late: bool,
        tables: &mut PageTables,
    ) {
        if self.layout.len() < MAX_FILES {
            self.layout.files.insert(range.start, (range.end, wanted));
            self.arm(range, wanted, marks_late, tables);
        }
    }

    pub fn tagged(&mut self, id: u64, range: Range<u64>, tables: &mut PageTables) {
        let is_in_file = !self.layout.files_in(&range).is_empty();
        let has_room = self.layout.tags.len() < MAX_TAGS
            && self.followed.len() < MAX_TAGS + self.layout.files.len();
        if !has_room {
            return;
        }
        self.layout.tags.insert(id, range.clone());
        if !is_in_file {
            // Even if it is followed: an allocator unmaps memory without a hook seeing it.
            self.scan_followed(&range, ScanReason::Other, tables);
            self.arm(range, u64::MAX, false, tables);
        }
    }

    pub fn untagged(&mut self, id: u64, tables: &mut PageTables) {
        let Some(range) = self.layout.tags.remove(&id) else { return };
        self.scan_followed(&range, ScanReason::Other, tables);
        let overlaps = |other: &Range<u64>| other.start < range.end && range.start < other.end;
        if self.layout.files_in(&range).is_empty() && !self.layout.tags.values().any(overlaps) {
            self.disarm(&range, tables);
            self.followed.remove(&range);
        }
    }

    /// Arms at most the first `wanted` bytes. All of the range is registered, so that it is not split.
    fn arm(&mut self, range: Range<u64>, wanted: u64, marks_late: bool, tables: &mut PageTables) {
        self.followed.insert(range.clone());
        self.forget_armed(&range);
        let room = MAX_ARMED.saturating_sub(self.armed_bytes).min(wanted)
            / crate::sys::memory::page_size()
            * crate::sys::memory::page_size();
        let head = range.start..range.end.min(range.start + room);
        let Some(watch) =
            self.watch.as_ref().filter(|watch| !head.is_empty() && watch.register(&range).is_ok())
        else {
            return;
        };
        if marks_late {
            self.unmarked.insert(head.clone());
        } else if watch.arm(&head).is_err() {
            let _ = watch.unregister(&range);
            return self.registered.remove(&range);
        }
        self.registered.insert(range);
        self.armed.insert(head.clone());
        self.armed_bytes += head.end - head.start;
        self.scan(head, ScanReason::Armed, tables);
    }

    pub fn disarm(&mut self, range: &Range<u64>, tables: &mut PageTables) {
        self.scan_followed(range, ScanReason::Disarmed, tables);
        for (part, watch) in self.registered.within(range.clone()).zip(self.watch.iter().cycle()) {
            let _ = watch.unregister(&part);
        }
        self.registered.remove(range);
        self.forget_armed(range);
    }

    /// Disarms a range whose pages may have been mapped without a touch.
    pub fn distrust(&mut self, range: &Range<u64>, tables: &mut PageTables) {
        self.forget_armed(range);
        self.disarm(range, tables);
    }

    fn forget_armed(&mut self, range: &Range<u64>) {
        self.armed_bytes -=
            self.armed.within(range.clone()).map(|part| part.end - part.start).sum::<u64>();
        self.armed.remove(range);
        self.unmarked.remove(range);
    }

    pub fn forget(&mut self, range: &Range<u64>) -> FollowedLayout {
        self.followed.remove(range);
        self.registered.remove(range);
        self.forget_armed(range);
        self.layout.cut(range)
    }

    pub fn begin_move(&mut self, range: &Range<u64>, tables: &mut PageTables) {
        self.disarm(range, tables);
        let mut part = self.forget(range);
        // A file's mapping that reaches the end grows with the range.
        for (start, (end, wanted)) in &mut part.files {
            if *end == range.end - range.start {
                // Its file has probably grown too, unless it was a reservation already.
                *wanted = if *wanted < *end - start { *wanted } else { u64::MAX };
                *end = u64::MAX;
            }
        }
        if self.moving.len() < MAX_TAGS
            && self.moving.values().map(FollowedLayout::len).sum::<usize>() < MAX_FILES
        {
            self.moving.insert(range.start, part);
        }
    }

    pub fn end_move(&mut self, from: u64, to: &Range<u64>, tables: &mut PageTables) {
        if let Some(part) = self.moving.remove(&from) {
            self.follow_all(part, to, tables);
        }
    }

    /// Follows all of a layout that fits into `range`, from whose start its addresses count.
    pub fn follow_all(
        &mut self,
        layout: FollowedLayout,
        range: &Range<u64>,
        tables: &mut PageTables,
    ) {
        let place = |start: u64, end: u64| {
            Some(range.start + start..range.start.saturating_add(end).min(range.end))
                .filter(|part| !part.is_empty())
        };
        for (start, (end, wanted)) in layout.files {
            if let Some(part) = place(start, end) {
                self.add_file(part, wanted, false, tables);
            }
        }
        for (id, tag) in layout.tags {
            if let Some(part) = place(tag.start, tag.end) {
                self.tagged(id, part, tables);
            }
        }
    }
}
