//! A trace in, and the forms that other tools read out. `docs/commands.md` describes them.

pub mod command;
pub mod faults;
mod order;
pub mod pprof;
mod profile;
mod source;

pub use order::Order;
pub(crate) use profile::Function;
pub use profile::{Profile, StackNames, Weight};
pub use source::{ExportError, Trace};
