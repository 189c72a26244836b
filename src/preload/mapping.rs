//! What the hook on `mmap` knows of a mapping, for those who act on it.

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;

use rustix::fd::{AsRawFd, BorrowedFd};
use rustix::fs::{CWD, Stat, readlinkat_raw};

use crate::sys::files;

pub(super) const PATH_BYTES: usize = libc::PATH_MAX as usize;

/// A mapping that `mmap` has made, and that the program has not got yet.
pub(super) struct NewMapping<'a> {
    pub start: *mut c_void,
    pub length: u64,
    pub protection: c_int,
    pub flags: c_int,
    pub offset: u64,
    pub is_file: bool,
    /// `None` in a sandbox, and where nobody needs it.
    pub file: Option<OpenFile<'a>>,
}

impl NewMapping<'_> {
    pub fn regular_file(&self) -> Option<OpenFile<'_>> {
        self.file.filter(|file| files::is_regular(file.status))
    }
}

#[derive(Clone, Copy)]
pub(super) struct OpenFile<'a> {
    pub fd: BorrowedFd<'a>,
    pub status: &'a Stat,
}

impl OpenFile<'_> {
    pub fn size(self) -> u64 {
        self.status.st_size as u64
    }

    /// Its path as the kernel gives it, and the rest of the buffer.
    pub fn path(
        self,
        buffer: &mut [MaybeUninit<u8>; PATH_BYTES],
    ) -> Option<(&mut [u8], &mut [MaybeUninit<u8>])> {
        readlinkat_raw(CWD, files::link_to(self.fd.as_raw_fd()).as_c_str(), buffer).ok()
    }
}
