//! A process's page tables, through `/proc/PID/pagemap`.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use linux_raw_sys::general as abi;
use nix::errno::Errno;

use super::checked;
use super::memory::page_size;

/// Without `PAGEMAP_SCAN` each page costs a read, mapped or not.
const MAX_READ_PAGES: u64 = 1 << 22;

const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const OF_FILE: u64 = 1 << 61;
const ARMED: u64 = 1 << 57;

pub(crate) struct Pagemap(File);

impl Pagemap {
    /// `None` also for a process that has no memory any more, in which a scan would find nothing.
    pub fn open(path: &str) -> Option<Self> {
        File::open(path).ok().map(Self).filter(Self::is_alive)
    }

    /// Whether the address space is still there. Exit and `exec` end it.
    pub fn is_alive(&self) -> bool {
        self.0.read_exact_at(&mut [0; 8], 0).is_ok()
    }

    /// Passes each run of pages that are mapped now, and whether each was mapped by a fault of its own.
    pub fn present(
        &self,
        addresses: &Range<u64>,
        mut take: impl FnMut(Range<u64>, bool),
    ) -> Option<()> {
        let filter = Filter {
            all_of: abi::PAGE_IS_PRESENT,
            returned: abi::PAGE_IS_HUGE | abi::PAGE_IS_WPALLOWED,
            ..Filter::default()
        };
        match self.scan(addresses, filter, |run, kind| take(run, kind == abi::PAGE_IS_WPALLOWED)) {
            Ok(()) => Some(()),
            // It came with Linux 6.7.
            Err(_) => self.read(addresses, is_present, |run| take(run, false)),
        }
    }

    /// Like [`Self::present`], and without `ioctl` unless it `may_scan`.
    pub fn mapped(
        &self,
        addresses: &Range<u64>,
        may_scan: bool,
        mut take: impl FnMut(Range<u64>),
    ) -> Option<()> {
        match may_scan {
            true => self.present(addresses, |run, _| take(run)),
            false => self.read(addresses, is_present, take),
        }
    }

    /// Passes each run of pages that a touch would not find missing.
    #[cfg(feature = "trap")]
    pub fn present_or_swapped(
        &self,
        addresses: &Range<u64>,
        mut take: impl FnMut(Range<u64>),
    ) -> Option<()> {
        let any_of = abi::PAGE_IS_PRESENT | abi::PAGE_IS_SWAPPED;
        let filter = Filter { any_of, returned: any_of, ..Filter::default() };
        let scanned = self.scan(addresses, filter, |run, _| take(run));
        scanned
            .ok()
            .or_else(|| self.read(addresses, |entry| entry & (PRESENT | SWAPPED) != 0, take))
    }

    /// Passes each run of pages that a private mapping has copied, whether in memory or in swap.
    pub fn copied(&self, addresses: &Range<u64>, take: impl FnMut(Range<u64>)) {
        // A page that is armed for touches, and not mapped, passes for one in swap.
        let is_copy = |entry| match entry & (PRESENT | SWAPPED | OF_FILE) {
            PRESENT => true,
            SWAPPED => entry & ARMED == 0,
            _ => false,
        };
        self.read(addresses, is_copy, take);
    }

    /// Passes each run of armed pages that have been written, and arms them again in the same step.
    pub fn take_written(&self, addresses: &Range<u64>, mut take: impl FnMut(Range<u64>)) {
        // A page that was discarded has lost its mark too, and so has the zero page that replaces it.
        let filter = Filter {
            flags: abi::PM_SCAN_WP_MATCHING,
            all_of: abi::PAGE_IS_WRITTEN,
            none_of: abi::PAGE_IS_PFNZERO,
            any_of: abi::PAGE_IS_PRESENT | abi::PAGE_IS_SWAPPED,
            returned: abi::PAGE_IS_WRITTEN,
        };
        let _ = self.scan(addresses, filter, |run, _| take(run));
    }

    fn scan(
        &self,
        addresses: &Range<u64>,
        filter: Filter,
        mut take: impl FnMut(Range<u64>, u32),
    ) -> Result<(), Errno> {
        const PAGEMAP_SCAN: u32 =
            nix::request_code_readwrite!(b'f', 16, size_of::<abi::pm_scan_arg>()) as u32;
        let mut runs = [abi::page_region { start: 0, end: 0, categories: 0 }; 500];
        let mut start = addresses.start;
        while start < addresses.end {
            let mut argument = abi::pm_scan_arg {
                size: size_of::<abi::pm_scan_arg>() as u64,
                flags: filter.flags.into(),
                start,
                end: addresses.end,
                walk_end: 0,
                vec: runs.as_mut_ptr().expose_provenance() as u64,
                vec_len: runs.len() as u64,
                max_pages: 0,
                category_inverted: filter.none_of.into(),
                category_mask: (filter.all_of | filter.none_of).into(),
                category_anyof_mask: filter.any_of.into(),
                return_mask: filter.returned.into(),
            };
            // SAFETY: the argument is the request's, and `runs` has the room that it states.
            let count = checked(
                unsafe { libc::ioctl(self.0.as_raw_fd(), PAGEMAP_SCAN as _, &mut argument) }.into(),
            )?;
            for run in runs.iter().take(count as usize) {
                take(run.start..run.end, run.categories as u32);
            }
            start = if argument.walk_end > start { argument.walk_end } else { addresses.end };
        }
        Ok(())
    }

    /// Passes each run of pages whose entries are wanted.
    fn read(
        &self,
        addresses: &Range<u64>,
        is_wanted: fn(u64) -> bool,
        mut take: impl FnMut(Range<u64>),
    ) -> Option<()> {
        let pages = addresses.start / page_size()..addresses.end / page_size();
        if pages.end - pages.start > MAX_READ_PAGES {
            return None;
        }
        let mut entries = [[0u8; 8]; 2048];
        for first in pages.clone().step_by(entries.len()) {
            let entries = &mut entries[..(pages.end - first).min(2048) as usize];
            self.0.read_exact_at(entries.as_flattened_mut(), first * 8).ok()?;
            let is_wanted = |entry: &[u8; 8]| is_wanted(u64::from_ne_bytes(*entry));
            let mut address = first * page_size();
            for run in entries.chunk_by(|a, b| is_wanted(a) == is_wanted(b)) {
                let start = address;
                address += run.len() as u64 * page_size();
                if is_wanted(&run[0]) {
                    take(start..address);
                }
            }
        }
        Some(())
    }
}

fn is_present(entry: u64) -> bool {
    entry & PRESENT != 0
}

/// Which pages a scan reports, by `PAGE_IS_` bits.
#[derive(Clone, Copy, Default)]
struct Filter {
    flags: u32,
    all_of: u32,
    none_of: u32,
    any_of: u32,
    returned: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn older_kernels_get_the_same_pages_by_reading() {
        let page = page_size();
        let mut memory = memmap2::MmapMut::map_anon(5000 * page as usize).unwrap();
        memory.advise(memmap2::Advice::NoHugePage).unwrap();
        let touched = [0, 1, 7, 2047, 2048, 4999];
        for index in &touched {
            memory[(index * page) as usize] = 1;
        }
        let start = memory.as_ptr().addr() as u64;
        let (addresses, pagemap) =
            (start..start + 5000 * page, Pagemap::open("/proc/self/pagemap").unwrap());
        let indices = |run: Range<u64>| (run.start - start) / page..(run.end - start) / page;
        let (mut scanned, mut read) = (Vec::new(), Vec::new());
        pagemap.present(&addresses, |run, _| scanned.extend(indices(run))).unwrap();
        pagemap.read(&addresses, is_present, |run| read.extend(indices(run))).unwrap();
        assert_eq!([scanned, read], [touched; 2]);
    }
}
