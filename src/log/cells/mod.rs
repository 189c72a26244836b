//! CSV as faultmap, people and spreadsheets save it: from bytes to cells, and from cells to values.
//!
//! Logs and labels files are both read through here, and nothing else knows of encodings,
//! separators or the spelling of numbers. `encoding_rs_io` decodes, and `csv` splits the
//! rows that have quotes.

mod header;
mod lines;
mod rows;
mod split;
mod values;

pub(crate) use header::{CsvFile, is_named};
pub(crate) use rows::{CsvRows, RowEnd, csv_error};
pub(crate) use values::{excerpt, hint, number, number_or_hex, seconds, text, trim};
