//! How much memory the page cache could take without pushing anything else out.

use super::cgroup::{MOUNT, MemoryCgroup};
use super::procfs::host_memory;

/// The host's available memory, or the tightest limit of this process's cgroups if that is less.
pub(crate) fn bytes() -> Option<u64> {
    let available = host_memory("MemAvailable:")?;
    let cgroups = std::fs::read("/proc/self/cgroup").unwrap_or_default();
    let limits = MemoryCgroup::of(&cgroups, MOUNT.as_ref()).map(|cgroup| cgroup.limits());
    Some(limits.unwrap_or_default().iter().map(|limit| limit.bytes).fold(available, u64::min))
}
