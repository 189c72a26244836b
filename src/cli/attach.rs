//! `faultmap attach`.

use std::process::ExitCode;
use std::time::Duration;

use crate::engine::parse_duration;
use crate::hosts::attached::{self, AttachTarget};

use super::console::say;
use super::recording;
use super::scope::{self, ScopeFlags};

/// Record the misses of a process that already runs, of a cgroup or of the host, until Ctrl-C
#[derive(clap::Args)]
#[command(
    override_usage = "faultmap attach [OPTIONS] PID\n       faultmap attach [OPTIONS] --cgroup PATH | --unit NAME | --all"
)]
pub struct AttachArgs {
    #[command(flatten)]
    flags: recording::Flags,
    /// The process; its descendants are recorded too
    #[arg(required_unless_present = "scope", conflicts_with = "scope")]
    pid: Option<u32>,
    #[command(flatten)]
    scope: ScopeFlags,
    /// Stop after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
}

pub fn main(AttachArgs { flags, pid, scope, duration }: AttachArgs) -> anyhow::Result<ExitCode> {
    if !flags.advise.is_empty() {
        say("--advise needs the library in the program, and attach loads none; use faultmap run");
        return Ok(ExitCode::from(2));
    }
    let config = flags.config()?;
    let (target, what, after) = match (pid, scope::conflict(&config)) {
        (Some(pid), _) => (AttachTarget::Process(pid), format!("{pid} "), ", not the process"),
        (None, None) => (AttachTarget::Scope(scope.resolve()?), String::new(), ""),
        (None, Some(conflict)) => {
            say(conflict);
            return Ok(ExitCode::from(2));
        }
    };
    let log = attached::attach(&config, target, duration, |log, warning| {
        if let Some(warning) = warning {
            say(warning);
        }
        if !flags.quiet {
            say(format_args!("recording {what}to {log:?}; Ctrl-C ends the recording{after}"));
        }
    })?;
    flags.conclude(&log);
    Ok(ExitCode::SUCCESS)
}
