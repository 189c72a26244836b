//! The CSV log. `docs/formats.md` describes the format.

pub(crate) mod cells;
pub(crate) mod columns;
mod error;
pub(crate) mod file;
pub(crate) mod format;
pub(crate) mod histogram;
mod reader;
pub(crate) mod render;
mod row;
mod row_cells;
pub(crate) mod shell;

pub use error::Error;
pub use reader::Reader;
pub(crate) use row::method_of;
pub use row::{Kind, Method, Row};
