//! What an eviction or a warming did, and its table.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::cli::table::Grid;
use crate::cli::text::printable;
use crate::cli::text::{bytes, count, counted, share};
use crate::log::format::escape;

/// A folder can have the same thing wrong with each of a million files.
const MAX_NAMED: usize = 10;

/// What an eviction or a warming did.
#[derive(Default)]
pub struct CacheChanges {
    pub(super) lines: Vec<PathChange>,
    /// How many paths could not be handled.
    pub failures: usize,
    errors: Vec<String>,
    remarks: Vec<String>,
    unnamed: u64,
    pub(super) notes: Vec<String>,
}

/// One path that was asked for, in bytes.
#[derive(Default)]
pub(super) struct PathChange {
    pub name: String,
    pub files: u64,
    pub size: u64,
    /// Files whose residency is hidden. `before` and `after` leave them out.
    pub hidden: u64,
    pub before: u64,
    pub after: u64,
    pub needed: Option<u64>,
}

impl PathChange {
    pub fn new(path: &Path) -> Self {
        Self { name: name(path), ..Self::default() }
    }

    pub fn add(&mut self, size: u64, before: Option<u64>, after: Option<u64>) {
        self.files += 1;
        self.size = self.size.saturating_add(size);
        match before.zip(after) {
            Some((before, after)) => {
                (self.before, self.after) = (self.before + before, self.after + after)
            }
            None => self.hidden += 1,
        }
    }

    fn cells(&self) -> Vec<String> {
        let level = |resident| match self.hidden {
            0 => format!("{} ({})", bytes(resident), share(resident, self.size)),
            hidden if hidden == self.files => "hidden".into(),
            _ => format!("≥{}", bytes(resident)),
        };
        let last = self.needed.map_or_else(|| count(self.files), bytes);
        vec![level(self.before), level(self.after), bytes(self.size), last]
    }
}

fn name(path: &Path) -> String {
    printable(&escape(path.as_os_str().as_bytes()))
}

impl CacheChanges {
    pub(super) fn remark(&mut self, path: &Path, text: impl Display) {
        self.unnamed += add(&mut self.remarks, path, text);
    }

    pub(super) fn fail(&mut self, path: &Path, why: impl Display) {
        self.failures += 1;
        self.unnamed += add(&mut self.errors, path, why);
    }

    /// What failed, stayed or could not be seen. Each is safe for a terminal.
    pub fn remarks(&self) -> Vec<String> {
        let mut all = [&self.errors[..], &self.remarks].concat();
        if self.unnamed > 0 {
            all.push(format!(
                "and {} like these",
                counted(self.unnamed, "more file", "more files")
            ));
        }
        if let hidden @ 1.. = self.lines.iter().map(|line| line.hidden).sum() {
            all.push(format!(
                "the result is unchecked for {}: the kernel shows residency only to a user who owns the file or may write it",
                counted(hidden, "file", "files")
            ));
        }
        all.extend(self.notes.iter().cloned());
        all
    }

    /// Writes residency before and after, with a line for each path.
    pub fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let Some(first) = self.lines.first() else { return Ok(()) };
        let last = if first.needed.is_some() { "needed" } else { "files" };
        let titles = ["resident before", "resident after", "size", last];
        let mut grid = Grid::new(&titles);
        for line in &self.lines {
            grid.fit(&line.cells());
        }
        grid.write(out, &titles, "path")?;
        for line in &self.lines {
            grid.write(out, &line.cells(), &line.name)?;
        }
        Ok(())
    }
}

/// Returns 1 if the list is full.
fn add(list: &mut Vec<String>, path: &Path, text: impl Display) -> u64 {
    if list.len() == MAX_NAMED {
        return 1;
    }
    list.push(format!("{}: {text}", name(path)));
    0
}
