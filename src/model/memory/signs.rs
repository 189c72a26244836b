//! Telling how a file is read: with readahead or without, and in order or not.

use std::ops::Range;

use super::input::{CurveMiss, FileLookup, FileView};
use crate::types::{Nanos, page_range};

/// How many of a file's latest misses are looked at to tell whether it reads ahead.
const READAHEAD_LOOKS: usize = 64;

/// A scan with readahead loads at least so many windows that no miss explains.
const SCAN_WINDOWS: u64 = 8;

/// A scan is told from this many other streams of misses in its file.
const STREAMS: usize = 4;

/// A scan without readahead may skip so many pages that are still in memory.
const SCAN_STEP: u32 = 4;

/// How many pages of some ranges are absent, and how many they have.
#[derive(Clone, Copy, Debug, Default)]
struct AbsentShare(u64, u64);

impl AbsentShare {
    fn add(&mut self, file: &FileView, pages: Range<u64>) {
        for known in file.known.within(pages) {
            let length = known.end - known.start;
            self.0 += length - file.resident.range_cardinality(page_range(&known));
            self.1 += length;
        }
    }

    fn share(self) -> Option<f64> {
        (self.1 > 0).then(|| self.0 as f64 / self.1 as f64)
    }
}

/// Tells whether misses load their neighbours. Advice does not: it may be unknown, and the kernel stops
/// reading around where that has not paid.
#[derive(Debug, Default)]
pub(super) struct ReadaheadSigns {
    /// Of the batch under way, the latest first: those that a sample has followed, and the others.
    followed: Vec<CurveMiss>,
    latest: Vec<CurveMiss>,
    /// Of an earlier batch, until a sample has followed them.
    waiting: Vec<CurveMiss>,
    /// `None` until a sample has shown it.
    share: Option<f64>,
    is_guess: bool,
}

impl ReadaheadSigns {
    /// Takes a batch's misses from the latest back.
    pub fn add(&mut self, miss: &CurveMiss, file: &FileView) {
        let is_followed = file.sampled_from >= miss.time;
        let looks = if is_followed { &mut self.followed } else { &mut self.latest };
        if !miss.is_random && looks.len() < READAHEAD_LOOKS {
            looks.push(*miss);
        }
    }

    /// Returns whether a sample has just shown that the guess was wrong.
    pub fn end_batch(&mut self, files: &FileLookup) -> bool {
        let is_followed =
            |miss: &CurveMiss| files(miss.file).is_none_or(|file| file.sampled_from >= miss.time);
        if self.waiting.iter().all(is_followed) {
            self.share = readahead_share(&self.waiting, files).or(self.share);
            self.waiting.clone_from(&self.latest);
        }
        self.share = readahead_share(&self.followed, files).or(self.share);
        if self.share.is_none() {
            // A scan that misses on each page needs no sample to show it.
            let is_step = |pair: &&[CurveMiss]| pair[0].page.abs_diff(pair[1].page) == 1;
            let steps = self.latest.windows(2).filter(is_step).count();
            self.share = (steps > self.latest.len() / 2).then_some(0.0);
        }
        let was_guess = self.is_guess;
        self.is_guess = self.share.is_none() && (was_guess || !self.latest.is_empty());
        self.followed.clear();
        self.latest.clear();
        was_guess && self.share() < 0.5
    }

    /// For when samples have seen far more pages come than have missed.
    pub fn confirm(&mut self) {
        (self.share, self.is_guess) = (self.share.or(Some(1.0)), false);
    }

    /// Of the misses that may, the share that read their window. The guess is all.
    pub fn share(&self) -> f64 {
        self.share.unwrap_or(1.0)
    }

    pub fn is_guess(&self) -> bool {
        self.is_guess
    }
}

/// Compares the pages in the windows of some misses, the latest first, with those beside them.
fn readahead_share(misses: &[CurveMiss], files: &FileLookup) -> Option<f64> {
    let (mut inside, mut beside) = (AbsentShare::default(), AbsentShare::default());
    let (mut looks, mut missed_again, mut went_on) = (0, 0, 0);
    for (place, miss) in misses.iter().enumerate() {
        let Some(file) =
            files(miss.file).filter(|file| file.has(miss.page, miss.time) == Some(true))
        else {
            continue;
        };
        let (window, page) = (file.window(miss.page), u64::from(miss.page));
        let reach = file.readahead_pages / 2;
        inside.add(&file, window.start..page);
        inside.add(&file, page + 1..window.end);
        beside.add(&file, window.start.saturating_sub(reach)..window.start);
        beside.add(&file, window.end..(window.end + reach).min(file.pages).max(window.end));
        // A scan that misses on each page leaves full windows too.
        let is_inside =
            |later: &CurveMiss| later.file == miss.file && window.contains(&later.page.into());
        missed_again += u32::from(misses[..place].iter().any(is_inside));
        // Before Linux 6.6, one that reads ahead misses once in each window, and leaves no gaps beside.
        let is_next = |later: &CurveMiss| u64::from(later.page) == page + file.readahead_pages;
        went_on += u32::from(misses[..place].iter().any(is_next));
        looks += 1;
    }
    let (inside, beside) = (inside.share()?, beside.share().unwrap_or(0.5));
    // Where all is resident, there was nothing to read.
    let full = if beside > 0.0 { 1.0 - inside / beside } else { f64::from(inside == 0.0) };
    let of_looks = |count: u32| f64::from(count) / f64::from(looks);
    let share = full.max(of_looks(went_on) - inside).min(1.0 - of_looks(missed_again));
    // Chance alone makes it a little more than none, and eviction a little less than all.
    Some(((share - 0.3) / 0.4).clamp(0.0, 1.0))
}

/// Tells which of a file's misses go on from an earlier one.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ScanSigns {
    latest: [u32; STREAMS],
}

impl ScanSigns {
    /// `window` is how many pages the file reads ahead.
    pub fn continues(&mut self, page: u32, window: u64) -> bool {
        let is_before = |earlier: &u32| {
            let step = page.wrapping_sub(*earlier);
            step > 0 && (step <= SCAN_STEP || u64::from(step) == window)
        };
        let stream = self.latest.iter().position(is_before);
        self.latest[..=stream.unwrap_or(STREAMS - 1)].rotate_right(1);
        self.latest[0] = page;
        stream.is_some()
    }
}

/// Tells whether far more of a file's pages come than its misses can have read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ArrivalSigns {
    /// Since the latest verdict.
    arrivals: u64,
    misses: u64,
    most_read: u64,
    /// Between the two verdicts before. A slow sample shows some of those pages only now.
    most_read_before: u64,
    /// The sample that the latest verdict was on.
    sampled_from: Nanos,
    is_scan: bool,
}

impl ArrivalSigns {
    pub fn add_arrivals(&mut self, pages: u64) {
        self.arrivals += pages;
    }

    pub fn add_miss(&mut self, miss: &CurveMiss, file: &FileView) {
        self.misses += 1;
        self.most_read += if miss.is_random { 1 } else { file.readahead_pages.max(1) };
    }

    /// Whether the pages that have come since the latest verdict are far more than those that missed.
    pub fn shows_readahead(&self) -> bool {
        self.misses > 0 && self.arrivals > 3 * self.misses
    }

    /// The verdict changes only with a new sample.
    pub fn is_scan(&mut self, file: &FileView) -> bool {
        if file.sampled_from != self.sampled_from {
            let explained = 2 * self.most_read.max(self.most_read_before);
            *self = Self {
                most_read_before: self.most_read,
                sampled_from: file.sampled_from,
                is_scan: self.arrivals > explained + SCAN_WINDOWS * file.readahead_pages.max(1),
                ..Self::default()
            };
        }
        self.is_scan
    }
}
