//! `faultmap warm`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::cli::cache;

/// Load files into the page cache, or just the pages that a recorded run needed
#[derive(clap::Args)]
pub struct WarmArgs {
    /// Files, or folders with all the files below them
    #[arg(value_name = "PATH", required_unless_present = "from")]
    paths: Vec<PathBuf>,
    /// Load only the pages that the run in this trace needed
    #[arg(long, value_name = "TRACE", conflicts_with = "paths")]
    from: Option<PathBuf>,
}

pub fn main(args: WarmArgs) -> anyhow::Result<ExitCode> {
    super::evict::show(&match args.from {
        Some(trace) => cache::warm_from(&trace)?,
        None => cache::warm(&args.paths),
    })
}
