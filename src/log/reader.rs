//! Reads a log row by row, finding its columns by name.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::iter::FusedIterator;
use std::path::Path;

use super::cells::{CsvFile, CsvRows, RowEnd, excerpt};
use super::columns::{self, COLUMNS, LogColumn};
use super::format::VERSION;
use super::row_cells::{ColumnPlaces, RowCells};
use super::{Error, Kind, Row};

/// Room for the longest command line that Linux allows (6 MiB), with every byte escaped.
const ROW_LIMIT: usize = 32 << 20;

/// Reads the rows of a log in order, in constant memory.
///
/// A log that a spreadsheet saved again is read too, even with decimal commas in its times. A workbook
/// is an error, and so is a time that has become a date. The header must end within the first 64 KiB,
/// and name `time`, `kind` and `misses`.
///
/// Columns and kinds of row that this version does not know are skipped. After an error that is
/// about one row ([`Error::Cell`], [`Error::CellCount`]) reading can go on; any other ends it.
///
/// ```
/// # fn main() -> Result<(), faultmap::log::Error> {
/// let log = "time,kind,path,misses\n7,file,/db,40\n7,check,[unplaced],2\n8,file,/d";
/// let mut reader = faultmap::log::Reader::new(log.as_bytes())?;
/// let mut misses = 0;
/// for row in &mut reader {
///     misses += row?.misses.unwrap_or(0);
/// }
/// assert_eq!(misses, 42);
/// assert_eq!(reader.cut_off_at(), Some(4));
/// # Ok(()) }
/// ```
pub struct Reader {
    rows: CsvRows,
    places: ColumnPlaces,
    is_plain: bool,
    cut_off_at: Option<u64>,
    done: bool,
}

impl Reader {
    /// Opens the log at `path` and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(File::open(path)?)
    }

    /// Reads a log from any source, such as a decompressor. It needs no buffering.
    pub fn new(input: impl Read + Send + 'static) -> Result<Self, Error> {
        let file = CsvFile::open(input, &["time", "kind", "misses"])?;
        let cut_off = file.is_header_cut_off;
        let spelled = file.rows.cells().iter().collect::<Vec<_>>().join(&b',');
        let is_start_of_header = cut_off && COLUMNS.join(",").as_bytes().starts_with(&spelled);
        if !file.missing.is_empty() && !is_start_of_header {
            return Err(Error::NotALog);
        }
        Ok(Self {
            places: ColumnPlaces::of(&file)?,
            is_plain: file.is_plain,
            cut_off_at: cut_off.then_some(file.rows.line()),
            done: cut_off,
            rows: file.rows,
        })
    }

    /// The line of a last row that stops short of its newline, known once reading has ended.
    ///
    /// Such a row is not given out, since any of its numbers may lack digits. A log that stops
    /// between rows shows only by its missing note `end=`.
    ///
    /// Some spreadsheets leave out the last newline, so their note `end=` counts as whole without one.
    pub fn cut_off_at(&self) -> Option<u64> {
        self.cut_off_at
    }

    /// About how long the latest row is.
    pub(super) fn row_bytes(&self) -> usize {
        self.rows.cells().bytes()
    }

    /// Reads the next row into `row`, reusing its strings. Returns `false` at the end.
    ///
    /// After an error, `row` holds a mix of old and new cells.
    pub fn read_row(&mut self, row: &mut Row) -> Result<bool, Error> {
        while !self.done {
            let end = self.rows.advance(ROW_LIMIT).inspect_err(|_| self.done = true)?;
            let cells = self.places.cells(&self.rows);
            // Some spreadsheets put no line break after the last row.
            let is_saved_end = || !self.is_plain && cells.get(LogColumn::Note).starts_with(b"end=");
            match end {
                Some(RowEnd::CutOff) if !is_saved_end() => {
                    (self.done, self.cut_off_at) = (true, Some(self.rows.line()));
                }
                Some(RowEnd::LineBreak | RowEnd::CutOff) => {
                    cells.check_width()?;
                    let Some(kind) = cells.kind(LogColumn::Kind) else { continue };
                    if kind == Kind::Note {
                        check_format(&cells).inspect_err(|_| self.done = true)?;
                    }
                    columns::fill(row, &cells)?;
                    return Ok(true);
                }
                None => self.done = true,
            }
        }
        Ok(false)
    }
}

/// Comes before a note's other cells are parsed, since a newer format may spell them differently.
fn check_format(cells: &RowCells) -> Result<(), Error> {
    match cells.get(LogColumn::Note).strip_prefix(b"format=") {
        Some(found) if cells.number(found) != Some(VERSION.into()) => {
            Err(Error::NewerFormat { found: excerpt(found) })
        }
        _ => Ok(()),
    }
}

impl Iterator for Reader {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut row = Row::default();
        self.read_row(&mut row).map(|found| found.then_some(row)).transpose()
    }
}

impl FusedIterator for Reader {}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("line", &self.rows.line()).finish_non_exhaustive()
    }
}
