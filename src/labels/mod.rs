//! Reads what users write about files by their paths: a labels file, whose format is in
//! `docs/formats.md`, and the rules of `--advise`.

mod columns;
mod error;
mod interner;
mod paths;
mod rules;
mod source;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

pub(crate) use self::columns::COLUMNS;
use self::columns::{LabelColumns, number, text};
use self::error::{FileProblem, LabelsError, Problem};
use self::interner::Interner;
use self::paths::Paths;
pub(crate) use self::rules::Rules;
use self::source::LabelsSource;
use crate::log::cells::{CsvFile, CsvRows, is_named};
use crate::types::{LabelRange, Labels, MAX_NAME};

const MAX_BYTES: u64 = 512 << 20;
pub(crate) const MAX_RANGES: usize = 4_000_000;
const MAX_ROW_BYTES: usize = 1 << 20;

/// Matches the files that one `path` cell would name, or says why it can name none.
pub(crate) fn matcher(path: &str) -> Result<impl crate::types::Matcher + use<>, String> {
    let mut paths = Paths::default();
    paths.add(path, 0).map_err(|problem| problem.to_string())?;
    Ok(paths)
}

/// `patience` is how long a pipe is waited for, in all.
pub(crate) fn read(path: &Path, patience: Duration) -> Result<Labels, LabelsError> {
    let read = || {
        let file = LabelsSource::open(path, patience)?;
        if file.size()? > MAX_BYTES {
            return Err(FileProblem::TooLarge);
        }
        parse(file)
    };
    read().map_err(|cause| LabelsError { path: path.into(), cause })
}

fn parse(input: impl Read + Send + 'static) -> Result<Labels, FileProblem> {
    let file = CsvFile::open(SizeLimited(input.take(MAX_BYTES + 1)), &COLUMNS)?;
    let columns = LabelColumns::of(&file)?;
    let (mut rows, mut ranges) = (file.rows, RangesByPath::default());
    while rows.advance(MAX_ROW_BYTES)?.is_some() {
        let added = columns.cells(&rows).and_then(|cells| ranges.add(cells, &rows));
        added.map_err(|problem| FileProblem::Line(rows.line(), problem))?;
    }
    let RangesByPath { paths, names, groups, .. } = ranges;
    if groups.is_empty() {
        return Err(FileProblem::NoRanges);
    }
    Ok(Labels { names: names.into_texts(), groups, matcher: Box::new(paths) })
}

/// The ranges read so far, in one group for each distinct `path` cell.
#[derive(Default)]
struct RangesByPath {
    paths: Paths,
    path_cells: Interner,
    names: Interner,
    groups: Vec<Vec<LabelRange>>,
    count: usize,
}

impl RangesByPath {
    /// `cells` are those of the current row of `rows`, in the order of [`COLUMNS`].
    fn add(&mut self, cells: [&[u8]; 4], rows: &CsvRows) -> Result<(), Problem> {
        // Files that were joined repeat their header.
        if cells.iter().zip(COLUMNS).all(|(cell, column)| is_named(cell, column)) {
            return Ok(());
        }
        self.count += 1;
        if self.count > MAX_RANGES {
            return Err(Problem::TooMany { limit: MAX_RANGES, what: "ranges" });
        }
        let [path, offset, length, label] = cells;
        let start = number("offset", offset, rows.separator())?;
        let end = start.checked_add(number("length", length, rows.separator())?);
        let offsets = start..end.ok_or(Problem::Overflow)?;
        let path = text("path", path)?;
        let group = self.path_cells.index(path) as usize;
        if group == self.groups.len() {
            self.paths.add(path, group)?;
            self.groups.push(Vec::new());
        }
        let label = text("label", label)?;
        if label.len() > MAX_NAME {
            return Err(Problem::LongLabel(label.len()));
        }
        let (name, line) = (self.names.index(label), rows.line() as u32);
        self.groups[group].push(LabelRange { offsets, name, line });
        Ok(())
    }
}

/// Fails at its limit, where [`std::io::Take`] would seem to end. A pipe has no size to ask for.
struct SizeLimited<R>(std::io::Take<R>);

impl<R: Read> Read for SizeLimited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        match self.0.limit() {
            0 => Err(std::io::Error::other(FileProblem::TooLarge)),
            _ => self.0.read(buffer),
        }
    }
}
