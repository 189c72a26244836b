//! Reading a trace, a block at a time.

use std::io::{self, Read};
use std::path::Path;

use super::{Fault, Header, Losses};

/// Why a trace could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A trace's faults, in the order that they were placed in: by time, but for a few that came late.
pub struct Reader<R = std::fs::File> {
    _input: R,
    header: Header,
}

impl Reader {
    /// Opens a trace and reads its header. Errors do not name the path.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(std::fs::File::open(path)?)
    }
}

impl<R: Read> Reader<R> {
    /// Reads a trace's header.
    pub fn new(_input: R) -> Result<Self, Error> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }

    /// What was recorded.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// What was lost up to here. Ask after the last fault.
    pub fn losses(&self) -> Losses {
        Losses::default()
    }

    /// Whether the trace stops before the recording's end. Ask after the last fault.
    pub fn is_cut_off(&self) -> bool {
        true
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Fault, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        None
    }
}
