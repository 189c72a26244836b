//! Opening and examining files.

use core::ffi::CStr;

use rustix::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, openat, statat};
use rustix::io::Result;

use crate::types::ShortText;

pub(crate) fn open(path: &CStr, access: OFlags) -> Result<OwnedFd> {
    openat(CWD, path, access | OFlags::CLOEXEC, Mode::empty())
}

pub(crate) fn stat(path: &CStr) -> Result<Stat> {
    statat(CWD, path, AtFlags::empty())
}

/// The same system call as [`stat`], so that there is one fewer for a seccomp filter to kill for.
pub(crate) fn fstat(fd: BorrowedFd) -> Result<Stat> {
    statat(fd, c"", AtFlags::EMPTY_PATH)
}

/// For code that also runs before it is known which system calls are safe.
pub(crate) trait FileCalls {
    fn open(&self, path: &CStr, access: OFlags) -> Option<OwnedFd>;
    fn fstat(&self, fd: BorrowedFd) -> Option<Stat>;

    fn stat(&self, path: &CStr) -> Option<Stat> {
        self.fstat(self.open(path, OFlags::PATH)?.as_fd())
    }
}

/// The functions above.
pub(crate) struct DirectCalls;

impl FileCalls for DirectCalls {
    fn open(&self, path: &CStr, access: OFlags) -> Option<OwnedFd> {
        open(path, access).ok()
    }

    fn fstat(&self, fd: BorrowedFd) -> Option<Stat> {
        fstat(fd).ok()
    }

    fn stat(&self, path: &CStr) -> Option<Stat> {
        stat(path).ok()
    }
}

pub(crate) fn is_regular(file: &Stat) -> bool {
    FileType::from_raw_mode(file.st_mode) == FileType::RegularFile
}

/// The link in `/proc` to what the calling thread has open as `fd`.
pub(crate) fn link_to(fd: RawFd) -> ShortText<48> {
    let mut link = ShortText::new(b"/proc/thread-self/fd/");
    link.push_number(fd as u64);
    link
}
