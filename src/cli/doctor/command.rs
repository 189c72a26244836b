//! `faultmap doctor`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::Verdict;
use crate::cli::preload_path;

/// Try what recording needs, and say how to get what is missing
#[derive(clap::Args)]
pub struct Args {
    /// Be the process that the proof records
    #[arg(long, hide = true)]
    patient: Option<PathBuf>,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = std::io::stdout().lock();
    if let Some(path) = args.patient {
        writeln!(out, "{}", super::be_the_patient(&path)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let command = std::env::current_exe()
        .context("cannot read /proc, which recording needs; run `mount -t proc proc /proc`")?;
    let findings = super::examine(
        &command,
        preload_path::install(preload_path::Check::Contents).map_err(|error| format!("{error:#}")),
    );
    for (name, finding) in &findings {
        let word = match finding.verdict {
            Verdict::Works => "ok",
            Verdict::Skipped => "skipped",
            Verdict::Limited => "limited",
            Verdict::Broken => "FAILED",
        };
        writeln!(out, "{word:<8} {name:<16} {}", finding.seen)?;
        let lost = finding.lost.iter().map(|lost| ("lost:", lost));
        for (label, text) in lost.chain(finding.fixes.iter().map(|fix| ("fix:", fix))) {
            writeln!(out, "{label:>25} {text}")?;
        }
    }
    let worst = findings.iter().map(|(_, finding)| finding.verdict).max();
    let (summary, code) = match worst {
        Some(Verdict::Broken) => ("Recording does not work here.", ExitCode::FAILURE),
        Some(Verdict::Works) => ("Everything works. Next: faultmap run -- CMD", ExitCode::SUCCESS),
        _ => ("Recording works, with these limits. Next: faultmap run -- CMD", ExitCode::SUCCESS),
    };
    writeln!(out, "\n{summary}")?;
    Ok(code)
}
