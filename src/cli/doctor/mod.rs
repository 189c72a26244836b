//! Tries each facility that a recording uses. To add a probe, write a function and list it in
//! `PROBES`.

pub mod command;
mod facilities;
mod proof;
mod workbench;

use std::path::{Path, PathBuf};

use crate::sys::sandbox::Survivable;
pub use proof::be_the_patient;
use workbench::Workbench;

type Probe = fn(&Host) -> Finding;

const PROBES: &[(&str, Probe)] = &[
    ("/proc", facilities::procfs),
    ("task accounting", facilities::task_accounting),
    ("perf", facilities::perf),
    ("kernel faults", facilities::kernel_faults),
    ("ring memory", facilities::ring_memory),
    ("disk", facilities::disk),
    ("mincore", facilities::mincore),
    ("cachestat", facilities::cachestat),
    ("userfaultfd", facilities::userfault),
    ("proof: run", proof::under_run),
    ("proof: preload", proof::preloaded),
];

/// How well a facility works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// In full.
    Works,
    /// It was not tried, for lack of another one.
    Skipped,
    /// Recording works without it, and loses something.
    Limited,
    /// Recording cannot work, or counts wrongly.
    Broken,
}

/// What a probe found.
#[derive(Debug)]
pub struct Finding {
    /// How well it works.
    pub verdict: Verdict,
    /// What was seen.
    pub seen: String,
    /// What a recording loses.
    pub lost: Option<&'static str>,
    /// The ways to get that back.
    pub fixes: Vec<&'static str>,
}

impl Finding {
    fn new(verdict: Verdict, seen: impl Into<String>) -> Self {
        Self { verdict, seen: seen.into(), lost: None, fixes: Vec::new() }
    }

    fn losing(self, lost: &'static str, fixes: &[&'static str]) -> Self {
        Self { lost: Some(lost), fixes: fixes.to_vec(), ..self }
    }
}

/// What the probes share.
struct Host<'a> {
    command: &'a Path,
    library: Result<PathBuf, String>,
    survivable: Survivable,
    bench: Result<Workbench, String>,
}

/// Runs every probe. `command` is the `faultmap` executable, and `library` the one to preload.
pub fn examine(command: &Path, library: Result<PathBuf, String>) -> Vec<(&'static str, Finding)> {
    let host = Host { command, library, survivable: Survivable::find(), bench: Workbench::find() };
    PROBES.iter().map(|(name, probe)| (*name, probe(&host))).collect()
}
