//! With `--touches`: requests that a hook waits to have served. They lie in the shared memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::message::Sender;
use crate::sys::{clock, futex};
use crate::types::{MILLISECOND, Nanos};

/// After this long a hook goes on without its answer.
const PATIENCE: Nanos = 250 * MILLISECOND;

/// A slot's state is one of these, below a count of its uses.
const FREE: u32 = 0;
const FILLING: u32 = 1;
const ASKED: u32 = 2;
const TAKEN: u32 = 3;
const PHASES: u32 = 4;

const SLOTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ask {
    /// The range is a new mapping of a file. The word is how many of its bytes the file has.
    Mapped,
    /// The word is the tag's id, here and next.
    Tagged,
    Untagged,
    /// The range is about to lose its page tables.
    Discarding,
    Unmapping,
    /// The range is about to be filled without being touched, or to get guard pages.
    Filling,
    /// The range is about to be given to `mremap`.
    Moving,
    /// It is now here. The word is its old address.
    Moved,
    /// The word names this moment, here and next.
    Forking,
    Forked,
    /// The program is about to use userfaultfd itself, or to sandbox itself.
    Withdrawing,
    Leaving,
    /// A call of `mmap` with `MAP_POPULATE` begins, if the word is 1, or has ended.
    Populating,
}

impl Ask {
    pub const ALL: [Self; 13] = {
        use Ask::*;
        [
            Mapped,
            Tagged,
            Untagged,
            Discarding,
            Unmapping,
            Filling,
            Moving,
            Moved,
            Forking,
            Forked,
            Withdrawing,
            Leaving,
            Populating,
        ]
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub sender: Sender,
    pub ask: Ask,
    pub address: u64,
    pub length: u64,
    pub word: u64,
}

#[repr(C, align(64))]
#[derive(Debug)]
struct Slot {
    /// Released when the words are written, and acquired before they are read.
    state: AtomicU32,
    words: [AtomicU64; 5],
}

#[repr(C)]
#[derive(Debug)]
pub(crate) struct Desk {
    /// The abstract socket that takes each process's userfaultfd, and the secret that goes with it.
    pub socket: AtomicU64,
    pub secret: AtomicU64,
    /// Raised after a request is made. Released and acquired, so the request is seen then.
    pub bell: AtomicU32,
    /// A request went unanswered, so no hook waits until the recorder clears this.
    is_unattended: AtomicU32,
    /// Some process has gone on without the answer to an [`Ask::Filling`].
    pub is_overrun: AtomicU32,
    slots: [Slot; SLOTS],
}

impl Desk {
    pub fn socket_name(&self) -> [u8; 24] {
        use std::io::Write;
        let mut name = [0; 24];
        let _ = write!(&mut name[..], "faultmap{:016x}", self.socket.load(Relaxed));
        name
    }

    pub fn ring_bell(&self) {
        self.bell.fetch_add(1, Release);
        futex::wake_all(&self.bell);
    }

    /// Returns once the request has been served, or has been given up. Safe to call from a hook.
    pub fn ask(&self, request: Request) {
        if !self.is_served(request) && request.ask == Ask::Filling {
            self.is_overrun.store(1, Relaxed);
            self.ring_bell();
        }
    }

    fn is_served(&self, Request { sender, ask, address, length, word }: Request) -> bool {
        let deadline = clock::now() + PATIENCE;
        let Some((slot, base)) = self.claim(deadline) else { return false };
        let words = [sender.bits(), ask as u64, address, length, word];
        slot.words.iter().zip(words).for_each(|(to, word)| to.store(word, Relaxed));
        if slot.state.compare_exchange(base + FILLING, base + ASKED, Release, Relaxed).is_err() {
            return false;
        }
        self.ring_bell();
        loop {
            let state = slot.state.load(Acquire);
            if state != base + ASKED && state != base + TAKEN {
                return true;
            }
            if self.is_past(deadline) {
                let _ = slot.state.compare_exchange(
                    base + ASKED,
                    base.wrapping_add(PHASES),
                    Relaxed,
                    Relaxed,
                );
                return false;
            }
            futex::wait(&slot.state, state, deadline.saturating_sub(clock::now()));
        }
    }

    fn claim(&self, deadline: Nanos) -> Option<(&Slot, u32)> {
        while !self.is_past(deadline) {
            for slot in &self.slots {
                let state = slot.state.load(Relaxed);
                if state % PHASES == FREE
                    && slot.state.compare_exchange(state, state + FILLING, Acquire, Relaxed).is_ok()
                {
                    return Some((slot, state));
                }
            }
            futex::wait(&self.is_unattended, 0, MILLISECOND / 10);
        }
        None
    }

    fn is_past(&self, deadline: Nanos) -> bool {
        if clock::now() >= deadline {
            self.is_unattended.store(1, Relaxed);
        }
        self.is_unattended.load(Relaxed) != 0
    }

    /// The recorder's side: serves the requests that wait now.
    pub fn serve(&self, mut serve: impl FnMut(Request)) {
        self.is_unattended.store(0, Relaxed);
        for slot in &self.slots {
            let state = slot.state.load(Relaxed);
            if state % PHASES == ASKED
                && slot.state.compare_exchange(state, state + 1, Acquire, Relaxed).is_ok()
            {
                let [sender, ask, address, length, word] =
                    slot.words.each_ref().map(|word| word.load(Relaxed));
                if let Some(&ask) = Ask::ALL.iter().find(|known| **known as u64 == ask) {
                    serve(Request {
                        sender: Sender::from_bits(sender),
                        ask,
                        address,
                        length,
                        word,
                    });
                }
                slot.state.store((state - ASKED).wrapping_add(PHASES), Release);
                futex::wake_all(&slot.state);
            }
        }
    }

    /// Frees the slots of processes that died while filling them: those unchanged since the last call.
    pub fn tidy(&self, earlier: &mut Vec<u32>) {
        earlier.resize(SLOTS, FREE);
        for (slot, earlier) in self.slots.iter().zip(earlier) {
            if *earlier % PHASES == FILLING {
                let _ = slot.state.compare_exchange(
                    *earlier,
                    (*earlier - FILLING).wrapping_add(PHASES),
                    Relaxed,
                    Relaxed,
                );
            }
            *earlier = slot.state.load(Relaxed);
        }
    }
}
