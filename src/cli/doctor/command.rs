//! `faultmap doctor`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::ProbeStatus;
use crate::cli::preload_path;

/// Try what recording needs, and say how to get what is missing
#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Touch every page of this file, as the process that doctor records
    #[arg(long, hide = true)]
    touch: Option<PathBuf>,
}

pub fn main(args: DoctorArgs) -> anyhow::Result<ExitCode> {
    let mut out = std::io::stdout().lock();
    if let Some(path) = args.touch {
        writeln!(out, "{}", super::touch_and_count(&path)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let command = std::env::current_exe()
        .context("cannot read /proc, which recording needs; run `mount -t proc proc /proc`")?;
    let results = super::run_probes(
        &command,
        preload_path::install(preload_path::Check::Contents).map_err(|error| format!("{error:#}")),
    );
    for (name, result) in &results {
        let word = match result.status {
            ProbeStatus::Works => "ok",
            ProbeStatus::Skipped => "skipped",
            ProbeStatus::Limited => "limited",
            ProbeStatus::Broken => "FAILED",
        };
        writeln!(out, "{word:<8} {name:<16} {}", result.seen)?;
        let lost = result.lost.iter().map(|lost| ("lost:", lost.to_string()));
        for (label, text) in lost.chain(result.fixes.iter().map(|fix| ("fix:", fix.to_string()))) {
            writeln!(out, "{label:>25} {text}")?;
        }
    }
    let worst = results.iter().map(|(_, result)| result.status).max();
    let (summary, code) = match worst {
        Some(ProbeStatus::Broken) => ("Recording does not work here.", ExitCode::FAILURE),
        Some(ProbeStatus::Works) => {
            ("Everything works. Next: faultmap run -- CMD", ExitCode::SUCCESS)
        }
        _ => ("Recording works, with these limits. Next: faultmap run -- CMD", ExitCode::SUCCESS),
    };
    writeln!(out, "\n{summary}")?;
    Ok(code)
}
