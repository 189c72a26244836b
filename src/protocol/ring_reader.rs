//! The recorder's side of the hooks' ring.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::ring::{
    BANK, FREE, FULL, MAX_TEXT, RecordWords, RingCursor, RingSlot, sealed, slots_for,
};

#[derive(Debug, Default)]
pub(crate) struct RingReader {
    bank: u64,
    /// Slots that had a ticket but no record when they were last looked at.
    unfinished: BTreeSet<usize>,
    text: Vec<u8>,
    /// Records that something wrote over.
    pub damaged: u32,
}

impl RingReader {
    /// More than the number of threads that can be caught in a hook at once.
    const MAX_UNFINISHED: usize = 1 << 14;

    /// Hands over every record that was complete when the call began, in no particular order.
    pub fn drain(
        &mut self,
        cursor: &RingCursor,
        slots: &[RingSlot],
        mut take: impl FnMut(u8, &RecordWords, &[u8]),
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
        slots: &[RingSlot],
        index: usize,
        take: &mut impl FnMut(u8, &RecordWords, &[u8]),
    ) -> usize {
        let state = slots[index].0[0].load(Acquire);
        if state & 0xff != FULL {
            return 0;
        }
        let length = usize::from((state >> 16) as u16).min(MAX_TEXT);
        let run = || (index..slots.len()).step_by(2).take(slots_for(length));
        let words_of = |index: usize| -> RecordWords {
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
