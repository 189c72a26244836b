//! Finds the four cells of a labels file's row, and reads their values.

use super::error::{FileProblem, Problem};
use crate::log::cells::{self, CsvFile, CsvRows, excerpt};

pub(crate) const COLUMNS: [&str; 4] = ["path", "offset", "length", "label"];

/// Where a file has its columns.
pub(super) struct LabelColumns {
    places: [usize; 4],
    /// The header's cells, without unnamed ones at its end.
    named: usize,
    /// How many cells a row may have, if those past the named ones are empty.
    most: usize,
}

impl LabelColumns {
    pub fn of(file: &CsvFile) -> Result<Self, FileProblem> {
        if file.missing.len() == COLUMNS.len() {
            return Err(FileProblem::NoHeader);
        }
        let mut places = [0; 4];
        for (place, column) in places.iter_mut().zip(COLUMNS) {
            let missing = || Problem::MissingColumns(file.missing.join(", "));
            *place = file
                .place(column)?
                .ok_or_else(|| FileProblem::Line(file.rows.line(), missing()))?;
        }
        let header = file.rows.cells();
        let last =
            (0..header.len()).rfind(|&at| !cells::trim(header.get(at)).is_empty()).unwrap_or(0);
        // An extra column that is left empty would hide a label that a separator has split.
        let most = if places.contains(&last) { usize::MAX } else { header.len() };
        Ok(Self { places, named: last + 1, most })
    }

    /// The current row's cells, in the order of [`COLUMNS`].
    pub fn cells<'a>(&self, rows: &'a CsvRows) -> Result<[&'a [u8]; 4], Problem> {
        if rows.is_misquoted() {
            return Err(Problem::Quote);
        }
        let (found, expected) = (rows.cells().len(), self.named);
        if found > self.most || (expected..found).any(|at| !cells::trim(rows.cell(at)).is_empty()) {
            return Err(Problem::ManyCells { found, expected });
        }
        if self.places.iter().any(|&place| place >= found) {
            return Err(Problem::FewCells { found, expected });
        }
        Ok(self.places.map(|place| cells::trim(rows.cell(place))))
    }
}

pub(super) fn number(column: &'static str, cell: &[u8], separator: u8) -> Result<u64, Problem> {
    cells::number_or_hex(cell, separator).ok_or_else(|| match cell {
        [] => Problem::Empty(column),
        _ => Problem::Number { column, found: excerpt(cell) },
    })
}

pub(super) fn text<'a>(column: &'static str, cell: &'a [u8]) -> Result<&'a str, Problem> {
    match cells::text(cell) {
        Some("") => Err(Problem::Empty(column)),
        Some(text) => Ok(text),
        None => Err(Problem::Encoding { column, found: excerpt(cell) }),
    }
}
