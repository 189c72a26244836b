//! Logs in, a [`Summary`] out, and the ways to show one. `docs/report.md` describes the output.

mod audit;
mod columns;
pub mod data;
pub mod diff;
mod facts;
mod files;
mod findings;
mod glob;
mod group;
pub mod html;
mod parts;
mod progress;
pub mod screen;
mod series;
mod shell;
mod stalls;
mod summary;
pub mod table;
pub(crate) mod text;
mod totals;
mod traced;

pub use findings::Finding;
pub use glob::Glob;
pub use group::By;
pub use summary::{Options, Summary};
pub use text::printable;
pub use traced::Traced;
