//! Misses (major page faults) per memory mapping, as a time series. Linux only, and without root.
//!
//! A [`Recorder`] counts this process's misses. [`tag`] names a range of memory, such as one index
//! in a mapped file, so that its misses are counted apart. A [`Summary`] has the counts:
//!
//! ```
//! use faultmap::Recorder;
//!
//! # let file = std::fs::File::open(std::env::current_exe()?)?;
//! // SAFETY: nothing writes to the file while it is mapped.
//! let map = unsafe { memmap2::Mmap::map(&file)? };
//! let index = &map[..4096];
//! let _tag = faultmap::tag("orders.index", index);
//!
//! let recorder = Recorder::builder().start()?;
//! std::hint::black_box(index.iter().max());
//! let summary = recorder.finish()?;
//!
//! let misses = summary.tag("orders.index").map_or(0, |tag| tag.misses);
//! assert!(misses <= 1, "the query took {misses} misses ({:?})", summary.method);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With [`Builder::log`] it also writes the time series, a CSV file that [`log::Reader`] reads:
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("misses.csv");
//! let recorder = faultmap::Recorder::builder().log(&path).start()?;
//! let summary = recorder.finish()?;
//!
//! let mut misses = 0;
//! for row in faultmap::log::Reader::open(&path)? {
//!     misses += row?.misses.unwrap_or(0);
//! }
//! assert_eq!(misses, summary.misses);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Tags need no `Recorder`: they also reach the recorder of `faultmap run` and of `LD_PRELOAD`, and
//! cost little with none. So they can stay in a released program.
//!
//! # Features
//!
//! `cli`, which is on by default, builds the `faultmap` command. A program that only links the crate
//! wants `default-features = false`.
//!
//! `stacks`, which `cli` turns on, adds the unwinder that [`Builder::stacks`] needs.
//!
//! `trap` adds the module `trap`, which gives the first touch of each page of some memory. Building it
//! needs libclang.

// Some of what the lower folders offer serves only the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod analysis;
mod api;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod engine;
mod hosts;
mod labels;
pub mod log;
mod model;
mod observe;
mod output;
#[cfg(test)]
#[allow(dead_code, unused_imports, reason = "only `library.rs` calls it")]
mod preload;
#[cfg_attr(not(test), allow(dead_code, reason = "some of it serves only `preload`"))]
mod protocol;
#[cfg_attr(not(test), allow(dead_code, reason = "some of it serves only `preload`"))]
mod sys;
#[doc(hidden)]
pub mod trace;
mod types;

pub use api::recorder::{Builder, Recorder};
pub use api::summary::{Summary, Totals};
pub use api::tag::{Tag, tag};
#[cfg(feature = "trap")]
pub use api::trap;
pub use engine::Faults;
pub use types::Error;

// `build.rs` compiles the crate once more in this way, for the preloaded library to carry.
#[cfg(faultmap_carried)]
protocol::start::export!(recorder: hosts::detached::main, engine: hosts::in_process::FUNCTIONS);
