//! Logs in, a [`Summary`] out, and the ways to show one. `docs/commands.md` describes the output.

mod audit;
mod columns;
pub mod command;
mod data;
pub mod diff;
mod facts;
mod files;
mod findings;
mod glob;
mod group;
mod html;
mod parts;
mod progress;
pub mod screen;
mod series;
mod stalls;
mod summary;
pub mod table;
mod totals;
mod traced;

pub use findings::Finding;
use glob::Glob;
pub use group::By;
pub use summary::{Options, Summary};
use traced::Traced;
