//! With `--touches`: requests that a hook waits to have served. They lie in the shared memory.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::message::SenderId;
use crate::sys::{clock, futex};
use crate::types::{MILLISECOND, Nanos};

/// After this long a hook goes on without its answer.
const TIMEOUT: Nanos = 250 * MILLISECOND;

/// A slot's state is one of these, below a count of its uses.
const FREE: u32 = 0;
const FILLING: u32 = 1;
const ASKED: u32 = 2;
const TAKEN: u32 = 3;
const PHASES: u32 = 4;

pub(crate) const SLOTS: usize = 32;

/// Declares the kinds of request, and lists them for the side that reads their numbers.
macro_rules! request_kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum RequestKind {
            $($(#[$doc])* $name,)*
        }

        impl RequestKind {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

/// No file is so large that its size has this bit.
pub(crate) const READ_ONLY: u64 = 1 << 63;

request_kinds! {
    /// The range is a new mapping of a file. The word is how many of its bytes the file has, and
    /// perhaps [`READ_ONLY`].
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
    Exiting,
    /// A call of `mmap` with `MAP_POPULATE` begins, if the word is 1, or has ended.
    Populating,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TouchRequest {
    pub sender: SenderId,
    pub kind: RequestKind,
    pub address: u64,
    pub length: u64,
    pub word: u64,
}

#[repr(C, align(64))]
#[derive(Debug)]
struct RequestSlot {
    /// Released when the words are written, and acquired before they are read.
    state: AtomicU32,
    words: [AtomicU64; 5],
}

#[repr(C)]
#[derive(Debug)]
pub(crate) struct TouchRequests {
    /// The abstract socket that takes each process's userfaultfd, and the secret that goes with it.
    pub socket: AtomicU64,
    pub secret: AtomicU64,
    /// Raised after a request is made. Released and acquired, so the request is seen then.
    pub wakeups: AtomicU32,
    /// A request went unanswered, so no hook waits until the recorder clears this.
    is_unanswered: AtomicU32,
    /// Some process has gone on without the answer to an [`RequestKind::Filling`].
    pub is_overrun: AtomicU32,
    slots: [RequestSlot; SLOTS],
}

impl TouchRequests {
    pub fn wake_scanner(&self) {
        self.wakeups.fetch_add(1, Release);
        futex::wake_all(&self.wakeups);
    }

    /// Returns once the request has been served, or has been given up.
    pub fn make(&self, request: TouchRequest) {
        if !self.is_served(request) && request.kind == RequestKind::Filling {
            self.is_overrun.store(1, Relaxed);
            self.wake_scanner();
        }
    }

    fn is_served(
        &self,
        TouchRequest { sender, kind, address, length, word }: TouchRequest,
    ) -> bool {
        let deadline = clock::now() + TIMEOUT;
        let Some((slot, base)) = self.claim(deadline) else { return false };
        let words = [sender.bits(), kind as u64, address, length, word];
        for (place, word) in slot.words.iter().zip(words) {
            place.store(word, Relaxed);
        }
        if slot.state.compare_exchange(base + FILLING, base + ASKED, Release, Relaxed).is_err() {
            return false;
        }
        self.wake_scanner();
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

    fn claim(&self, deadline: Nanos) -> Option<(&RequestSlot, u32)> {
        while !self.is_past(deadline) {
            for slot in &self.slots {
                let state = slot.state.load(Relaxed);
                if state % PHASES == FREE
                    && slot.state.compare_exchange(state, state + FILLING, Acquire, Relaxed).is_ok()
                {
                    return Some((slot, state));
                }
            }
            futex::wait(&self.is_unanswered, 0, MILLISECOND / 10);
        }
        None
    }

    fn is_past(&self, deadline: Nanos) -> bool {
        if clock::now() >= deadline {
            self.is_unanswered.store(1, Relaxed);
        }
        self.is_unanswered.load(Relaxed) != 0
    }

    /// The recorder's side: serves the requests that wait now.
    pub fn serve(&self, mut serve: impl FnMut(TouchRequest)) {
        self.is_unanswered.store(0, Relaxed);
        for slot in &self.slots {
            let state = slot.state.load(Relaxed);
            if state % PHASES == ASKED
                && slot.state.compare_exchange(state, state + 1, Acquire, Relaxed).is_ok()
            {
                let [sender, kind, address, length, word] =
                    slot.words.each_ref().map(|word| word.load(Relaxed));
                if let Some(&kind) = RequestKind::ALL.get(kind as usize) {
                    serve(TouchRequest {
                        sender: SenderId::from_bits(sender),
                        kind,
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
    pub fn free_abandoned(&self, earlier: &mut [u32; SLOTS]) {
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
