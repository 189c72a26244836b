//! One mapped file, and which of its pages are in memory.
//!
//! Residency belongs to the file, not the mapping, so it is kept once however many processes map it.

use std::ops::Range;
use std::sync::Arc;

use super::hidden::HiddenFile;
use super::labels::{LabelMap, LabelTable};
use super::memory::FileView;
use super::repeats::{PageHistory, PageMiss};
use super::touches::PageUsage;
use super::turnover::FileTurnover;
use crate::types::{
    Baseline, FileId, FileKey, FileTarget, Look, MissKind, Nanos, Pages, Pid, RegionKind,
    Residency, Spans, Text, Unseen, add_run, page_range,
};

/// Stands in for the device's setting until a sample has told it.
const USUAL_READAHEAD_PAGES: u64 = 32;

/// How a file's pages changed in this interval.
#[derive(Clone, Debug, Default)]
pub(super) struct PageChanges {
    pub loaded: Pages,
    pub evicted: Pages,
    /// Found resident with no earlier sample, so it is unknown whether they were loaded.
    pub unexplained: Pages,
}

impl PageChanges {
    pub fn all(&self) -> [&Pages; 3] {
        [&self.loaded, &self.evicted, &self.unexplained]
    }
}

/// What all regions of a file map together.
#[derive(Debug, Default)]
pub(super) struct FileExtent {
    /// With those that were unmapped in this interval.
    pub pages: Spans,
    /// A process that maps it, and where.
    pid: Pid,
    addresses: Range<u64>,
    /// No region has changed since the others were worked out.
    pub is_current: bool,
}

#[derive(Debug)]
pub(super) struct MappedFile {
    pub id: FileId,
    pub path: Text,
    pub kind: RegionKind,
    pub labels: Option<Arc<LabelMap>>,
    /// The preloaded library, or the memory that it shares with the recorder.
    pub is_ours: bool,
    /// Code, a device or the like: it gets no row until it misses.
    pub is_background: bool,
    /// It was mapped before recording began, so a sample taken at once is its baseline.
    pub is_preexisting: bool,
    /// The sampler has been told of it, and may hold it open.
    pub is_watched: bool,
    pub regions: u32,
    pub extent: FileExtent,
    /// One of its regions has had no row with a sample yet.
    pub has_unsampled_region: bool,
    pub last_used: Nanos,
    pub size: Option<u64>,
    /// Its device by `stat`, once it has been sampled.
    pub own_device: Option<u64>,
    /// The inode that the hooks know it by.
    pub hook_inode: u64,
    pub readahead_pages: u64,
    /// When the pass of its latest sample began, and when it ended.
    sampled_from: Nanos,
    pub sampled_at: Nanos,
    may_be_deleted: bool,
    /// The pages whose state `resident` gives.
    pub known: Spans,
    pub resident: Pages,
    /// How many pages samples have seen come, and when the latest of them.
    arrivals: (u64, Nanos),
    /// The same, without taking off those that left meanwhile.
    pub pages_come: u64,
    /// How many were resident as the recording began, if it was mapped by then.
    pages_at_start: u64,
    /// Set while samples fail.
    pub hidden: Option<Box<HiddenFile>>,
    pub history: PageHistory,
    pub turnover: Option<Box<FileTurnover>>,
    pub usage: Option<Box<PageUsage>>,
    pub changes: Option<Box<PageChanges>>,
    /// The outcome of this interval's sample, if the sampler has reached the file.
    pub sample_outcome: Option<Result<(), Unseen>>,
    /// `None` unless it is on the watch list.
    pub sampled_in_round: Option<u64>,
    has_warned: bool,
}

impl MappedFile {
    pub fn new(id: &FileId, path: &Text, table: Option<&mut LabelTable>) -> Self {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|p| path.starts_with(p.as_bytes()));
        let is_shared_anonymous = starts(&["/dev/zero", "/anon_hugepage"]);
        let is_shm = is_shared_anonymous || starts(&["/dev/shm/", "/memfd:", "/SYSV"]);
        let unmarked = unmarked(path);
        let is_ours =
            unmarked == b"/memfd:faultmap" || unmarked.ends_with(b"/libfaultmap_preload.so");
        Self {
            labels: table.and_then(|table| table.map_for(unmarked)),
            id: *id,
            path: path.clone(),
            kind: if is_shm { RegionKind::Shm } else { RegionKind::File },
            is_ours,
            is_background: is_ours
                || is_shared_anonymous
                || (!is_shm && starts(&["/dev/", "/[aio]"]))
                || is_part_of_libc(path)
                || !starts(&["/"]),
            is_preexisting: false,
            is_watched: false,
            regions: 0,
            extent: FileExtent::default(),
            has_unsampled_region: false,
            last_used: Nanos::MAX,
            size: None,
            own_device: None,
            hook_inode: id.inode,
            readahead_pages: USUAL_READAHEAD_PAGES,
            sampled_from: 0,
            sampled_at: 0,
            may_be_deleted: true,
            known: Spans::default(),
            resident: Pages::new(),
            arrivals: (0, 0),
            pages_come: 0,
            pages_at_start: 0,
            hidden: None,
            history: PageHistory::default(),
            turnover: None,
            usage: None,
            changes: None,
            sample_outcome: None,
            sampled_in_round: None,
            has_warned: false,
        }
    }

    /// A request to sample `pages`. `pid` maps the file at `addresses`.
    pub fn target(
        &self,
        key: FileKey,
        pid: Pid,
        addresses: Range<u64>,
        pages: Spans,
    ) -> FileTarget {
        let (id, path) = (self.id, self.path.clone());
        FileTarget { key, id, path, pid, addresses, pages, look: Look::Whole }
    }

    /// The request for the sample that ends an interval.
    pub fn begin_sample(&mut self, key: FileKey) -> FileTarget {
        (self.is_watched, self.is_preexisting) = (true, false);
        // An earlier sample of this interval is stale now.
        self.sample_outcome = None;
        let FileExtent { pages, pid, addresses, .. } = &self.extent;
        self.target(key, *pid, addresses.clone(), pages.clone())
    }

    /// Forgets the state of pages that nobody maps any more, since it would go stale.
    pub fn set_extent(&mut self, pages: Spans, pid: Pid, addresses: Range<u64>) {
        if !pages.covers(&self.known) {
            self.known = pages.iter().flat_map(|span| self.known.within(span)).collect();
            self.resident = restricted(&self.resident, &self.known);
        }
        self.extent = FileExtent { pages, pid, addresses, is_current: true };
    }

    /// `device_tells` is false where subvolumes or layers may share the device, and inode numbers too.
    pub fn is(&self, id: &FileId, path: &Text, device_tells: bool) -> bool {
        // On overlayfs and btrfs, the kernel's interfaces disagree about the device.
        let is_on_its_device =
            (device_tells || self.kind == RegionKind::Shm) && self.id.device == id.device;
        // Two containers can each have a disk of their own, with the same inode under the same path.
        let may_be_misnamed = self.id.has_virtual_device() || id.has_virtual_device();
        (is_on_its_device || (may_be_misnamed && unmarked(&self.path) == unmarked(path)))
            && self.has_inode_of(id)
    }

    /// With the device that `stat` gives, once that is known.
    pub fn identity(&self) -> FileId {
        FileId { device: self.own_device.unwrap_or(self.id.device), ..self.id }
    }

    /// The same for a report of a mapping that lies just where one of this file did.
    pub fn is_still(&self, id: &FileId, path: &Text) -> bool {
        // A hook names the original's inode, where older kernels name that of overlayfs's copy.
        let is_copied_up =
            self.id.has_virtual_device() && self.id.device != id.device && self.path == *path;
        self.is(id, path, true) || is_copied_up
    }

    fn has_inode_of(&self, id: &FileId) -> bool {
        let generations = [self.id.generation, id.generation];
        self.id.inode == id.inode && (generations[0] == generations[1] || generations.contains(&0))
    }

    /// One of its paths as the log gives it. The kernel adds a mark to that of a deleted file.
    pub fn shown_path(&self, path: &Text) -> Text {
        let is_marked = self.may_be_deleted || *path != self.path;
        match path.strip_suffix(b" (deleted)") {
            Some(b"/dev/zero") if is_marked => Text::from(b"[anon]".as_slice()),
            Some(unmarked) if is_marked => unmarked.into(),
            Some(_) | None => path.clone(),
        }
    }

    /// Returns whether the log should warn of a failed sample. All events before `applied` have
    /// been taken.
    pub fn take_sample(
        &mut self,
        sample: Result<Residency, Unseen>,
        applied: Nanos,
        page_size: u64,
    ) -> bool {
        let sample = match sample {
            Ok(sample) => sample,
            Err(why) => {
                self.sample_outcome = Some(Err(why));
                self.is_background |= why == Unseen::NotRegular;
                if !self.is_background {
                    self.hidden.get_or_insert_default();
                }
                return !self.is_background && !std::mem::replace(&mut self.has_warned, true);
            }
        };
        let is_baseline = self.is_preexisting && self.size.is_none();
        if sample.resident != self.resident {
            self.history.before_change(&self.resident, applied);
            if is_baseline {
                self.history.pages_found(sample.time);
            } else if !sample.resident.is_subset(&self.resident) {
                self.history.pages_arrived(sample.time);
            }
        }
        if let Some(turnover) = &mut self.turnover {
            turnover.check(&sample);
        }
        let known_before = self.resident.len();
        self.update(&sample.pages, sample.resident, is_baseline);
        if let (arrived @ 1.., false) =
            (self.resident.len().saturating_sub(known_before), is_baseline)
        {
            self.arrivals = (self.arrivals.0 + arrived, sample.time);
        }
        if is_baseline {
            self.pages_at_start = self.resident.len();
        }
        (self.sampled_from, self.sampled_at, self.hidden) = (sample.began, sample.time, None);
        self.may_be_deleted &= sample.is_deleted;
        self.size = Some(sample.file_size);
        self.readahead_pages = sample.readahead_bytes / page_size;
        self.sample_outcome = Some(Ok(()));
        if sample.in_memory_only {
            self.kind = RegionKind::Shm;
        }
        false
    }

    /// What the memory curve needs of it.
    pub fn view(&self, page_size: u64) -> FileView<'_> {
        FileView {
            id: self.id,
            path: if self.may_be_deleted { unmarked(&self.path) } else { &self.path },
            pages: self.size.map_or(u64::MAX, |size| size.div_ceil(page_size)).min(u32::MAX.into()),
            readahead_pages: self.readahead_pages,
            is_hidden: self.hidden.is_some(),
            sampled_from: self.sampled_from,
            known: &self.known,
            resident: &self.resident,
            pages_at_start: self.pages_at_start,
        }
    }

    /// At most how many of `pages` were absent at some moment from `time` on.
    pub fn absent_since(&self, time: Nanos, pages: &Spans) -> u64 {
        let arrived = if self.arrivals.1 >= time { self.arrivals.0 } else { 0 };
        pages.total() - count(&self.resident, pages).saturating_sub(arrived)
    }

    /// Has the next sample checked for the page that a miss has loaded.
    pub fn note_miss(&mut self, PageMiss { page, time, is_random, .. }: PageMiss, kind: MissKind) {
        let turnover = self.turnover.get_or_insert_default();
        let is_known = self.resident.contains(page) || turnover.expects(page);
        // A miss can be reported after the sample that found its page.
        let is_late = time <= self.sampled_at;
        match kind {
            MissKind::Cached => {}
            _ if !is_known => turnover.add_miss(page, time, false, is_random),
            _ if is_late => turnover.add_misses(1, is_random),
            MissKind::Repeat => turnover.add_miss(page, time, true, is_random),
            _ => {}
        }
    }

    /// Takes the state of `pages`. Others keep theirs: another mapping's baseline may be among them.
    fn update(&mut self, pages: &Spans, resident: Pages, is_baseline: bool) {
        let arrived = &resident - &self.resident;
        let loaded = restricted(&arrived, &self.known);
        let evicted = restricted(&(&self.resident - &resident), pages);
        let unexplained = if is_baseline { Pages::new() } else { &arrived - &loaded };
        self.resident -= &evicted;
        self.history.pages_left(&evicted);
        if self.resident.is_empty() {
            // A copy has no spare capacity, which counts with tens of thousands of files.
            self.resident = resident.clone();
        } else {
            self.resident |= resident;
        }
        self.known.extend(pages.iter());
        if !(loaded.is_empty() && evicted.is_empty() && unexplained.is_empty()) {
            let changes = self.changes.get_or_insert_default();
            let (new, doubtful) = (loaded.difference_len(&changes.loaded), unexplained.len());
            self.turnover.get_or_insert_default().add_seen(new, doubtful, !evicted.is_empty());
            self.pages_come += loaded.len();
            changes.loaded |= loaded;
            changes.evicted |= evicted;
            changes.unexplained |= unexplained;
        }
    }

    pub fn take_baseline(&mut self, time: Nanos, runs: &[Baseline]) {
        self.history.before_change(&self.resident, time);
        if self.regions == 0 {
            // What happened while no recorded process mapped it is not theirs.
            (self.known, self.resident) = <_>::default();
        }
        let mut pages: Spans = runs.iter().map(|run| run.pages.clone()).collect();
        if time < self.sampled_at {
            pages = pages.iter().flat_map(|span| self.known.gaps(span)).collect();
        }
        let mut resident = Pages::new();
        for run in runs {
            add_run(&mut resident, &run.pages, run.resident);
        }
        self.update(&pages, restricted(&resident, &pages), true);
    }
}

pub(super) fn unmarked(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

/// Files that nearly every program maps without asking for them.
fn is_part_of_libc(path: &[u8]) -> bool {
    path == b"/etc/ld.so.cache"
        || path.starts_with(b"/usr/lib/locale/")
        || path.ends_with(b"/gconv-modules.cache")
}

/// The members of `pages` that lie in `spans`.
pub(super) fn restricted(pages: &Pages, spans: &Spans) -> Pages {
    let mut part = pages.clone();
    if !part.is_empty() {
        for gap in spans.gaps(0..u32::MAX.into()) {
            part.remove_range(page_range(&gap));
        }
    }
    part
}

/// How many members of `pages` lie in `spans`.
pub(super) fn count(pages: &Pages, spans: &Spans) -> u64 {
    spans.iter().map(|span| pages.range_cardinality(page_range(&span))).sum()
}
