//! The loop: drain, order, apply, close an interval.

mod adopt;
mod advice;
mod close;
mod config;
mod counting;
#[expect(clippy::module_inception)]
mod engine;
mod failure;
#[cfg(test)]
mod fuzz;
mod inspections;
mod members;
mod miss_source;
mod notes;
mod observers;
mod platform;
mod poller;
mod privilege;
mod process_tree;
mod sampling;
mod schedule;
mod start;
mod sweeps;
#[cfg(test)]
mod tests;

pub use config::Faults;
pub(crate) use config::{
    Config, checked_interval, parse_duration, parse_faults, parse_interval, parse_keep,
    parse_rotate,
};
pub(crate) use engine::Engine;
pub(crate) use failure::RecordingFailure;
pub(crate) use platform::{Placement, Platform};
pub(crate) use privilege::check_host_access;
pub(crate) use start::{HostOptions, OpenedRecording, StartedRecording};

pub(crate) use crate::labels::Rules;
pub(crate) use crate::types::Error;
