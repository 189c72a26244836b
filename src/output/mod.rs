//! Where intervals go: the set of outputs, the writer thread, rotation and metrics.

pub(crate) mod log_names;
#[cfg(feature = "metrics")]
pub(crate) mod metrics;
pub(crate) mod outputs;
pub(crate) mod rotation;
mod unwritten;
pub(crate) mod writer;
