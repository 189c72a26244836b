//! Major page faults per memory mapping, as a time series.

mod labels;
pub mod log;
mod model;
mod observe;
mod recorder;
mod summary;
mod sys;
mod tag;
mod types;

pub use record::Error;
pub use recorder::{Builder, Recorder};
pub use summary::{Summary, Totals};
pub use tag::{Tag, tag};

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
