//! The pages that came into memory and left again between two samples, so that neither shows them.
//!
//! Misses tell that there were some, and the least that they can have been. The bytes that the
//! program has read, less those that samples explain, tell how many.

use rustc_hash::FxHashMap;

use super::file::{MappedFile, restricted};
use super::files::MappedFiles;
use crate::types::{FileKey, Nanos, Pages, Residency};

/// Fewer misses than these may each have read far more than a window.
const FEW_MISSES: u64 = 64;

/// What one file's misses and samples have shown since its turnover was last estimated.
#[derive(Debug, Default)]
pub(super) struct FileTurnover {
    misses: u64,
    /// Some of them were in a mapping that reads ahead.
    has_readahead: bool,
    /// The misses whose page no sample shows as loaded.
    hidden_misses: u64,
    seen_pages: u64,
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

    fn add_misses(&mut self, misses: u64, is_random: bool) {
        self.misses += misses;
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

    /// Takes what samples have shown: how many pages are new to this interval, and whether any left.
    pub fn add_seen(&mut self, pages: u64, has_lost_pages: bool) {
        self.seen_pages += pages;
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
}

/// The bytes read, against the pages that samples have seen come.
#[derive(Debug, Default)]
pub(super) struct ReadBalance {
    read_bytes: u64,
    /// In pages. Samples are taken after the bytes are counted, so they can be ahead.
    unexplained: u64,
    seen_ahead: u64,
}

impl ReadBalance {
    /// `read_bytes` is the total so far.
    pub fn add_read(&mut self, read_bytes: u64, page_size: u64) {
        self.unexplained += (read_bytes / page_size).saturating_sub(self.read_bytes / page_size);
        self.read_bytes = self.read_bytes.max(read_bytes);
    }

    /// How many pages of each sampled file went unseen, where that is any.
    pub fn hidden_pages(&mut self, files: &mut MappedFiles) -> FxHashMap<FileKey, u64> {
        let (mut explained, mut claims, mut is_any_sampled) = (self.seen_ahead, Vec::new(), false);
        // For the files that have missed, and whose sample is still to come.
        let mut reserved = 0;
        for key in files.active() {
            let file = &mut files[key];
            let Some(outcome) = file.sample_outcome else {
                if let Some(FileTurnover { misses, has_readahead, .. }) = file.turnover.as_deref() {
                    reserved +=
                        misses * if *has_readahead { file.readahead_pages.max(1) } else { 1 };
                }
                continue;
            };
            is_any_sampled = true;
            let Some(turnover) = file.turnover.take() else { continue };
            let most = if outcome.is_ok() { turnover.most_hidden(file) } else { 0 };
            let least = turnover.hidden_misses.min(most);
            explained +=
                if outcome.is_ok() { turnover.seen_pages + least } else { turnover.misses };
            if most > 0 {
                claims.push((key, least, most, turnover.seen_pages + least));
            }
            if outcome.is_ok() && !(turnover.expected.is_empty() && turnover.overdue.is_empty()) {
                let FileTurnover { expected, expected_since, overdue, .. } = *turnover;
                let rest = FileTurnover { expected, expected_since, overdue, ..<_>::default() };
                file.turnover = Some(Box::new(rest));
            }
        }
        if !is_any_sampled {
            return FxHashMap::default();
        }
        let read = self.unexplained.saturating_sub(reserved).max(explained.min(self.unexplained));
        self.unexplained -= read;
        // Pages that others load, or holes, must not be set against reads for ever.
        self.seen_ahead =
            if claims.is_empty() { 0 } else { explained.saturating_sub(read).min(read) };

        // The files that can take least come first, so that the others get what they leave.
        claims.sort_unstable_by_key(|(_, least, most, _)| most - least);
        let mut left = read.saturating_sub(explained);
        let mut weights: u64 = claims.iter().map(|(.., weight)| weight).sum();
        let mut hidden = FxHashMap::default();
        for (key, least, most, weight) in claims {
            let share = u128::from(left) * u128::from(weight) / u128::from(weights.max(1));
            let more = (share as u64).min(most - least);
            (left, weights) = (left - more, weights - weight);
            if least + more > 0 {
                hidden.insert(key, least + more);
            }
        }
        hidden
    }
}
