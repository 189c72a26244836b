//! The cgroups that perf's samples name by number: their paths, their processes, and the kernel's own
//! count of their misses.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::cgroup::MOUNT;
use super::procfs::{numbered_entries, numbers, read_whole};
use crate::types::{Nanos, Pid, SECOND, Scope, Text};

/// The table is made anew once it has this many more than twice the cgroups that there were.
const SPARE_ENTRIES: usize = 1024;

/// The folder of the hierarchy that perf goes by, and whether that is of version 2.
pub(crate) fn perf_hierarchy() -> Option<(PathBuf, bool)> {
    let is_mounted = |folder: &PathBuf, file| folder.join(file).exists();
    let [own, unified, root] =
        ["perf_event", "unified", "."].map(|name| Path::new(MOUNT).join(name));
    if is_mounted(&own, "tasks") {
        return Some((own, false));
    }
    let folder = [unified, root].into_iter().find(|it| is_mounted(it, "cgroup.controllers"))?;
    Some((folder.canonicalize().ok()?, true))
}

pub(crate) struct KnownCgroup {
    pub path: Text,
    pub is_in_scope: bool,
}

pub(crate) struct CgroupTree {
    scope: Scope,
    mount: PathBuf,
    /// By number, which is the inode of its folder.
    known: FxHashMap<u64, KnownCgroup>,
    /// The table before. A sample can name a cgroup that has just been removed.
    earlier: FxHashMap<u64, KnownCgroup>,
    renew_at_size: usize,
    walked_at: Nanos,
    /// The scope's topmost cgroups, each with its `pgmajfault` as last read.
    tops: FxHashMap<u64, (PathBuf, u64)>,
    kernel_misses: Option<u64>,
}

impl CgroupTree {
    pub fn new(scope: Scope, mount: PathBuf, now: Nanos) -> Self {
        let (known, earlier, tops, kernel_misses) = <_>::default();
        let mut tree = Self {
            scope,
            mount,
            known,
            earlier,
            renew_at_size: 0,
            walked_at: 0,
            tops,
            kernel_misses,
        };
        tree.walk(now);
        // What they have counted so far is from before the recording.
        tree.kernel_misses = tree.read_kernel_misses().map(|_| 0);
        tree
    }

    fn folder(&self, path: &[u8]) -> PathBuf {
        self.mount.join(OsStr::from_bytes(path.strip_prefix(b"/").unwrap_or(path)))
    }

    fn walk(&mut self, now: Nanos) {
        let mut pending = vec![PathBuf::from("/")];
        while let Some(path) = pending.pop() {
            let folder = self.folder(path.as_os_str().as_bytes());
            let Ok(status) = folder.metadata() else { continue };
            self.insert(status.ino(), path.as_os_str().as_bytes().into());
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(path.join(entry.file_name()));
                }
            }
        }
        (self.walked_at, self.renew_at_size) = (now, 2 * self.known.len() + SPARE_ENTRIES);
    }

    fn insert(&mut self, id: u64, path: Text) {
        let depth = self.scope.depth_of(&path);
        if depth == Some(0) {
            let folder = self.folder(&path);
            self.tops.entry(id).or_insert((folder, 0));
        }
        self.known.insert(id, KnownCgroup { path, is_in_scope: depth.is_some() });
    }

    /// Takes perf's record of a new one.
    pub fn add(&mut self, id: u64, path: Text, now: Nanos) {
        if self.known.len() >= self.renew_at_size {
            self.earlier = std::mem::take(&mut self.known);
            self.walk(now);
        }
        self.insert(id, path);
    }

    /// `None` only if the record of its making was lost.
    pub fn get(&mut self, id: u64, now: Nanos) -> Option<&KnownCgroup> {
        let is_known = self.known.contains_key(&id) || self.earlier.contains_key(&id);
        if !is_known && now > self.walked_at + SECOND {
            self.walk(now);
        }
        self.known.get(&id).or(self.earlier.get(&id))
    }

    pub fn is_whole_host(&self) -> bool {
        self.scope == Scope::Host
    }

    /// Whether some cgroup of the scope was there at the latest reading.
    pub fn has_scope(&self) -> bool {
        !self.tops.is_empty()
    }

    /// All of the host's, since any may be moved into the scope. Those that are in it now come last.
    pub fn processes(&self) -> Vec<Pid> {
        let mut all = numbered_entries("/proc");
        if self.is_whole_host() {
            return all;
        }
        let mut pids = FxHashSet::default();
        for cgroup in self.known.values().filter(|cgroup| cgroup.is_in_scope) {
            let list = read_whole(&self.folder(&cgroup.path).join("cgroup.procs"));
            let list = String::from_utf8(list.unwrap_or_default()).unwrap_or_default();
            pids.extend(list.lines().filter_map(|line| line.parse::<Pid>().ok()));
        }
        all.sort_by_key(|pid| pids.contains(pid));
        all
    }

    /// The growth of `pgmajfault` in the scope. `None` while no memory controller counts it.
    pub fn read_kernel_misses(&mut self) -> Option<u64> {
        let is_whole_host = self.is_whole_host();
        // A restarted unit has a new cgroup under the old name.
        self.tops.retain(|id, (folder, _)| folder.metadata().is_ok_and(|it| it.ino() == *id));
        for (folder, before) in self.tops.values_mut() {
            let file =
                if is_whole_host { "/proc/vmstat".into() } else { folder.join("memory.stat") };
            let text = read_whole(&file).unwrap_or_default();
            if let Some(&now) = numbers::<u64>(&text, "pgmajfault ").first() {
                let growth = now.saturating_sub(std::mem::replace(before, now));
                *self.kernel_misses.get_or_insert(0) += growth;
            }
        }
        self.kernel_misses
    }

    /// All bytes that the host has read from storage. A cgroup has no such figure: its `io.stat`
    /// counts a byte once for each layer of devices.
    pub fn read_bytes(&self) -> Option<u64> {
        let vmstat = self.is_whole_host().then(|| read_whole("/proc/vmstat".as_ref()))?.ok()?;
        Some(numbers::<u64>(&vmstat, "pgpgin ").first()? << 10)
    }
}
