//! Having the recorder close the program's files, for a call that fails while anyone has one open.
//!
//! Each side first says what it is about to do, and then looks at the other's word. All accesses are
//! sequentially consistent, so at least one of them sees the other.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::sys::futex;
use crate::types::{Nanos, SECOND};

/// A process can die in its call, so no call keeps the files closed for longer than this.
const LONGEST_CALL: Nanos = 3 * SECOND;

#[repr(C)]
#[derive(Debug)]
pub(crate) struct OpenFiles {
    /// Not 0 while the recorder has a file open, or may open one.
    any_open: AtomicU32,
    /// How many such calls are under way, and when the latest began.
    calls: AtomicU32,
    called_at: AtomicU64,
}

/// The hooks' side.
impl OpenFiles {
    pub fn begin_call(&self, now: Nanos) {
        self.called_at.store(now, SeqCst);
        self.calls.fetch_add(1, SeqCst);
    }

    pub fn end_call(&self) {
        self.calls.fetch_sub(1, SeqCst);
    }

    pub fn any_open(&self) -> bool {
        self.any_open.load(SeqCst) != 0
    }

    /// Sleeps until the files are closed, at most for `timeout`. May return early.
    pub fn wait(&self, timeout: Nanos) {
        futex::wait(&self.any_open, 1, timeout);
    }
}

/// The recorder's side.
impl OpenFiles {
    /// Comes before [`Self::must_close`] is asked, which comes before a file is opened.
    pub fn mark_open(&self) {
        self.any_open.store(1, SeqCst);
    }

    pub fn must_close(&self, now: impl FnOnce() -> Nanos) -> bool {
        self.any_open()
            && self.calls.load(SeqCst) != 0
            && now().abs_diff(self.called_at.load(SeqCst)) < LONGEST_CALL
    }

    pub fn mark_closed(&self) {
        if self.any_open.swap(0, SeqCst) != 0 {
            futex::wake_all(&self.any_open);
        }
    }
}
