//! One file's pages in the cache: counting, dropping and loading them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};

use crate::sys::memory::{READAHEAD_STEP, page_size};
use crate::sys::residency::{Probe, Run};
use crate::sys::sandbox::Survivable;

pub(super) struct CachedFile {
    file: File,
    survivable: Survivable,
    /// Rounded up to whole pages.
    pub size: u64,
}

impl CachedFile {
    pub fn new(file: File, survivable: Survivable) -> io::Result<Self> {
        Ok(Self { size: file.metadata()?.len().next_multiple_of(page_size()), file, survivable })
    }

    /// Bytes in memory, unless the kernel hides that.
    pub fn resident(&self) -> Option<u64> {
        if !self.survivable.mincore {
            return None;
        }
        let mut probe = Probe::new(self.file.as_fd(), self.size, self.survivable.cachestat).ok()?;
        let (mut pages, mut resident) = (0..self.size / page_size(), 0);
        let mut count = |run: Run| {
            resident += match run.resident {
                u128::MAX => run.pages.end - run.pages.start,
                bits => bits.count_ones().into(),
            }
        };
        while !pages.is_empty() {
            probe.step(&mut pages, &mut count).ok()?;
        }
        Some(resident * page_size())
    }

    /// Returns the bytes that stay.
    pub fn evict(&self, resident: Option<u64>) -> io::Result<Option<u64>> {
        if resident == Some(0) {
            return Ok(resident);
        }
        self.advise(&(0..0), PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        if self.resident() == Some(0) {
            return Ok(Some(0));
        }
        // Dirty pages can go only once they are written. Some read-only file systems refuse to sync.
        match self.file.sync_data() {
            Err(error) if !matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EROFS)) => {
                return Err(error);
            }
            _ => self.advise(&(0..0), PosixFadviseAdvice::POSIX_FADV_DONTNEED)?,
        }
        Ok(self.resident())
    }

    pub fn why_pages_stay(&self) -> &'static str {
        if fstatfs(&self.file).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC) {
            "it is on tmpfs, which has no disk behind it"
        } else {
            "a running process maps those pages, or keeps writing or reading them"
        }
    }

    pub fn load_all(&self) -> io::Result<()> {
        self.advise(&(0..0), PosixFadviseAdvice::POSIX_FADV_SEQUENTIAL)?;
        self.read(steps(&(0..self.size)))
    }

    /// Loads these bytes and no others.
    pub fn load(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        self.advise(&(0..0), PosixFadviseAdvice::POSIX_FADV_RANDOM)?;
        // All reads are started first, so that the disk has many to work on at once.
        for step in ranges.iter().flat_map(steps) {
            self.advise(&step, PosixFadviseAdvice::POSIX_FADV_WILLNEED)?;
        }
        self.read(ranges.iter().flat_map(steps))
    }

    fn read(&self, steps: impl Iterator<Item = Range<u64>>) -> io::Result<()> {
        let mut buffer = vec![0; READAHEAD_STEP.min(self.size) as usize];
        for Range { start, end } in steps {
            self.file.read_at(&mut buffer[..(end - start) as usize], start)?;
        }
        Ok(())
    }

    /// An empty range stands for the whole file.
    fn advise(&self, bytes: &Range<u64>, advice: PosixFadviseAdvice) -> io::Result<()> {
        Ok(posix_fadvise(&self.file, bytes.start as _, (bytes.end - bytes.start) as _, advice)?)
    }
}

fn steps(&Range { start, end }: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    (start..end).step_by(READAHEAD_STEP as usize).map(move |at| at..end.min(at + READAHEAD_STEP))
}
