//! Tries each facility that a recording uses. To add a probe, write a function and list it in
//! `PROBES`.

pub mod command;
mod end_to_end;
mod facilities;
mod fixes;
mod test_file;

use std::path::{Path, PathBuf};

use crate::sys::sandbox::Survivable;
pub use end_to_end::touch_and_count;
use fixes::{Fix, Supervisor};
use test_file::TestFile;

type ProbeFn = fn(&ProbeContext) -> ProbeResult;

const PROBES: &[(&str, ProbeFn)] = &[
    ("/proc", facilities::procfs),
    ("task accounting", facilities::task_accounting),
    ("perf", facilities::perf),
    ("kernel faults", facilities::kernel_faults),
    ("ring memory", facilities::ring_memory),
    ("disk", facilities::disk),
    ("mincore", facilities::mincore),
    ("cachestat", facilities::cachestat),
    ("userfaultfd", facilities::userfault),
    ("proof: run", end_to_end::under_run),
    ("proof: preload", end_to_end::preloaded),
];

/// How well a facility works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProbeStatus {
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
pub struct ProbeResult {
    /// How well it works.
    pub status: ProbeStatus,
    /// What was seen.
    pub seen: String,
    /// What a recording loses.
    pub lost: Option<&'static str>,
    /// The ways to get that back.
    pub fixes: Vec<Fix>,
}

impl ProbeResult {
    fn new(status: ProbeStatus, seen: impl Into<String>) -> Self {
        Self { status, seen: seen.into(), lost: None, fixes: Vec::new() }
    }

    fn losing(self, lost: &'static str, fixes: impl IntoIterator<Item = impl Into<Fix>>) -> Self {
        let here = Supervisor::here();
        let fixes = fixes.into_iter().map(Into::into).filter(|fix| fix.applies_under(here));
        Self { lost: Some(lost), fixes: fixes.collect(), ..self }
    }
}

/// What the probes share.
struct ProbeContext<'a> {
    command: &'a Path,
    library: Result<PathBuf, String>,
    survivable: Survivable,
    test_file: Result<TestFile, String>,
}

/// Runs every probe. `command` is the `faultmap` executable, and `library` the one to preload.
pub fn run_probes(
    command: &Path,
    library: Result<PathBuf, String>,
) -> Vec<(&'static str, ProbeResult)> {
    let context = ProbeContext {
        command,
        library,
        survivable: Survivable::find(),
        test_file: TestFile::find(),
    };
    PROBES.iter().map(|(name, probe)| (*name, probe(&context))).collect()
}
