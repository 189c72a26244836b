//! Missing on purpose, through libc as a program would, so that the hooks see it.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::memory::page_size;

/// Reads every page of a file without readahead. Returns the misses that `getrusage` counted.
pub(crate) fn touch_every_page(file: &File) -> io::Result<u64> {
    let length = file.metadata()?.len() as usize;
    let (protection, flags) = (libc::PROT_READ, libc::MAP_SHARED);
    // SAFETY: without `MAP_FIXED` the kernel picks free addresses.
    let start =
        unsafe { libc::mmap(std::ptr::null_mut(), length, protection, flags, file.as_raw_fd(), 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the range is our own new mapping.
    unsafe { libc::madvise(start, length, libc::MADV_RANDOM) };
    let misses = || {
        let usage = nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_THREAD);
        usage.map_or(0, |usage| usage.major_page_faults() as u64)
    };
    let before = misses();
    for offset in (0..length).step_by(page_size() as usize) {
        // SAFETY: the byte is inside the mapping and the file, and no reference to it is made.
        unsafe { start.cast::<u8>().add(offset).read_volatile() };
    }
    let misses = misses() - before;
    // SAFETY: the mapping is ours, and nothing refers to it.
    unsafe { libc::munmap(start, length) };
    Ok(misses)
}

/// Arms some memory, writes `count` of its pages, and returns how many the page tables show as written.
pub(crate) fn watched_writes(watch: &super::userfault::WriteWatch, count: usize) -> Option<u64> {
    let page = super::memory::page_size();
    let map = super::memory::Map::private(2 * count * page as usize).ok()?;
    let start = map.as_ptr().addr() as u64;
    let addresses = start..start + map.len() as u64;
    watch.register(&addresses).and_then(|()| watch.arm(&addresses)).ok()?;
    for index in 0..count {
        // SAFETY: the address is inside the mapping, which is writable and ours alone.
        unsafe { map.as_ptr().add(2 * index * page as usize).write_volatile(1) };
    }
    let mut written = 0;
    super::pagemap::Pagemap::open("/proc/self/pagemap")?
        .take_written(&addresses, |run| written += run.end - run.start);
    Some(written / page)
}
