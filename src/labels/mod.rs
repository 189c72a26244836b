//! Reads a labels file. `docs/labels.md` describes the format.

mod error;
mod paths;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::hash::BuildHasher;
use std::io::Read;
use std::path::Path;

use rustc_hash::{FxBuildHasher, FxHashMap};

use self::error::{Cause, Error, Problem};
pub(crate) use self::paths::Paths;
use crate::log::cells::{self, Found, Records, Table, excerpt};
use crate::types::{LabelRange, Labels, MAX_NAME, Text};

const COLUMNS: [&str; 4] = ["path", "offset", "length", "label"];
const MAX_BYTES: u64 = 512 << 20;
const MAX_RANGES: usize = 4_000_000;
const MAX_ROW_BYTES: usize = 1 << 20;

/// Matches the files that one `path` cell would name, or says why it can name none.
pub(crate) fn matcher(path: &str) -> Result<impl crate::types::Matcher + use<>, String> {
    let mut paths = Paths::default();
    paths.add(path, 0).map_err(|problem| problem.to_string())?;
    Ok(paths)
}

pub(crate) fn read(path: &Path) -> Result<Labels, Error> {
    let read = || {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_BYTES {
            return Err(Cause::TooLarge);
        }
        parse(file)
    };
    read().map_err(|cause| Error { path: path.into(), cause })
}

fn parse(input: impl Read + Send + 'static) -> Result<Labels, Cause> {
    let table = Table::open(Box::new(Limited(input.take(MAX_BYTES + 1))), &COLUMNS)?;
    let layout = Layout::of(&table)?;
    let mut records = table.records;
    let (mut paths, mut names) = (Paths::default(), Distinct::default());
    let (mut path_cells, mut groups) = (Distinct::default(), Vec::<Vec<LabelRange>>::new());
    let mut count = 0;
    while records.advance(MAX_ROW_BYTES)? != Found::End {
        let mut add = || {
            let cells @ [path, offset, length, label] = layout.cells(&records)?;
            // Files that were joined repeat their header.
            if cells.iter().zip(COLUMNS).all(|(cell, column)| cells::is_named(cell, column)) {
                return Ok(());
            }
            count += 1;
            if count > MAX_RANGES {
                return Err(Problem::TooMany { limit: MAX_RANGES, what: "ranges" });
            }
            let separator = records.cells().separator;
            let start = number("offset", offset, separator)?;
            let end = start.checked_add(number("length", length, separator)?);
            let offsets = start..end.ok_or(Problem::Overflow)?;
            let group = path_cells.index(text("path", path)?) as usize;
            if group == groups.len() {
                paths.add(text("path", path)?, group)?;
                groups.push(Vec::new());
            }
            let label = text("label", label)?;
            if label.len() > MAX_NAME {
                return Err(Problem::LongLabel(label.len()));
            }
            let (name, line) = (names.index(label), records.line() as u32);
            groups[group].push(LabelRange { offsets, name, line });
            Ok(())
        };
        add().map_err(|problem| Cause::Line(records.line(), problem))?;
    }
    if groups.is_empty() {
        return Err(Cause::NoRanges);
    }
    Ok(Labels { names: names.in_order, groups, matcher: Box::new(paths) })
}

/// Where a file has its columns.
struct Layout {
    places: [usize; 4],
    /// The header's cells, without unnamed ones at its end.
    named: usize,
    /// How many cells a row may have, if those past the named ones are empty.
    most: usize,
}

impl Layout {
    fn of(table: &Table) -> Result<Self, Cause> {
        if table.missing.len() == COLUMNS.len() {
            return Err(Cause::NoHeader);
        }
        let mut places = [0; 4];
        for (place, column) in places.iter_mut().zip(COLUMNS) {
            let missing = || Problem::MissingColumns(table.missing.join(", "));
            *place =
                table.place(column)?.ok_or_else(|| Cause::Line(table.records.line(), missing()))?;
        }
        let header = table.records.cells();
        let last = header.iter().rposition(|cell| !cells::trim(cell).is_empty()).unwrap_or(0);
        // An extra column that is left empty would hide a label that a separator has split.
        let most = if places.contains(&last) { usize::MAX } else { header.len() };
        Ok(Self { places, named: last + 1, most })
    }

    /// The current record's cells, in the order of [`COLUMNS`].
    fn cells<'a>(&self, records: &'a Records) -> Result<[&'a [u8]; 4], Problem> {
        let row = records.cells();
        if row.is_misquoted() {
            return Err(Problem::Quote);
        }
        let (found, expected) = (row.len(), self.named);
        if found > self.most || (expected..found).any(|at| !cells::trim(row.get(at)).is_empty()) {
            return Err(Problem::ManyCells { found, expected });
        }
        if self.places.iter().any(|&place| place >= found) {
            return Err(Problem::FewCells { found, expected });
        }
        Ok(self.places.map(|place| cells::trim(row.get(place))))
    }
}

fn number(column: &'static str, cell: &[u8], separator: u8) -> Result<u64, Problem> {
    cells::number_or_hex(cell, separator).ok_or_else(|| match cell {
        [] => Problem::Empty(column),
        _ => Problem::Number { column, found: excerpt(cell) },
    })
}

fn text<'a>(column: &'static str, cell: &'a [u8]) -> Result<&'a str, Problem> {
    match cells::text(cell) {
        Some("") => Err(Problem::Empty(column)),
        Some(text) => Ok(text),
        None => Err(Problem::Encoding { column, found: excerpt(cell) }),
    }
}

/// Numbers texts in the order of their first use.
#[derive(Default)]
struct Distinct {
    /// By hash, so that growing and dropping the map does not visit a million scattered texts.
    /// A text whose hash is taken has the next free key.
    indices: FxHashMap<u32, u32>,
    in_order: Vec<Text>,
}

impl Distinct {
    fn index(&mut self, text: &str) -> u32 {
        let mut key = FxBuildHasher.hash_one(text) as u32;
        loop {
            let index = *self.indices.entry(key).or_insert_with(|| {
                self.in_order.push(text.as_bytes().into());
                self.in_order.len() as u32 - 1
            });
            if *self.in_order[index as usize] == *text.as_bytes() {
                return index;
            }
            key = key.wrapping_add(1);
        }
    }
}

/// Fails at its limit, where [`std::io::Take`] would seem to end. A pipe has no size to ask for.
struct Limited<R>(std::io::Take<R>);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        match self.0.limit() {
            0 => Err(std::io::Error::other(Cause::TooLarge)),
            _ => self.0.read(buffer),
        }
    }
}
