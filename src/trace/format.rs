//! The trace's bytes: blocks, varints and columns. `docs/formats.md` describes them.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

/// A trace starts with this, and then with its format's number in one byte.
pub(super) const SIGNATURE: &[u8] = b"\x89faultmap trace";
pub(super) const VERSION: u8 = 1;

/// A block's stored length, its inflated length and its checksum.
pub(super) const BLOCK_HEAD: usize = 12;

/// What a reader takes: of one block, and of the entries since the last fresh block.
pub(super) const MAX_BLOCK: usize = 32 << 20;
pub(super) const MAX_TABLES: usize = 32 << 20;

/// What each entry counts for in [`MAX_TABLES`] beside its bytes.
pub(super) const ENTRY_WEIGHT: usize = 64;

/// A block's flags: the tables start anew; the recording has ended.
pub(super) const FRESH: u64 = 1;
pub(super) const LAST: u64 = 2;

/// The kinds of entry. Each has its own table, numbered from 1.
pub(super) mod kind {
    pub const TEXT: u8 = 0;
    pub const FILE: u8 = 1;
    pub const MODULE: u8 = 2;
    pub const CODE: u8 = 3;
    pub const THREAD: u8 = 4;
    pub const AREA: u8 = 5;
    pub const STACK: u8 = 6;
    pub const COUNT: usize = 7;
}

/// A fault's flags.
pub(super) mod flag {
    pub const MAJOR: u64 = 1;
    pub const IN_KERNEL: u64 = 2;
    pub const SLEPT: u64 = 4;
    pub const TIMED: u64 = 8;
}

/// Flags, time, thread, area, address, instruction, duration and stack.
pub(super) const COLUMNS: usize = 8;

/// A column keeps its varints' first bytes together, then their second bytes, and so on. Each such
/// plane gets its own Huffman code, which brings random addresses close to their entropy.
pub(super) const PLANES: usize = 5;

/// A shorter part does not repay a code of its own.
const OWN_CODE: usize = 256;

fn put_varint(mut value: u64, mut put: impl FnMut(usize, u8)) {
    let mut index = 0;
    while value >= 0x80 {
        put(index, value as u8 | 0x80);
        (value, index) = (value >> 7, index + 1);
    }
    put(index, value as u8);
}

fn take_varint(mut take: impl FnMut(usize) -> Option<u8>) -> Option<u64> {
    let mut value = 0;
    for index in 0..10 {
        let byte = take(index)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// The step from `last` to `value`, small in either direction. Moves `last` on.
pub(super) fn step_to(last: &mut u64, value: u64) -> u64 {
    let step = value.wrapping_sub(std::mem::replace(last, value)) as i64;
    ((step << 1) ^ (step >> 63)) as u64
}

/// The inverse of [`step_to`].
pub(super) fn step_by(last: &mut u64, step: u64) -> u64 {
    *last = last.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg());
    *last
}

/// Fields being written.
#[derive(Default)]
pub(super) struct FieldWriter(pub Vec<u8>);

impl FieldWriter {
    pub fn numbers(mut self, values: impl IntoIterator<Item = u64>) -> Self {
        for value in values {
            put_varint(value, |_, byte| self.0.push(byte));
        }
        self
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self = self.numbers([bytes.len() as u64]);
        self.0.extend(bytes);
        self
    }
}

/// Fields being read. `None` means that they end too soon.
pub(super) struct FieldReader<'a>(pub &'a [u8]);

impl<'a> FieldReader<'a> {
    pub fn number(&mut self) -> Option<u64> {
        take_varint(|_| self.0.split_off_first().copied())
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }
}

/// One column of a block, being written or read.
#[derive(Default)]
pub(super) struct VarintColumn {
    pub planes: [Vec<u8>; PLANES],
    taken: [usize; PLANES],
}

impl VarintColumn {
    pub fn put(&mut self, value: u64) {
        put_varint(value, |index, byte| self.planes[index.min(PLANES - 1)].push(byte));
    }

    pub fn read(cursor: &mut FieldReader) -> Option<Self> {
        let mut column = Self::default();
        for plane in &mut column.planes {
            *plane = cursor.bytes()?.into();
        }
        Some(column)
    }

    pub fn take(&mut self) -> Option<u64> {
        take_varint(|index| {
            let plane = index.min(PLANES - 1);
            self.taken[plane] += 1;
            self.planes[plane].get(self.taken[plane] - 1).copied()
        })
    }
}

pub(super) fn checksum(lengths: &[u8], stored: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(lengths);
    crc.update(stored);
    crc.sum()
}

/// A whole block: `opening`, and then each part after its length.
pub(super) fn seal<'a>(
    opening: &[u8],
    parts: impl IntoIterator<Item = &'a [u8]>,
) -> io::Result<Vec<u8>> {
    let mut deflate = DeflateEncoder::new(vec![0; BLOCK_HEAD], Compression::new(2));
    deflate.write_all(opening)?;
    for part in parts {
        deflate.write_all(&FieldWriter::default().numbers([part.len() as u64]).0)?;
        deflate.write_all(part)?;
        if part.len() >= OWN_CODE {
            deflate.flush()?;
        }
    }
    deflate.try_finish()?;
    let lengths = [deflate.total_out(), deflate.total_in()].map(|n| (n as u32).to_le_bytes());
    let mut block = deflate.finish()?;
    let sum = checksum(lengths.as_flattened(), &block[BLOCK_HEAD..]).to_le_bytes();
    block[..BLOCK_HEAD].copy_from_slice([lengths[0], lengths[1], sum].as_flattened());
    Ok(block)
}
