//! Where the log is, for the host to tell at the end. The writer thread may have had to move it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone, Default)]
pub(crate) struct LogWhereabouts {
    /// Empty if there is no log.
    pub path: PathBuf,
    /// The latest thing that happened to its file, as a line for the user.
    pub mishap: Option<String>,
}

#[derive(Clone)]
pub(crate) struct SharedWhereabouts(Arc<Mutex<LogWhereabouts>>);

impl SharedWhereabouts {
    pub fn new(path: PathBuf) -> Self {
        Self(Arc::new(Mutex::new(LogWhereabouts { path, mishap: None })))
    }

    pub fn get(&self) -> LogWhereabouts {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set(&self, whereabouts: LogWhereabouts) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = whereabouts;
    }
}
