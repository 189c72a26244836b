//! Reads a log as the documentation describes it, sharing no code with faultmap's own reader.

use std::ops::Deref;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

use super::{rules, wait_until};

/// One row. Cells are found by the name of their column.
#[derive(Clone)]
pub struct Row {
    header: std::sync::Arc<csv::StringRecord>,
    cells: csv::StringRecord,
}

impl Row {
    /// The cell exactly as the CSV holds it.
    #[track_caller]
    pub fn raw(&self, column: &str) -> &str {
        let index = self.header.iter().position(|name| name == column);
        &self.cells[index.unwrap_or_else(|| panic!("no column {column}"))]
    }

    /// The cell without the `'` that guards it from spreadsheets.
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        let cell = self.raw(column);
        cell.strip_prefix('\'').unwrap_or(cell)
    }

    /// The cell as a decimal or `0x…` number, or `None` if it is empty.
    #[track_caller]
    pub fn number(&self, column: &str) -> Option<u64> {
        let cell = Some(self.raw(column)).filter(|cell| !cell.is_empty())?;
        let (digits, radix) = cell.strip_prefix("0x").map_or((cell, 10), |hex| (hex, 16));
        Some(
            u64::from_str_radix(digits, radix)
                .unwrap_or_else(|e| panic!("{column}: {e}: {self:?}")),
        )
    }

    /// For a column that version 0.1.0 does not have.
    pub fn later_number(&self, column: &str) -> Option<u64> {
        self.header.iter().any(|name| name == column).then(|| self.number(column))?
    }

    /// The start of the row's interval, since the Unix epoch.
    pub fn time(&self) -> Duration {
        seconds(self.raw("time"))
    }

    /// The row's misses, with 0 for an empty cell.
    pub fn misses(&self) -> u64 {
        self.number("misses").unwrap_or(0)
    }

    /// Whether the row is about a region.
    pub fn is_region(&self) -> bool {
        matches!(self.raw("kind"), "file" | "shm" | "anon")
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (column, cell) in self.header.iter().zip(&self.cells) {
            if !cell.is_empty() {
                write!(f, "{column}={} ", cell.escape_debug())?;
            }
        }
        Ok(())
    }
}

/// A selection of rows, in the log's order. It dereferences to a slice.
#[derive(Clone, Debug)]
pub struct Rows(Vec<Row>);

impl Rows {
    /// The rows that satisfy `keep`.
    pub fn filter(&self, keep: impl Fn(&Row) -> bool) -> Rows {
        Rows(self.iter().filter(|row| keep(row)).cloned().collect())
    }

    /// The rows whose `column` reads `value`.
    pub fn with(&self, column: &str, value: impl ToString) -> Rows {
        let value = value.to_string();
        self.filter(|row| row.text(column) == value)
    }

    /// The rows of a file whose path needs no escapes.
    pub fn file(&self, path: &Path) -> Rows {
        self.with("path", path.display())
    }

    /// The `check` rows.
    pub fn checks(&self) -> Rows {
        self.with("kind", "check")
    }

    /// The numbers in a column, without its empty cells.
    pub fn numbers(&self, column: &str) -> Vec<u64> {
        self.iter().filter_map(|row| row.number(column)).collect()
    }

    /// The sum of a column.
    pub fn sum(&self, column: &str) -> u64 {
        self.numbers(column).iter().sum()
    }

    /// The last number in a column, for levels such as `resident`.
    pub fn latest(&self, column: &str) -> Option<u64> {
        self.numbers(column).pop()
    }

    /// The sum of `misses`.
    pub fn misses(&self) -> u64 {
        self.sum("misses")
    }

    /// The values of all notes `KEY=…`.
    pub fn notes(&self, key: &str) -> Vec<&str> {
        self.iter()
            .filter_map(|row| row.text("note").strip_prefix(key)?.strip_prefix('='))
            .collect()
    }

    /// The value of the first note `KEY=…`.
    pub fn note(&self, key: &str) -> Option<&str> {
        self.notes(key).first().copied()
    }
}

impl Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.0
    }
}

/// A log. It dereferences to all its [`Rows`].
#[derive(Debug)]
pub struct Log(Rows);

impl Log {
    /// Reads a log that must be whole now, and must keep the format's rules.
    #[track_caller]
    pub fn read(path: &Path) -> Self {
        let bytes = fs::read(path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
        Self::checked(&bytes).unwrap_or_else(|broken| panic!("{}: {broken}", path.display()))
    }

    /// Waits for a log's last row, and then reads it.
    #[track_caller]
    pub fn wait(path: &Path) -> Self {
        wait_until("the log's end", || Self::so_far(path).filter(|log| log.note("end").is_some()));
        Self::read(path)
    }

    /// The whole rows of a log that may be unfinished, unchecked. `None` if there are none yet.
    pub fn so_far(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let end = bytes.iter().rposition(|&byte| byte == b'\n')?;
        Self::parse(&bytes[..=end]).ok().filter(|log| !log.is_empty())
    }

    /// Parses a whole log, or says which rule it breaks.
    pub fn checked(bytes: &[u8]) -> Result<Self, String> {
        if !bytes.ends_with(b"\n") || bytes.ends_with(b"\r\n") {
            return Err("the log does not end with a bare line feed".into());
        }
        let log = Self::parse(bytes).map_err(|e| e.to_string())?;
        rules::check(&log).map(|()| log)
    }

    /// The length of an interval.
    pub fn interval(&self) -> Duration {
        seconds(self.note("interval").expect("no note interval="))
    }

    /// The misses from before the recording began.
    pub fn misses_before(&self) -> u64 {
        self.notes("misses_before").iter().map(|count| count.parse::<u64>().unwrap()).sum()
    }

    fn parse(bytes: &[u8]) -> csv::Result<Self> {
        let mut reader = csv::Reader::from_reader(bytes);
        let header = std::sync::Arc::new(reader.headers()?.clone());
        let rows = reader.records().map(|cells| Ok(Row { header: header.clone(), cells: cells? }));
        Ok(Self(Rows(rows.collect::<csv::Result<_>>()?)))
    }
}

impl Deref for Log {
    type Target = Rows;

    fn deref(&self) -> &Rows {
        &self.0
    }
}

/// Parses decimal seconds exactly, which a float cannot do for a Unix time.
fn seconds(text: &str) -> Duration {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    match (whole.parse(), format!("{fraction:0<9}").parse()) {
        (Ok(seconds), Ok(nanos)) if fraction.len() <= 9 => Duration::new(seconds, nanos),
        _ => panic!("{text:?} is not a number of seconds"),
    }
}
