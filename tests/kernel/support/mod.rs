//! The harness: a folder and a user per case, launchers, and an independent reader of logs.
//!
//! ```ignore
//! every_way(|lab| {
//!     let file = lab.cold_file("data", 100 * page());
//!     let (out, log) = lab.record("touch").arg(&file).run();
//!     assert_eq!(log.file(&file).misses(), 100);
//! });
//! ```

mod host;
mod installed;
mod lab;
mod launch;
mod log;
mod perf;
mod process;
mod reclaim;
mod recorder;
mod rules;
mod tools;

pub use host::{is_root, page, unsupported};
pub use installed::{has_tool, python_with};
pub use lab::{Lab, Launcher, User, as_root, each_of, every_host, every_user, every_way, evict};
pub use launch::{Launch, Recording};
pub use log::{Log, Row, Rows};
pub use perf::Perf;
pub use process::{Outcome, Process, wait_until};
pub use reclaim::{HeldPages, hold_code, reclaimed};
pub use recorder::Recorder;

/// A mebibyte.
pub const MIB: u64 = 1 << 20;
