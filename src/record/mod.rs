//! The engine's loop, and the hosts that run it.

#[cfg(feature = "cli")]
pub mod attached;
mod adopt;
mod census;
pub(crate) mod embedded;
pub(crate) mod mailbox;
mod config;
pub(crate) mod detached;
mod engine;
mod error;
#[cfg(test)]
mod fuzz;
pub(crate) mod in_process;
mod intake;
#[cfg(feature = "cli")]
pub mod launched;
mod notes;
#[cfg(feature = "cli")]
pub mod preloadable;
mod sampling;
mod schedule;
mod start;

pub use config::{Config, parse_duration, parse_interval};
pub(crate) use config::checked_interval;
pub use error::Error;
