//! Sampling which pages a process has mapped: of anonymous memory, and of a file whose cache is hidden.

use std::ops::Range;

use super::procfs::Procfs;
use crate::sys::clock;
use crate::sys::memory::page_size;
use crate::sys::pagemap::Pagemap;
use crate::types::{Look, MappedPart, MemoryTarget, Pages, Pid, Residency, Spans, page_range};

/// Page tables are read in one go, so anonymous memory that is larger goes without.
const MAX_MEMORY_PAGES: u64 = 1 << 21;

/// Of a file's mapping, no more than this is read: databases reserve terabytes past a file's end.
const MAX_FILE_BYTES: u64 = 64 << 30;

pub(super) struct PageTableSampler {
    pub procfs: Procfs,
    /// No seccomp filter kills for the quicker way to read them.
    pub may_scan: bool,
}

impl PageTableSampler {
    fn open(&self, pid: Pid) -> Option<Pagemap> {
        Pagemap::open(&self.procfs.path(pid, "pagemap"))
    }

    /// The pages of a file that are mapped in any of these parts now. `None` if none can be read.
    pub fn file(&self, parts: &[MappedPart]) -> Option<Residency> {
        let (began, mut resident, mut is_any_read) = (clock::now(), Pages::new(), false);
        for MappedPart { pid, addresses, offset } in parts {
            let addresses = &(addresses.start..addresses.end.min(addresses.start + MAX_FILE_BYTES));
            let page = |address| offset.saturating_add(address - addresses.start) / page_size();
            let add = |run: Range<u64>| {
                resident.insert_range(page_range(&(page(run.start)..page(run.end))));
            };
            let read =
                self.open(*pid).and_then(|tables| tables.mapped(addresses, self.may_scan, add));
            is_any_read |= read.is_some();
        }
        let look = Look::PageTables(parts.into());
        is_any_read.then(|| Residency {
            look,
            began,
            time: clock::now(),
            resident,
            ..<_>::default()
        })
    }

    /// The bytes that are in memory: of the whole, and then of each part. A page goes by its first byte.
    pub fn memory(&self, target: &MemoryTarget) -> Option<Vec<u64>> {
        let page = page_size();
        let pages = Some(target.whole.pages(page)).filter(|all| all.total() <= MAX_MEMORY_PAGES)?;
        let (tables, mut present) = (self.open(target.pid)?, Spans::default());
        for span in pages.iter() {
            let add = |run: Range<u64>| present.insert(run.start / page..run.end / page);
            tables.mapped(&(span.start * page..span.end * page), self.may_scan, add)?;
        }
        let bytes = |addresses: &Spans| {
            addresses.pages(page).iter().map(|span| present.total_within(span)).sum::<u64>() * page
        };
        Some([&target.whole].into_iter().chain(&target.parts).map(bytes).collect())
    }
}
