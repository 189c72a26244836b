//! What the bytes that were read say about the misses of files that thrash.
//!
//! A sample shows only the pages that have stayed, and some kernels keep those of one mapping ten
//! times as long as another's. But a miss without readahead reads one page, and one with it reads
//! what its window lacks. So the pages beyond one for each miss tell how many were of the second kind.

use super::evidence::runs;
use super::loading::FileBounds;
use crate::types::{Pages, page_range};

/// How many absent pages are tried as the place of a miss.
const TRIED_PAGES: u64 = 256;

/// Fewer misses than these, beyond all evidence, do not show that pages came and went.
const MANY_MISSES: u64 = 100;

/// `read` adds to the bytes too, so they can raise what the samples suggest by only this factor.
const MOST_RAISED: f64 = 2.0;

/// How many pages a miss reads on average, in a file whose windows lack all but `resident`.
pub(super) fn pages_per_miss(resident: &Pages, window: u64, file_pages: u64) -> f64 {
    let step = (file_pages.saturating_sub(resident.len()) / TRIED_PAGES).max(1);
    let (mut gap_start, mut to_skip, mut read, mut tries) = (0, 0, 0, 0);
    for run in runs(resident).chain(std::iter::once(file_pages..file_pages)) {
        let mut page = gap_start + to_skip;
        while page < run.start {
            let start = page.saturating_sub(window / 2);
            let around = start..(start + window.max(1)).min(file_pages).max(start);
            read += around.end - around.start - resident.range_cardinality(page_range(&around));
            (page, tries) = (page + step, tries + 1);
        }
        (gap_start, to_skip) = (run.end, page - run.start.min(page));
    }
    (read as f64 / f64::from(tries.max(1))).max(1.0)
}

/// Corrects the bounds of all loading files by the totals of the processes.
pub(super) fn correct(files: &mut [&mut FileBounds], misses: u64, read_pages: u64) {
    let seen_pages: u64 = files.iter().map(|file| file.all_pages()).sum();
    // Either samples have shown nearly all, or the files have holes, which take no reading.
    if read_pages <= seen_pages + seen_pages / 8 || read_pages < misses - misses / 8 {
        return;
    }
    let likely: u64 = files.iter().map(|file| file.likely()).sum();
    if misses.saturating_sub(likely) >= MANY_MISSES.max(misses / 4) {
        // The first sample of a file that thrashes from the start finds none of its pages gone.
        for file in files.iter_mut().filter(|file| file.pages() > 0 && !file.has_kept_pages) {
            file.is_partly_seen = true;
        }
    }

    let (mut left, mut extra_pages) = (misses as f64, read_pages as f64 - misses as f64);
    let (mut all_weight, mut window_weight, mut extra_per_weight) = (0.0, 0.0, 0.0);
    for file in files.iter() {
        if !file.is_partly_seen {
            left -= file.likely() as f64;
            extra_pages -= file.pages().saturating_sub(file.likely()) as f64;
            continue;
        }
        all_weight += file.weight;
        if let Some(pages) = file.pages_per_miss {
            window_weight += file.weight;
            extra_per_weight += file.weight * (pages - 1.0);
        }
    }
    if window_weight == 0.0 || window_weight == all_weight {
        return;
    }
    let misses_per_weight = (extra_pages / extra_per_weight).min(MOST_RAISED * left / all_weight);
    for file in files.iter_mut().filter(|file| file.is_partly_seen && file.pages_per_miss.is_some())
    {
        file.by_bytes = Some((file.weight * misses_per_weight).round() as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_miss_reads_what_its_window_lacks() {
        assert!((pages_per_miss(&Pages::new(), 32, 1 << 20) - 32.0).abs() < 0.1);
        let every_fourth_absent = Pages::from_iter((0..1 << 16).filter(|page| page % 4 != 0));
        assert!((pages_per_miss(&every_fourth_absent, 32, 1 << 16) - 8.0).abs() < 0.1);
        assert_eq!(pages_per_miss(&Pages::from_iter(0..100), 32, 100), 1.0);
    }
}
