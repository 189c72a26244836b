//! The hooks' records, as events. The program can write anything there, so nothing is trusted.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::protocol::message::{ExitFlags, HookMessage};
use crate::protocol::ring::{RingCursor, RingSlot};
use crate::protocol::ring_reader::RingReader;
use crate::types::{
    Advice, Backing, Baseline, Event, EventKind, ExitReport, FileId, MAX_NAME, Mapping, Nanos, Pid,
    PopulateCall, TaskReading,
};

pub(crate) struct HookReader {
    reader: RingReader,
    page_size: u64,
    has_perf: bool,
    drained_at: Nanos,
    dropped: u32,
    pub lost: u64,
}

impl HookReader {
    pub fn new(page_size: u64, has_perf: bool, now: Nanos) -> Self {
        Self {
            reader: RingReader::default(),
            page_size,
            has_perf,
            drained_at: now,
            dropped: 0,
            lost: 0,
        }
    }

    /// Emits each event with its sender's pid namespace, in which its pids are numbered. Returns how
    /// many records there were.
    pub fn drain(
        &mut self,
        cursor: &RingCursor,
        slots: &[RingSlot],
        now: impl Fn() -> Nanos,
        mut emit: impl FnMut(Event, u32),
    ) -> usize {
        let (began, mut count) = (now(), 0);
        let Self { page_size, has_perf, .. } = *self;
        self.reader.drain(cursor, slots, |kind, words, text| {
            let Some((sender, time, message)) = HookMessage::decode(kind, words) else { return };
            count += 1;
            // A record from the future would wait in the queue for ever.
            let time = if time > began { time.min(now()) } else { time };
            let emit = |time, kind| emit(Event { time, pid: sender.pid, kind }, sender.namespace);
            Translation { page_size, has_perf, time, emit }.of(message, text);
        });
        let dropped = (cursor.dropped.load(Relaxed) as u32).wrapping_add(self.reader.damaged);
        if dropped != self.dropped {
            self.lost +=
                u64::from(dropped.wrapping_sub(std::mem::replace(&mut self.dropped, dropped)));
            emit(
                Event {
                    time: self.drained_at,
                    pid: 0,
                    kind: EventKind::RecordsLost { until: now() },
                },
                0,
            );
        }
        self.drained_at = began;
        count
    }
}

struct Translation<F> {
    page_size: u64,
    has_perf: bool,
    time: Nanos,
    emit: F,
}

impl<F: FnMut(Nanos, EventKind)> Translation<F> {
    fn now(&mut self, kind: EventKind) {
        (self.emit)(self.time, kind);
    }

    /// The whole pages that the kernel takes a call's arguments to mean.
    fn pages(&self, address: u64, length: u64) -> Range<u64> {
        const LIMIT: u64 = 1 << 60;
        let start = address.min(LIMIT);
        start - start % self.page_size..(start + length.min(LIMIT)).next_multiple_of(self.page_size)
    }

    fn of(mut self, message: HookMessage, text: &[u8]) {
        match message {
            HookMessage::Unmapped { address, length } => {
                self.now(EventKind::Unmapped(self.pages(address, length)))
            }
            HookMessage::Remapped { old_address, old_length, address, length, took } => {
                let (old, new) =
                    (self.pages(old_address, old_length & !1), self.pages(address, length));
                self.remapped(old, new, old_length & 1 == 1, self.time.saturating_sub(took));
            }
            HookMessage::Advised { address, length, set, clear } => {
                let [set, clear] = [set, clear].map(|bits| Advice::from_bits_truncate(bits as u8));
                self.now(EventKind::Advised { range: self.pages(address, length), set, clear });
            }
            HookMessage::Populating { address, length, tid, misses } => {
                let (addresses, tid) = (self.pages(address, length), tid as Pid);
                let call = PopulateCall { addresses, tid, took: 0, misses };
                self.now(EventKind::Populating(call.into()));
            }
            HookMessage::Populated { address, length, took, tid, misses } => {
                let (addresses, tid) = (self.pages(address, length), tid as Pid);
                let call = PopulateCall { addresses, tid, took: took.min(self.time), misses };
                self.now(EventKind::Populated(call.into()));
            }
            HookMessage::Baseline { inode, first_page, pages, low_bits, high_bits } => {
                let resident = u128::from(low_bits) | u128::from(high_bits) << 64;
                let pages = first_page..first_page.saturating_add(pages);
                self.now(EventKind::Baseline(Baseline { inode, pages, resident }.into()));
            }
            HookMessage::Exiting {
                status,
                misses,
                reaped_misses,
                reaped_minor_faults,
                read_bytes,
            } => {
                let (parent, read_bytes) = ((status >> 32) as Pid, Some(read_bytes));
                let totals = TaskReading {
                    parent,
                    misses,
                    reaped_misses,
                    reaped_minor_faults,
                    read_bytes,
                    ignores_children: false,
                    is_final: true,
                };
                let flags = ExitFlags::from_bits_truncate(status);
                let is_credible = [misses, reaped_misses].iter().all(|count| *count < 1 << 48);
                self.now(EventKind::Exiting(
                    ExitReport {
                        exit_code: flags.contains(ExitFlags::HAS_CODE).then_some(status as u8),
                        is_of_one_thread: flags.contains(ExitFlags::ONE_THREAD),
                        totals: is_credible.then_some(totals),
                    }
                    .into(),
                ));
                if !self.has_perf {
                    self.now(EventKind::Gone);
                }
            }
            HookMessage::Tagged { id, address, length } if (1..=MAX_NAME).contains(&text.len()) => {
                self.now(EventKind::tagged(
                    id,
                    address..address.saturating_add(length),
                    text.into(),
                ));
            }
            HookMessage::Tagged { .. } => {}
            HookMessage::Untagged { id } => self.now(EventKind::Untagged(id)),
            // The kernel's own records say the rest.
            _ if self.has_perf => {}
            HookMessage::Mapped { address, length, offset, protection, inode } => {
                let id = FileId { device: protection >> 8, inode, generation: 0 };
                let (addresses, backing) = (self.pages(address, length), Backing::named(text, id));
                let mapping = Mapping {
                    addresses,
                    offset: self.pages(offset, 0).start,
                    protection: protection as u8 & 7,
                    backing,
                };
                self.now(EventKind::Mapped(mapping.into()));
            }
            HookMessage::Forked { parent } => self.now(EventKind::Forked { parent: parent as Pid }),
            HookMessage::Execed { parent } => {
                self.now(EventKind::Found { parent: parent as Pid });
                self.now(EventKind::Execed);
                self.now(EventKind::Named(text[..text.len().min(16)].into()));
            }
        }
    }

    fn remapped(&mut self, old: Range<u64>, new: Range<u64>, stays: bool, began: Nanos) {
        if old.start == new.start && new.end <= old.end {
            return (self.emit)(began, EventKind::Unmapped(new.end..old.end));
        }
        // A mapping that grows in place is there for other threads throughout.
        let left_at = if old.start == new.start { self.time } else { began };
        let from_address = old.start;
        (self.emit)(left_at, EventKind::MovedFrom { range: old, stays });
        self.now(EventKind::MovedTo { range: new, from_address });
    }
}
