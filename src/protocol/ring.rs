//! The hooks' ring: many writers that never wait, and one reader that trusts none of them.
//!
//! There are two banks of slots. Writers take tickets in one while the reader empties the other, so
//! only as many slots are ever touched as the largest burst needs. Each slot has its own state, so a
//! writer that is killed or stopped halfway holds up nobody: the reader looks at its slot again later.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(super) const FREE: u64 = 0;
const BUSY: u64 = 1;
pub(super) const FULL: u64 = 2;

/// The head's top bit is the bank, and the rest is the next ticket.
pub(super) const BANK: u64 = 1 << 63;

/// A record's words. The slot's first word holds its state, the record's kind, its text's length and
/// a checksum.
pub(crate) type RecordWords = [u64; 7];
const TEXT_PER_SLOT: usize = size_of::<RecordWords>();
pub(crate) const MAX_TEXT: usize = 4200;

/// Slots of the two banks alternate, so a prefix of the memory serves both.
#[repr(C, align(64))]
#[derive(Debug, Default)]
pub(crate) struct RingSlot(pub [AtomicU64; 8]);

#[repr(C, align(64))]
#[derive(Debug, Default)]
pub(crate) struct RingCursor {
    pub head: AtomicU64,
    pub dropped: AtomicU64,
}

pub(super) fn slots_for(text_length: usize) -> usize {
    1 + text_length.div_ceil(TEXT_PER_SLOT)
}

/// A full slot's first word. The checksum keeps a program's stray writes from passing for a record.
pub(super) fn sealed(kind: u8, words: &RecordWords, text_length: usize) -> u64 {
    let state = FULL | u64::from(kind) << 8 | (text_length as u64) << 16;
    let mix =
        |sum: u64, word: &u64| (sum.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    state | words.iter().fold(state, mix) >> 32 << 32
}

/// Adds a record, and returns how many slots of the bank were taken before and after it.
///
/// `slots(n)` gives all the slots that the caller can reach, and should try for at least `n`.
pub(crate) fn push<'a>(
    cursor: &RingCursor,
    slots: impl Fn(usize) -> &'a [RingSlot],
    kind: u8,
    words: &RecordWords,
    text: &[u8],
) -> Option<core::ops::Range<usize>> {
    let count = slots_for(text.len());
    // Slots are taken only by writers that died or stalled, so a few tries are enough.
    for _ in 0..64 {
        // Relaxed: a ticket only spreads writers out. The slot's state is what grants it.
        let head = cursor.head.fetch_add(count as u64, Relaxed);
        let (bank, ticket) = ((head >> 63) as usize, (head & !BANK).min(1 << 32) as usize);
        let needed = 2 * (ticket + count);
        let Some(span) = slots(needed).get(2 * ticket..needed) else { break };
        let run = || span.as_chunks::<2>().0.iter().map(|pair| &pair[bank]);
        // Acquire: the reader has finished with a slot before it frees it.
        let claimed = run()
            .take_while(|s| s.0[0].compare_exchange(FREE, BUSY, Acquire, Relaxed).is_ok())
            .count();
        if claimed < count {
            for slot in run().take(claimed) {
                slot.0[0].store(FREE, Release);
            }
            continue;
        }
        for (slot, chunk) in run().skip(1).zip(text.chunks(TEXT_PER_SLOT)) {
            for (word, bytes) in slot.0[1..].iter().zip(chunk.chunks(8)) {
                word.store(
                    bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
                    Relaxed,
                );
            }
        }
        let first = run().next()?;
        for (word, value) in first.0[1..].iter().zip(words) {
            word.store(*value, Relaxed);
        }
        // Release: publishes the words, and the text slots, which stay busy.
        first.0[0].store(sealed(kind, words, text.len()), Release);
        return Some(ticket..ticket + count);
    }
    cursor.dropped.fetch_add(1, Relaxed);
    None
}
