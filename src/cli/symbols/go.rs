//! The table of functions that Go's runtime needs, and that a stripped program therefore keeps.
//!
//! This is its layout since Go 1.18. An older one gives no names.

use std::ops::Range;

const MAGIC_NUMBERS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

/// The words of the header, after its first.
const FUNCTION_COUNT: usize = 1;
const TEXT_START: usize = 3;
const NAMES: usize = 4;
const FUNCTIONS: usize = 8;

/// A linker pads the end of the code by less than this.
const TEXT_PADDING: u64 = 64;

/// The bytes of `.gopclntab`, of a 64-bit little-endian program.
pub(super) struct GoFunctions {
    table: Vec<u8>,
    text_start: u64,
}

impl GoFunctions {
    /// `text` has the addresses of the section `.text`.
    pub fn new(table: Vec<u8>, text: Range<u64>) -> Option<Self> {
        let mut functions = Self { table, text_start: 0 };
        if !MAGIC_NUMBERS.contains(&functions.u32_at(0)?) || functions.table.get(7) != Some(&8) {
            return None;
        }
        let length = u64::from(split(functions.entries()?.last()?).0);
        functions.text_start = match functions.word(TEXT_START)? as u64 {
            // It is left to a relocation, or out. Without code from C, Go's is all of the section.
            0 if (text.end - text.start).checked_sub(length)? < TEXT_PADDING => text.start,
            0 => return None,
            start => start,
        };
        Some(functions)
    }

    /// The name and the addresses of the function that holds an address.
    pub fn at(&self, address: u64) -> Option<(&str, Range<u64>)> {
        let (entries, distance) = (self.entries()?, address.checked_sub(self.text_start)?);
        let next = entries.partition_point(|entry| u64::from(split(entry).0) <= distance);
        let ((start, record), (end, _)) =
            (split(entries.get(next.checked_sub(1)?)?), split(entries.get(next)?));
        let name_at = self.u32_at(self.word(FUNCTIONS)?.checked_add(record as usize + 4)?)?;
        let name = self.table.get(self.word(NAMES)?..)?.get(name_at as usize..)?;
        let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?;
        let place = |distance: u32| self.text_start.wrapping_add(distance.into());
        Some((name, place(start)..place(end)))
    }

    /// For each function its start and the place of its record, and then the end of the last.
    fn entries(&self) -> Option<&[[u8; 8]]> {
        let all = self.table.get(self.word(FUNCTIONS)?..)?.as_chunks().0;
        all.get(..=self.word(FUNCTION_COUNT)?)
    }

    fn word(&self, index: usize) -> Option<usize> {
        u64::from_le_bytes(*self.table.get(8 * index..)?.first_chunk()?).try_into().ok()
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.table.get(offset..)?.first_chunk()?))
    }
}

fn split(entry: &[u8; 8]) -> (u32, u32) {
    let both = u64::from_le_bytes(*entry);
    (both as u32, (both >> 32) as u32)
}
