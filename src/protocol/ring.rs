//! The shim's ring: many writers that never wait, and one reader that trusts none of them.
//!
//! There are two banks of slots. Writers take tickets in one while the reader empties the other, so
//! only as many slots are ever touched as the largest burst needs. Each slot has its own state, so a
//! writer that is killed or stopped halfway holds up nobody: the reader looks at its slot again later.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: u64 = 0;
const BUSY: u64 = 1;
const FULL: u64 = 2;

/// The head's top bit is the bank, and the rest is the next ticket.
const BANK: u64 = 1 << 63;

/// A record's words. The slot's first word holds its state, the record's kind, its text's length and
/// a checksum.
pub(crate) type Words = [u64; 7];
const TEXT_PER_SLOT: usize = size_of::<Words>();
pub(crate) const MAX_TEXT: usize = 4200;

/// Slots of the two banks alternate, so a prefix of the memory serves both.
#[repr(C, align(64))]
#[derive(Debug, Default)]
pub(crate) struct Slot(pub [AtomicU64; 8]);

#[repr(C, align(64))]
#[derive(Debug, Default)]
pub(crate) struct Cursor {
    pub head: AtomicU64,
    pub dropped: AtomicU64,
}

fn slots_for(text_length: usize) -> usize {
    1 + text_length.div_ceil(TEXT_PER_SLOT)
}

/// A full slot's first word. The checksum keeps a program's stray writes from passing for a record.
fn sealed(kind: u8, words: &Words, text_length: usize) -> u64 {
    let state = FULL | u64::from(kind) << 8 | (text_length as u64) << 16;
    let mix =
        |sum: u64, word: &u64| (sum.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    state | words.iter().fold(state, mix) >> 32 << 32
}

/// Adds a record, and returns how many slots of the bank were taken before and after it.
///
/// `slots(n)` gives all the slots that the caller can reach, and should try for at least `n`.
pub(crate) fn push<'a>(
    cursor: &Cursor,
    slots: impl Fn(usize) -> &'a [Slot],
    kind: u8,
    words: &Words,
    text: &[u8],
) -> Option<std::ops::Range<usize>> {
    let count = slots_for(text.len());
    // Slots are taken only by writers that died or stalled, so a few tries are enough.
    for _ in 0..64 {
        // Relaxed: a ticket only spreads writers out. The slot's state is what grants it.
        let head = cursor.head.fetch_add(count as u64, Relaxed);
        let (bank, ticket) = ((head >> 63) as usize, (head & !BANK).min(1 << 32) as usize);
        let needed = 2 * (ticket + count);
        let Some(span) = slots(needed).get(2 * ticket..needed) else { break };
        let run = || span.iter().skip(bank).step_by(2);
        // Acquire: the reader has finished with a slot before it frees it.
        let claimed = run()
            .take_while(|s| s.0[0].compare_exchange(FREE, BUSY, Acquire, Relaxed).is_ok())
            .count();
        if claimed < count {
            run().take(claimed).for_each(|slot| slot.0[0].store(FREE, Release));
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
        first.0[1..].iter().zip(words).for_each(|(word, value)| word.store(*value, Relaxed));
        // Release: publishes the words, and the text slots, which stay busy.
        first.0[0].store(sealed(kind, words, text.len()), Release);
        return Some(ticket..ticket + count);
    }
    cursor.dropped.fetch_add(1, Relaxed);
    None
}

#[derive(Debug, Default)]
pub(crate) struct Reader {
    bank: u64,
    /// Slots that had a ticket but no record when they were last looked at.
    unfinished: BTreeSet<usize>,
    text: Vec<u8>,
    /// Records that something wrote over.
    pub damaged: u32,
}

impl Reader {
    /// More than the number of threads that can be caught in a hook at once.
    const MAX_UNFINISHED: usize = 1 << 14;

    /// Hands over every record that was complete when the call began, in no particular order.
    pub fn drain(
        &mut self,
        cursor: &Cursor,
        slots: &[Slot],
        mut take: impl FnMut(u8, &Words, &[u8]),
    ) {
        for index in self.unfinished.clone() {
            self.read(slots, index, &mut take);
        }
        if cursor.head.load(Relaxed) == self.bank {
            return;
        }
        let bank = usize::from(self.bank != 0);
        self.bank ^= BANK;
        let tickets =
            (cursor.head.swap(self.bank, Relaxed) & !BANK).min(slots.len() as u64 / 2) as usize;
        let mut ticket = 0;
        while ticket < tickets {
            let index = 2 * ticket + bank;
            let count = self.read(slots, index, &mut take);
            if count == 0 && self.unfinished.len() < Self::MAX_UNFINISHED {
                self.unfinished.insert(index);
            }
            ticket += count.max(1);
        }
    }

    /// Returns how many slots it freed.
    fn read(
        &mut self,
        slots: &[Slot],
        index: usize,
        take: &mut impl FnMut(u8, &Words, &[u8]),
    ) -> usize {
        let state = slots[index].0[0].load(Acquire);
        if state & 0xff != FULL {
            return 0;
        }
        let length = usize::from((state >> 16) as u16).min(MAX_TEXT);
        let run = || (index..slots.len()).step_by(2).take(slots_for(length));
        let words_of = |index: usize| -> Words {
            std::array::from_fn(|i| slots[index].0[i + 1].load(Relaxed))
        };
        self.text.clear();
        self.text.extend(run().skip(1).flat_map(words_of).flat_map(u64::to_le_bytes).take(length));
        let (kind, words) = ((state >> 8) as u8, words_of(index));
        if state == sealed(kind, &words, length) {
            take(kind, &words, &self.text);
        } else {
            self.damaged = self.damaged.wrapping_add(1);
        }
        for index in run() {
            self.unfinished.remove(&index);
            slots[index].0[0].store(FREE, Release);
        }
        run().count()
    }
}
