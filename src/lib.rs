//! Major page faults per memory mapping, as a time series.

pub mod log;
mod model;
mod observe;
mod sys;
mod types;

// These serve the command and the preloaded library, and are no part of the API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod doctor;
#[doc(hidden)]
pub mod preload;
#[doc(hidden)]
pub mod record;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod report;

#[cfg(faultmap_exports)]
export_preload!();
