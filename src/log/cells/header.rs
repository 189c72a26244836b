//! Finds a file's header, which also tells its separator. Whatever is above it is a title.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use super::encoding::{Input, to_utf8};
use super::records::Record;
use super::{Found, Records, trim};
use crate::log::Error;

/// The header has to end within so many bytes.
const HEADER_LIMIT: usize = 64 << 10;
const BUFFER_BYTES: usize = 64 << 10;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// A file whose header has been looked for.
pub(crate) struct Table {
    /// At the header. If there is none, at the line that came closest to being one.
    pub records: Records,
    pub header: Found,
    /// The required columns that this line does not name.
    pub missing: Vec<&'static str>,
    /// Whether the encoding, the separator and the line break are those that faultmap writes.
    pub is_plain: bool,
}

/// A line that could be the header.
struct Candidate {
    start: usize,
    line: u64,
    separator: u8,
    missing: Vec<&'static str>,
}

impl Table {
    /// Reads no further than the header, so the input may be a pipe that is still being written.
    pub fn open(input: Input, required: &[&'static str]) -> Result<Self, Error> {
        let (input, is_utf8) = to_utf8(input)?;
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let mut best = Candidate { start: 0, line: 1, separator: b',', missing: required.into() };
        let (mut head, mut line) = (Vec::new(), 0);
        while !best.missing.is_empty() {
            let start = head.len();
            read_line(&mut input, &mut head)?;
            match head[start..] {
                [] => break,
                _ if head.len() > HEADER_LIMIT => break,
                [b'\n'] if head[..start].ends_with(b"\r") => continue,
                _ => line += 1,
            }
            for separator in SEPARATORS {
                let cells = Record::of(head[start..].trim_ascii_end(), separator);
                let mut missing = required.to_vec();
                missing.retain(|name| !cells.iter().any(|cell| is_named(cell, name)));
                if missing.len() < best.missing.len() {
                    best = Candidate { start, line, separator, missing };
                }
            }
        }
        let is_plain = is_utf8 && best.separator == b',' && !head.ends_with(b"\r");
        if trim(&head).is_empty() && head.len() <= HEADER_LIMIT {
            return Err(Error::Empty);
        }
        let head = Cursor::new(head.split_off(best.start));
        let mut records = Records::new(Box::new(head.chain(input)), best.separator, best.line);
        let header = match records.advance(HEADER_LIMIT) {
            Err(Error::RowTooLong { .. }) if !best.missing.is_empty() => Found::Whole,
            result => result?,
        };
        Ok(Self { records, header, missing: best.missing, is_plain })
    }

    /// Where the header has a column, in any letter case.
    pub fn place(&self, column: &'static str) -> Result<Option<usize>, Error> {
        let cells = self.records.cells();
        let mut places = (0..cells.len()).filter(|&place| is_named(cells.get(place), column));
        match (places.next(), places.next()) {
            (_, Some(_)) => Err(Error::RepeatedColumn { line: self.records.line(), column }),
            (place, None) => Ok(place),
        }
    }
}

/// Whether a header's cell names this column. `File mapped` names `file_mapped`.
pub(crate) fn is_named(cell: &[u8], column: &str) -> bool {
    let plain = |byte: &u8| if b" -".contains(byte) { b'_' } else { byte.to_ascii_lowercase() };
    cell == column.as_bytes() || trim(cell).iter().map(plain).eq(column.bytes())
}

/// Appends up to the next `\n` or `\r`, or until `head` is past its limit.
fn read_line(input: &mut impl BufRead, head: &mut Vec<u8>) -> io::Result<()> {
    for byte in input.bytes() {
        head.push(byte?);
        if matches!(head.last(), Some(b'\n' | b'\r')) || head.len() > HEADER_LIMIT {
            break;
        }
    }
    Ok(())
}
