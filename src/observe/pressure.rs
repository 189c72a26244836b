//! Why pages leave memory: the limits, reclaim and refaults of the program's cgroup and of the host.

use std::cmp::Reverse;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::cgroup::{MOUNT, MemoryCgroup};
use super::procfs::{Procfs, host_memory, numbers, read_whole};
use crate::sys::memory::page_size;
use crate::types::{Measure, Pid, Pressure};

/// Bounds the memory for a program that goes through ever new cgroups.
const MAX_COUNTERS: usize = 1024;

pub(super) struct PressureReader {
    procfs: Procfs,
    /// It stays known after its process has ended.
    cgroup: Option<MemoryCgroup>,
    counters: KernelCounters,
}

impl PressureReader {
    pub fn new(procfs: Procfs) -> Self {
        Self { procfs, cgroup: None, counters: KernelCounters::default() }
    }

    /// For the cgroup that this process is in now.
    pub fn read(&mut self, pid: Pid) -> Pressure {
        // Version 1 shows a process that has begun to exit, and so has no memory, in the root cgroup.
        if let Ok(cgroups) = self.procfs.read(pid, "cgroup")
            && self.procfs.resident_bytes(pid) > Some(0)
        {
            self.cgroup = MemoryCgroup::of(&cgroups, MOUNT.as_ref());
        }
        let vmstat = read_whole("/proc/vmstat".as_ref()).unwrap_or_default();
        self.counters.pressure(self.cgroup.as_ref(), &vmstat, host_memory("MemTotal:"))
    }
}

/// The latest value of each counter, by its cgroup or its limit's file, and its name. The host's
/// have no path.
#[derive(Default)]
struct KernelCounters(FxHashMap<(Option<PathBuf>, &'static str), u64>);

impl KernelCounters {
    /// `None` at a counter's first reading.
    fn growth(&mut self, of: Option<&Path>, name: &'static str, now: Option<u64>) -> Option<u64> {
        let before = self.0.insert((of.map(Path::to_owned), name), now?)?;
        // It starts anew in a cgroup that was made again, as for a service's restart.
        now?.checked_sub(before)
    }

    fn bytes(&mut self, of: Option<&Path>, name: &'static str, pages: Option<u64>) -> Measure {
        self.growth(of, name, pages).map(|pages| pages.saturating_mul(page_size())).into()
    }

    fn pressure(
        &mut self,
        cgroup: Option<&MemoryCgroup>,
        vmstat: &[u8],
        host_bytes: Option<u64>,
    ) -> Pressure {
        if self.0.len() > MAX_COUNTERS {
            self.0.clear();
        }
        // The host's counters leave out what was reclaimed for a cgroup's limit.
        let stolen = counter(vmstat, "pgsteal_kswapd ").zip(counter(vmstat, "pgsteal_direct "));
        let mut pressure = Pressure {
            memory_limit: host_bytes.into(),
            host_reclaimed: self.bytes(None, "reclaimed", stolen.map(|(a, b)| a + b)),
            ..Pressure::default()
        };
        let Some(cgroup) = cgroup else { return pressure };
        self.add_limit(cgroup, &mut pressure);
        let accounts = cgroup.accounts();
        let (group, stat) = match &accounts {
            Some((group, used, stat)) => {
                // Proactive reclaim is on request, and no sign of a shortage.
                let proactive = counter(stat, "pgsteal_proactive ").unwrap_or(0);
                let stolen = counter(stat, "pgsteal ").map(|all| all.saturating_sub(proactive));
                pressure.reclaimed = self.bytes(Some(group), "reclaimed", stolen);
                pressure.memory_used = (*used).into();
                (Some(*group), stat.as_slice())
            }
            None => {
                pressure.reclaimed = pressure.host_reclaimed;
                (None, vmstat)
            }
        };
        // Before Linux 5.9 only files had refaults.
        let refaults =
            counter(stat, "workingset_refault_file ").or(counter(stat, "workingset_refault "));
        pressure.refaulted = self.bytes(group, "refaulted", refaults);
        // A cgroup has the second only since Linux 6.13, and that one leaves out zswap.
        let swapped_in = ["workingset_refault_anon ", "pswpin "]
            .map(|name| self.bytes(group, name, counter(stat, name)).get());
        pressure.swapped_in = swapped_in[0].max(swapped_in[1]).into();
        pressure
    }

    /// The limit that binds is the one that was reached most often, or else the tightest.
    fn add_limit(&mut self, cgroup: &MemoryCgroup, pressure: &mut Pressure) {
        let mut limits = Vec::new();
        for limit in cgroup.limits() {
            limits.push((self.growth(Some(&limit.file), "hits", limit.hits), limit));
        }
        pressure.limit_hits = limits.iter().map(|(hits, _)| *hits).sum::<Option<u64>>().into();
        let host_bytes = pressure.memory_limit.get().unwrap_or(u64::MAX);
        limits.retain(|(_, limit)| limit.bytes < host_bytes);
        limits.sort_by_key(|(hits, limit)| (Reverse(hits.unwrap_or(0)), limit.bytes));
        if let Some((_, limit)) = limits.first() {
            pressure.memory_limit = limit.bytes.into();
            pressure.limit_file = Some(limit.file.as_os_str().as_bytes().into());
        }
    }
}

fn counter(text: &[u8], name: &str) -> Option<u64> {
    numbers(text, name).first().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    const VMSTAT: &[u8] = b"pgsteal_kswapd 5\npgsteal_direct 2\nworkingset_refault_file 9\n";

    /// Two readings of a made-up hierarchy, before and after `changes` are written to it.
    fn second_reading(cgroups: &str, files: &[(&str, &str)], changes: &[(&str, &str)]) -> Pressure {
        let (mount, mut counters) = (tempfile::tempdir().unwrap(), KernelCounters::default());
        let [_, pressure] = [files, changes].map(|files| {
            for (file, text) in files {
                let path = mount.path().join(file);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text).unwrap();
            }
            let cgroup = MemoryCgroup::of(cgroups.as_bytes(), mount.path());
            counters.pressure(cgroup.as_ref(), VMSTAT, Some(5000))
        });
        pressure
    }

    fn limit(pressure: &Pressure) -> (Option<&str>, Option<u64>, Option<u64>) {
        let file = pressure.limit_file.as_deref().map(|file| str::from_utf8(file).unwrap());
        (file, pressure.memory_limit.get(), pressure.limit_hits.get())
    }

    #[test]
    fn the_limit_that_is_reached_binds_and_otherwise_the_tightest() {
        let files = [
            ("cgroup.procs", ""),
            ("a/memory.max", "max\n"),
            ("a/memory.high", "900\n"),
            ("a/memory.events.local", "high 3\nmax 0\n"),
            ("a/b/memory.max", "700\n"),
            ("a/b/memory.events.local", "high 0\nmax 8\n"),
            ("a/b/memory.current", "650\n"),
            ("a/b/memory.stat", "pgsteal 10\npgsteal_proactive 1\n"),
        ];
        let idle = second_reading("0::/a/b/c\n", &files, &[]);
        assert_eq!(limit(&idle), (Some("/a/b/memory.max"), Some(700), Some(0)));
        let changes = [
            ("a/memory.events.local", "high 7\nmax 0\n"),
            ("a/b/memory.stat", "pgsteal 30\npgsteal_proactive 6\n"),
        ];
        let short = second_reading("0::/a/b/c\n", &files, &changes);
        assert_eq!(limit(&short), (Some("/a/memory.high"), Some(900), Some(4)));
        assert_eq!(short.reclaimed.get(), Some(15 * page_size()));
        assert_eq!(short.memory_used.get(), Some(650));
    }

    #[test]
    fn version_1_has_limits_and_hits_but_no_reclaim_of_its_own() {
        let files = [
            ("memory/cgroup.procs", ""),
            ("memory/memory.limit_in_bytes", "900\n"),
            ("memory/memory.memsw.limit_in_bytes", "9223372036854771712\n"),
            ("memory/memory.failcnt", "2\n"),
            ("memory/memory.usage_in_bytes", "880\n"),
            ("memory/memory.stat", "cache 800\n"),
        ];
        let cgroups = "4:memory:/docker/x\n1:cpu:/a\n0::/a/b\n";
        let short = second_reading(cgroups, &files, &[("memory/memory.failcnt", "5\n")]);
        assert_eq!(limit(&short), (Some("/memory.limit_in_bytes"), Some(900), Some(3)));
        assert_eq!((short.reclaimed.get(), short.host_reclaimed.get()), (None, Some(0)));
    }

    #[test]
    fn a_cgroup_that_is_out_of_sight_is_not_said_to_have_no_hits() {
        let root = second_reading("0::/\n", &[("cgroup.procs", "")], &[]);
        assert_eq!(limit(&root), (None, Some(5000), Some(0)));
        let outside = second_reading("0::/../x\n", &[("cgroup.procs", "")], &[]);
        for hidden in [outside, second_reading("0::/x\n", &[], &[])] {
            assert_eq!(limit(&hidden), (None, Some(5000), None));
        }
    }
}
