//! `faultmap report`: an analysis of logs as a table, as CSV or as JSON. `docs/commands.md` describes it.

pub mod command;
mod curve;
pub mod data;
mod groups;
mod intervals;
mod labelled;
pub mod order;
pub mod screen;
mod table;
mod traced;
