//! The write-ahead log, which has the latest commits until they are copied into the database.

use std::io::{self, Read};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::btree::{PageNumber, u32_at};
use crate::cli::labels::open;
use crate::observe::uncached::UncachedFile;

const HEADER: usize = 32;
const FRAME_HEADER: usize = 24;

/// With its lowest bit set, checksums take words as big-endian.
const MAGIC: u32 = 0x377f_0682;

pub(super) struct Wal {
    file: UncachedFile,
    /// Where the latest committed copy of each page is.
    offsets: FxHashMap<PageNumber, u64>,
    page_count: PageNumber,
}

impl Wal {
    /// `None` if the database has none, or nothing is committed in it.
    pub fn beside(database: &Path, page_size: usize) -> io::Result<Option<Self>> {
        let Some((mut file, header)) = open_beside(database)? else { return Ok(None) };
        let magic = u32_at(&header, 0).unwrap_or(0);
        let mut checksum = Checksum { sums: [0; 2], is_big_endian: magic & 1 == 1 };
        checksum.add(&header[..24]);
        if magic & !1 != MAGIC
            || u32_at(&header, 8) != Some(page_size as u32)
            || !checksum.is_at(&header[24..])
        {
            return Ok(None);
        }

        let (mut offsets, mut uncommitted, mut page_count) = (FxHashMap::default(), Vec::new(), 0);
        let (mut frame, mut start) = (vec![0; FRAME_HEADER + page_size], HEADER as u64);
        // The file is reused, so it ends where a frame is not of this round.
        while start + frame.len() as u64 <= file.size() {
            file.read_exact(&mut frame)?;
            checksum.add(&frame[..8]);
            checksum.add(&frame[FRAME_HEADER..]);
            if frame[8..16] != header[16..24] || !checksum.is_at(&frame[16..]) {
                break;
            }
            uncommitted.push((u32_at(&frame, 0).unwrap_or(0), start + FRAME_HEADER as u64));
            if let Some(count @ 1..) = u32_at(&frame, 4) {
                offsets.extend(uncommitted.drain(..));
                page_count = count;
            }
            start += frame.len() as u64;
        }
        Ok((page_count > 0).then_some(Self { file, offsets, page_count }))
    }

    /// Of the whole database.
    pub fn page_count(&self) -> PageNumber {
        self.page_count
    }

    pub fn frames(&self) -> u64 {
        self.offsets.len() as u64
    }

    pub fn has(&self, number: PageNumber) -> bool {
        self.offsets.contains_key(&number)
    }

    pub fn read(&mut self, number: PageNumber, page: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(page, self.offsets[&number])
    }
}

/// It changes whenever a writer begins the WAL anew, and so overwrites its frames.
pub(super) fn header_beside(database: &Path) -> Option<[u8; HEADER]> {
    Some(open_beside(database).ok()??.1)
}

fn open_beside(database: &Path) -> io::Result<Option<(UncachedFile, [u8; HEADER])>> {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    let mut file = match open(path.as_ref()) {
        Ok(file) if file.size() >= HEADER as u64 => file,
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => return Ok(None),
    };
    let mut header = [0; HEADER];
    file.read_exact(&mut header)?;
    Ok(Some((file, header)))
}

/// Runs over the header, and on through every frame.
struct Checksum {
    sums: [u32; 2],
    is_big_endian: bool,
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        let word = if self.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [first, second] = &mut self.sums;
        for [one, other] in bytes.as_chunks().0.as_chunks().0 {
            *first = first.wrapping_add(word(*one)).wrapping_add(*second);
            *second = second.wrapping_add(word(*other)).wrapping_add(*first);
        }
    }

    fn is_at(&self, stored: &[u8]) -> bool {
        [u32_at(stored, 0), u32_at(stored, 4)] == self.sums.map(Some)
    }
}
