//! The CSV log. `docs/formats.md` describes the format.

pub(crate) mod cells;
pub(crate) mod columns;
mod error;
pub(crate) mod file;
pub(crate) mod format;
pub(crate) mod histogram;
pub(crate) mod home;
pub(crate) mod read_ahead;
mod reader;
pub(crate) mod recovery;
pub(crate) mod render;
mod row;
mod row_cells;
pub(crate) mod shell;
pub(crate) mod terminal;

pub use error::Error;
pub use reader::Reader;
pub(crate) use row::method_of;
pub use row::{Kind, Method, Row};
