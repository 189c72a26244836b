//! The CSV log. `docs/log.md` describes the format.

pub(crate) mod format;

pub(crate) mod dialect;
mod error;
mod reader;
mod row;

pub use error::Error;
pub use reader::Reader;
pub use row::{Kind, Method, Row};
