//! Telling a page's first miss from a repeat, and both from a miss that started no read. Where that
//! is in doubt it is a first one.

use std::collections::VecDeque;

use super::file::MappedFile;
use crate::types::{CachedMisses, FileKey, MILLISECOND, MissKind, Nanos, Pages, Pid};

/// A miss is reported when its thread runs again, which can be this long after its page has come.
const WAKING: Nanos = 100 * MILLISECOND;

/// How many threads can be told to have missed on one page together.
const TOGETHER: usize = 32;

/// A scan that has waited for one readahead window waits again within this many. It passes those that
/// come in time.
const SCAN_REACH: u64 = 8;

/// The pages of one file that have been in memory.
#[derive(Debug, Default)]
pub(super) struct PageHistory {
    /// Those that missed, and those that an earlier sample found.
    seen: Option<Box<Pages>>,
    /// The same for the first 64 pages, so that tens of thousands of small files need no set.
    seen_first: u64,
    /// Until then, a miss may be the one that brought a page that the latest sample found.
    settled_at: Nanos,
    /// By the latest sample.
    has_lost_pages: bool,
    /// The pages that samples have seen leave since they last missed. Kept once it has been asked for.
    evicted: Option<Box<Pages>>,
}

impl PageHistory {
    /// Comes before a sample replaces `resident`. All misses before `applied` have been counted.
    pub fn before_change(&mut self, resident: &Pages, applied: Nanos) {
        if applied >= self.settled_at {
            for page in resident.range(..u64::BITS) {
                self.seen_first |= 1 << page;
            }
            if resident.max() >= Some(u64::BITS) {
                **self.seen.get_or_insert_default() |= resident;
            }
        }
    }

    /// For the first sample of a file that was mapped already. Misses from before it may have brought
    /// what it found.
    pub fn pages_found(&mut self, sampled_at: Nanos) {
        self.settled_at = sampled_at;
    }

    pub fn pages_arrived(&mut self, sampled_at: Nanos) {
        self.settled_at = sampled_at + WAKING;
    }

    pub fn pages_left(&mut self, pages: &Pages) {
        self.has_lost_pages = !pages.is_empty();
        if let Some(evicted) = &mut self.evicted {
            **evicted |= pages;
        }
    }

    /// Returns whether the page has been in memory before.
    fn miss(&mut self, page: u32, time: Nanos, resident: &Pages) -> bool {
        let was_seen = match 1u64.checked_shl(page) {
            Some(bit) => {
                let before = self.seen_first;
                self.seen_first |= bit;
                before & bit != 0
            }
            None => !self.seen.get_or_insert_default().insert(page),
        };
        was_seen || (time >= self.settled_at && resident.contains(page))
    }
}

/// A miss on a page of a file.
#[derive(Clone, Copy, Debug)]
pub(super) struct PageMiss {
    pub file: FileKey,
    pub page: u32,
    pub tid: Pid,
    pub time: Nanos,
    pub is_writable: bool,
    /// Its mapping has no readahead.
    pub is_random: bool,
}

#[derive(Debug)]
pub(super) struct MissClassifier {
    kernel_counts: CachedMisses,
    /// The latest misses, the newest first.
    recent: VecDeque<(PageMiss, MissKind)>,
}

impl MissClassifier {
    pub fn new(kernel_counts: CachedMisses) -> Self {
        Self { kernel_counts, recent: VecDeque::new() }
    }

    pub fn classify(&mut self, miss: PageMiss, file: &mut MappedFile) -> MissKind {
        let history = &mut file.history;
        let was_seen = history.miss(miss.page, miss.time, &file.resident);
        let may_be_warm_write = was_seen
            && self.kernel_counts.warm_writes
            && miss.is_writable
            && !history.evicted.get_or_insert_default().remove(miss.page);
        let kind = if may_be_warm_write {
            // It could also have left since the latest sample, or unseen.
            let has_stayed = !history.has_lost_pages && file.known.total() > 0;
            if has_stayed { MissKind::Cached } else { MissKind::Other }
        } else if was_seen && !self.is_shared_with_another_thread(miss) {
            MissKind::Repeat
        } else if self.continues_scan(miss, file) {
            MissKind::Cached
        } else {
            MissKind::Other
        };
        self.recent.truncate(TOGETHER - 1);
        self.recent.push_front((miss, kind));
        kind
    }

    /// Whether it is on the page after its thread's last miss. Comes before [`Self::classify`].
    pub fn is_in_order(&self, miss: PageMiss) -> bool {
        self.last_of_thread(miss)
            .is_some_and(|(last, _)| miss.page.checked_sub(last.page) == Some(1))
    }

    fn last_of_thread(&self, miss: PageMiss) -> Option<&(PageMiss, MissKind)> {
        self.recent.iter().find(|(other, _)| (other.file, other.tid) == (miss.file, miss.tid))
    }

    /// Threads that wait for the same read may each count one.
    fn is_shared_with_another_thread(&self, miss: PageMiss) -> bool {
        self.recent.iter().any(|(other, _)| {
            (other.page, other.file) == (miss.page, miss.file)
                && other.tid != miss.tid
                && miss.time < other.time + WAKING
        })
    }

    /// Whether it lies where the readahead of its thread's last miss has reached.
    fn continues_scan(&self, miss: PageMiss, file: &MappedFile) -> bool {
        if miss.is_random || !self.kernel_counts.readahead_waits {
            return false;
        }
        let Some((last, kind)) = self.last_of_thread(miss) else { return false };
        // Going a page at a time is also how a mapping without readahead misses, whose advice may be
        // unknown. Only where each write counts is that the less likely cause.
        let shortest = if self.kernel_counts.warm_writes && miss.is_writable { 1 } else { 2 };
        let windows = if *kind == MissKind::Cached { SCAN_REACH } else { 1 };
        let step = miss.page.saturating_sub(last.page).into();
        (shortest..=windows * file.readahead_pages).contains(&step)
    }
}
