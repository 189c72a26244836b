//! Opening and examining files with the same system calls as glibc's dynamic loader. Whatever filter
//! a program is under has let those pass already.

use core::ffi::CStr;

use rustix::fd::{BorrowedFd, OwnedFd, RawFd};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, openat, statat};
use rustix::io::Result;

use crate::types::ShortText;

pub(crate) fn open(path: &CStr, access: OFlags) -> Result<OwnedFd> {
    openat(CWD, path, access | OFlags::CLOEXEC, Mode::empty())
}

pub(crate) fn stat(path: &CStr) -> Result<Stat> {
    statat(CWD, path, AtFlags::empty())
}

pub(crate) fn fstat(fd: BorrowedFd) -> Result<Stat> {
    statat(fd, c"", AtFlags::EMPTY_PATH)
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
