//! The CSV log. `docs/log.md` describes the format.

pub(crate) mod format;
