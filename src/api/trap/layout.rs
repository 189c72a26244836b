//! What kind of memory a trap is given, and which of its pages cannot fault.

use std::io;
use std::ops::Range;

use crate::observe::registry::journal::Journal;
use crate::sys::maps;
use crate::sys::pagemap::Pagemap;
use crate::sys::trap::forget_shared_pages;
use crate::types::Error;
use crate::types::Spans;
use crate::types::failed_to;

pub(super) fn refuse(addresses: &Range<u64>, why: impl Into<String>) -> Error {
    Error::Setting {
        name: "memory",
        value: format!("{:#x}..{:#x}", addresses.start, addresses.end),
        why: why.into(),
    }
}

pub(super) const WRONG_KIND: &str = "only private anonymous memory, or a shared mapping of shared \
    memory (memfd, tmpfs), can be trapped, and no hugetlb pages; for a file use --touches";

/// Whether the memory is shared. If not, it is private and anonymous.
pub(super) fn is_shared(addresses: &Range<u64>) -> Result<bool, Error> {
    let lines = maps::read("/proc/thread-self/maps").map_err(failed_to("read /proc"))?;
    let overlaps = |other: &Range<u64>| other.start < addresses.end && addresses.start < other.end;
    let mut kinds = lines
        .iter()
        .filter(|line| overlaps(&line.mapping.addresses))
        .map(|line| (line.is_shared, line.has_inode));
    let first = kinds.next().filter(|(is_shared, has_file)| *is_shared || !has_file);
    let (is_shared, _) = first.ok_or_else(|| refuse(addresses, WRONG_KIND))?;
    if kinds.any(|(other, has_file)| other != is_shared || has_file && !other) {
        return Err(refuse(addresses, "it spans mappings of different kinds; trap each apart"));
    }
    Ok(is_shared)
}

/// Makes as many of the registered pages fault as it safely can, and returns the rest.
pub(super) fn expose(journal: &Journal, is_shared: bool) -> Result<Spans, Error> {
    if is_shared {
        forget_shared_pages(&journal.addresses).map_err(failed_to("read /proc"))?;
    }
    let mut rest = Spans::default();
    Pagemap::open("/proc/thread-self/pagemap")
        .and_then(|pagemap| pagemap.present_or_swapped(&journal.addresses, |run| rest.insert(run)))
        .ok_or_else(|| io::Error::other("the process must be dumpable, and before Linux 6.7 the memory at most 4,194,304 pages"))
        .map_err(failed_to("read /proc/thread-self/pagemap"))?;
    // Another thread may have touched some since they were registered.
    for entry in journal.after(0) {
        rest.remove(&entry.page);
    }
    Ok(rest)
}
