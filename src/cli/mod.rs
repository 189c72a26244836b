//! The `faultmap` command.

mod cache;
mod commands;
mod doctor;
mod export;
mod report;
mod symbols;
mod top;
mod trial;

pub use commands::main;
