//! CSV as faultmap, people and spreadsheets save it: from bytes to cells, and from cells to values.
//!
//! Logs and labels files are both read through here, and nothing else knows of encodings,
//! separators or the spelling of numbers.

mod encoding;
mod header;
mod records;
mod values;

pub(crate) use header::{Table, is_named};
pub(crate) use records::{Found, Records};
pub(crate) use values::{excerpt, hint, number, number_or_hex, seconds, text, trim};
