//! Mappings of our own. They use raw system calls, which the shim's hooks do not see.
//!
//! All of this is safe to call from a hook.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::{self, NonNull};

use libc::{c_int, c_long};
use nix::sys::resource::{Resource, getrlimit};

use super::checked;

/// One request to read ahead is cut to the device's window, of which this is the usual least.
pub(crate) const READAHEAD_STEP: u64 = 128 << 10;

pub(crate) fn page_size() -> u64 {
    // SAFETY: reads a value that the kernel passed at exec.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }
}

/// Whether what we map is taken from an allowance of the program's.
pub(crate) fn is_address_space_limited() -> bool {
    getrlimit(Resource::RLIMIT_AS).is_ok_and(|(soft, _)| soft != libc::RLIM_INFINITY)
}

/// An owned mapping, unmapped when dropped.
#[derive(Debug)]
pub(crate) struct Map {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread, and `Map` hands out only raw pointers.
unsafe impl Send for Map {}
// SAFETY: as above.
unsafe impl Sync for Map {}

impl Map {
    pub fn shared(fd: BorrowedFd, len: usize) -> nix::Result<Self> {
        Self::new(0, len, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, fd.as_raw_fd(), 0)
    }

    /// Private, zeroed memory.
    pub fn private(len: usize) -> nix::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        Self::new(0, len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
    }

    /// Has private memory zeroed in a forked child, where the kernel can do that.
    pub fn wipe_on_fork(&self) {
        let advice = c_long::from(libc::MADV_WIPEONFORK);
        // SAFETY: the range is our own mapping, and this process's copy stays as it is.
        unsafe { libc::syscall(libc::SYS_madvise, self.as_ptr(), self.len, advice) };
    }

    /// A view of a file that cannot be read or written, for `mincore`.
    pub fn inaccessible(fd: BorrowedFd, offset: u64, len: usize) -> nix::Result<Self> {
        // Far from the usual area, so that it does not fill a hole that a program in the same
        // address space has just made and is about to map again.
        const HINT: usize = 0x2f00_0000_0000;
        Self::new(HINT, len, libc::PROT_NONE, libc::MAP_PRIVATE, fd.as_raw_fd(), offset)
    }

    fn new(
        hint: usize,
        len: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: u64,
    ) -> nix::Result<Self> {
        let [protection, flags, fd] = [protection, flags, fd].map(c_long::from);
        // SAFETY: without `MAP_FIXED` the kernel picks free addresses.
        let start =
            unsafe { libc::syscall(libc::SYS_mmap, hint, len, protection, flags, fd, offset) };
        Self::own(checked(start)?, len)
    }

    /// A second, longer mapping of the same shared memory. It needs no descriptor.
    pub fn duplicate(&self, len: usize) -> nix::Result<Self> {
        let flags = c_long::from(libc::MREMAP_MAYMOVE);
        // SAFETY: with an old size of 0, `mremap` leaves the old mapping as it is.
        let start = unsafe { libc::syscall(libc::SYS_mremap, self.as_ptr(), 0usize, len, flags) };
        Self::own(checked(start)?, len)
    }

    fn own(start: c_long, len: usize) -> nix::Result<Self> {
        let start = NonNull::new(ptr::with_exposed_provenance_mut(start as usize));
        Ok(Self { start: start.ok_or(nix::Error::ENOMEM)?, len })
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and whatever borrowed from it has ended.
        unsafe { libc::syscall(libc::SYS_munmap, self.as_ptr(), self.len) };
    }
}

/// Only for a process that is ours, and not for a hook. Left alone, glibc keeps a pool for each
/// thread and holds on to the large buffers of a burst.
pub(crate) fn keep_heap_small() {
    // SAFETY: these only set thresholds.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}
