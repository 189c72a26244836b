//! A trap's first touches, in order. The handler adds to it without allocating or locking.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use nix::errno::Errno;

use crate::sys::clock;
use crate::sys::memory::page_size;
use crate::sys::trap::{AtomicWords, Waiter};
use crate::types::{Nanos, Pid};

/// A page's number has to fit in half a word, and each page reserves 16 bytes of address space.
pub(crate) const MAX_PAGES: u64 = 1 << 28;

pub(crate) struct JournalEntry {
    pub time: Nanos,
    pub page: Range<u64>,
    pub thread: Pid,
    pub wrote: bool,
}

/// It has one writer, and room for every page, so it is never full.
pub(crate) struct Journal {
    pub addresses: Range<u64>,
    /// Two words for each entry: the time; and the page, thread and access.
    entries: AtomicWords,
    /// A bit for each page.
    seen: AtomicWords,
    /// Storing it releases the entries below it.
    count: AtomicUsize,
    /// When and why the handler gave up.
    pub failure: OnceLock<(Nanos, Errno)>,
}

impl Journal {
    pub(crate) fn new(addresses: Range<u64>) -> nix::Result<Self> {
        let pages = ((addresses.end - addresses.start) / page_size()) as usize;
        let (entries, seen) = (AtomicWords::new(2 * pages)?, AtomicWords::new(pages.div_ceil(64))?);
        Ok(Self { addresses, entries, seen, count: 0.into(), failure: OnceLock::new() })
    }

    /// Ignores a page that has had its first touch, or that `mremap` has added to the mapping.
    pub(crate) fn add(&self, waiter: &Waiter) {
        if !self.addresses.contains(&waiter.address) {
            return;
        }
        let page = (waiter.address - self.addresses.start) / page_size();
        let bit = 1 << (page % 64);
        if self.seen[page as usize / 64].fetch_or(bit, Relaxed) & bit == 0 {
            let count = self.count.load(Relaxed);
            let who = u64::from(waiter.thread) << 1 | u64::from(waiter.is_writing);
            self.entries[2 * count].store(clock::now(), Relaxed);
            self.entries[2 * count + 1].store(page << 32 | who, Relaxed);
            self.count.store(count + 1, Release);
        }
    }

    pub fn count(&self) -> usize {
        self.count.load(Acquire)
    }

    /// The entries that there are now, but for the first `skipped`.
    pub fn after(&self, skipped: usize) -> impl ExactSizeIterator<Item = JournalEntry> {
        (skipped..self.count()).map(|index| {
            let word = self.entries[2 * index + 1].load(Relaxed);
            let start = self.addresses.start + (word >> 32) * page_size();
            JournalEntry {
                time: self.entries[2 * index].load(Relaxed),
                page: start..start + page_size(),
                thread: word as u32 >> 1,
                wrote: word & 1 == 1,
            }
        })
    }
}
