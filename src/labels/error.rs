//! Why a labels file could not be read. Each message is one line, whatever the file holds.

use std::io;
use std::path::PathBuf;

use super::MAX_BYTES;
use crate::log::{self, cells::hint};
use crate::types::MAX_NAME;

const HEADER: &str = "path,offset,length,label";
const SHRINK: &str = "join adjacent ranges, or leave some out";

#[derive(Debug, thiserror::Error)]
#[error("labels file {path:?}: {cause}")]
pub(crate) struct LabelsError {
    pub(super) path: PathBuf,
    pub(super) cause: FileProblem,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FileProblem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Csv(log::Error),
    #[error("it is larger than the limit of {} MiB; {SHRINK}", MAX_BYTES >> 20)]
    TooLarge,
    #[error(
        "it has no header; make line 1 {HEADER}, with commas, semicolons or tabs between cells"
    )]
    NoHeader,
    #[error("it has no ranges; it needs the header {HEADER}, and a row for each range")]
    NoRanges,
    #[error("line {0}: {1}")]
    Line(u64, Problem),
}

impl From<log::Error> for FileProblem {
    fn from(error: log::Error) -> Self {
        match error {
            log::Error::Empty => Self::NoRanges,
            other => Self::Csv(other),
        }
    }
}

/// What is wrong with one line.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("the header lacks {0}; it needs the columns {HEADER}")]
    MissingColumns(String),
    #[error("a quote does not close its cell; within quotes, write a quote twice")]
    Quote,
    #[error(
        "it has {found} cells, but the header has {expected}; quote a cell that holds a separator"
    )]
    ManyCells { found: usize, expected: usize },
    #[error("it has only {found} of the header's {expected} cells; mend or delete that line")]
    FewCells { found: usize, expected: usize },
    #[error("{0} is empty; fill it in, or delete that line")]
    Empty(&'static str),
    #[error(
        "{column} is {found:?}, which is not a number of bytes; {}",
        hint(.found).unwrap_or("write it like 4096 or 0x1000")
    )]
    Number { column: &'static str, found: String },
    #[error("{column} is {found:?}, which is not UTF-8; save the file as CSV in UTF-8")]
    Encoding { column: &'static str, found: String },
    #[error("offset and length add up to more than 64 bits can hold; shorten the range")]
    Overflow,
    #[error("the label has {0} bytes, and the limit is {MAX_NAME}; shorten it, or close its quote")]
    LongLabel(usize),
    #[error("path is {found:?}: {why}")]
    Path { found: String, why: String },
    #[error("it is past the limit of {limit} {what}; {SHRINK}")]
    TooMany { limit: usize, what: &'static str },
}
