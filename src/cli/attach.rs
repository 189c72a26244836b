//! `faultmap attach`.

use std::process::ExitCode;
use std::time::Duration;

use crate::engine::parse_duration;
use crate::hosts::attached;

use super::console::say;
use super::recording;

/// Record the misses of a process that already runs, until Ctrl-C
#[derive(clap::Args)]
pub struct AttachArgs {
    #[command(flatten)]
    flags: recording::Flags,
    /// The process; its descendants are recorded too
    pid: u32,
    /// Stop after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
}

pub fn main(AttachArgs { flags, pid, duration }: AttachArgs) -> anyhow::Result<ExitCode> {
    if !flags.advise.is_empty() {
        say("--advise needs the library in the program, and attach loads none; use faultmap run");
        return Ok(ExitCode::from(2));
    }
    let log = attached::attach(&flags.config()?, pid, duration, |log, warning| {
        if let Some(warning) = warning {
            say(warning);
        }
        if !flags.quiet {
            say(format_args!(
                "recording {pid} to {log:?}; Ctrl-C ends the recording, not the process"
            ));
        }
    })?;
    flags.conclude(&log);
    Ok(ExitCode::SUCCESS)
}
