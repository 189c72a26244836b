//! Major page faults per memory mapping, as a time series.

pub mod log;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod report;
