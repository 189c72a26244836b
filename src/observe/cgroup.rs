//! A process's memory cgroup and those above it, in either version of cgroups.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::procfs::{numbers, read_whole};

pub(super) const MOUNT: &str = "/sys/fs/cgroup";

/// Version 1 spells "no limit" as a number near 2⁶³.
const NO_LIMIT: u64 = 1 << 62;

/// Where a cgroup keeps one of its limits, and its count of the times that it was reached.
struct LimitFiles {
    limit: &'static str,
    hits: &'static str,
    label: &'static str,
}

/// `memory.events` also counts the hits of the cgroups below.
const VERSION_2: [LimitFiles; 2] = [
    LimitFiles { limit: "memory.max", hits: "memory.events.local", label: "max " },
    LimitFiles { limit: "memory.high", hits: "memory.events.local", label: "high " },
];
const VERSION_1: [LimitFiles; 2] = [
    LimitFiles { limit: "memory.limit_in_bytes", hits: "memory.failcnt", label: "" },
    LimitFiles { limit: "memory.memsw.limit_in_bytes", hits: "memory.memsw.failcnt", label: "" },
];

pub(super) struct CgroupLimit {
    /// From the root, such as `/system.slice/db.service/memory.max`.
    pub file: PathBuf,
    pub bytes: u64,
    pub hits: Option<u64>,
}

pub(super) struct MemoryCgroup {
    mount: PathBuf,
    /// Below the mount.
    path: PathBuf,
    is_version_1: bool,
}

impl MemoryCgroup {
    /// `cgroups` is the text of `/proc/PID/cgroup`. `None` if the cgroup is out of sight.
    pub fn of(cgroups: &[u8], mount: &Path) -> Option<Self> {
        let path_for = |controller: &[u8]| {
            cgroups.split(|byte| *byte == b'\n').find_map(|line| {
                let mut fields = line.splitn(3, |byte| *byte == b':').skip(1);
                let mut controllers = fields.next()?.split(|byte| *byte == b',');
                controllers.any(|name| name == controller).then(|| fields.next())?
            })
        };
        let (mount, path, is_version_1) = match path_for(b"memory") {
            Some(path) => (mount.join("memory"), path, true),
            None => (mount.into(), path_for(b"")?, false),
        };
        let path = Path::new(OsStr::from_bytes(path)).strip_prefix("/").ok()?;
        // One outside of our cgroup namespace begins with `..`.
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        let is_mounted = mount.join("cgroup.procs").exists();
        (is_inside && is_mounted).then(|| Self { mount, path: path.into(), is_version_1 })
    }

    fn read(&self, group: &Path, name: &str) -> Option<Vec<u8>> {
        read_whole(&self.mount.join(group).join(name)).ok()
    }

    fn number(&self, group: &Path, name: &str, label: &str) -> Option<u64> {
        numbers(&self.read(group, name)?, label).first().copied()
    }

    /// Its own and its parents', the nearest first.
    pub fn limits(&self) -> Vec<CgroupLimit> {
        let mut limits = Vec::new();
        for group in self.path.ancestors() {
            for files in if self.is_version_1 { &VERSION_1 } else { &VERSION_2 } {
                if let Some(bytes @ ..NO_LIMIT) = self.number(group, files.limit, "") {
                    let hits = self.number(group, files.hits, files.label);
                    let file = Path::new("/").join(group).join(files.limit);
                    limits.push(CgroupLimit { file, bytes, hits });
                }
            }
        }
        limits
    }

    /// The nearest cgroup whose memory is accounted, its bytes in use, and its `memory.stat`. `None`
    /// for the root of version 2, which has the host's figures.
    pub fn accounts(&self) -> Option<(&Path, u64, Vec<u8>)> {
        let usage = if self.is_version_1 { "memory.usage_in_bytes" } else { "memory.current" };
        self.path.ancestors().find_map(|group| {
            Some((group, self.number(group, usage, "")?, self.read(group, "memory.stat")?))
        })
    }
}
