//! A file's residency just before it is mapped, which only the hook is early enough to see.

use std::hash::BuildHasher;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nix::sys::stat::FileStat;

use super::session::Session;
use crate::protocol::message::Message;
use crate::protocol::shared::flag;
use crate::sys::clock;
use crate::sys::memory::page_size;
use crate::sys::residency::{Probe, Run};
use crate::types::{MILLISECOND, Nanos};

/// The probe gives up after this long, or this many records. The rest then has no baseline.
const TIME_LIMIT: Nanos = 2 * MILLISECOND;
const RECORD_LIMIT: usize = 1536;

/// Probing a range again takes at most 1/200 of a process's time.
const REPEAT_PAUSE: Nanos = 200;
static NEXT_REPEAT_AT: AtomicU64 = AtomicU64::new(0);

/// Returns whether it sent anything.
pub(super) fn take(
    session: &Session,
    fd: BorrowedFd,
    file: &FileStat,
    offset: u64,
    length: u64,
) -> bool {
    let header = session.header();
    if !header.has(flag::MINCORE) || file.st_mode & libc::S_IFMT != libc::S_IFREG {
        return false;
    }
    // Some programs map one file thousands of times a second.
    let hash = rustc_hash::FxBuildHasher.hash_one((file.st_dev, file.st_ino, offset, length));
    let probed = &header.probed[hash as usize % header.probed.len()];
    let began = clock::now();
    if probed.load(Relaxed) == hash && began < NEXT_REPEAT_AT.load(Relaxed) {
        return false;
    }
    let Ok(mut probe) = Probe::new(fd, file.st_size as u64, header.has(flag::CACHESTAT)) else {
        return false;
    };

    let records = std::cell::Cell::new(0);
    let send = |Run { pages, resident }| {
        records.set(records.get() + 1);
        let (low_bits, high_bits) = (resident as u64, (resident >> 64) as u64);
        let (first_page, pages) = (pages.start, pages.end - pages.start);
        session.send(
            began,
            Message::Baseline { inode: file.st_ino, first_page, pages, low_bits, high_bits },
        );
    };
    let mut held: Option<Run> = None;
    let mut report = |run: Run| match &mut held {
        Some(held) if held.resident == run.resident && matches!(run.resident, 0 | u128::MAX) => {
            held.pages.end = run.pages.end;
        }
        _ => held.replace(run).into_iter().for_each(send),
    };
    let mut pages = offset / page_size()..offset.saturating_add(length).div_ceil(page_size());
    while !pages.is_empty()
        && probe.step(&mut pages, &mut report).is_ok()
        && records.get() < RECORD_LIMIT
        && clock::now() < began + TIME_LIMIT
    {}
    held.into_iter().for_each(send);
    if probed.swap(hash, Relaxed) == hash {
        NEXT_REPEAT_AT.store(began + REPEAT_PAUSE * clock::now().saturating_sub(began), Relaxed);
    }
    records.get() > 0
}
