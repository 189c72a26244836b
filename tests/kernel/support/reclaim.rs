//! Keeps a host's proactive reclaim out of a test's results.
//!
//! Such a host may at any time drop a page that is clean and that no process maps, however recently
//! it was read. That leaves a mark in the page cache, which `evict` does not leave and which it clears.
//! `cachestat` counts the marks. Before Linux 6.5 there is no such call, and no loaded page is found.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::page;

/// The same on every architecture.
const SYS_CACHESTAT: libc::c_long = 451;

/// The bytes of a file that the host has reclaimed since they were last loaded.
pub fn reclaimed(path: &Path) -> u64 {
    count(&File::open(path).unwrap(), &(0..0)).reclaimed * page()
}

/// Loads all of a program or library, and keeps it in memory until the tests end.
///
/// Misses in its code would add to a test's counts, and take a share of its estimates.
pub fn hold_code(path: &Path) {
    static HELD: Mutex<BTreeMap<PathBuf, MmapRaw>> = Mutex::new(BTreeMap::new());
    let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    held.entry(path.into()).or_insert_with(|| hold_whole(path));
}

/// Loads all of a file, and keeps it in memory for as long as the mapping lives.
pub(super) fn hold_whole(path: &Path) -> MmapRaw {
    MmapOptions::new().populate().map_raw_read_only(&File::open(path).unwrap()).unwrap()
}

/// While it lives, each page of a file that anyone has loaded stays in memory.
///
/// It maps those pages in the test's process, within milliseconds of their coming, and brings back
/// any that the host took first. It loads no other page. The file cannot be evicted meanwhile.
#[must_use]
pub struct HeldPages {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl HeldPages {
    /// Returns once the pages that have been loaded so far are held.
    pub fn of(path: &Path) -> Self {
        let file = File::open(path).unwrap();
        let map = MmapOptions::new().map_raw_read_only(&file).unwrap();
        map.advise(Advice::Random).unwrap();
        let pages = (map.len() as u64).div_ceil(page());
        let mut held = hold_loaded(&file, &map, 0..pages);

        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout) {
                if count(&file, &(0..pages)).loaded() != held {
                    held = hold_loaded(&file, &map, 0..pages);
                }
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for HeldPages {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let has_failed = self.thread.take().is_some_and(|thread| thread.join().is_err());
        assert!(!has_failed || thread::panicking(), "the pages were not held");
    }
}

/// Maps those of `pages` that have been loaded, and returns how many they are.
fn hold_loaded(file: &File, map: &MmapRaw, pages: Range<u64>) -> u64 {
    let loaded = count(file, &pages).loaded();
    if loaded == 0 {
        0
    } else if loaded < pages.end - pages.start {
        let middle = pages.start.midpoint(pages.end);
        hold_loaded(file, map, pages.start..middle) + hold_loaded(file, map, middle..pages.end)
    } else {
        let [start, end] = [pages.start, pages.end].map(|at| (at * page()) as usize);
        map.advise_range(Advice::PopulateRead, start, end.min(map.len()) - start).unwrap();
        loaded
    }
}

/// In pages.
struct Counts {
    cached: u64,
    reclaimed: u64,
}

impl Counts {
    fn loaded(&self) -> u64 {
        self.cached + self.reclaimed
    }
}

/// An empty range stands for the rest of the file.
#[allow(unsafe_code)]
fn count(file: &File, pages: &Range<u64>) -> Counts {
    let range = [pages.start * page(), (pages.end - pages.start) * page()];
    let mut counts = [0u64; 5];
    // SAFETY: the arrays have the layouts of `struct cachestat_range` and `struct cachestat`.
    unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), &range, &mut counts, 0) };
    let [cached, _dirty, _in_writeback, reclaimed, _recently_reclaimed] = counts;
    Counts { cached, reclaimed }
}
