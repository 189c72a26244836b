//! Opens a file at its header, which also tells its separator. Whatever is above it is a title.

use std::io::{BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::lines::read_line;
use super::{CsvRows, RowEnd, trim};
use crate::log::Error;

/// The header has to end within so many bytes.
const HEADER_LIMIT: usize = 64 << 10;
const BUFFER_BYTES: usize = 64 << 10;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// A file whose header has been looked for.
pub(crate) struct CsvFile {
    /// At the header. If there is none, at the line that came closest to being one.
    pub rows: CsvRows,
    pub is_header_cut_off: bool,
    /// The required columns that this line does not name.
    pub missing: Vec<&'static str>,
    /// Whether the encoding, the separator and the line break are those that faultmap writes.
    pub is_plain: bool,
}

/// A line that could be the header.
struct HeaderLine {
    start: usize,
    line: u64,
    separator: u8,
    missing: Vec<&'static str>,
}

impl CsvFile {
    /// Reads no further than the header, so the input may be a pipe that is still being written.
    pub fn open(
        mut input: impl Read + Send + 'static,
        required: &[&'static str],
    ) -> Result<Self, Error> {
        let mut start = Vec::new();
        input.by_ref().take(4).read_to_end(&mut start)?;
        if let Some(error) = Error::not_text(&start) {
            return Err(error);
        }
        // The manual promises UTF-16 without a byte order mark, which the decoder has to be told of.
        let unmarked = match start[..] {
            [1..=255, 0, 1..=255, 0] => Some(UTF_16LE),
            [0, 1..=255, 0, 1..=255] => Some(UTF_16BE),
            _ => None,
        };
        let is_bare_utf8 = unmarked.is_none() && Encoding::for_bom(&start).is_none();
        let text = DecodeReaderBytesBuilder::new()
            .encoding(unmarked)
            .strip_bom(true)
            // Invalid bytes stay, so that whoever reads their cell names its line.
            .utf8_passthru(true)
            .build(Cursor::new(start).chain(input));

        let mut input = BufReader::with_capacity(BUFFER_BYTES, text);
        let mut head = Vec::new();
        let HeaderLine { start, line, separator, missing } =
            find_header(&mut input, &mut head, required)?;
        if trim(&head).is_empty() && head.len() <= HEADER_LIMIT {
            return Err(Error::Empty);
        }
        let is_plain = is_bare_utf8 && separator == b',' && !head.ends_with(b"\r");
        let from_header = Cursor::new(head.split_off(start)).chain(input);
        let mut rows = CsvRows::new(Box::new(from_header), separator, line);
        let is_header_cut_off = match rows.advance(HEADER_LIMIT) {
            Err(Error::RowTooLong { .. }) if !missing.is_empty() => false,
            result => result? == Some(RowEnd::CutOff),
        };
        Ok(Self { rows, is_header_cut_off, missing, is_plain })
    }

    /// Where the header has a column, in any letter case.
    pub fn place(&self, column: &'static str) -> Result<Option<usize>, Error> {
        let cells = self.rows.cells();
        let mut places = (0..cells.len()).filter(|&place| is_named(cells.get(place), column));
        match (places.next(), places.next()) {
            (_, Some(_)) => Err(Error::RepeatedColumn { line: self.rows.line(), column }),
            (place, None) => Ok(place),
        }
    }
}

/// The first line that names all required columns, or else the most. `head` gets what was read.
fn find_header(
    input: &mut BufReader<impl Read>,
    head: &mut Vec<u8>,
    required: &[&'static str],
) -> Result<HeaderLine, Error> {
    let mut best = HeaderLine { start: 0, line: 1, separator: b',', missing: required.into() };
    let mut line = 0;
    while !best.missing.is_empty() {
        let start = head.len();
        read_line(&mut *input, head, HEADER_LIMIT + 1 - start)?;
        match head[start..] {
            [] => break,
            _ if head.len() > HEADER_LIMIT => break,
            [b'\n'] if head[..start].ends_with(b"\r") => continue,
            _ => line += 1,
        }
        // Building a parser costs far more than this search.
        let text = head[start..].to_ascii_lowercase();
        if required.iter().all(|name| memchr::memmem::find(&text, name.as_bytes()).is_none()) {
            continue;
        }
        for separator in SEPARATORS {
            let mut row = CsvRows::new(Box::new(Cursor::new(text.clone())), separator, line);
            row.advance(HEADER_LIMIT)?;
            let mut missing = required.to_vec();
            missing.retain(|name| !row.cells().iter().any(|cell| is_named(cell, name)));
            if missing.len() < best.missing.len() {
                best = HeaderLine { start, line, separator, missing };
            }
            if best.missing.is_empty() {
                break;
            }
        }
    }
    Ok(best)
}

/// Whether a header's cell names this column. `File mapped` names `file_mapped`.
#[inline]
pub(crate) fn is_named(cell: &[u8], column: &str) -> bool {
    let plain = |byte: &u8| if b" -".contains(byte) { b'_' } else { byte.to_ascii_lowercase() };
    cell == column.as_bytes() || trim(cell).iter().map(plain).eq(column.bytes())
}
