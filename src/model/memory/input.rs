//! What the curve is made from: misses, and files as their latest sample shows them.

use std::ops::Range;

use super::choice::scramble;
use crate::types::{FileId, FileKey, Nanos, Pages, Spans};

#[derive(Clone, Copy, Debug)]
pub(crate) struct CurveMiss {
    pub file: FileKey,
    pub time: Nanos,
    pub page: u32,
    /// Its mapping is known to have no readahead.
    pub is_random: bool,
    /// Its page is known to have been in memory.
    pub is_repeat: bool,
}

/// A mapped file as of its latest sample.
#[derive(Clone, Copy)]
pub(crate) struct FileView<'a> {
    pub id: FileId,
    pub path: &'a [u8],
    /// Its size, or the most that can be tracked until a sample has told it.
    pub pages: u64,
    pub readahead_pages: u64,
    pub is_hidden: bool,
    /// When the pass began. Over a large file it takes many intervals.
    pub sampled_from: Nanos,
    /// The pages whose state `resident` gives.
    pub known: &'a Spans,
    pub resident: &'a Pages,
    /// How many were resident as the recording began, if it was mapped by then.
    pub pages_at_start: u64,
}

/// Gives `None` for a file that has been forgotten.
pub(super) type FileLookup<'a> = dyn Fn(FileKey) -> Option<FileView<'a>> + 'a;

impl FileView<'_> {
    /// The same whenever it is mapped, which its key is not.
    pub(super) fn identity(&self) -> u64 {
        scramble(scramble(self.id.device) ^ self.id.inode)
    }

    /// How many pages are mapped and absent.
    pub(super) fn absent(&self) -> u64 {
        self.known.total_within(0..self.pages).saturating_sub(self.resident.len())
    }

    /// What the kernel reads for a miss, where it reads around one.
    pub(super) fn window(&self, page: u32) -> Range<u64> {
        let (page, length) = (u64::from(page), self.readahead_pages.max(1));
        let start = page.saturating_sub(length / 2);
        start..(start + length).min(self.pages).max(page + 1)
    }

    /// Whether a page is in memory, if a sample from `time` on tells.
    pub(super) fn has(&self, page: u32, time: Nanos) -> Option<bool> {
        let is_known = self.known.total_within(page.into()..u64::from(page) + 1) > 0;
        (is_known && !self.is_hidden && self.sampled_from >= time)
            .then(|| self.resident.contains(page))
    }
}
