//! One run of a trial: `faultmap run` as a child, and what its log says.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};

use crate::analysis::{LogNote, Sums};
use crate::cli::text::printable;
use crate::log::{Kind, Reader};
use crate::types::WarningCause;

/// The whole command's figures.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub(super) struct RunFigures {
    pub misses: u64,
    pub read_bytes: Option<u64>,
    pub time_ns: u64,
}

#[derive(Default)]
pub(super) struct TrialRun {
    pub figures: RunFigures,
    /// The files that it mapped, and with `--reads` those that it held open.
    pub files: BTreeSet<String>,
    /// Whether the library was in the program, and every rule found work and held.
    pub is_advised: bool,
    /// Whether it left processes running, whose work its figures lack.
    pub has_ended_early: bool,
    pub warnings: Vec<String>,
}

impl TrialRun {
    fn add_warning(&mut self, cause: Option<WarningCause>, text: &str) {
        if let Some(WarningCause::UnmatchedAdvice | WarningCause::OverriddenAdvice) = cause {
            self.is_advised = false;
        }
        // A trial's figures do not depend on residency.
        if cause != Some(WarningCause::NoResidency) {
            self.warnings.push(text.into());
        }
    }
}

/// `flag` is one more for `faultmap run`.
pub(super) fn run(flag: Option<String>, command: &[OsString]) -> anyhow::Result<TrialRun> {
    // They have no names, so Ctrl-C leaves nothing behind.
    let temporary = || tempfile::tempfile().context("cannot make a temporary file; set TMPDIR");
    let (log, errors) = (temporary()?, temporary()?);
    let log_path = Path::new("/proc/self").canonicalize()?.join(format!("fd/{}", log.as_raw_fd()));
    let mut child = Command::new(std::env::current_exe()?);
    child.args(["run", "--quiet", "-o"]).arg(&log_path);
    child.args(flag).arg("--").args(command);
    child.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone()?);
    // Other settings would change what is measured.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"FAULTMAP_") && name != "FAULTMAP_PERF" {
            child.env_remove(name);
        }
    }
    // The time includes the recorder's start and finish, for every candidate alike.
    let began = Instant::now();
    let status = child.status().context("cannot start faultmap run")?;
    let time_ns = began.elapsed().as_nanos() as u64;
    ensure!(status.success(), "the command failed ({status}){}", end_of_errors(&errors));

    let mut run = read_log(Reader::open(&log_path)?)?;
    run.figures.time_ns = time_ns;
    Ok(run)
}

fn read_log(log: Reader) -> anyhow::Result<TrialRun> {
    let (mut run, mut sums, mut cause) = (TrialRun::default(), Sums::default(), None);
    for row in log {
        let row = row?;
        sums.add(&row);
        let note = LogNote::parse(&row);
        if let Some(LogNote::Cause(next)) = note {
            cause = next;
        } else if let Some(LogNote::Warning(text)) = note {
            run.add_warning(cause.take(), text);
        } else if note == Some(LogNote::Advise) {
            run.is_advised = true;
        } else if note == Some(LogNote::Total { is_exact: false }) {
            run.add_warning(None, "some counts are lower bounds");
        } else if let Some(LogNote::Alive(_)) = note {
            run.has_ended_early = true;
            run.add_warning(None, "the command left processes running");
        }
        if matches!(row.kind, Kind::File | Kind::Shm | Kind::Read) {
            run.files.extend(row.path);
        }
    }
    (run.figures.misses, run.figures.read_bytes) = (sums.misses, sums.read_bytes);
    Ok(run)
}

/// The end of the command's standard error.
fn end_of_errors(errors: &File) -> String {
    let mut tail = [0; 2000];
    let size = errors.metadata().map_or(0, |found| found.len());
    let start = size.saturating_sub(tail.len() as u64);
    let length = errors.read_at(&mut tail, start).unwrap_or(0);
    let text = String::from_utf8_lossy(&tail[..length]);
    text.lines().flat_map(|line| ["\n  ".into(), printable(line)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(notes: &[&str]) -> TrialRun {
        let rows: String = notes.iter().map(|note| format!("1,note,,{note}\n")).collect();
        let log = std::io::Cursor::new(format!("time,kind,misses,note\n{rows}"));
        read_log(Reader::new(log).unwrap()).unwrap()
    }

    #[test]
    fn a_warning_counts_by_its_cause_whatever_its_words() {
        let run = read(&["advise=*=random", "cause=no_residency", "warning=a", "warning=b"]);
        assert_eq!((run.is_advised, run.warnings), (true, vec!["b".into()]));
        for cause in ["cause=unmatched_advice", "cause=overridden_advice"] {
            let run = read(&["advise=*=random", cause, "warning=c"]);
            assert_eq!((run.is_advised, run.warnings), (false, vec!["c".into()]));
        }
    }
}
