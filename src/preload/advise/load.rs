//! `willneed` and `populate`, within the file and within an allowance of memory. Safe in a hook.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use libc::c_int;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::stat::FileStat;
use nix::sys::statfs::{HUGETLBFS_MAGIC, TMPFS_MAGIC, fstatfs};

use super::{Adviser, Session, Source, call, flag};
use crate::sys::memory::{READAHEAD_STEP, page_size};

impl Adviser {
    /// Returns whether it filled the page tables.
    pub(super) fn load(
        &self,
        range: &Range<u64>,
        (bit, advice): (u64, c_int),
        source: &Source,
        file: &FileStat,
    ) -> bool {
        // Databases reserve terabytes past the end of a file, or with no access.
        let in_file =
            (file.st_size as u64).saturating_sub(source.offset).next_multiple_of(page_size());
        let length = in_file.min(range.end - range.start);
        if length == 0 || source.protection & libc::PROT_READ == 0 {
            return false;
        }
        let may_ask = Session::current().is_some_and(|session| session.header().has(flag::MINCORE));
        match may_ask.then(|| fstatfs(source.fd).ok()).flatten() {
            None => return self.settle(range, (bit, advice), false),
            // There is nothing to read, and filling their holes takes memory for good.
            Some(found) if [TMPFS_MAGIC, HUGETLBFS_MAGIC].contains(&found.filesystem_type()) => {
                return false;
            }
            Some(_) => {}
        }
        // It is taken in advance, since other threads and processes load at the same time.
        let allowance = &self.board.allowance;
        if allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(length)).is_err() {
            self.board.too_large.fetch_or(bit, Relaxed);
            return false;
        }
        let (before, end) = (bytes_read(), range.start + length);
        let step = if advice == libc::MADV_WILLNEED { READAHEAD_STEP } else { length };
        let mut starts = (range.start..end).step_by(step as usize);
        let is_taken = starts.all(|start| call(&(start..end.min(start + step)), advice));
        // What was cached already costs nothing, so one file can be mapped any number of times.
        allowance.fetch_add(length.saturating_sub(bytes_read().saturating_sub(before)), Relaxed);
        self.settle(range, (bit, advice), is_taken) && advice == libc::MADV_POPULATE_READ
    }
}

fn bytes_read() -> u64 {
    getrusage(UsageWho::RUSAGE_THREAD).map_or(0, |usage| usage.block_reads() as u64 * 512)
}
