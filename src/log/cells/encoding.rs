//! Tells a file's encoding from its first bytes, and turns it into UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use crate::log::Error;

pub(super) type Input = Box<dyn Read + Send>;

/// What people mistake for CSV, by its first bytes.
const NOT_TEXT: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a workbook or a zip archive"),
    (b"\xd0\xcf\x11\xe0", "a workbook"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zX", "compressed with xz"),
    (b"\xff\xfe\0\0", "UTF-32"),
    (b"\0\0\xfe\xff", "UTF-32"),
];

/// The input as UTF-8 without a byte order mark, and whether it was that already.
pub(super) fn to_utf8(mut input: Input) -> Result<(Input, bool), Error> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Error::NotText { what });
    }
    let (mark, unit): (_, Option<Unit>) = match start[..] {
        [0xef, 0xbb, 0xbf, ..] => (3, None),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        [1..=255, 0, 1..=255, 0] => (0, Some(u16::from_le_bytes)),
        [0, 1..=255, 0, 1..=255] => (0, Some(u16::from_be_bytes)),
        _ => (0, None),
    };
    let input: Input = Box::new(Cursor::new(start.split_off(mark)).chain(input));
    Ok(match unit {
        None => (input, mark == 0),
        Some(unit) => {
            let (raw, decoded) = <_>::default();
            (Box::new(Utf16 { input: BufReader::new(input), unit, raw, decoded }), false)
        }
    })
}

type Unit = fn([u8; 2]) -> u16;

struct Utf16 {
    input: BufReader<Input>,
    unit: Unit,
    /// The start of a character whose end has not been read.
    raw: Vec<u8>,
    decoded: Cursor<Vec<u8>>,
}

impl Read for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            let chunk = self.input.fill_buf()?;
            let count = chunk.len();
            if count == 0 {
                return Ok(0);
            }
            self.raw.extend(chunk);
            self.input.consume(count);
            let mut units: Vec<_> = self.raw.as_chunks().0.iter().copied().map(self.unit).collect();
            units.pop_if(|unit| (0xd800..0xdc00).contains(unit));
            self.raw.drain(..2 * units.len());
            let mut text = Vec::with_capacity(units.len());
            for c in char::decode_utf16(units) {
                match c {
                    Ok(c) => text.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
                    // Never UTF-8, so whoever reads the cell names its line.
                    Err(_) => text.push(0xff),
                }
            }
            self.decoded = Cursor::new(text);
        }
        self.decoded.read(buffer)
    }
}
