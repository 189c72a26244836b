//! The engine's loop, and the hosts that run it.

mod adopt;
#[cfg(feature = "cli")]
pub mod attached;
mod census;
mod close;
mod config;
pub(crate) mod detached;
pub(crate) mod embedded;
mod engine;
mod error;
mod finish;
#[cfg(test)]
mod fuzz;
pub(crate) mod in_process;
mod intake;
#[cfg(feature = "cli")]
pub mod launched;
pub(crate) mod mailbox;
mod notes;
mod outputs;
#[cfg(feature = "cli")]
pub mod preloadable;
mod sampling;
mod schedule;
mod start;
mod touching;

pub(crate) use config::checked_interval;
pub use config::{
    Config, Faults, parse_duration, parse_faults, parse_interval, parse_keep, parse_rotate,
};
pub use error::Error;
#[cfg(feature = "trap")]
pub(crate) use error::failed_to;

pub use crate::preload::advise::Rules;
