//! Whether anything has been read into or has left the host's page cache, by `/proc/vmstat`.
//!
//! The kernel tells a file's residency only by walking its pages, which for an idle program is nearly
//! all that recording costs. While these counters stand still, another walk of a file that was not
//! written would find the same.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::procfs::numbers;

/// Two that are equal say that between them no page has been read into the cache, and none has left it.
///
/// Reads, misses and reclaim are counted at once. So is a loss of more pages than a CPU may hold back
/// from the count, which is 125 at most. A smaller one takes up to a second to show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CacheState {
    /// The cache's size, less all pages that were ever made dirty. Appending to a file, as the log's
    /// writer does, raises both alike.
    size_less_written: u64,
    kilobytes_read: u64,
    misses: u64,
    reclaimed: u64,
}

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
        let counter = |name| numbers::<u64>(&buffer[..length], name).first().copied();
        // A kernel that is only imitated may show zeros.
        let size = counter("nr_file_pages ").filter(|pages| *pages > 0)?;
        Some(CacheState {
            size_less_written: size.wrapping_sub(counter("nr_dirtied ")?),
            kilobytes_read: counter("pgpgin ")?,
            misses: counter("pgmajfault ")?,
            reclaimed: counter("pgsteal_file ")?,
        })
    }
}
