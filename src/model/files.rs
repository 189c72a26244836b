//! The files that are mapped, or were a moment ago.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{MappedFile, PageChanges};
use super::labels::LabelTable;
use super::memory::{CurveMiss, CurveRecorder};
use super::repeats::PageMiss;
use crate::types::{Baseline, FileId, FileKey, MissKind, Nanos, Note, Pid, SECOND, Text};

/// The hooks may skip the baseline of a range that they have probed within a second, so an unmapped
/// file's pages are remembered for longer than that.
const REMEMBERED_FOR: Nanos = 2 * SECOND;

const MAX_WITH_ONE_INODE: usize = 64;

#[derive(Debug, Default)]
pub(super) struct MappedFiles {
    // Boxed, so that the table's spare slots stay small.
    files: FxHashMap<FileKey, Box<MappedFile>>,
    /// Those that were borrowed to be changed in this interval, and those that nobody maps.
    active: FxHashSet<FileKey>,
    by_inode: BTreeSet<(u64, FileKey)>,
    /// Baselines whose mapping is about to be made, with the time at which they came.
    baselines: BTreeMap<(Pid, u64), (Nanos, Vec<Baseline>)>,
    /// Devices that `stat` and the kernel's records agree on. An inode number names one file there.
    plain_devices: FxHashSet<u64>,
    last_key: u64,
    pub labels: Option<LabelTable>,
    curve: Option<Box<CurveRecorder>>,
}

impl MappedFiles {
    pub fn new(labels: Option<LabelTable>, curve: Option<Box<CurveRecorder>>) -> Self {
        Self { labels, curve, ..Self::default() }
    }

    /// Tells the file, and the memory curve.
    pub fn note_miss(&mut self, miss: PageMiss, kind: MissKind) {
        self[miss.file].note_miss(miss, kind);
        let Some(curve) = &mut self.curve else { return };
        let (PageMiss { file, time, page, is_random, .. }, page_size) = (miss, curve.page_size());
        if kind == MissKind::Cached && miss.is_writable {
            return curve.add_warm_write(file, &self.files[&file].view(page_size));
        }
        let miss = CurveMiss { file, time, page, is_random, is_repeat: kind == MissKind::Repeat };
        curve.add_miss(miss, &|key| Some(self.files.get(&key)?.view(page_size)));
    }

    /// Tells the memory curve how many pages a sample has seen come.
    pub fn note_arrivals(&mut self, key: FileKey, pages: u64) {
        if let Some(curve) = &mut self.curve {
            curve.add_arrivals(key, &self.files[&key].view(curve.page_size()), pages);
        }
    }

    pub fn has_long_curve_work(&self, now: Nanos) -> bool {
        self.curve.as_ref().is_some_and(|curve| curve.has_long_work(now))
    }

    pub fn take_curve_notes(&mut self, now: Nanos, is_last: bool) -> Vec<Note> {
        let Some(curve) = &mut self.curve else { return Vec::new() };
        let page_size = curve.page_size();
        curve.take_notes(&|key| Some(self.files.get(&key)?.view(page_size)), now, is_last)
    }

    /// The newest files that have this inode number. A program that makes and deletes files can have
    /// thousands.
    fn with_inode(&self, inode: u64) -> impl Iterator<Item = FileKey> {
        let all = self.by_inode.range((inode, FileKey(0))..=(inode, FileKey(u64::MAX)));
        all.rev().take(MAX_WITH_ONE_INODE).map(|(_, key)| *key)
    }

    pub fn find(&self, id: &FileId, path: &Text) -> Option<FileKey> {
        let device_tells = !id.has_virtual_device() || self.plain_devices.contains(&id.device);
        self.with_inode(id.inode).find(|key| self[*key].is(id, path, device_tells))
    }

    /// Takes note of the device that `stat` gives a file.
    pub fn note_device(&mut self, key: FileKey, device: u64) {
        let Some(file) = self.get_mut(key) else { return };
        file.own_device = Some(device);
        if file.id.device == device {
            self.plain_devices.insert(device);
        }
    }

    /// A file's changes, less those that its rows under another name have had or will have.
    pub fn unclaimed_changes(&self, key: FileKey) -> PageChanges {
        let file = &self[key];
        let Some(mut own) = file.changes.as_deref().cloned() else { return PageChanges::default() };
        for other_key in self.with_inode(file.id.inode).filter(|other| *other != key) {
            let other = &self[other_key];
            let is_same = file.id.has_virtual_device()
                && file.own_device.is_some()
                && other.own_device == file.own_device;
            if !is_same || other.regions == 0 {
                continue;
            }
            let theirs = other.changes.as_deref().cloned().unwrap_or_default();
            own.loaded -= &other.resident - &theirs.loaded;
            if other_key < key {
                own.loaded -= theirs.loaded;
                own.evicted -= theirs.evicted;
            }
        }
        own
    }

    /// The file of which `pid` has mapped `pages` at `time`.
    pub fn mapped(
        &mut self,
        pid: Pid,
        id: &FileId,
        path: &Text,
        pages: Range<u64>,
        time: Nanos,
    ) -> FileKey {
        let known = self.find(id, path);
        let key = known.unwrap_or_else(|| self.add(id, path));
        if known.is_none()
            && !self.baselines.contains_key(&(pid, id.inode))
            && let Some(inode) = self.inode_of_original(pid, pages, time)
        {
            self[key].hook_inode = inode;
        }
        let baselines = self.baselines.remove(&(pid, self[key].hook_inode));
        let file = &mut self[key];
        // An interval can end before the loader maps a library's code. Only the hooks take baselines.
        file.is_background |= known.is_none() && baselines.is_none() && is_named_like_library(path);
        file.id.generation = file.id.generation.max(id.generation);
        if let Some((time, runs)) = baselines {
            file.take_baseline(time, &runs);
        }
        key
    }

    /// For a file that overlayfs has copied up, older kernels name another inode than the hook did.
    /// The baseline of just these pages from a moment ago is its own then.
    fn inode_of_original(&self, pid: Pid, pages: Range<u64>, time: Nanos) -> Option<u64> {
        let fits = |(came, runs): &(Nanos, Vec<Baseline>)| {
            let covered = runs
                .first()
                .zip(runs.last())
                .map(|(first, last)| first.pages.start..last.pages.end);
            covered.as_ref() == Some(&pages) && time < came + SECOND
        };
        let fitting = self.baselines.range((pid, 0)..=(pid, u64::MAX)).filter(|(_, one)| fits(one));
        fitting.max_by_key(|(_, (came, _))| *came).map(|((_, inode), _)| *inode)
    }

    pub fn add(&mut self, id: &FileId, path: &Text) -> FileKey {
        let file = MappedFile::new(id, path, self.labels.as_mut());
        self.last_key += 1;
        let key = FileKey(self.last_key);
        self.files.insert(key, Box::new(file));
        self.active.insert(key);
        self.by_inode.insert((id.inode, key));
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

    pub fn get(&self, key: FileKey) -> Option<&MappedFile> {
        self.files.get(&key).map(|file| &**file)
    }

    pub fn get_mut(&mut self, key: FileKey) -> Option<&mut MappedFile> {
        let file = self.files.get_mut(&key)?;
        self.active.insert(key);
        Some(file)
    }

    /// All to which something may have happened in this interval, in order.
    pub fn active(&self) -> Vec<FileKey> {
        let mut keys = Vec::from_iter(self.active.iter().copied());
        keys.sort_unstable();
        keys
    }

    /// Ends the interval. Returns the files that the sampler is to let go of.
    pub fn roll_over(&mut self, now: Nanos) -> Vec<FileKey> {
        // The hooks report a mapping only once `mmap` returns, and `MAP_POPULATE` can take minutes.
        self.baselines.retain(|_, (came, _)| now < *came + 600 * SECOND);
        let is_crowded = self.files.len() > 10_000;
        let mut released = Vec::new();
        for key in std::mem::take(&mut self.active) {
            let Some(file) = self.files.get_mut(&key) else { continue };
            file.changes = None;
            if let Some(hidden) = &mut file.hidden {
                hidden.roll_over();
            }
            file.has_unsampled_region &= file.sample_outcome.take().is_none();
            if file.regions > 0 {
                file.last_used = Nanos::MAX;
                if !file.extent.is_current && file.sampled_in_round.is_some() {
                    self.active.insert(key);
                }
                continue;
            }
            if std::mem::take(&mut file.is_watched) {
                released.push(key);
            }
            file.turnover = None;
            file.last_used = file.last_used.min(now);
            if !is_crowded && now < file.last_used + REMEMBERED_FOR {
                self.active.insert(key);
            } else {
                self.by_inode.remove(&(file.id.inode, key));
                self.files.remove(&key);
            }
        }
        released
    }
}

/// A file stays in the table while any region refers to it.
impl std::ops::Index<FileKey> for MappedFiles {
    type Output = MappedFile;

    fn index(&self, key: FileKey) -> &MappedFile {
        &self.files[&key]
    }
}

impl std::ops::IndexMut<FileKey> for MappedFiles {
    fn index_mut(&mut self, key: FileKey) -> &mut MappedFile {
        self.get_mut(key).expect("a region's file is in the table")
    }
}

pub(super) fn is_named_like_library(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let mut parts =
        name.rsplit(|byte| *byte == b'.').skip_while(|part| part.iter().all(u8::is_ascii_digit));
    parts.next() == Some(b"so") && parts.next().is_some()
}
