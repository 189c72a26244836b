//! The loop: drain, order, apply, close an interval.

mod adopt;
mod census;
mod close;
mod config;
#[expect(clippy::module_inception)]
mod engine;
mod finish;
#[cfg(test)]
mod fuzz;
mod intake;
pub(crate) mod notes;
mod outputs;
mod sampling;
mod schedule;
pub(crate) mod start;
mod touching;

pub use config::Faults;
pub(crate) use config::{
    Config, checked_interval, parse_duration, parse_faults, parse_interval, parse_keep,
    parse_rotate,
};
pub(crate) use engine::Engine;

pub(crate) use crate::protocol::rules::Rules;
pub(crate) use crate::types::Error;
