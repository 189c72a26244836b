//! userfaultfd in asynchronous write-protect mode, where the kernel itself resolves each fault.

use core::ops::Range;

use linux_raw_sys::general as abi;
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_UNREGISTER, UFFDIO_WRITEPROTECT};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use rustix::io::Result;

use super::raw::{pointer, syscall};

/// The kernel's header spells this with a cast, so the bindings lack it.
const API_VERSION: u64 = 0xaa;

/// It stands for the address space of the process that opened it, whoever holds it.
#[derive(Debug)]
pub(crate) struct WriteWatch(OwnedFd);

impl WriteWatch {
    /// Needs Linux 6.7, and no privilege.
    pub fn open() -> Result<Self> {
        let watch = Self(open_descriptor(true)?);
        handshake(watch.as_fd(), abi::UFFD_FEATURE_WP_ASYNC | abi::UFFD_FEATURE_WP_UNPOPULATED)?;
        Ok(watch)
    }

    /// From now on each fault there maps one page only.
    pub fn register(&self, addresses: &Range<u64>) -> Result<()> {
        const MODE_WP: u64 = 2;
        control(
            self.as_fd(),
            UFFDIO_REGISTER,
            abi::uffdio_register { range: range(addresses), mode: MODE_WP, ioctls: 0 },
        )
    }

    pub fn unregister(&self, addresses: &Range<u64>) -> Result<()> {
        control(self.as_fd(), UFFDIO_UNREGISTER, range(addresses))
    }

    /// Marks each page as not written. That makes page tables for all of them.
    pub fn arm(&self, addresses: &Range<u64>) -> Result<()> {
        const MODE_WP: u64 = 1;
        control(
            self.as_fd(),
            UFFDIO_WRITEPROTECT,
            abi::uffdio_writeprotect { range: range(addresses), mode: MODE_WP },
        )
    }
}

fn control<T>(fd: BorrowedFd, request: u32, mut argument: T) -> Result<()> {
    let arguments = [fd.as_raw_fd() as usize, request as usize, pointer(&raw mut argument)];
    // SAFETY: each caller passes its request's structure, which holds no address that is followed.
    unsafe { syscall(libc::SYS_ioctl, arguments) }.map(drop)
}

/// Asks a new userfaultfd for `UFFD_FEATURE_` bits.
pub(super) fn handshake(fd: BorrowedFd, features: u32) -> Result<()> {
    control(
        fd,
        UFFDIO_API,
        abi::uffdio_api { api: API_VERSION, features: features.into(), ioctls: 0 },
    )
}

impl From<OwnedFd> for WriteWatch {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

impl AsFd for WriteWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A new userfaultfd, before its handshake. Without privilege it has to be for user mode only.
pub(crate) fn open_descriptor(is_user_mode_only: bool) -> Result<OwnedFd> {
    let mode = if is_user_mode_only { abi::UFFD_USER_MODE_ONLY as libc::c_int } else { 0 };
    let flags = (libc::O_CLOEXEC | libc::O_NONBLOCK | mode) as usize;
    // SAFETY: it takes no pointer, and nobody else owns a descriptor that is new.
    unsafe { Ok(OwnedFd::from_raw_fd(syscall(libc::SYS_userfaultfd, [flags])? as _)) }
}

/// Whether an `ioctl` is the handshake that every user of userfaultfd begins with.
pub(crate) fn is_handshake(request: libc::c_ulong) -> bool {
    request as u32 == UFFDIO_API
}

fn range(addresses: &Range<u64>) -> abi::uffdio_range {
    abi::uffdio_range { start: addresses.start, len: addresses.end - addresses.start }
}
