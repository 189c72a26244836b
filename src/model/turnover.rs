//! The pages that came into memory and left again between two samples, so that neither shows them.
//!
//! Misses tell that there were some, and the least that they can have been. The bytes that the
//! program has read, less those that samples explain, tell how many.

use super::file::{MappedFile, restricted};
use crate::types::{Nanos, Pages, RegionKind, Residency};

/// Fewer misses than these may each have read far more than a window.
const FEW_MISSES: u64 = 64;

/// More than most devices read around a miss.
const WIDEST_WINDOW: u64 = 256;

/// In pages, what a file may have had of the bytes that the program has read.
#[derive(Default)]
pub(super) struct ReadClaims {
    /// What samples have seen come.
    pub seen: u64,
    /// What came and went unseen: the least and the most.
    pub turnover: (u64, u64),
    /// What may have come where no two samples tell: a page for each miss and each that a call asked
    /// for, what its misses and calls usually load, and the most.
    pub least: u64,
    pub likely: u64,
    pub most: u64,
}

/// What one file's misses and samples have shown since its turnover was last estimated.
#[derive(Debug, Default)]
pub(super) struct FileTurnover {
    misses: u64,
    /// Some of them were in a mapping that reads ahead.
    has_readahead: bool,
    /// The misses whose page no sample shows as loaded.
    hidden_misses: u64,
    seen_pages: u64,
    /// Those of them that had no earlier sample, and so may have been there all along.
    doubtful_pages: u64,
    /// Those that calls have asked for.
    populated_pages: u64,
    has_lost_pages: bool,
    /// The pages that the next sample should find, and when the latest of them missed.
    expected: Pages,
    expected_since: Nanos,
    /// Those that the last pass lacked, but may have gone by too early for.
    overdue: Pages,
}

impl FileTurnover {
    /// `is_reload` if the latest sample has the page, which has left and come back since.
    pub fn add_miss(&mut self, page: u32, time: Nanos, is_reload: bool, is_random: bool) {
        self.add_misses(1, is_random);
        self.expected_since = time;
        if is_reload {
            self.hidden_misses += 1;
        } else {
            self.expected.insert(page);
        }
    }

    pub fn expects(&self, page: u32) -> bool {
        self.expected.contains(page)
    }

    pub fn add_misses(&mut self, misses: u64, is_random: bool) {
        self.misses += misses;
        self.has_readahead |= !is_random;
    }

    pub fn add_populated(&mut self, pages: u64, is_random: bool) {
        self.populated_pages = self.populated_pages.saturating_add(pages);
        self.has_readahead |= !is_random;
    }

    /// For misses whose pages are unknown.
    pub fn add_estimate(&mut self, misses: u64, hidden: u64, is_random: bool) {
        self.add_misses(misses, is_random);
        self.hidden_misses += hidden;
    }

    /// Comes before the file takes the sample.
    pub fn check(&mut self, sample: &Residency) {
        let absent = |pages: &Pages| restricted(&(pages - &sample.resident), &sample.pages);
        self.hidden_misses += absent(&std::mem::take(&mut self.overdue)).len();
        let absent = absent(&std::mem::take(&mut self.expected));
        if self.expected_since <= sample.began {
            self.hidden_misses += absent.len();
        } else {
            self.overdue = absent;
        }
    }

    /// Takes what samples have shown: how many pages are new to this interval, how many may be, and
    /// whether any left.
    pub fn add_seen(&mut self, pages: u64, doubtful: u64, has_lost_pages: bool) {
        self.seen_pages += pages + doubtful;
        self.doubtful_pages += doubtful;
        self.has_lost_pages |= has_lost_pages;
    }

    /// The most pages that can have gone unseen.
    fn most_hidden(&self, file: &MappedFile) -> u64 {
        // Where most pages stay for longer than an interval, few can have come and gone within one.
        let is_replaced = self.has_lost_pages && 2 * self.seen_pages >= file.resident.len();
        let by_windows = self.misses.saturating_mul(file.readahead_pages.max(1));
        if self.hidden_misses == 0 && (!is_replaced || self.seen_pages == 0) {
            0
        } else if self.misses > 0 && !self.has_readahead {
            self.hidden_misses
        } else if self.seen_pages > by_windows {
            // A scan reads ahead without missing.
            u64::MAX
        } else if self.misses < FEW_MISSES {
            // So each may have begun one.
            self.misses.saturating_mul(file.extent.pages.total()).max(self.hidden_misses)
        } else {
            // A miss can start the reading of a second window.
            by_windows.saturating_mul(2) - self.seen_pages
        }
    }

    /// What its misses and calls will have loaded, if no miss began a scan.
    pub fn likely_pages(&self, file: &MappedFile) -> u64 {
        let each = if self.has_readahead { file.readahead_pages.max(1) } else { 1 };
        self.misses.saturating_mul(each).saturating_add(self.populated_pages)
    }

    /// `is_seen` if the interval has a sample of the file.
    pub fn claims(&self, file: &MappedFile, is_seen: bool) -> ReadClaims {
        let seen = self.seen_pages - self.doubtful_pages;
        let most_hidden = if is_seen { self.most_hidden(file) } else { 0 };
        let turnover = (self.hidden_misses.min(most_hidden), most_hidden);

        if file.kind == RegionKind::Shm {
            // Without a miss its pages were made, and not read from swap.
            let seen = if self.misses > 0 { seen } else { 0 };
            return ReadClaims { seen, turnover, ..ReadClaims::default() };
        }
        let mapped = file.extent.pages.total();
        let room = match &file.hidden {
            _ if is_seen => self.doubtful_pages,
            Some(hidden) => mapped.saturating_sub(hidden.pages_read),
            None => mapped.saturating_sub(seen),
        };
        let by_misses = self.likely_pages(file);
        // Each miss read a page, however often the file has been read before.
        let likely = by_misses.min(if is_seen { room } else { room.max(self.misses) });
        let goes_on = file.hidden.as_ref().is_some_and(|hidden| hidden.may_be_scanned());
        let most = if self.misses == 0 && goes_on {
            room
        } else if self.misses == 0 || !self.has_readahead {
            likely
        } else if file.is_background {
            room.min(self.misses.saturating_mul(WIDEST_WINDOW))
        } else if is_seen || self.misses < FEW_MISSES {
            room
        } else {
            room.max(self.misses.saturating_mul(WIDEST_WINDOW))
        };
        ReadClaims {
            seen,
            turnover,
            least: likely.min(self.misses.saturating_add(self.populated_pages)),
            likely,
            most: most.max(likely),
        }
    }

    /// What the next sample is still to be checked for, if anything.
    pub fn into_next(self) -> Option<Box<Self>> {
        let Self { expected, expected_since, overdue, .. } = self;
        let is_any = !(expected.is_empty() && overdue.is_empty());
        is_any.then(|| Box::new(Self { expected, expected_since, overdue, ..<_>::default() }))
    }
}
