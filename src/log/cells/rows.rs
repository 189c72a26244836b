//! The rows of a CSV file, one at a time, each with its line.

use std::io::{self, BufRead};

use csv::ByteRecord;

use super::lines::LineFeeder;
use super::trim;
use crate::log::Error;

/// How the row that was read ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RowEnd {
    LineBreak,
    /// The input ended first, so even the row's last cell may be incomplete.
    CutOff,
}

pub(crate) struct CsvRows {
    reader: csv::Reader<LineFeeder>,
    cells: ByteRecord,
    separator: u8,
}

impl CsvRows {
    /// `line` is the number of the input's first line.
    pub(super) fn new(input: Box<dyn BufRead + Send>, separator: u8, line: u64) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(LineFeeder::new(input, separator, line));
        Self { reader, cells: ByteRecord::new(), separator }
    }

    /// Moves to the next row that is not blank, and gives up if `limit` bytes do not hold one.
    /// `None` at the end.
    pub fn advance(&mut self, limit: usize) -> Result<Option<RowEnd>, Error> {
        self.reader.get_mut().set_limit(limit);
        loop {
            self.reader.get_mut().begin_row();
            match self.reader.read_byte_record(&mut self.cells) {
                Ok(true) if self.is_blank() => continue,
                Ok(true) if self.reader.get_ref().has_ended() => return Ok(Some(RowEnd::CutOff)),
                Ok(true) => return Ok(Some(RowEnd::LineBreak)),
                Ok(false) => return Ok(None),
                Err(_) if self.reader.get_ref().is_past_limit() => {
                    return Err(Error::RowTooLong { line: self.line(), limit });
                }
                Err(error) => return Err(csv_error(error).into()),
            }
        }
    }

    pub fn cells(&self) -> &ByteRecord {
        &self.cells
    }

    /// A cell, which is empty past the last.
    pub fn cell(&self, place: usize) -> &[u8] {
        self.cells.get(place).unwrap_or_default()
    }

    pub fn separator(&self) -> u8 {
        self.separator
    }

    /// The line on which the current row starts.
    pub fn line(&self) -> u64 {
        self.reader.get_ref().first_line()
    }

    /// Whether a quote was never closed, or text followed a closing one. `csv` accepts both.
    pub fn is_misquoted(&self) -> bool {
        let mut rest = self.reader.get_ref().text();
        for cell in &self.cells {
            let mut length = cell.len();
            if rest.starts_with(b"\"") {
                length += 2 + memchr::memchr_iter(b'"', cell).count();
                if rest.get(length - 1) != Some(&b'"') {
                    return true;
                }
            }
            rest = rest.get(length + 1..).unwrap_or_default();
        }
        false
    }

    fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| trim(cell).is_empty()) && !self.is_misquoted()
    }
}

/// The `csv` crate's own conversion hides the kind of error, and with it a closed pipe.
pub(crate) fn csv_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
