//! What a [`Recorder`](crate::Recorder) has counted.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::log::Method;
use crate::sys::memory::page_size;
use crate::types::{self, Interval, NoteKey, RegionKind, RegionRow};

/// A recording's counts, from its start until it was asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// All of the process's misses.
    pub misses: u64,
    /// Those of `misses` that no region got, such as faults inside system calls.
    pub unplaced: u64,
    /// Records that were dropped because the recorder fell behind.
    pub lost: u64,
    /// How far the misses of files and tags can be trusted. A test that sets them a budget should
    /// require [`Method::Exact`].
    pub method: Method,
    /// What could not be seen, and why.
    pub warnings: Vec<String>,
    tags: BTreeMap<String, Totals>,
    files: BTreeMap<PathBuf, Totals>,
}

/// The counts of one tag or one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Major faults.
    pub misses: u64,
    /// A lower bound of the `misses` whose page had been in memory before. `None` without perf.
    pub repeat_misses: Option<u64>,
    /// `None` unless stalls or all faults are recorded.
    pub minor_faults: Option<u64>,
    /// Time in misses and in minor faults that slept. `None` unless stalls are recorded.
    pub stall: Option<Duration>,
    /// Bytes whose first touch a trap saw (cargo feature `trap`). `None` until a trap has reported.
    pub touched: Option<u64>,
}

impl Totals {
    fn add(&mut self, row: &RegionRow, Interval { method, detail, .. }: &Interval) {
        let none = types::FaultCounts::default();
        let counts = row.extras.get().unwrap_or(&none);
        self.misses += row.misses;
        if *method != types::CountMethod::Estimated {
            *self.repeat_misses.get_or_insert(0) += counts.repeat_misses;
        }
        if detail.minor_faults || detail.stalls {
            *self.minor_faults.get_or_insert(0) += counts.minor_faults;
        }
        if row.touches.is_some() || counts.touched > 0 {
            *self.touched.get_or_insert(0) += (counts.touched - counts.doubtful) * page_size();
        }
        if detail.stalls {
            *self.stall.get_or_insert_default() += Duration::from_nanos(counts.stall_time);
        }
    }
}

impl Summary {
    /// The counts of all tags and labels with this name. `None` if no such tag was seen.
    pub fn tag(&self, name: &str) -> Option<&Totals> {
        self.tags.get(name)
    }

    /// Every tag and label, by name.
    pub fn tags(&self) -> impl Iterator<Item = (&str, &Totals)> {
        self.tags.iter().map(|(name, totals)| (name.as_str(), totals))
    }

    /// The counts of a mapped file, with its tagged parts. `None` if it was not seen.
    pub fn file(&self, path: impl AsRef<Path>) -> Option<&Totals> {
        self.files
            .get(path.as_ref())
            .or_else(|| self.files.get(&path.as_ref().canonicalize().ok()?))
    }

    /// Every mapped file, by its full path.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &Totals)> {
        self.files.iter().map(|(path, totals)| (path.as_path(), totals))
    }

    pub(crate) fn new() -> Self {
        let (tags, files) = <_>::default();
        Self {
            misses: 0,
            unplaced: 0,
            lost: 0,
            method: Method::Exact,
            warnings: Vec::new(),
            tags,
            files,
        }
    }

    pub(crate) fn add(&mut self, interval: &Interval) {
        interval.rows.iter().for_each(|row| self.add_row(row, interval));
        self.misses += interval.check.misses;
        self.unplaced += interval.check.misses;
        self.lost += interval.check.lost;
        match interval.method {
            types::CountMethod::Exact => {}
            types::CountMethod::LowerBound => self.method = Method::LowerBound,
            types::CountMethod::Estimated => self.method = Method::Estimated,
        }
        let warnings = interval.notes.iter().filter(|note| note.key == NoteKey::Warning);
        self.warnings.extend(warnings.map(|note| String::from_utf8_lossy(&note.value).into()));
    }

    fn add_row(&mut self, row: &RegionRow, interval: &Interval) {
        self.misses += row.misses;
        let tag = row
            .tag
            .as_ref()
            .map(|tag| self.tags.entry(String::from_utf8_lossy(tag).into()).or_default());
        let file = (row.kind != RegionKind::Anon)
            .then(|| self.files.entry(OsStr::from_bytes(&row.path).into()).or_default());
        for totals in tag.into_iter().chain(file) {
            totals.add(row, interval);
        }
    }
}
