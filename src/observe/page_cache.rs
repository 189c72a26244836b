//! Whether anything has entered or left the host's page cache, by `/proc/vmstat`.
//!
//! The kernel tells a file's residency only by walking its pages, which for an idle program is nearly
//! all that recording costs. While these counters stand still, another walk would find the same.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::procfs::numbers;

/// Reads, misses and reclaim are counted at once. So is a change of `nr_file_pages` that is larger than
/// a CPU may hold back, which is 125 pages at most. A smaller one takes up to a second to show.
const COUNTERS: [&str; 5] =
    ["nr_file_pages ", "nr_dirtied ", "pgpgin ", "pgmajfault ", "pgsteal_file "];

/// Two that are equal say that the page cache has not changed between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CacheState([u64; COUNTERS.len()]);

pub(super) struct PageCache {
    vmstat: Option<File>,
}

impl PageCache {
    pub fn new() -> Self {
        Self { vmstat: File::open("/proc/vmstat").ok() }
    }

    /// `None` where the kernel does not tell.
    pub fn state(&self) -> Option<CacheState> {
        let mut buffer = [0; 4096];
        // The kernel formats a page at a time, and the counters are in the first.
        let length = self.vmstat.as_ref()?.read_at(&mut buffer, 0).ok()?;
        let mut counters = [0; COUNTERS.len()];
        for (counter, name) in counters.iter_mut().zip(COUNTERS) {
            *counter = *numbers(&buffer[..length], name).first()?;
        }
        // A kernel that is only imitated may show zeros.
        (counters[0] > 0).then_some(CacheState(counters))
    }
}
