//! Why a log could not be read.

use std::io;

use super::cells::hint;
use super::format::VERSION;

/// Why a log could not be read. Lines count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file has no bytes.
    #[error("the file is empty: it is not a faultmap log, or its recording has not begun")]
    Empty,
    /// The file does not start with a log's header.
    #[error(
        "not a faultmap log: no header names the columns time, kind and misses; \
         `faultmap run -- CMD` records one"
    )]
    NotALog,
    /// The file is in a format or an encoding that is not read.
    #[error("the file is {what}; unpack it, or save it as CSV in UTF-8")]
    #[non_exhaustive]
    NotText {
        /// What its first bytes show it to be, in words.
        what: &'static str,
    },
    /// The header names a column twice.
    #[error("line {line} has two columns named {column}; rename or delete one")]
    #[non_exhaustive]
    RepeatedColumn {
        /// Where the header is.
        line: u64,
        /// The column's name.
        column: &'static str,
    },
    /// The note `format=` names a format that this version does not know.
    #[error(
        "the log has format {found:?}, but this faultmap reads format {VERSION}; upgrade faultmap"
    )]
    #[non_exhaustive]
    NewerFormat {
        /// The note's value.
        found: String,
    },
    /// A row has more or fewer cells than the header.
    #[error(
        "line {line} has {found} cells, but the header has {expected}; mend or delete that line"
    )]
    #[non_exhaustive]
    CellCount {
        /// Where the row starts.
        line: u64,
        /// Cells in the row.
        found: usize,
        /// Cells in the header.
        expected: usize,
    },
    /// A cell does not hold what its column should.
    #[error(
        "line {line}: {column} is {found:?}, which is not {expected}; {}",
        hint(.found).unwrap_or("mend or delete that line")
    )]
    #[non_exhaustive]
    Cell {
        /// Where the row starts.
        line: u64,
        /// The column's name.
        column: &'static str,
        /// The start of the cell.
        found: String,
        /// What the column holds, in words.
        expected: &'static str,
    },
    /// A row does not end.
    #[error(
        "line {line} starts a row of more than {limit} bytes; look there for an unclosed quote"
    )]
    #[non_exhaustive]
    RowTooLong {
        /// Where the row starts.
        line: u64,
        /// The most that a row may hold.
        limit: usize,
    },
}

impl Error {
    /// Names what people mistake for CSV, if a file starts like it.
    pub(super) fn not_text(start: &[u8]) -> Option<Self> {
        let what = match start {
            b"PK\x03\x04" => "a workbook or a zip archive",
            b"\xd0\xcf\x11\xe0" => "a workbook",
            [0x1f, 0x8b, ..] => "compressed with gzip",
            b"\x28\xb5\x2f\xfd" => "compressed with zstd",
            b"\xfd7zX" => "compressed with xz",
            b"\xff\xfe\0\0" | b"\0\0\xfe\xff" => "UTF-32",
            _ => return None,
        };
        Some(Self::NotText { what })
    }
}
