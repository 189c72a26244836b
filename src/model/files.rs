//! The files that are mapped, and which of their pages are in memory.
//!
//! Residency belongs to the file, not the mapping, so it is kept once however many processes map it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::labels::{LabelBook, LabelMap};
use super::repeats::History;
use super::touches::Usage;
use crate::types::{
    Baseline, FileId, FileKey, Kind, Nanos, Pages, Pid, Residency, SECOND, Spans, Text, Unseen,
    add_run, page_range,
};

/// The shim may skip the baseline of a range that it has probed within a second, so an unmapped
/// file's pages are remembered for longer than that.
const REMEMBERED_FOR: Nanos = 2 * SECOND;

/// How a file's pages changed in this interval.
#[derive(Clone, Debug, Default)]
pub(super) struct Changes {
    pub loaded: Pages,
    pub evicted: Pages,
    /// Found resident with no earlier sample, so it is unknown whether they were loaded.
    pub unexplained: Pages,
}

#[derive(Debug)]
pub(super) struct File {
    pub id: FileId,
    pub path: Text,
    pub kind: Kind,
    pub labels: Option<Arc<LabelMap>>,
    /// Code, a device or the like: it gets no row until it misses.
    pub is_background: bool,
    /// It was mapped before recording began, so a sample taken at once is its baseline.
    pub is_preexisting: bool,
    /// The sampler has been told of it, and may hold it open.
    pub is_watched: bool,
    pub regions: u32,
    last_used: Nanos,
    pub size: Option<u64>,
    sampled_at: Nanos,
    may_be_deleted: bool,
    /// The pages whose state `resident` gives.
    pub known: Spans,
    pub resident: Pages,
    pub history: History,
    pub usage: Option<Box<Usage>>,
    pub changes: Option<Box<Changes>>,
    /// The outcome of this interval's sample, if the sampler has reached the file.
    pub visit: Option<Result<(), Unseen>>,
    pub intervals_unvisited: u32,
    has_warned: bool,
}

impl File {
    fn is(&self, id: &FileId, path: &Text) -> bool {
        // On overlayfs and btrfs, the kernel's interfaces disagree about the device.
        (self.id.device == id.device || self.path == *path)
            && (self.id.generation == id.generation
                || self.id.generation == 0
                || id.generation == 0)
    }

    /// One of its paths as the log gives it. The kernel adds a mark to that of a deleted file.
    pub fn shown_path(&self, path: &Text) -> Text {
        let is_marked = self.may_be_deleted || *path != self.path;
        match path.strip_suffix(b" (deleted)").filter(|_| is_marked) {
            Some(b"/dev/zero") => Text::from(b"[anon]".as_slice()),
            Some(unmarked) => unmarked.into(),
            None => path.clone(),
        }
    }

    /// Returns whether this failure is news. All events before `applied` have been taken.
    pub fn take_sample(&mut self, sample: Result<Residency, Unseen>, applied: Nanos) -> bool {
        self.intervals_unvisited = 0;
        let sample = match sample {
            Ok(sample) => sample,
            Err(why) => {
                self.visit = Some(Err(why));
                self.is_background |= why == Unseen::NotRegular;
                return !self.is_background && !std::mem::replace(&mut self.has_warned, true);
            }
        };
        let is_baseline = self.is_preexisting && self.size.is_none();
        if sample.resident != self.resident {
            self.history.before_change(&self.resident, applied);
            if !is_baseline && !sample.resident.is_subset(&self.resident) {
                self.history.pages_arrived(sample.time);
            }
        }
        self.update(&sample.pages, sample.resident, is_baseline);
        self.sampled_at = sample.time;
        self.may_be_deleted &= sample.is_deleted;
        self.size = Some(sample.file_size);
        self.visit = Some(Ok(()));
        if sample.in_memory_only {
            self.kind = Kind::Shm;
        }
        false
    }

    /// Takes the state of `pages`. Others keep theirs: another mapping's baseline may be among them.
    fn update(&mut self, pages: &Spans, resident: Pages, is_baseline: bool) {
        let arrived = &resident - &self.resident;
        let loaded = restricted(&arrived, &self.known);
        let evicted = restricted(&(&self.resident - &resident), pages);
        let unexplained = if is_baseline { Pages::new() } else { &arrived - &loaded };
        self.resident -= &evicted;
        if self.resident.is_empty() {
            // A copy has no spare capacity, which counts with tens of thousands of files.
            self.resident = resident.clone();
        } else {
            self.resident |= resident;
        }
        self.known.extend(pages.iter());
        if !(loaded.is_empty() && evicted.is_empty() && unexplained.is_empty()) {
            let changes = self.changes.get_or_insert_default();
            changes.loaded |= loaded;
            changes.evicted |= evicted;
            changes.unexplained |= unexplained;
        }
    }

    fn take_baseline(&mut self, time: Nanos, runs: &[Baseline]) {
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
        runs.iter().for_each(|run| add_run(&mut resident, &run.pages, run.resident));
        self.update(&pages, restricted(&resident, &pages), true);
    }

    /// Forgets the state of pages that nobody maps any more, since it would go stale.
    pub fn keep_only(&mut self, pages: &Spans) {
        if !pages.covers(&self.known) {
            self.known = pages.iter().flat_map(|span| self.known.within(span)).collect();
            self.resident = restricted(&self.resident, &self.known);
        }
    }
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

#[derive(Debug, Default)]
pub(super) struct Files {
    // Boxed, so that the table's spare slots stay small.
    files: FxHashMap<FileKey, Box<File>>,
    by_inode: FxHashMap<u64, Vec<FileKey>>,
    /// Baselines whose mapping is about to be made, with the time at which they came.
    baselines: FxHashMap<(Pid, u64), (Nanos, Vec<Baseline>)>,
    last_key: u64,
    pub labels: Option<LabelBook>,
}

impl Files {
    pub fn find(&self, id: &FileId, path: &Text) -> Option<FileKey> {
        self.by_inode.get(&id.inode)?.iter().rev().copied().find(|key| self[*key].is(id, path))
    }

    /// The file that `pid` has just mapped.
    pub fn mapped(&mut self, pid: Pid, id: &FileId, path: &Text) -> FileKey {
        let key = self.find(id, path).unwrap_or_else(|| self.add(id, path));
        let baselines = self.baselines.remove(&(pid, id.inode));
        let file = &mut self[key];
        file.id.generation = file.id.generation.max(id.generation);
        if let Some((time, runs)) = baselines {
            file.take_baseline(time, &runs);
        }
        key
    }

    fn add(&mut self, id: &FileId, path: &Text) -> FileKey {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|p| path.starts_with(p.as_bytes()));
        let is_shared_anonymous = starts(&["/dev/zero", "/anon_hugepage", "/memfd:faultmap"]);
        let is_shm = is_shared_anonymous || starts(&["/dev/shm/", "/memfd:", "/SYSV"]);
        let unmarked = path.strip_suffix(b" (deleted)").unwrap_or(path);
        let file = File {
            labels: self.labels.as_mut().and_then(|book| book.map_for(unmarked)),
            id: *id,
            path: path.clone(),
            kind: if is_shm { Kind::Shm } else { Kind::File },
            is_background: is_shared_anonymous
                || (!is_shm && starts(&["/dev/", "/[aio]"]))
                || is_part_of_libc(path)
                || !starts(&["/"]),
            is_preexisting: false,
            is_watched: false,
            regions: 0,
            last_used: Nanos::MAX,
            size: None,
            sampled_at: 0,
            may_be_deleted: true,
            known: Spans::default(),
            resident: Pages::new(),
            history: History::default(),
            usage: None,
            changes: None,
            visit: None,
            intervals_unvisited: 0,
            has_warned: false,
        };
        self.last_key += 1;
        let key = FileKey(self.last_key);
        self.files.insert(key, Box::new(file));
        self.by_inode.entry(id.inode).or_insert_with(|| Vec::with_capacity(1)).push(key);
        key
    }

    pub fn expect_mapping(&mut self, pid: Pid, time: Nanos, baseline: Baseline) {
        let (came, baselines) = self.baselines.entry((pid, baseline.inode)).or_default();
        if time != *came {
            // The runs of one baseline share a time. Others are left from an `mmap` that failed.
            baselines.clear();
        }
        *came = time;
        baselines.push(baseline);
    }

    pub fn get_mut(&mut self, key: FileKey) -> Option<&mut File> {
        self.files.get_mut(&key).map(|file| &mut **file)
    }

    /// Ends the interval. Returns the files that the sampler is to let go of.
    pub fn roll_over(&mut self, now: Nanos) -> Vec<FileKey> {
        // The shim reports a mapping only once `mmap` returns, and `MAP_POPULATE` can take minutes.
        self.baselines.retain(|_, (came, _)| now < *came + 600 * SECOND);
        let is_crowded = self.files.len() > 10_000;
        let mut released = Vec::new();
        self.files.retain(|&key, file| {
            file.changes = None;
            file.intervals_unvisited += u32::from(file.visit.take().is_none() && file.is_watched);
            if file.regions > 0 {
                file.last_used = Nanos::MAX;
                return true;
            }
            if std::mem::take(&mut file.is_watched) {
                released.push(key);
            }
            file.last_used = file.last_used.min(now);
            let is_kept = !is_crowded && now < file.last_used + REMEMBERED_FOR;
            if !is_kept && let Some(keys) = self.by_inode.get_mut(&file.id.inode) {
                keys.retain(|other| *other != key);
                if keys.is_empty() {
                    self.by_inode.remove(&file.id.inode);
                }
            }
            is_kept
        });
        released
    }
}

/// A file stays in the table while any region refers to it.
impl std::ops::Index<FileKey> for Files {
    type Output = File;

    fn index(&self, key: FileKey) -> &File {
        &self.files[&key]
    }
}

impl std::ops::IndexMut<FileKey> for Files {
    fn index_mut(&mut self, key: FileKey) -> &mut File {
        self.get_mut(key).expect("a region's file is in the table")
    }
}
