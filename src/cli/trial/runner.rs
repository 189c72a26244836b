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

use crate::cli::text::printable;
use crate::log::{Kind, Reader};
use crate::protocol::advice::UNMATCHED;
use crate::protocol::rules::Rules;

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
    /// The files that it mapped.
    pub files: BTreeSet<String>,
    /// Whether the library was in the program, and found work for every rule.
    pub is_advised: bool,
    pub warnings: Vec<String>,
}

pub(super) fn run(advice: Option<&Rules>, command: &[OsString]) -> anyhow::Result<TrialRun> {
    // They have no names, so Ctrl-C leaves nothing behind.
    let temporary = || tempfile::tempfile().context("cannot make a temporary file; set TMPDIR");
    let (log, errors) = (temporary()?, temporary()?);
    let log_path = Path::new("/proc/self").canonicalize()?.join(format!("fd/{}", log.as_raw_fd()));
    let mut child = Command::new(std::env::current_exe()?);
    child.args(["run", "--quiet", "-o"]).arg(&log_path);
    child.args(advice.map(|rules| format!("--advise={rules}"))).arg("--").args(command);
    child.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone()?);
    // Other settings would change what is measured.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"FAULTMAP_") && name != "FAULTMAP_PERF" {
            child.env_remove(name);
        }
    }
    let began = Instant::now();
    let status = child.status().context("cannot start faultmap run")?;
    let time_ns = began.elapsed().as_nanos() as u64;
    ensure!(status.success(), "the command failed ({status}){}", end_of_errors(&errors));

    let mut run = TrialRun {
        figures: RunFigures { time_ns, ..RunFigures::default() },
        ..TrialRun::default()
    };
    for row in Reader::open(&log_path)? {
        let row = row?;
        run.figures.misses += row.misses.unwrap_or(0);
        if let Some(read) = row.read_bytes {
            *run.figures.read_bytes.get_or_insert(0) += read;
        }
        match row.split_note() {
            Some(("advise", _)) => run.is_advised = true,
            Some(("warning", text)) if !text.starts_with("no residency") => {
                run.is_advised &= !text.contains(UNMATCHED);
                run.warnings.push(text.into());
            }
            Some(("total", "partial")) => run.warnings.push("some counts are lower bounds".into()),
            Some(("alive", _)) => run.warnings.push("the command left processes running".into()),
            _ => {}
        }
        run.files.extend(row.path.filter(|_| matches!(row.kind, Kind::File | Kind::Shm)));
    }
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
