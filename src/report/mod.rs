//! Logs in, a [`Summary`] out, and the ways to show one. `docs/report.md` describes the output.

mod audit;
mod columns;
pub mod data;
mod facts;
mod group;
mod parts;
mod series;
mod stalls;
mod summary;
pub mod table;
pub(crate) mod text;
mod totals;
mod traced;

pub use group::By;
pub use summary::Summary;
pub use text::printable;
pub use traced::Traced;
