//! What the hooks tell the recorder, and how that fits into a record of the ring.

use super::ring::RecordWords;
use crate::types::Nanos;

/// A process as it knows itself: its pid, and the inode of its pid namespace, or 0 if unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SenderId {
    pub pid: u32,
    pub namespace: u32,
}

impl SenderId {
    pub fn from_bits(bits: u64) -> Self {
        Self { pid: bits as u32, namespace: (bits >> 32) as u32 }
    }

    pub fn bits(self) -> u64 {
        u64::from(self.pid) | u64::from(self.namespace) << 32
    }
}

/// Declares the messages. Each has a number and at most five words.
macro_rules! messages {
    ($($(#[$doc:meta])* $number:literal => $name:ident { $($field:ident),* },)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum HookMessage {
            $($(#[$doc])* $name { $($field: u64),* },)*
        }

        impl HookMessage {
            pub fn encode(self, sender: SenderId, time: Nanos) -> (u8, RecordWords) {
                let mut words = [sender.bits(), time, 0, 0, 0, 0, 0];
                let kind = match self {
                    $(Self::$name { $($field),* } => {
                        for (word, field) in words[2..].iter_mut().zip([$($field),*]) {
                            *word = field;
                        }
                        $number
                    })*
                };
                (kind, words)
            }

            pub fn decode(kind: u8, words: &RecordWords) -> Option<(SenderId, Nanos, Self)> {
                let message = match (kind, &words[2..]) {
                    $(($number, &[$($field,)* ..]) => Self::$name { $($field),* },)*
                    _ => return None,
                };
                Some((SenderId::from_bits(words[0]), words[1], message))
            }
        }
    };
}

/// In place of a figure that a process could not find out.
pub(crate) const UNKNOWN: u64 = u64::MAX;

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct ExitFlags: u64 {
        const HAS_CODE = 1 << 8;
        /// The process's own totals are those of the calling thread, which it takes for its only one.
        const ONE_THREAD = 1 << 9;
    }
}

messages! {
    /// Sent only without perf. `protection` has the device above its low byte. The text is the path.
    1 => Mapped { address, length, offset, protection, inode },
    2 => Unmapped { address, length },
    /// Stamped after the call, which began `took` earlier. `old_length` is odd if the old range stays.
    3 => Remapped { old_address, old_length, address, length, took },
    4 => Advised { address, length, set, clear },
    5 => Baseline { inode, first_page, pages, low_bits, high_bits },
    /// Sent only without perf.
    6 => Forked { parent },
    /// Sent only without perf. The text is the process's name.
    7 => Execed { parent },
    /// `status` has the exit code in its low byte, [`ExitFlags`] above that, and the parent in its high
    /// half. `misses` may be [`UNKNOWN`].
    8 => Exiting { status, misses, reaped_misses, reaped_minor_faults, read_bytes },
    /// Comes before a call whose misses perf does not see. `misses` are the thread's so far.
    9 => Populating { address, length, tid, misses },
    /// Stamped after a call that loads pages. `tid` is 0 unless [`Self::Populating`] came before it.
    10 => Populated { address, length, took, tid, misses },
    /// The text is the name.
    20 => Tagged { id, address, length },
    21 => Untagged { id },
}
