//! Telling a page's first miss from a repeat. Where that is in doubt it is a first one.

use std::collections::VecDeque;

use crate::types::{FileKey, MILLISECOND, Nanos, Pages, Pid};

/// A miss is reported when its thread runs again, which can be this long after its page has come.
const WAKING: Nanos = 100 * MILLISECOND;

/// How many threads can be told to have missed on one page together.
const TOGETHER: usize = 32;

/// The pages of one file that have been in memory.
#[derive(Debug, Default)]
pub(super) struct PageHistory {
    /// Those that missed, and those that an earlier sample found.
    seen: Option<Box<Pages>>,
    /// The same for the first 64 pages, so that tens of thousands of small files need no set.
    seen_first: u64,
    /// Until then, a miss may be the one that brought a page that the latest sample found.
    settled_at: Nanos,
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

    pub fn pages_arrived(&mut self, sampled_at: Nanos) {
        self.settled_at = sampled_at + WAKING;
    }

    /// Returns whether the page has been in memory before.
    pub fn miss(&mut self, page: u32, time: Nanos, resident: &Pages) -> bool {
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

/// The latest misses. Threads that wait for the same read may each count one.
#[derive(Debug, Default)]
pub(super) struct RecentMisses(VecDeque<(FileKey, u32, Pid, Nanos)>);

impl RecentMisses {
    /// Returns `was_seen`, unless another thread has just missed on the same page.
    pub fn is_repeat(
        &mut self,
        was_seen: bool,
        file: FileKey,
        page: u32,
        tid: Pid,
        time: Nanos,
    ) -> bool {
        let is_repeat = was_seen
            && !self.0.iter().any(|other| {
                (other.1, other.0) == (page, file) && other.2 != tid && time < other.3 + WAKING
            });
        self.0.truncate(TOGETHER - 1);
        self.0.push_front((file, page, tid, time));
        is_repeat
    }
}
