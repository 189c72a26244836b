//! An open trace with its names, and what has to be said about both.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::cli::symbols::Symbols;
use crate::cli::text::printable;
use crate::trace::{self, Fault, Header, Reader};

/// Why an export failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// The trace is at fault.
    #[error("cannot read the trace {}: {}", printable(&.0.to_string_lossy()), .1)]
    Read(PathBuf, trace::Error),
    /// A weight was asked for that was not recorded.
    #[error("the trace has no durations; record with --stalls, or use --weight misses")]
    NoStalls,
    /// The output is at fault.
    #[error("cannot write the export")]
    Write(#[from] io::Error),
}

impl From<csv::Error> for ExportError {
    fn from(error: csv::Error) -> Self {
        Self::Write(crate::log::cells::csv_error(error))
    }
}

/// A trace, to be read once.
pub struct Trace {
    path: PathBuf,
    reader: Reader,
    pub(crate) symbols: Symbols,
    /// What the view that read it found missing.
    pub(super) lacks: Vec<String>,
}

impl Trace {
    /// Opens a trace and reads its header.
    pub fn open(path: &Path) -> Result<Self, ExportError> {
        let failed = |error| ExportError::Read(path.into(), error);
        let reader = Reader::open(path).map_err(failed)?;
        let owner = path.metadata().map_err(|error| failed(error.into()))?.uid();
        Ok(Self { path: path.into(), reader, symbols: Symbols::new(owner), lacks: Vec::new() })
    }

    /// What was recorded.
    pub fn header(&self) -> &Header {
        self.reader.header()
    }

    pub(crate) fn next_fault(&mut self) -> Result<Option<Fault>, ExportError> {
        self.reader.next().transpose().map_err(|error| ExportError::Read(self.path.clone(), error))
    }

    /// Whether no fault is known to be missing. Ask after the trace has been read.
    pub fn is_whole(&self) -> bool {
        let losses = self.reader.losses();
        !self.reader.is_cut_off() && losses.records == 0 && losses.faults == 0
    }

    /// What the trace lost or lacks. Ask after it has been read. A line may hold any character.
    pub fn warnings(&self) -> Vec<String> {
        let notes = self.header().notes.iter().filter(|(key, _)| key == "warning");
        let mut warnings: Vec<_> = notes.map(|(_, text)| text.clone()).collect();
        if self.reader.is_cut_off() {
            warnings.push(
                "the trace stops before the recording's end; later faults are missing".into(),
            );
        }
        let losses = self.reader.losses();
        for (count, what) in [
            (losses.records, "records lost to full rings"),
            (losses.faults, "faults that the trace's file could not take or keep"),
        ] {
            if count > 0 {
                warnings.push(format!("{what}: {count}; counts are lower bounds"));
            }
        }
        warnings.extend(self.lacks.iter().cloned().chain(self.symbols.warnings()));
        warnings
    }
}
