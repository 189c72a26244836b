//! `willneed` and `populate`, within the file and within an allowance of memory. Safe in a hook.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use rustix::fs::fstatfs;

use super::{Adviser, madvise};
use crate::preload::mapping::{NewMapping, OpenFile};
use crate::preload::populate::PopulateTimer;
use crate::protocol::advice::PostedRule;
use crate::protocol::shared::HookFlags;
use crate::sys::memory::{READAHEAD_STEP, page_size};
use crate::sys::process;

/// Returns whether it filled the page tables.
pub(super) fn load(
    adviser: &Adviser,
    range: &Range<u64>,
    rule: PostedRule,
    mapping: &NewMapping,
    file: OpenFile,
) -> bool {
    // Databases reserve terabytes past the end of a file, or with no access.
    let in_file = file.size().saturating_sub(mapping.offset).next_multiple_of(page_size());
    let length = in_file.min(range.end - range.start);
    if length == 0 || mapping.protection & libc::PROT_READ == 0 {
        return false;
    }
    let may_ask = adviser.session.has(HookFlags::MINCORE);
    match may_ask.then(|| fstatfs(file.fd).ok()).flatten() {
        None => return adviser.report(range, rule, false),
        // There is nothing to read, and filling their holes takes memory for good.
        Some(found) if [libc::TMPFS_MAGIC, libc::HUGETLBFS_MAGIC].contains(&found.f_type) => {
            return false;
        }
        Some(_) => {}
    }
    // It is taken in advance, since other threads and processes load at the same time.
    let shared = adviser.shared();
    if shared.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(length)).is_err() {
        shared.too_large.fetch_or(rule.bit, Relaxed);
        return false;
    }
    let (before, end) = (bytes_read(), range.start + length);
    let step = if rule.advice == libc::MADV_WILLNEED { READAHEAD_STEP } else { length };
    let mut starts = (range.start..end).step_by(step as usize);
    let timer = PopulateTimer::of_madvise(range.start, length, rule.advice);
    let is_taken = starts.all(|start| madvise(&(start..end.min(start + step)), rule));
    if let Some(timer) = timer {
        timer.stop(range.start, length);
    }
    // What was cached already costs nothing, so one file can be mapped any number of times.
    let unused = length.saturating_sub(bytes_read().saturating_sub(before));
    shared.allowance.fetch_add(unused, Relaxed);
    adviser.report(range, rule, is_taken) && rule.advice == libc::MADV_POPULATE_READ
}

fn bytes_read() -> u64 {
    process::usage(libc::RUSAGE_THREAD).map_or(0, |usage| usage.ru_inblock as u64 * 512)
}
