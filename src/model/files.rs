//! The files that are mapped, or were a moment ago.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::file::MappedFile;
use super::labels::LabelTable;
use crate::types::{Baseline, FileId, FileKey, Nanos, Pid, SECOND, Text};

/// The hooks may skip the baseline of a range that they have probed within a second, so an unmapped
/// file's pages are remembered for longer than that.
const REMEMBERED_FOR: Nanos = 2 * SECOND;

#[derive(Debug, Default)]
pub(super) struct MappedFiles {
    // Boxed, so that the table's spare slots stay small.
    files: FxHashMap<FileKey, Box<MappedFile>>,
    by_inode: BTreeSet<(u64, FileKey)>,
    /// Baselines whose mapping is about to be made, with the time at which they came.
    baselines: BTreeMap<(Pid, u64), (Nanos, Vec<Baseline>)>,
    last_key: u64,
    pub labels: Option<LabelTable>,
}

impl MappedFiles {
    pub fn new(labels: Option<LabelTable>) -> Self {
        Self { labels, ..Self::default() }
    }

    pub fn find(&self, id: &FileId, path: &Text) -> Option<FileKey> {
        let same_inode =
            self.by_inode.range((id.inode, FileKey(0))..=(id.inode, FileKey(u64::MAX)));
        same_inode.rev().map(|(_, key)| *key).find(|key| self[*key].is(id, path))
    }

    /// The older entries that samples have shown to be this same file, under another name.
    pub fn other_names(&self, key: FileKey) -> impl Iterator<Item = &MappedFile> {
        let MappedFile { id, own_device, .. } = self[key];
        let older = self.by_inode.range((id.inode, FileKey(0))..(id.inode, key));
        older.map(|(_, key)| &self[*key]).filter(move |other| {
            id.has_virtual_device() && own_device.is_some() && other.own_device == own_device
        })
    }

    /// The file of which `pid` has just mapped `pages`.
    pub fn mapped(&mut self, pid: Pid, id: &FileId, path: &Text, pages: Range<u64>) -> FileKey {
        let known = self.find(id, path);
        let key = known.unwrap_or_else(|| self.add(id, path));
        let mut baselines = self.baselines.remove(&(pid, id.inode));
        if baselines.is_none() && known.is_none() {
            baselines = self.take_baselines_of_copy(pid, pages);
        }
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
    /// The newest baseline of just these pages is its own then.
    fn take_baselines_of_copy(
        &mut self,
        pid: Pid,
        pages: Range<u64>,
    ) -> Option<(Nanos, Vec<Baseline>)> {
        let covers = |runs: &[Baseline]| {
            runs.first().zip(runs.last()).map(|(first, last)| first.pages.start..last.pages.end)
                == Some(pages.clone())
        };
        let fitting =
            self.baselines.range((pid, 0)..=(pid, u64::MAX)).filter(|(_, (_, runs))| covers(runs));
        let (&key, _) = fitting.max_by_key(|(_, (came, _))| *came)?;
        self.baselines.remove(&key)
    }

    fn add(&mut self, id: &FileId, path: &Text) -> FileKey {
        let file = MappedFile::new(id, path, self.labels.as_mut());
        self.last_key += 1;
        let key = FileKey(self.last_key);
        self.files.insert(key, Box::new(file));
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

    pub fn get_mut(&mut self, key: FileKey) -> Option<&mut MappedFile> {
        self.files.get_mut(&key).map(|file| &mut **file)
    }

    /// Ends the interval. Returns the files that the sampler is to let go of.
    pub fn roll_over(&mut self, now: Nanos) -> Vec<FileKey> {
        // The hooks report a mapping only once `mmap` returns, and `MAP_POPULATE` can take minutes.
        self.baselines.retain(|_, (came, _)| now < *came + 600 * SECOND);
        let is_crowded = self.files.len() > 10_000;
        let mut released = Vec::new();
        self.files.retain(|&key, file| {
            file.changes = None;
            file.intervals_unsampled +=
                u32::from(file.sample_outcome.take().is_none() && file.is_watched);
            if file.regions > 0 {
                file.last_used = Nanos::MAX;
                return true;
            }
            if std::mem::take(&mut file.is_watched) {
                released.push(key);
            }
            file.last_used = file.last_used.min(now);
            let is_kept = !is_crowded && now < file.last_used + REMEMBERED_FOR;
            if !is_kept {
                self.by_inode.remove(&(file.id.inode, key));
            }
            is_kept
        });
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

fn is_named_like_library(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let mut parts =
        name.rsplit(|byte| *byte == b'.').skip_while(|part| part.iter().all(u8::is_ascii_digit));
    parts.next() == Some(b"so") && parts.next().is_some()
}
