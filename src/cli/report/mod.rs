//! `faultmap report`: an analysis of logs as a table, as CSV or as JSON. `docs/commands.md` describes it.

pub mod command;
pub mod data;
pub mod screen;
mod table;
mod traced;
