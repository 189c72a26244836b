//! userfaultfd with a handler: each fault waits until it is resolved here.
//!
//! Nothing that the handler calls allocates, locks or touches the trapped memory.

use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::sync::atomic::AtomicU64;

use linux_raw_sys::general as abi;
use nix::errno::Errno;
use userfaultfd::{Error, Event, FaultKind, IoctlFlags, ReadWrite, RegisterMode, Uffd};

use super::checked;
use super::memory::{Map, page_size};
use super::userfault::{handshake, open_descriptor};
use crate::types::Pid;

/// A thread that waits for a page.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waiter {
    pub address: u64,
    pub thread: Pid,
    pub is_writing: bool,
    /// The page exists in shared memory, and only has to be mapped.
    is_minor: bool,
}

/// Closing its last descriptor unregisters everything, and wakes every waiter.
pub(crate) struct TrappedFaults(Uffd);

impl TrappedFaults {
    pub fn open(is_user_mode_only: bool, for_shared: bool) -> nix::Result<Self> {
        let fd = open_descriptor(is_user_mode_only).map_err(from_rustix)?;
        let shared = abi::UFFD_FEATURE_MISSING_SHMEM | abi::UFFD_FEATURE_MINOR_SHMEM;
        let features = abi::UFFD_FEATURE_THREAD_ID | if for_shared { shared } else { 0 };
        handshake(fd.as_fd(), features).map_err(from_rustix)?;
        // SAFETY: it is a userfaultfd, and we give up its only owner.
        Ok(Self(unsafe { Uffd::from_raw_fd(fd.into_raw_fd()) }))
    }

    pub fn register(&self, addresses: &Range<u64>, is_shared: bool) -> nix::Result<()> {
        let mut mode = RegisterMode::MISSING;
        mode.set(RegisterMode::MINOR, is_shared);
        let length = (addresses.end - addresses.start) as usize;
        let offered =
            self.0.register_with_mode(addresses.start as _, length, mode).map_err(errno)?;
        // hugetlb memory has no zero page.
        offered.contains(IoctlFlags::ZEROPAGE).then_some(()).ok_or(Errno::EINVAL)
    }

    /// The one that has waited longest.
    pub fn next(&self) -> nix::Result<Option<Waiter>> {
        match self.0.read_event().map_err(errno)? {
            Some(Event::Pagefault { kind, rw, addr, thread_id }) => Ok(Some(Waiter {
                address: addr.addr() as u64,
                thread: thread_id.as_raw() as Pid,
                is_writing: rw == ReadWrite::Write,
                is_minor: kind == FaultKind::Minor,
            })),
            Some(_) => Err(Errno::EPROTO),
            None => Ok(None),
        }
    }

    /// Gives the waiter the page that it would have got from the kernel, and wakes it.
    pub fn resolve(&self, waiter: &Waiter) -> nix::Result<()> {
        let (start, length) = (waiter.address as _, page_size() as usize);
        if waiter.is_minor {
            return self.0.r#continue(start, length, true).map(drop).map_err(errno);
        }
        // SAFETY: the kernel fills only a hole, which reads as zeros anyway.
        unsafe { self.0.zeropage(start, length, true) }.map(drop).map_err(errno)
    }

    /// Has the waiter try again.
    pub fn wake(&self, waiter: &Waiter) -> nix::Result<()> {
        self.0.wake(waiter.address as _, page_size() as usize).map_err(errno)
    }
}

impl AsFd for TrappedFaults {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn from_rustix(error: rustix::io::Errno) -> Errno {
    Errno::from_raw(error.raw_os_error())
}

fn errno(error: Error) -> Errno {
    match error {
        Error::SystemError(code) | Error::ZeropageFailed(code) => Errno::from_raw(code as i32),
        _ => Errno::EPROTO,
    }
}

/// Gives the calling thread a descriptor table of its own, with only `kept` in it. Neither a forked
/// child nor the program can then hold open what the thread opens. The thread must be new.
pub(crate) fn keep_only(kept: BorrowedFd) -> nix::Result<()> {
    let (kept, unshare) = (kept.as_raw_fd() as usize, libc::CLOSE_RANGE_UNSHARE as usize);
    // SAFETY: the thread owns no descriptor, and what it closes are copies.
    unsafe {
        checked(libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX as usize, unshare))?;
        if kept > 0 {
            checked(libc::syscall(libc::SYS_close_range, 0usize, kept - 1, 0usize))?;
        }
    }
    Ok(())
}

/// Drops the page tables of those parts of a range that are mapped `MAP_SHARED`. The kernel refuses
/// that for locked pages.
pub(crate) fn forget_shared_pages(addresses: &Range<u64>) -> std::io::Result<()> {
    for line in super::maps::read("/proc/thread-self/maps")? {
        let mapped = line.mapping.addresses;
        let (start, end) = (mapped.start.max(addresses.start), mapped.end.min(addresses.end));
        if line.is_shared && start < end {
            // SAFETY: the pages of a shared mapping stay in its file, so no contents change.
            unsafe { libc::madvise(start as _, (end - start) as usize, libc::MADV_DONTNEED) };
        }
    }
    Ok(())
}

/// Zeroed words in a mapping of their own, which take memory only once they are written.
pub(crate) struct AtomicWords(Map);

impl AtomicWords {
    pub fn new(count: usize) -> nix::Result<Self> {
        Map::private(count * size_of::<u64>()).map(Self).map_err(from_rustix)
    }
}

impl std::ops::Deref for AtomicWords {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, initialised and ours, and is only used as atomics.
        unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<u64>())
        }
    }
}
