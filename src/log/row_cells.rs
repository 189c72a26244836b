//! Reading the cells of one row of a log into fields: a method for each type of column.
//!
//! Most cells are empty or a few digits, so a call would cost more than reading one. Hence the inlining.

use std::time::Duration;

use super::cells::{self, CsvFile, CsvRows, excerpt};
use super::columns::{COLUMNS, LogColumn};
use super::{Error, Kind, Method};

/// Past the last cell of any row, where all are empty.
const ABSENT: usize = usize::MAX / 2;

/// What a log's header says of its rows.
pub(super) struct ColumnPlaces {
    /// For each of [`COLUMNS`], its place in this log's rows, or [`ABSENT`].
    places: [usize; COLUMNS.len()],
    width: usize,
    /// The header has spaces around its cells, so those around text are no part of it either.
    is_padded: bool,
}

impl ColumnPlaces {
    pub fn of(file: &CsvFile) -> Result<Self, Error> {
        let mut places = [ABSENT; COLUMNS.len()];
        for (place, column) in places.iter_mut().zip(COLUMNS) {
            *place = file.place(column)?.unwrap_or(ABSENT);
        }
        let header = file.rows.cells();
        let is_padded = header.iter().any(|cell| cells::trim(cell) != cell);
        Ok(Self { places, width: header.len(), is_padded })
    }

    /// The current row of `rows`.
    pub fn cells<'a>(&'a self, rows: &'a CsvRows) -> RowCells<'a> {
        RowCells { header: self, rows }
    }
}

pub(super) struct RowCells<'a> {
    header: &'a ColumnPlaces,
    rows: &'a CsvRows,
}

impl RowCells<'_> {
    /// Empty if the log lacks the column.
    #[inline(always)]
    pub fn get(&self, column: LogColumn) -> &[u8] {
        let cell = self.rows.cell(self.header.places[column as usize]);
        if !cell.is_empty() && self.header.is_padded { cells::trim(cell) } else { cell }
    }

    pub fn check_width(&self) -> Result<(), Error> {
        let (found, expected) = (self.rows.cells().len(), self.header.width);
        if found != expected {
            return Err(Error::CellCount { line: self.rows.line(), found, expected });
        }
        Ok(())
    }

    /// `None` for a kind that this version does not know.
    pub fn kind(&self, column: LogColumn) -> Option<Kind> {
        let cell = self.get(column);
        let exact = Kind::ALL.into_iter().find(|kind| cell == kind.as_str().as_bytes());
        exact.or_else(|| Kind::ALL.into_iter().find(|kind| cells::is_named(cell, kind.as_str())))
    }

    #[inline(always)]
    pub fn number(&self, cell: &[u8]) -> Option<u64> {
        cells::number(cell, self.rows.separator())
    }

    pub fn read_time(&self, column: LogColumn, field: &mut Duration) -> Result<(), Error> {
        *field = cells::seconds(self.get(column))
            .ok_or_else(|| self.bad_cell(column, "a time in Unix seconds"))?;
        Ok(())
    }

    pub fn read_kind(&self, column: LogColumn, field: &mut Kind) -> Result<(), Error> {
        *field = self.kind(column).ok_or_else(|| self.bad_cell(column, "a kind of row"))?;
        Ok(())
    }

    pub fn read_pid(&self, column: LogColumn, field: &mut Option<u32>) -> Result<(), Error> {
        *field = self.parse(column, "a process id", |cell| self.number(cell)?.try_into().ok())?;
        Ok(())
    }

    #[inline(always)]
    pub fn read_number(&self, column: LogColumn, field: &mut Option<u64>) -> Result<(), Error> {
        *field = self.parse(column, "a whole number", |cell| self.number(cell))?;
        Ok(())
    }

    pub fn read_address(&self, column: LogColumn, field: &mut Option<u64>) -> Result<(), Error> {
        let address = |cell| cells::number_or_hex(cells::trim(cell), self.rows.separator());
        *field = self.parse(column, "an address", address)?;
        Ok(())
    }

    pub fn read_flag(&self, column: LogColumn, field: &mut bool) -> Result<(), Error> {
        *field = self.parse(column, "1 or empty", |cell| self.number(cell))?.unwrap_or(0) != 0;
        Ok(())
    }

    #[inline(always)]
    pub fn read_method(&self, column: LogColumn, field: &mut Option<Method>) -> Result<(), Error> {
        *field = self.parse(column, "a method", |cell| {
            let known = [Method::Exact, Method::LowerBound, Method::UpperBound];
            let method = known.into_iter().find(|method| cells::is_named(cell, method.as_str()));
            Some(method.unwrap_or(Method::Estimated))
        })?;
        Ok(())
    }

    /// Reuses the field's buffer.
    #[inline(always)]
    pub fn read_text(&self, column: LogColumn, field: &mut Option<String>) -> Result<(), Error> {
        // A process's name and its advice seldom change, and comparing is quicker than validating.
        let (cell, known) = (self.get(column), field.as_deref().map(str::as_bytes));
        if known == Some(cell) && cell.first().is_some_and(|first| *first != b'\'') {
            return Ok(());
        }
        match self.parse(column, "UTF-8", cells::text)? {
            Some(text) => text.clone_into(field.get_or_insert_default()),
            None => *field = None,
        }
        Ok(())
    }

    /// `None` for an empty cell.
    #[inline(always)]
    fn parse<'a, T>(
        &'a self,
        column: LogColumn,
        expected: &'static str,
        parse: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        match self.get(column) {
            [] => Ok(None),
            cell => parse(cell).map(Some).ok_or_else(|| self.bad_cell(column, expected)),
        }
    }

    #[cold]
    fn bad_cell(&self, column: LogColumn, expected: &'static str) -> Error {
        let (line, found) = (self.rows.line(), excerpt(self.get(column)));
        Error::Cell { line, column: COLUMNS[column as usize], found, expected }
    }
}
