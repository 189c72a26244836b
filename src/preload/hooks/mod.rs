//! The C functions that the library replaces, and the two that it adds.
//!
//! A hook passes the call on, tells the recorder, and returns the call's own result and `errno`. It
//! does not allocate, lock, call `dlsym`, keep a descriptor or panic: allocators call `mmap` before any
//! constructor has run, and signal handlers call it too.
//!
//! Each hook has the safety contract of the C function that it is named after.

mod advice;
mod calls;
mod exclusive;
pub(super) mod exit;
mod mapping;
pub(super) mod next;
mod tags;

pub(super) use advice::report_madvise;
pub(crate) use advice::{madvise, mlock, mlock2, mlockall, munlock, posix_madvise};
pub(crate) use calls::{ioctl, prctl, syscall};
pub(crate) use exclusive::{fcntl, fcntl64, umount, umount2};
pub(crate) use exit::{c_exit, destructor, posix_exit};
pub(crate) use mapping::{mmap, mmap64, mremap, munmap};
pub(crate) use tags::{tag, untag};
