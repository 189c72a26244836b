//! Where intervals go: the writer thread, rotation and metrics.

#[cfg(feature = "metrics")]
pub(crate) mod metrics;
pub(crate) mod rotation;
pub(crate) mod writer;
