//! `/proc/PID/maps`: the mappings that no record has told us of, and those that have gone unseen.

use std::io;

use super::procfs::Procfs;
use crate::sys::clock;
use crate::sys::maps::read;
use crate::types::{Pid, Scan};

/// It may wait for the process's address-space lock, and so for a disk.
pub(crate) fn scan(procfs: Procfs, pid: Pid) -> io::Result<Scan> {
    let began = clock::now();
    let mut mappings = read(&procfs.path(pid, "maps"))?;
    // Once the main thread has ended, only the other threads' folders show the address space.
    if mappings.is_empty()
        && let Some((_, thread)) = procfs.threads(pid).last()
    {
        mappings = read(&procfs.path(pid, &format!("task/{thread}/maps")))?;
    }
    Ok(Scan { began, mappings: mappings.into_iter().map(|line| line.mapping).collect() })
}
