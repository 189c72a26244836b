//! What the shim tells the recorder, and how that fits into a record of the ring.

use super::ring::Words;
use crate::types::Nanos;

/// A process as it knows itself: its pid, and the inode of its pid namespace, or 0 if unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sender {
    pub pid: u32,
    pub namespace: u32,
}

impl Sender {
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
        pub(crate) enum Message {
            $($(#[$doc])* $name { $($field: u64),* },)*
        }

        impl Message {
            pub fn encode(self, sender: Sender, time: Nanos) -> (u8, Words) {
                let mut words = [sender.bits(), time, 0, 0, 0, 0, 0];
                let mut fill = |fields: &[u64]| words.iter_mut().skip(2).zip(fields).for_each(|(w, f)| *w = *f);
                let kind = match self {
                    $(Self::$name { $($field),* } => { fill(&[$($field),*]); $number })*
                };
                (kind, words)
            }

            pub fn decode(kind: u8, words: &Words) -> Option<(Sender, Nanos, Self)> {
                let message = match (kind, &words[2..]) {
                    $(($number, &[$($field,)* ..]) => Self::$name { $($field),* },)*
                    _ => return None,
                };
                Some((Sender::from_bits(words[0]), words[1], message))
            }
        }
    };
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
    /// `status` has the exit code in its low byte, and the parent above it. `misses` is all ones if
    /// the process could not ask.
    8 => Leaving { status, misses, reaped_misses, reaped_minor_faults, read_bytes },
    /// The text is the name.
    20 => Tagged { id, address, length },
    21 => Untagged { id },
}
