//! The memory that a recorder shares with every process that it records.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{
    AtomicU8, AtomicU32, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::{Mode, fchmod};

use super::advice::Board;
use super::ring::{Cursor, Slot};
use super::touch_requests::Desk;
use crate::sys::futex;
use crate::sys::memory::Map;
use crate::types::{MILLISECOND, Nanos};

/// Changes whenever the layout or a message does. A library of another version stays out.
const MAGIC: u64 = u64::from_le_bytes(*b"fmap\0\0\0\x02");

/// A process maps the small part, which ordinary use never outgrows. It maps the whole only for a
/// burst, since every mapped byte counts against its limits on address space and locked memory.
pub(crate) const SMALL: usize = SLOTS_AT + (8 << 10) * size_of::<Slot>();
pub(crate) const WHOLE: usize = SLOTS_AT + (512 << 10) * size_of::<Slot>();
const SLOTS_AT: usize = size_of::<Header>();

/// Bits of [`Header::flags`].
pub(crate) mod flag {
    /// The kernel reports no mappings, forks or execs, so the shim has to.
    pub const NO_PERF: u32 = 1;
    /// The recorder has lived through `mincore`, under the program's seccomp filters.
    pub const MINCORE: u32 = 2;
    pub const CACHESTAT: u32 = 4;
    /// The desk is attended.
    pub const TOUCHES: u32 = 8;
    /// The recorder has lived through `userfaultfd`.
    pub const USERFAULT: u32 = 16;
    /// Forked children are recorded too.
    pub const CHILDREN: u32 = 32;
    /// The board has rules.
    pub const ADVISE: u32 = 1 << 8;
}

/// Every field is an atomic that is valid with any bits. Unless a comment says otherwise, none
/// guards other data, so relaxed ordering is enough.
#[repr(C)]
#[derive(Debug)]
pub(crate) struct Header {
    pub cursor: Cursor,
    magic: AtomicU64,
    /// The `Sender` that waits for the log at its exit, or 0.
    pub first: AtomicU64,
    pub flags: AtomicU32,
    /// Held, as a robust futex, while the recorder runs.
    pub recorder: AtomicU32,
    /// Raised to wake the recorder.
    pub bell: AtomicU32,
    /// Set once the first process may finish its exit. Released and acquired, for `complaint`.
    pub dismissed: AtomicU32,
    /// Calls of `fork`, and children that have run since. Without perf a child is unknown until then.
    /// Sequentially consistent, so that a child that is counted has its record in the ring.
    pub forks_begun: AtomicU32,
    pub forks_announced: AtomicU32,
    /// When the oldest fork began whose child has not run yet.
    forking_since: AtomicU64,
    /// What went wrong after the start, for the first process to print. It ends at a NUL.
    pub complaint: [AtomicU8; 472],
    /// Hashes of the mappings whose baseline has been taken in this second.
    pub probed: [AtomicU64; 440],
    pub desk: Desk,
    pub advice: Board,
}

#[derive(Debug)]
pub(crate) struct Shared(Map);

impl Shared {
    pub fn create() -> nix::Result<(Self, OwnedFd)> {
        let fd = memfd_create(c"faultmap", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?;
        fchmod(&fd, Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Growing a file past this limit raises `SIGXFSZ`.
        let (size_limit, _) =
            nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_FSIZE)?;
        let size = [WHOLE, SMALL]
            .into_iter()
            .find(|size| *size as u64 <= size_limit)
            .ok_or(nix::Error::EFBIG)?;
        nix::unistd::ftruncate(&fd, size as _)?;
        // Shrinking it would kill whoever has it mapped, with `SIGBUS`.
        fcntl(
            &fd,
            FcntlArg::F_ADD_SEALS(
                SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL,
            ),
        )?;
        let shared = Self(Map::shared(fd.as_fd(), size)?);
        shared.header().magic.store(MAGIC, Relaxed);
        Ok((shared, fd))
    }

    /// Maps the small part of a recorder's memory, which must be at least that long.
    pub fn open(fd: BorrowedFd) -> Option<Self> {
        let shared = Self(Map::shared(fd, SMALL).ok()?);
        (shared.header().magic.load(Relaxed) == MAGIC).then_some(shared)
    }

    /// A second mapping, of `length` bytes: at least [`SMALL`], and no more than the memory has.
    pub fn duplicate(&self, length: usize) -> Option<Self> {
        self.0.duplicate(length.max(SMALL)).ok().map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned, longer than a header, sealed against shrinking, and
        // lives as long as `self`. Other processes change it, which atomics allow.
        unsafe { &*self.0.as_ptr().cast() }
    }

    pub fn slots(&self) -> &[Slot] {
        let count = (self.0.len() - SLOTS_AT) / size_of::<Slot>();
        // SAFETY: as for the header, whose size is a multiple of a slot's alignment.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(SLOTS_AT).cast(), count) }
    }
}

impl Header {
    pub fn has(&self, flag: u32) -> bool {
        self.flags.load(Relaxed) & flag != 0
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

    pub fn ring_bell(&self) {
        self.bell.fetch_add(1, Relaxed);
        futex::wake_all(&self.bell);
    }
}
