//! Opening and examining files with the same system calls as the program's dynamic loader.
//!
//! Whatever seccomp filter a program starts under has let those pass already. Which they are depends on
//! the C library (`open` or `openat`, `fstat` or `newfstatat`), so its own functions are used.

use core::ffi::{CStr, c_char, c_int};
use core::mem::MaybeUninit;

use rustix::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use rustix::fs::{OFlags, Stat};

use crate::preload::objects::{self, LoadedObject};
use crate::sys::files::FileCalls;

type Open = unsafe extern "C" fn(*const c_char, c_int, ...) -> c_int;
type Fstat = unsafe extern "C" fn(c_int, *mut Stat) -> c_int;
type VersionedFstat = unsafe extern "C" fn(c_int, c_int, *mut Stat) -> c_int;

/// Names the kernel's own layout of `struct stat`.
const STAT_VERSION: c_int = if cfg!(target_arch = "x86_64") { 1 } else { 0 };

pub(super) struct LoaderCalls {
    pub libc: &'static LoadedObject,
}

impl FileCalls for LoaderCalls {
    fn open(&self, path: &CStr, access: OFlags) -> Option<OwnedFd> {
        let flags = (access | OFlags::CLOEXEC).bits() as c_int;
        // SAFETY: a function of that name has that type, and nobody else owns a new descriptor.
        unsafe {
            let fd = objects::as_function::<Open>(self.libc.find(c"open")?)(path.as_ptr(), flags);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
        }
    }

    fn fstat(&self, fd: BorrowedFd) -> Option<Stat> {
        let (fd, mut status) = (fd.as_raw_fd(), MaybeUninit::zeroed());
        // SAFETY: functions of these names have these types, and all zeros is a valid `Stat`.
        unsafe {
            let result = match self.libc.find(c"fstat") {
                Some(found) => objects::as_function::<Fstat>(found)(fd, status.as_mut_ptr()),
                // Before glibc 2.33, each caller has its own wrapper of this.
                None => {
                    let fstat =
                        objects::as_function::<VersionedFstat>(self.libc.find(c"__fxstat")?);
                    fstat(STAT_VERSION, fd, status.as_mut_ptr())
                }
            };
            (result == 0).then(|| status.assume_init())
        }
    }
}
