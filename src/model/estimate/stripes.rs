//! Surveys of a file that is too large to be sampled in every interval.
//!
//! The same stripes of it are looked at each time, and what has come into them is scaled up. When a
//! pass over the whole file ends, it shows by how much the stripes were off, and that is made up for.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::evidence::runs;
use crate::model::file::{MappedFile, restricted};
use crate::types::{Nanos, Pages, Residency, Spans};

/// A survey looks at no more pages than these, which takes a few milliseconds.
const SURVEYED_PAGES: u64 = 1 << 17;
const STRIPE: u64 = 256;

/// Shorter runs of pages came one by one.
const SHORTEST_WINDOW: u64 = 4;

/// A scan misses for at most one in so many of its windows.
const WINDOWS_PER_SCAN_MISS: u64 = 16;

/// One stripe in each equal stretch of `pages`, at a place that follows no pattern of a file's.
pub(super) fn choose(pages: &Spans) -> Spans {
    let stripes_per_stretch = pages.total().div_ceil(SURVEYED_PAGES).next_power_of_two();
    let stretch = stripes_per_stretch * STRIPE;
    let mut stripes = Spans::default();
    for span in pages.iter() {
        for index in span.start / stretch..span.end.div_ceil(stretch) {
            let place = FxBuildHasher.hash_one(index) % stripes_per_stretch;
            let start = index * stretch + place * STRIPE;
            stripes.insert(start.max(span.start)..(start + STRIPE).min(span.end));
        }
    }
    stripes
}

/// Misses, for each of the two ways in which a file may be mapped.
#[derive(Clone, Copy, Debug, Default)]
struct Guess {
    if_random: f64,
    with_readahead: f64,
}

impl Guess {
    fn add(&mut self, other: Self, scale: f64) {
        self.if_random += other.if_random * scale;
        self.with_readahead += other.with_readahead * scale;
    }
}

#[derive(Debug, Default)]
pub(super) struct Stripes {
    pub file_pages: Option<u64>,
    /// The pages of the latest survey, which of them it found, and for how many each stands.
    pages: Spans,
    found: Pages,
    scale: f64,
    surveyed_at: Nanos,
    /// Surveys have stood in for what the next whole sample will show.
    is_standing_in: bool,
    /// No longer, once the guess has been taken.
    has_caught_up: bool,
    /// Since it was last taken.
    guess: Option<Guess>,
}

impl Stripes {
    /// `mapped_pages` is how many of the file's pages the survey stands for.
    pub fn add_survey(
        &mut self,
        file: &MappedFile,
        survey: &Residency,
        mapped_pages: u64,
        window: u64,
    ) {
        let mut before = restricted(&file.resident, &survey.pages);
        before -= restricted(&before, &self.pages);
        before |= &self.found;
        let arrived = &survey.resident - before;
        let loaded = restricted(&arrived, &file.known) | restricted(&arrived, &self.pages);
        self.scale = mapped_pages as f64 / survey.pages.total().max(1) as f64;
        self.guess.get_or_insert_default().add(misses_for(&loaded, window), self.scale);
        (self.pages, self.found) = (survey.pages.clone(), survey.resident.clone());
        (self.surveyed_at, self.has_caught_up) = (survey.time, false);
    }

    /// Takes what a whole sample shows as loaded. Returns false if that is all there is to know,
    /// since the pass was quick.
    pub fn correct(&mut self, sample: &Residency, loaded: &Pages, window: u64) -> bool {
        let mut newer = Pages::new();
        self.has_caught_up = sample.began >= self.surveyed_at;
        if self.has_caught_up {
            let found = restricted(&sample.resident, &self.pages);
            newer = &found - &self.found;
            self.found = found;
            if !self.is_standing_in {
                self.guess = None;
                return false;
            }
        }
        self.is_standing_in = true;
        let guess = self.guess.get_or_insert_default();
        guess.add(misses_for(&newer, window), self.scale);
        guess.add(misses_for(loaded, window), 1.0);
        guess.add(misses_for(&restricted(loaded, &self.pages), window), -self.scale);
        true
    }

    /// The misses since the last call, if surveys have stood in for a sample. They are negative after
    /// surveys were too high.
    pub fn take_guess(&mut self, is_random: bool) -> Option<f64> {
        let guess = self.guess.take()?;
        self.is_standing_in = !self.has_caught_up;
        Some(if is_random { guess.if_random } else { guess.with_readahead })
    }
}

/// A stripe's edges cut windows in two, so they are counted by their pages and not by their places.
fn misses_for(loaded: &Pages, window: u64) -> Guess {
    let mut with_readahead = 0.0;
    for length in runs(loaded).map(|run| run.end - run.start) {
        let pages_per_miss = match length {
            ..SHORTEST_WINDOW => 1,
            STRIPE.. if window < STRIPE => window * WINDOWS_PER_SCAN_MISS,
            _ => window,
        };
        with_readahead += length as f64 / pages_per_miss.max(1) as f64;
    }
    Guess { if_random: loaded.len() as f64, with_readahead }
}
