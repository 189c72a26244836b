//! Reads a log row by row, finding its columns by name.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::iter::FusedIterator;
use std::path::Path;

use super::cells::{self, Found, Records, Table, excerpt};
use super::format::{COLUMNS, VERSION};
use super::{Error, Kind, Method, Row};

/// Room for the longest command line that Linux allows (6 MiB), with every byte escaped.
const ROW_LIMIT: usize = 32 << 20;

/// Reads the rows of a log in order, in constant memory.
///
/// A log that a spreadsheet saved again is read too.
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
    records: Records,
    /// For each of [`COLUMNS`], its place in this log's rows.
    places: [Option<usize>; COLUMNS.len()],
    width: usize,
    /// The header has spaces around its cells, so those around text are no part of it either.
    is_padded: bool,
    is_plain: bool,
    cut_off_at: Option<u64>,
    done: bool,
}

/// The index of a name in [`COLUMNS`]. A misspelt name does not compile.
macro_rules! column {
    ($name:ident) => {
        const { index_of(stringify!($name)) }
    };
}

const fn index_of(name: &str) -> usize {
    let mut index = 0;
    while !COLUMNS[index].eq_ignore_ascii_case(name) {
        index += 1;
    }
    index
}

impl Reader {
    /// Opens the log at `path` and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(File::open(path)?)
    }

    /// Reads a log from any source, such as a decompressor. It needs no buffering.
    pub fn new(input: impl Read + Send + 'static) -> Result<Self, Error> {
        let table = Table::open(Box::new(input), &["time", "kind", "misses"])?;
        let header = table.records.cells();
        let cut_off = table.header == Found::CutOff;
        let spelled = header.iter().collect::<Vec<_>>().join(&b',');
        let is_start_of_header = cut_off && COLUMNS.join(",").as_bytes().starts_with(&spelled);
        if !table.missing.is_empty() && !is_start_of_header {
            return Err(Error::NotALog);
        }
        let mut places = [None; COLUMNS.len()];
        for (place, column) in places.iter_mut().zip(COLUMNS) {
            *place = table.place(column)?;
        }
        let is_padded = header.iter().any(|cell| cells::trim(cell) != cell);
        Ok(Self {
            places,
            width: header.len(),
            is_padded,
            is_plain: table.is_plain,
            cut_off_at: cut_off.then_some(table.records.line()),
            done: cut_off,
            records: table.records,
        })
    }

    /// The line of a last row that stops short of its newline, known once reading has ended.
    ///
    /// Such a row is not given out, since any of its numbers may lack digits. A log that stops
    /// between rows shows only by its missing note `end=`.
    pub fn cut_off_at(&self) -> Option<u64> {
        self.cut_off_at
    }

    /// Reads the next row into `row`, reusing its strings. Returns `false` at the end.
    ///
    /// After an error, `row` holds a mix of old and new cells.
    pub fn read_row(&mut self, row: &mut Row) -> Result<bool, Error> {
        while !self.done {
            match self.records.advance(ROW_LIMIT).inspect_err(|_| self.done = true)? {
                Found::CutOff if !self.is_saved_end() => {
                    (self.done, self.cut_off_at) = (true, Some(self.records.line()));
                }
                Found::Whole | Found::CutOff => {
                    if let Some(kind) = self.kind()? {
                        self.check_format(kind).inspect_err(|_| self.done = true)?;
                        row.kind = kind;
                        return self.fill(row).map(|()| true);
                    }
                }
                Found::End => self.done = true,
            }
        }
        Ok(false)
    }

    /// Some spreadsheets put no line break after the last row.
    fn is_saved_end(&self) -> bool {
        !self.is_plain && self.cell(column!(note)).starts_with(b"end=")
    }

    /// The current record's kind, if this version knows it.
    fn kind(&self) -> Result<Option<Kind>, Error> {
        let found = self.records.cells().len();
        if found != self.width {
            let line = self.records.line();
            return Err(Error::CellCount { line, found, expected: self.width });
        }
        let kinds = [
            ("file", Kind::File),
            ("shm", Kind::Shm),
            ("anon", Kind::Anon),
            ("check", Kind::Check),
            ("note", Kind::Note),
        ];
        let cell = self.cell(column!(kind));
        Ok(kinds.into_iter().find(|(name, _)| cells::is_named(cell, name)).map(|(_, kind)| kind))
    }

    /// Comes before the other cells are parsed, since a newer format may spell them differently.
    fn check_format(&self, kind: Kind) -> Result<(), Error> {
        match self.cell(column!(note)).strip_prefix(b"format=") {
            Some(found) if kind == Kind::Note && self.number(found) != Some(VERSION.into()) => {
                Err(Error::NewerFormat { found: excerpt(found) })
            }
            _ => Ok(()),
        }
    }

    fn fill(&self, row: &mut Row) -> Result<(), Error> {
        macro_rules! numbers {
            ($($name:ident),*) => {
                $(row.$name = self.parse(column!($name), "a whole number", |cell| self.number(cell))?;)*
            };
        }
        macro_rules! texts {
            ($($name:ident),*) => {
                $(assign(&mut row.$name, self.parse(column!($name), "UTF-8", cells::text)?);)*
            };
        }
        row.time = cells::seconds(self.cell(column!(time)))
            .ok_or_else(|| self.bad_cell(column!(time), "a time in Unix seconds"))?;
        row.pid =
            self.parse(column!(pid), "a process id", |cell| self.number(cell)?.try_into().ok())?;
        row.address = self.parse(column!(address), "an address", |cell| {
            cells::number_or_hex(cells::trim(cell), self.records.cells().separator)
        })?;
        row.ended =
            self.parse(column!(ended), "1 or empty", |cell| self.number(cell))?.unwrap_or(0) != 0;
        row.method = method(self.cell(column!(method)));
        row.touch_method = method(self.cell(column!(touch_method)));
        texts!(process, path, tag, advice, stall_histogram, note);
        numbers!(region, misses, resident, loaded, evicted, offset, size);
        numbers!(file_mapped, file_resident, repeat_misses, minor_faults, fault_us, stall_us);
        numbers!(touched, written, loaded_touched, counter_misses, task_misses, read_bytes, lost);
        Ok(())
    }

    fn cell(&self, column: usize) -> &[u8] {
        let cell = self.places[column].map_or(&[][..], |place| self.records.cells().get(place));
        if self.is_padded { cells::trim(cell) } else { cell }
    }

    fn number(&self, cell: &[u8]) -> Option<u64> {
        cells::number(cell, self.records.cells().separator)
    }

    fn parse<'a, T>(
        &'a self,
        column: usize,
        expected: &'static str,
        parse: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        match self.cell(column) {
            [] => Ok(None),
            cell => parse(cell).map(Some).ok_or_else(|| self.bad_cell(column, expected)),
        }
    }

    #[cold]
    fn bad_cell(&self, column: usize, expected: &'static str) -> Error {
        let (line, found) = (self.records.line(), excerpt(self.cell(column)));
        Error::Cell { line, column: COLUMNS[column], found, expected }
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
        f.debug_struct("Reader").field("line", &self.records.line()).finish_non_exhaustive()
    }
}

fn method(cell: &[u8]) -> Option<Method> {
    if cell.is_empty() {
        return None;
    }
    let known = [Method::Exact, Method::LowerBound, Method::UpperBound];
    let method = known.into_iter().find(|method| cells::is_named(cell, method.as_str()));
    Some(method.unwrap_or(Method::Estimated))
}

fn assign(field: &mut Option<String>, text: Option<&str>) {
    match text {
        Some(text) => text.clone_into(field.get_or_insert_default()),
        None => *field = None,
    }
}
