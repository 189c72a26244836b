//! Mappings of our own.

use core::ffi::c_void;
use core::ptr::{self, NonNull};

use rustix::fd::BorrowedFd;
use rustix::io::{Errno, Result};
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

/// One request to read ahead is cut to the device's window, of which this is the usual least.
pub(crate) const READAHEAD_STEP: u64 = 128 << 10;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(crate) fn page_size() -> u64 {
    // SAFETY: reads a value that the kernel passed at exec.
    let size = unsafe { libc::getauxval(libc::AT_PAGESZ) };
    // This lets the compiler see that nothing is divided by 0.
    size.max(1)
}

/// Whether what we map is taken from an allowance of the program's.
pub(crate) fn is_address_space_limited() -> bool {
    getrlimit(Resource::As).current.is_some()
}

/// An owned mapping, unmapped when dropped.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Map {
    start: NonNull<c_void>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread, and `Map` hands out only raw pointers.
unsafe impl Send for Map {}
// SAFETY: as above.
unsafe impl Sync for Map {}

impl Map {
    pub fn shared(fd: BorrowedFd, len: usize) -> Result<Self> {
        Self::of_file(0, len, READ_WRITE, MapFlags::SHARED, fd, 0)
    }

    pub fn read_only(fd: BorrowedFd, len: usize) -> Result<Self> {
        Self::of_file(0, len, ProtFlags::READ, MapFlags::PRIVATE, fd, 0)
    }

    /// A view of a file that cannot be read or written, for `mincore`.
    pub fn inaccessible(fd: BorrowedFd, offset: u64, len: usize) -> Result<Self> {
        // Far from the usual area, so that it does not fill a hole that a program in the same
        // address space has just made and is about to map again.
        const HINT: usize = 0x2f00_0000_0000;
        Self::of_file(HINT, len, ProtFlags::empty(), MapFlags::PRIVATE, fd, offset)
    }

    fn of_file(
        hint: usize,
        len: usize,
        protection: ProtFlags,
        flags: MapFlags,
        fd: BorrowedFd,
        offset: u64,
    ) -> Result<Self> {
        let hint = ptr::without_provenance_mut(hint);
        // SAFETY: without `MAP_FIXED` the kernel picks free addresses.
        Self::own(unsafe { mm::mmap(hint, len, protection, flags, fd, offset) }?, len)
    }

    /// Private, zeroed memory.
    pub fn private(len: usize) -> Result<Self> {
        // SAFETY: the kernel picks free addresses.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), len, READ_WRITE, MapFlags::PRIVATE) }?;
        Self::own(start, len)
    }

    /// A second mapping of the same shared memory, of any length. It needs no descriptor.
    pub fn duplicate(&self, len: usize) -> Result<Self> {
        // SAFETY: with an old size of 0, `mremap` leaves the old mapping as it is.
        Self::own(unsafe { mm::mremap(self.start.as_ptr(), 0, len, MremapFlags::MAYMOVE) }?, len)
    }

    fn own(start: *mut c_void, len: usize) -> Result<Self> {
        Ok(Self { start: NonNull::new(start).ok_or(Errno::NOMEM)?, len })
    }

    /// Has private memory zeroed in a forked child, where the kernel can do that.
    pub fn wipe_on_fork(&self) {
        // SAFETY: the range is our own mapping, and this process's copy stays as it is.
        let _ = unsafe { mm::madvise(self.start.as_ptr(), self.len, mm::Advice::LinuxWipeOnFork) };
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr().cast()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Keeps the mapping for the rest of the process's life.
    pub fn leak(self) -> *mut u8 {
        core::mem::ManuallyDrop::new(self).as_ptr()
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and whatever borrowed from it has ended.
        let _ = unsafe { mm::munmap(self.start.as_ptr(), self.len) };
    }
}
