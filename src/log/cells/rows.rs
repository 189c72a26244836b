//! The rows of a CSV file, one at a time, each with its line.

use std::io::{self, BufRead};

use csv::ByteRecord;

use super::lines::LineFeeder;
use super::split::SplitRow;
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
    /// Where `csv` puts the cells of a row that has quotes.
    unquoted: ByteRecord,
    cells: SplitRow,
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
        Self { reader, unquoted: ByteRecord::new(), cells: SplitRow::new(), separator }
    }

    /// Moves to the next row that is not blank, and gives up if `limit` bytes do not hold one.
    /// `None` at the end.
    pub fn advance(&mut self, limit: usize) -> Result<Option<RowEnd>, Error> {
        self.reader.get_mut().set_limit(limit);
        loop {
            match self.read_row() {
                Ok(Some(_)) if self.is_blank() => continue,
                Ok(end) => return Ok(end),
                Err(_) if self.reader.get_ref().is_past_limit() => {
                    return Err(Error::RowTooLong { line: self.line(), limit });
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Nearly every row of a log is one line without quotes, which `csv` is several times too slow for.
    fn read_row(&mut self) -> io::Result<Option<RowEnd>> {
        let lines = self.reader.get_mut();
        lines.begin_row()?;
        if !lines.has_quote() {
            let (line, end) = match lines.text() {
                [] => return Ok(None),
                [line @ .., b'\n' | b'\r'] => (line, RowEnd::LineBreak),
                line => (line, RowEnd::CutOff),
            };
            self.cells.split(line, self.separator);
            return Ok(Some(end));
        }
        if !self.reader.read_byte_record(&mut self.unquoted).map_err(csv_error)? {
            return Ok(None);
        }
        self.cells.set(&self.unquoted);
        Ok(Some(if self.reader.get_ref().has_ended() { RowEnd::CutOff } else { RowEnd::LineBreak }))
    }

    pub fn cells(&self) -> &SplitRow {
        &self.cells
    }

    /// A cell, which is empty past the last.
    #[inline]
    pub fn cell(&self, place: usize) -> &[u8] {
        self.cells.get(place)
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
        for cell in self.cells.iter() {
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
