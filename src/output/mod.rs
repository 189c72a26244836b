//! Where intervals go: the set of outputs, the writer thread, rotation and metrics.

mod appender;
pub(crate) mod log_names;
#[cfg(feature = "metrics")]
pub(crate) mod metrics;
pub(crate) mod outputs;
mod part_notes;
pub(crate) mod rotation;
mod unwritten;
pub(crate) mod whereabouts;
pub(crate) mod writer;
