//! `faultmap evict`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::cache::{self, Outcome};
use super::console::{print, say};

/// Drop files from the page cache, so that the next run is cold
#[derive(clap::Args)]
pub struct Args {
    /// Files, or folders with all the files below them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    show(&cache::evict(&args.paths))
}

pub fn show(outcome: &Outcome) -> anyhow::Result<ExitCode> {
    print(|out| outcome.write_table(out))?;
    outcome.remarks().iter().for_each(say);
    Ok(u8::from(outcome.failures > 0).into())
}
