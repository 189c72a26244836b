//! Reading a file so that its page cache stays as it is.
//!
//! An ordinary read would bring in pages, and so spare a program misses that it would have had.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{Advice, OFlags, fadvise, fcntl_setfl};

/// `O_DIRECT` wants offsets, lengths and addresses in whole blocks of the device. None has larger ones.
const BLOCK: usize = 64 << 10;
const LONGEST_READ: usize = 16 * BLOCK;

pub(crate) struct UncachedFile {
    file: File,
    size: u64,
    position: u64,
    buffer: Vec<u8>,
    /// Where in `buffer` the bytes from `held_from` on are.
    held: Range<usize>,
    held_from: u64,
}

impl UncachedFile {
    /// On a file system without `O_DIRECT`, just the blocks that are read come into the cache.
    pub fn new(file: File) -> io::Result<Self> {
        if fcntl_setfl(&file, OFlags::DIRECT).is_err() {
            fadvise(&file, 0, None, Advice::Random)?;
        }
        let size = file.metadata()?.len();
        Ok(Self { file, size, position: 0, buffer: Vec::new(), held: 0..0, held_from: 0 })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn read_exact_at(&mut self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.position = offset;
        self.read_exact(bytes)
    }

    fn fetch(&mut self, wanted: usize) -> io::Result<()> {
        // One who reads on from the last fetch is going through the file.
        let is_scan = self.position > 0 && self.position == self.held_from + self.held.len() as u64;
        let length = if is_scan { 2 * self.held.len() } else { 0 }.max(wanted);
        let length = length.next_multiple_of(BLOCK).clamp(BLOCK, LONGEST_READ);
        if self.buffer.len() < length + BLOCK {
            self.buffer = vec![0; length + BLOCK];
        }
        let start = self.buffer.as_ptr().align_offset(BLOCK);
        (self.held_from, self.held) = (self.position - self.position % BLOCK as u64, 0..0);
        let count = self.file.read_at(&mut self.buffer[start..start + length], self.held_from)?;
        self.held = start..start + count;
        Ok(())
    }

    fn held_at_position(&self) -> &[u8] {
        let skipped = self.position.checked_sub(self.held_from).and_then(|it| it.try_into().ok());
        self.buffer[self.held.clone()].get(skipped.unwrap_or(usize::MAX)..).unwrap_or_default()
    }
}

impl Read for UncachedFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.held_at_position().is_empty() && self.position < self.size {
            self.fetch(bytes.len())?;
        }
        let count = self.held_at_position().read(bytes)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for UncachedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.size.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
