//! The memory that a recorder shares with every process that it records.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{self, MemfdFlags, Mode, SealFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Resource, getrlimit};

use super::advice::SharedAdvice;
use super::open_files::OpenFiles;
use super::ring::{RingCursor, RingSlot};
use super::touch_requests::TouchRequests;
use crate::sys::files::DirectCalls;
use crate::sys::memory::Map;
use crate::sys::{futex, process};
use crate::types::{MILLISECOND, Nanos, ShortText};

/// Changes whenever the layout or a message does. A library of another version stays out.
const MAGIC: u64 = u64::from_le_bytes(*b"fmap\0\0\0\x05");

/// A process maps the small part, which ordinary use never outgrows. It maps the whole only for a
/// burst, since every mapped byte counts against its limits on address space and locked memory.
pub(crate) const SMALL: usize = SLOTS_AT + (8 << 10) * size_of::<RingSlot>();
pub(crate) const WHOLE: usize = SLOTS_AT + (512 << 10) * size_of::<RingSlot>();
const SLOTS_AT: usize = size_of::<SharedHeader>();

const MAX_WARNING: usize = 472;

bitflags::bitflags! {
    /// What the recorder wants of the hooks, and what it knows to be safe for them.
    #[derive(Clone, Copy, Debug, Default)]
    pub(crate) struct HookFlags: u32 {
        /// The kernel reports no mappings, forks or execs, so the hooks have to.
        const NO_PERF = 1;
        /// The recorder has lived through these calls, under the program's seccomp filters.
        const MINCORE = 1 << 1;
        const CACHESTAT = 1 << 2;
        const USERFAULT = 1 << 3;
        /// A thread serves the [`TouchRequests`].
        const TOUCHES = 1 << 4;
        /// Forked children are recorded too.
        const CHILDREN = 1 << 5;
        /// There are rules in the [`SharedAdvice`].
        const ADVISE = 1 << 6;
    }
}

/// Every field is an atomic that is valid with any bits. Unless a comment says otherwise, none
/// guards other data, so relaxed ordering is enough.
#[repr(C)]
#[derive(Debug)]
pub(crate) struct SharedHeader {
    pub cursor: RingCursor,
    magic: AtomicU64,
    /// The `SenderId` that waits for the log at its exit, or 0.
    pub first: AtomicU64,
    /// They are set before any process joins, and stay as they are.
    flags: AtomicU32,
    /// The inode of the recorder's pid namespace.
    namespace: AtomicU32,
    /// Held, as a robust futex, while the recorder runs.
    pub recorder: AtomicU32,
    /// Raised to wake the recorder.
    pub wakeups: AtomicU32,
    /// Set once the first process may finish its exit. Released and acquired, for `warning`.
    may_exit: AtomicU32,
    /// Calls of `fork`, and children that have run since. They are counted only without perf, where a
    /// child is unknown until then. Sequentially consistent, so that a child that is counted has its
    /// record in the ring.
    pub forks_begun: AtomicU32,
    pub forks_announced: AtomicU32,
    /// Set once a file's `mmap` has passed a hook, as none of a Go program's does.
    pub has_seen_file: AtomicU32,
    /// When the oldest fork began whose child has not run yet.
    forking_since: AtomicU64,
    /// What went wrong after the start, for the first process to print. It ends at a NUL.
    warning: [AtomicU8; MAX_WARNING],
    /// Hashes of the mappings whose baseline has been taken in this second.
    pub probed: [AtomicU64; 438],
    pub open_files: OpenFiles,
    pub touch_requests: TouchRequests,
    pub advice: SharedAdvice,
}

/// A mapping of the shared memory: of its small part, or of the whole.
#[repr(C)]
#[derive(Debug)]
pub(crate) struct SharedMemory {
    map: Map,
    whole_length: usize,
}

impl SharedMemory {
    pub fn create() -> Result<(Self, OwnedFd)> {
        let fd = fs::memfd_create(c"faultmap", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::fchmod(&fd, Mode::RUSR | Mode::WUSR)?;
        // Growing a file past this limit raises `SIGXFSZ`.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let whole_length =
            [WHOLE, SMALL].into_iter().find(|size| *size as u64 <= limit).ok_or(Errno::FBIG)?;
        fs::ftruncate(&fd, whole_length as u64)?;
        // Shrinking it would kill whoever has it mapped, with `SIGBUS`.
        fs::fcntl_add_seals(&fd, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let shared = Self { map: Map::shared(fd.as_fd(), whole_length)?, whole_length };
        shared.header().magic.store(MAGIC, Relaxed);
        shared.header().namespace.store(process::pid_namespace(&DirectCalls).unwrap_or(0), Relaxed);
        Ok((shared, fd))
    }

    /// Maps the small part of a recorder's memory, whose length is [`SMALL`] or [`WHOLE`].
    pub(super) fn open(fd: BorrowedFd, whole_length: usize) -> Option<Self> {
        let shared = Self { map: Map::shared(fd, SMALL).ok()?, whole_length };
        (shared.header().magic.load(Relaxed) == MAGIC).then_some(shared)
    }

    pub fn map_small(&self) -> Result<Self> {
        Ok(Self { map: self.map.duplicate(SMALL)?, ..*self })
    }

    pub fn map_whole(&self) -> Result<Self> {
        Ok(Self { map: self.map.duplicate(self.whole_length)?, ..*self })
    }

    pub fn header(&self) -> &SharedHeader {
        // SAFETY: the mapping is page-aligned, longer than a header, sealed against shrinking, and
        // lives as long as `self`. Other processes change it, which atomics allow.
        unsafe { &*self.map.as_ptr().cast() }
    }

    pub fn slots(&self) -> &[RingSlot] {
        let count = (self.map.len() - SLOTS_AT) / size_of::<RingSlot>();
        // SAFETY: as for the header, whose size is a multiple of a slot's alignment.
        unsafe { core::slice::from_raw_parts(self.map.as_ptr().add(SLOTS_AT).cast(), count) }
    }
}

impl SharedHeader {
    pub fn flags(&self) -> HookFlags {
        HookFlags::from_bits_truncate(self.flags.load(Relaxed))
    }

    pub fn set_flags(&self, flags: HookFlags) {
        self.flags.store(flags.bits(), Relaxed);
    }

    pub fn namespace(&self) -> u32 {
        self.namespace.load(Relaxed)
    }

    pub fn has_recorder(&self) -> bool {
        futex::is_held(&self.recorder)
    }

    pub fn wake_recorder(&self) {
        self.wakeups.fetch_add(1, Relaxed);
        futex::wake_all(&self.wakeups);
    }

    pub fn begin_fork(&self, now: Nanos) {
        if self.open_fork(now).is_none() {
            self.forking_since.store(now, SeqCst);
        }
        self.forks_begun.fetch_add(1, SeqCst);
    }

    /// When a fork began whose child may yet say so. One that has failed never will.
    pub fn open_fork(&self, now: Nanos) -> Option<Nanos> {
        let is_open = self.forks_announced.load(SeqCst) != self.forks_begun.load(SeqCst);
        Some(self.forking_since.load(SeqCst)).filter(|since| {
            is_open && (now.saturating_sub(100 * MILLISECOND)..=now).contains(since)
        })
    }

    /// Lets the first process finish its exit, with a line for it to print, or none.
    pub fn allow_exit(&self, warning: &str) {
        for (place, byte) in self.warning.iter().zip(warning.bytes()) {
            place.store(byte, Relaxed);
        }
        self.may_exit.store(1, Release);
        futex::wake_all(&self.may_exit);
    }

    pub fn may_exit(&self) -> bool {
        self.may_exit.load(Acquire) != 0
    }

    /// Sleeps until [`Self::allow_exit`], at most for `timeout`. May return early.
    pub fn wait_to_exit(&self, timeout: Nanos) {
        futex::wait(&self.may_exit, 0, timeout);
    }

    pub fn warning(&self) -> ShortText<{ MAX_WARNING + 1 }> {
        let mut text = ShortText::new(b"");
        for byte in self.warning.iter().map(|byte| byte.load(Relaxed)).take_while(|b| *b != 0) {
            text.push(&[byte]);
        }
        text
    }
}
