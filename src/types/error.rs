//! Why a recording could not start, or could not be written.

use std::io;
use std::path::PathBuf;

/// Why a recording could not start, or could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting makes no sense.
    #[error("{name}={value:?}: {why}")]
    #[non_exhaustive]
    Setting {
        /// The setting's name.
        name: &'static str,
        /// What it was set to.
        value: String,
        /// What is wrong with that, and what would do.
        why: String,
    },
    /// The log could not be created.
    #[error("cannot write the log {path:?}: {cause}; name another (-o, FAULTMAP_LOG)")]
    #[non_exhaustive]
    Log {
        /// The log's path.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The trace could not be created.
    #[error("cannot write the trace {path:?}: {cause}; name another (--trace, FAULTMAP_TRACE)")]
    #[non_exhaustive]
    Trace {
        /// The trace's path.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The port for metrics could not be opened.
    #[error("cannot serve metrics on {address:?}: {cause}")]
    #[non_exhaustive]
    Metrics {
        /// The address as it was given.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The system refused something that no recording can do without.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    System {
        /// What was being done.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The labels file could not be read. The text names the line and the cause.
    #[error("{0}")]
    Labels(String),
    /// The recorder's threads are gone, as they are in a forked child.
    #[error("the recorder does not run in this process")]
    Stopped,
    /// The recording ran, but not all of it was written.
    #[error("{0}")]
    Incomplete(String),
}

/// For `map_err`: names what was being done.
pub(crate) fn failed_to<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
    |cause| Error::System { action: action.into(), cause: cause.into() }
}
