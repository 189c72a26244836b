//! The thread that writes the trace.
#![allow(dead_code)]

use std::io;
use std::path::Path;

use crate::observe::procfs::Procfs;
use crate::types::{Detail, Nanos, Note, Pid, Traced};

pub(crate) struct TraceFile;

impl TraceFile {
    pub fn create(_path: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub(crate) struct Tracer {
    pub tid: Pid,
}

impl Tracer {
    pub fn start(_file: TraceFile, _procfs: Procfs) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Comes before any fault. `origin` is one moment, on the monotonic clock and since the Unix epoch.
    pub fn begin(&mut self, _origin: (Nanos, Nanos), _detail: Detail, _notes: &[Note]) {}

    /// Never waits. `lost` is how many records the recording's rings have dropped so far.
    pub fn send(&mut self, _traced: Vec<Traced>, _lost: u64) {}

    /// Returns warnings for the log, or what went wrong.
    pub fn finish(self) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }
}
