//! One file's pages in the cache: counting, dropping and loading them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsFd;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};

use crate::sys::memory::{READAHEAD_STEP, page_size};
use crate::sys::residency::{Probe, Run};
use crate::sys::sandbox::Survivable;
use crate::types::Spans;

/// In a longer hole the kernel's own readahead is quicker than asking, since it reads large folios.
const LONG_HOLE: u64 = 2 << 20;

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

    /// Shows `take` the state of all pages. `None` if the kernel hides that.
    fn probe(&self, mut take: impl FnMut(Run)) -> Option<()> {
        if !self.survivable.mincore {
            return None;
        }
        let mut probe = Probe::new(self.file.as_fd(), self.size, self.survivable.cachestat).ok()?;
        let mut pages = 0..self.size / page_size();
        while !pages.is_empty() {
            probe.step(&mut pages, &mut take).ok()?;
        }
        Some(())
    }

    /// Bytes in memory, unless the kernel hides that.
    pub fn resident(&self) -> Option<u64> {
        let mut resident = 0;
        self.probe(|run| {
            resident += match run.resident {
                u128::MAX => run.pages.end - run.pages.start,
                bits => bits.count_ones().into(),
            }
        })?;
        Some(resident * page_size())
    }

    /// The offsets that are not known to be in memory.
    fn holes(&self) -> Spans {
        let (mut holes, page) = (Spans::default(), page_size());
        let is_seen = self.probe(|Run { pages, resident }| match resident {
            u128::MAX => {}
            0 => holes.insert(pages.start * page..pages.end * page),
            bits => {
                let absent = pages.zip(0..).filter(|(_, bit)| bits >> bit & 1 == 0);
                holes.extend(absent.map(|(at, _)| at * page..(at + 1) * page));
            }
        });
        if is_seen.is_some() { holes } else { Spans::from(0..self.size) }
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
        let holes = self.holes();
        self.advise(&(0..0), PosixFadviseAdvice::POSIX_FADV_SEQUENTIAL)?;
        self.ask_for(holes.iter().filter(|hole| hole.end - hole.start < LONG_HOLE))?;
        self.wait_for(&holes)
    }

    /// Loads these bytes and no others.
    pub fn load(&self, wanted: &Spans) -> io::Result<()> {
        let holes: Spans = self.holes().iter().flat_map(|hole| wanted.within(hole)).collect();
        self.advise(&(0..0), PosixFadviseAdvice::POSIX_FADV_RANDOM)?;
        self.ask_for(holes.iter())?;
        self.wait_for(&holes)
    }

    /// Starts all the reads, so that the disk has many to work on at once.
    fn ask_for(&self, holes: impl Iterator<Item = Range<u64>>) -> io::Result<()> {
        for Range { start, end } in holes {
            for at in (start..end).step_by(READAHEAD_STEP as usize) {
                let step = at..end.min(at + READAHEAD_STEP);
                self.advise(&step, PosixFadviseAdvice::POSIX_FADV_WILLNEED)?;
            }
        }
        Ok(())
    }

    /// The kernel passes pages to `/dev/null` without copying them.
    fn wait_for(&self, holes: &Spans) -> io::Result<()> {
        let mut null = File::options().write(true).open("/dev/null")?;
        for Range { start, end } in holes.iter() {
            (&self.file).seek(SeekFrom::Start(start))?;
            io::copy(&mut (&self.file).take(end - start), &mut null)?;
        }
        Ok(())
    }

    /// An empty range stands for the whole file.
    fn advise(&self, bytes: &Range<u64>, advice: PosixFadviseAdvice) -> io::Result<()> {
        Ok(posix_fadvise(&self.file, bytes.start as _, (bytes.end - bytes.start) as _, advice)?)
    }
}
