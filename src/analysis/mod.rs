//! The one fold over rows.

mod summary;

pub use summary::{Summary, Totals};
