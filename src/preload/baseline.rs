//! A file's residency just before it is mapped, which only the hook is early enough to see.

use core::hash::BuildHasher;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::mapping::OpenFile;
use super::session::Session;
use crate::protocol::message::HookMessage;
use crate::protocol::shared::HookFlags;
use crate::sys::memory::page_size;
use crate::sys::residency::{Probe, Run};
use crate::sys::{clock, files};
use crate::types::{MILLISECOND, Nanos};

/// The probe gives up after this long, or this many records. The rest then has no baseline.
const TIME_LIMIT: Nanos = 2 * MILLISECOND;
const RECORD_LIMIT: usize = 1536;

/// Probing a range again takes at most 1/200 of a process's time.
const REPEAT_PAUSE: Nanos = 200;
static NEXT_REPEAT_AT: AtomicU64 = AtomicU64::new(0);

/// Returns whether it sent anything. Not inlined, to keep its buffer off the stack of other calls.
#[inline(never)]
pub(super) fn take(session: &Session, file: OpenFile, offset: u64, length: u64) -> bool {
    let (header, inode) = (session.header(), file.status.st_ino);
    if !session.has(HookFlags::MINCORE) || !files::is_regular(file.status) {
        return false;
    }
    // Some programs map one file thousands of times a second.
    let hash = rustc_hash::FxBuildHasher.hash_one((file.status.st_dev, inode, offset, length));
    let probed = &header.probed[hash as usize % header.probed.len()];
    let began = clock::now();
    if probed.load(Relaxed) == hash && began < NEXT_REPEAT_AT.load(Relaxed) {
        return false;
    }
    let Ok(mut probe) = Probe::new(file.fd, file.size(), session.has(HookFlags::CACHESTAT)) else {
        return false;
    };

    let records = core::cell::Cell::new(0);
    let send = |Run { pages, resident }| {
        records.set(records.get() + 1);
        let (low_bits, high_bits) = (resident as u64, (resident >> 64) as u64);
        let (first_page, pages) = (pages.start, pages.end - pages.start);
        session
            .send(began, HookMessage::Baseline { inode, first_page, pages, low_bits, high_bits });
    };
    let mut held: Option<Run> = None;
    let mut report = |run: Run| match &mut held {
        Some(held) if held.resident == run.resident && matches!(run.resident, 0 | u128::MAX) => {
            held.pages.end = run.pages.end;
        }
        _ => {
            if let Some(whole) = held.replace(run) {
                send(whole);
            }
        }
    };
    let mut pages = offset / page_size()..offset.saturating_add(length).div_ceil(page_size());
    while !pages.is_empty()
        && probe.step(&mut pages, &mut report).is_ok()
        && records.get() < RECORD_LIMIT
        && clock::now() < began + TIME_LIMIT
    {}
    if let Some(last) = held {
        send(last);
    }
    if probed.swap(hash, Relaxed) == hash {
        NEXT_REPEAT_AT.store(began + REPEAT_PAUSE * clock::now().saturating_sub(began), Relaxed);
    }
    records.get() > 0
}
