//! Which process owns this address space, without a system call in each hook.
//!
//! A fork changes that, also one that bypasses the C library's handlers. A child of `vfork` does not:
//! what it maps and unmaps is its parent's. So the answer holds for as long as a mark is set that the
//! kernel wipes in a copy of the memory.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::once::SetOnce;
use super::sandboxed::{self, is_sandboxed};
use crate::protocol::message::SenderId;
use crate::sys::files::DirectCalls;
use crate::sys::memory::Map;
use crate::sys::process;
use crate::types::Pid;

pub(super) struct Identity {
    /// The `SenderId` of this process, or of the one that it is a copy of.
    known: AtomicU64,
    /// Holds the mark. A process that calls no hook saves the time to map it.
    page: SetOnce<Map>,
}

pub(super) enum Owner {
    Known(SenderId),
    /// This is a copy that has not found out who it is.
    NewChild,
    /// There is no mark yet, so only a system call can tell.
    Unmarked,
}

impl Identity {
    /// For a process that has just begun. `namespace` is its pid namespace, or 0 if that is not known.
    pub fn new(namespace: u32) -> Self {
        Self { known: SenderId { pid: fresh_pid(), namespace }.bits().into(), page: SetOnce::new() }
    }

    pub fn known(&self) -> SenderId {
        SenderId::from_bits(self.known.load(Relaxed))
    }

    fn mark(&self) -> Option<&AtomicBool> {
        // SAFETY: the mapping is ours alone, holds only 0 or 1, and is never unmapped.
        self.page.get().map(|page| unsafe { AtomicBool::from_ptr(page.as_ptr().cast()) })
    }

    pub fn owner(&self) -> Owner {
        match (self.mark().map(|mark| mark.load(Acquire)), is_sandboxed()) {
            (Some(true), _) | (None, true) => Owner::Known(self.known()),
            // After a raw `clone`, only a system call tells who this is. The recorder ignores pid 0.
            (Some(false), true) => Owner::Known(SenderId { pid: 0, namespace: 0 }),
            (Some(false), false) => Owner::NewChild,
            (None, false) => Owner::Unmarked,
        }
    }

    /// Sets the mark, in the process that is [`Self::known`].
    pub fn confirm(&self) {
        if self.page.get().is_none()
            && !is_sandboxed()
            && let Ok(page) = Map::private(1)
        {
            page.wipe_on_fork();
            // Set first, or another thread would take this process for a new child.
            // SAFETY: the memory is new, and writable.
            unsafe { page.as_ptr().write(1) };
            self.page.set(page);
        }
    }

    /// Who the calling process is, in a child that has just been made or by asking the kernel.
    pub fn of_caller(&self) -> SenderId {
        let (known, pid) = (self.known(), fresh_pid());
        // A child that sees its parent is in the same namespace. Looking into `/proc` would take a new
        // process many times as long.
        let may_have_moved = !is_sandboxed() && parent_id() != known.pid;
        let namespace = may_have_moved.then(|| process::pid_namespace(&DirectCalls)).flatten();
        SenderId { pid, namespace: namespace.unwrap_or(known.namespace) }
    }

    /// For a child that has memory of its own.
    pub fn become_child(&self) -> SenderId {
        let child = self.of_caller();
        self.known.store(child.bits(), Relaxed);
        if let Some(mark) = self.mark() {
            // Released and acquired, for `known`.
            mark.store(true, Release);
        }
        child
    }
}

/// In a sandbox, this is right only for a process that has just begun, by `fork` or by `exec`.
fn fresh_pid() -> Pid {
    if is_sandboxed() { sandboxed::thread_id() } else { process::id() }
}

/// The parent's pid, or 0 where it is not safe to ask.
pub(super) fn parent_id() -> Pid {
    if is_sandboxed() { 0 } else { process::parent_id() }
}
