//! `faultmap report`.

use std::process::ExitCode;

/// Summarise logs: which file missed, and when
#[derive(clap::Args)]
pub struct Args {}

pub fn main(_: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("report is not written yet")
}
