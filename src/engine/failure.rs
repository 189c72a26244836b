//! How a recording that has begun can fail.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Error;

/// Each text is a line for the user.
#[derive(Clone, Debug)]
pub(crate) enum RecordingFailure {
    Panicked(String),
    NotWritten(String),
}

impl RecordingFailure {
    pub fn text(&self) -> &str {
        let (Self::Panicked(text) | Self::NotWritten(text)) = self;
        text
    }
}

impl From<RecordingFailure> for Error {
    fn from(failure: RecordingFailure) -> Self {
        Self::Incomplete(failure.text().into())
    }
}

/// Turns a panic into a line for the user. Rust's own report of it is lost in most hosts, since the
/// recorder's standard error is `/dev/null` there. Whatever `work` changes may be left half changed.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        format!("the recording is incomplete: a bug in faultmap stopped it (panic: {message:?})")
    })
}
