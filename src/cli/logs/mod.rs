//! What the report, `diff` and the page share: opening logs, and the words and columns for their sums.

pub mod columns;
pub mod json;
pub mod layout;
mod progress;
pub mod remarks;
pub mod rotated;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;
use clap::builder::PossibleValue;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::text::printable;
use crate::analysis::{Analysis, By, Fold, FoldedRow, Glob, LogStatus, Ranking};
use crate::log::Reader;
use crate::log::terminal::Syntax;

/// How logs are read.
#[derive(Clone, Default)]
pub struct ReadOptions {
    /// What one line stands for. [`By::File`] keeps the tags too.
    pub by: By,
    /// The files that each matches count as one file, named by the glob. The first match wins.
    pub groups: Vec<Glob>,
    /// Whether a terminal on standard error gets a progress bar.
    pub progress: bool,
}

/// Reads `paths`, in any order, as one log. A file that is named twice, or copied, counts once.
pub fn read(paths: &[impl AsRef<Path>], options: &ReadOptions) -> anyhow::Result<Analysis> {
    read_watching(paths, options, |_| {})
}

/// Like [`read`], and shows `watch` every row, log after log.
pub fn read_watching(
    paths: &[impl AsRef<Path>],
    options: &ReadOptions,
    mut watch: impl FnMut(FoldedRow),
) -> anyhow::Result<Analysis> {
    let bar = progress::bar(paths, options.progress);
    let mut fold = Fold::new(options.by, &options.groups);
    let mut seen = FxHashSet::default();
    for path in paths.iter().map(AsRef::as_ref) {
        let context = || printable(&path.to_string_lossy());
        let file = File::open(path).with_context(context)?;
        let metadata = file.metadata().with_context(context)?;
        if seen.insert((metadata.dev(), metadata.ino())) {
            let reader = Reader::new(bar.wrap_read(file)).with_context(context)?;
            fold.add_file(path, reader, &mut watch).with_context(context)?;
        }
    }
    Ok(fold.finish())
}

pub fn log_json(log: &LogStatus) -> Value {
    json!({"path": log.name(), "command": log.notes.command, "complete": log.is_complete()})
}

impl clap::ValueEnum for By {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Time, Self::File, Self::Region, Self::Tag, Self::Pid, Self::Cgroup]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Time => ("time", "An interval"),
            Self::File => ("file", "A path, over all processes and mappings"),
            Self::Region => ("region", "One mapping in one process"),
            Self::Tag => ("tag", "A tag or label, over all files and processes"),
            Self::Pid => ("pid", "A process"),
            Self::Cgroup => ("cgroup", "A cgroup, in a recording of one or of the host"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl clap::ValueEnum for Ranking {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Time, Self::Misses, Self::Loaded, Self::Resident]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Time => ("time", "Time lost: in stalls, and in calls that load files"),
            Self::Misses => ("misses", "Major faults"),
            Self::Loaded => ("loaded", "Bytes that came into memory, mapped or read"),
            Self::Resident => ("resident", "Bytes in memory at the latest sample"),
            Self::Cost => return None,
        };
        Some(PossibleValue::new(name).help(help))
    }
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum ReportFormat {
    /// For reading; all but the largest files, regions, tags or processes share one line
    #[default]
    Table,
    /// Every line; remarks go to standard error
    Csv,
    /// Every line, with the totals and the warnings
    Json,
}

impl ReportFormat {
    pub fn syntax(self) -> Syntax {
        match self {
            Self::Table => Syntax::Text,
            Self::Csv => Syntax::Csv,
            Self::Json => Syntax::Json,
        }
    }
}
