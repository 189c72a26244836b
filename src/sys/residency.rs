//! Which pages of a file are in the page cache, by `cachestat` and `mincore`.
//!
//! It touches no page of the file, and uses 1 KiB of stack.

use core::ops::Range;

use rustix::fd::{AsRawFd, BorrowedFd};
use rustix::fs::fstatfs;

use super::memory::{Map, page_size};
use super::raw::{pointer, syscall};
use crate::types::Unseen;

pub(crate) const SYS_CACHESTAT: libc::c_long = 451;

/// Pages that one `mincore` call covers, and that one step covers where it has to use `mincore`.
const CHUNK: u64 = 1024;
const STEP: u64 = 8 * CHUNK;

/// `resident` has a bit for each of the first 128 pages. A longer run is all zeros or all ones.
pub(crate) struct Run {
    pub pages: Range<u64>,
    pub resident: u128,
}

pub(crate) struct Probe<'fd> {
    fd: BorrowedFd<'fd>,
    page_size: u64,
    file_pages: u64,
    has_cachestat: bool,
    is_mincore_honest: bool,
    /// How far the next step looks. It grows while the file proves empty.
    stride: u64,
    pub in_memory_only: bool,
}

impl<'fd> Probe<'fd> {
    /// `fd` is a regular file of `size` bytes, open for reading.
    pub fn new(fd: BorrowedFd<'fd>, size: u64, may_call_cachestat: bool) -> Result<Self, Unseen> {
        let kind = fstatfs(fd).map_err(|_| Unseen::NotOpened)?.f_type;
        // Mapping such a file reserves huge pages, and it never waits for a disk.
        if kind == libc::HUGETLBFS_MAGIC {
            return Err(Unseen::NotRegular);
        }
        if kind == libc::FUSE_SUPER_MAGIC {
            return Err(Unseen::OnFuse);
        }
        // A stacked file system, such as overlayfs, keeps its pages elsewhere and reports zeros.
        let plain = [
            libc::EXT4_SUPER_MAGIC,
            libc::XFS_SUPER_MAGIC,
            libc::BTRFS_SUPER_MAGIC,
            libc::F2FS_SUPER_MAGIC,
            libc::TMPFS_MAGIC,
        ];
        let page_size = page_size();
        Ok(Self {
            fd,
            page_size,
            file_pages: size.div_ceil(page_size),
            has_cachestat: may_call_cachestat && plain.contains(&kind),
            is_mincore_honest: false,
            stride: STEP,
            in_memory_only: kind == libc::TMPFS_MAGIC,
        })
    }

    /// Reports the state of some pages at the start of `pages`, in bounded time, and moves
    /// `pages.start` past them.
    pub fn step(
        &mut self,
        pages: &mut Range<u64>,
        report: &mut impl FnMut(Run),
    ) -> Result<(), Unseen> {
        if pages.start >= self.file_pages {
            report(Run { pages: pages.clone(), resident: 0 });
            pages.start = pages.end;
            return Ok(());
        }
        let window = pages.start..pages.end.min(self.file_pages).min(pages.start + self.stride);
        let length = window.end - window.start;
        match self.cached(&window) {
            Some(0) => {
                self.stride = (2 * self.stride).min(32 * STEP);
                report(Run { pages: window.clone(), resident: 0 });
            }
            Some(cached) if cached >= length => {
                report(Run { pages: window.clone(), resident: u128::MAX })
            }
            _ if length > STEP => {
                self.stride = STEP;
                return Ok(());
            }
            _ => self.look(&window, report)?,
        }
        pages.start = window.end;
        Ok(())
    }

    fn cached(&mut self, pages: &Range<u64>) -> Option<u64> {
        if !self.has_cachestat {
            return None;
        }
        let range = [pages.start * self.page_size, (pages.end - pages.start) * self.page_size];
        let cached = cached_pages(self.fd, range).ok();
        self.has_cachestat = cached.is_some();
        cached
    }

    fn look(&mut self, pages: &Range<u64>, report: &mut impl FnMut(Run)) -> Result<(), Unseen> {
        let mut states = [0u8; CHUNK as usize];
        if !self.is_mincore_honest {
            // For a file that the caller neither owns nor may write, the kernel calls every page
            // resident. It does so even far past the file's end, which gives it away.
            let beyond = self.file_pages + (1 << 18);
            mincore(&self.view(&(beyond..beyond + 1))?, 0, &mut states[..1])?;
            if states[0] & 1 != 0 {
                return Err(Unseen::Withheld);
            }
            self.is_mincore_honest = true;
        }
        let view = self.view(pages)?;
        for chunk in 0..(pages.end - pages.start).div_ceil(CHUNK) {
            let first = pages.start + chunk * CHUNK;
            let states = &mut states[..CHUNK.min(pages.end - first) as usize];
            mincore(&view, first - pages.start, states)?;
            for (index, group) in (0..).zip(states.chunks(128)) {
                let start = first + 128 * index;
                let resident =
                    group.iter().rev().fold(0u128, |bits, state| bits << 1 | u128::from(state & 1));
                report(Run { pages: start..start + group.len() as u64, resident });
            }
        }
        Ok(())
    }

    fn view(&self, pages: &Range<u64>) -> Result<Map, Unseen> {
        let length = (pages.end - pages.start) * self.page_size;
        Map::inaccessible(self.fd, pages.start * self.page_size, length as usize)
            .map_err(|_| Unseen::NotOpened)
    }
}

fn mincore(view: &Map, first_page: u64, states: &mut [u8]) -> Result<(), Unseen> {
    let page_size = page_size() as usize;
    let start = view.as_ptr().wrapping_add(first_page as usize * page_size);
    // SAFETY: the kernel writes one byte for each page of the length given, and reads no memory.
    let result = unsafe {
        let length = states.len() * page_size;
        syscall(libc::SYS_mincore, [pointer(start), length, pointer(states.as_mut_ptr())])
    };
    result.map(drop).map_err(|_| Unseen::Denied)
}

/// How many pages of a range are in the page cache, by `cachestat` alone. The range is an offset and
/// a length in bytes. A length of 0 reaches to the file's end.
pub(crate) fn cached_pages(fd: BorrowedFd, range: [u64; 2]) -> rustix::io::Result<u64> {
    let mut counts = [0u64; 5];
    let arguments = [fd.as_raw_fd() as usize, pointer(&range), pointer(&raw mut counts)];
    // SAFETY: the arrays have the layouts of `struct cachestat_range` and `struct cachestat`.
    unsafe { syscall(SYS_CACHESTAT, arguments) }?;
    Ok(counts[0])
}
