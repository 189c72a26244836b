//! `faultmap top`: what its arguments name, and the copy of the command that records for it.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::{Ending, Link, Subject};
use crate::cli::console::say;
use crate::cli::{recording, run};
use crate::hosts::{attached, launched};

/// Watch a process, a command or a growing log, live
#[derive(clap::Args)]
#[command(
    override_usage = "faultmap top [OPTIONS] PID\n       faultmap top [OPTIONS] -- CMD [ARG]...\n       faultmap top LOG",
    mut_arg("log", |log| log.help("Keep the log; %p stands for the process's id [default: keep none]"))
)]
pub struct Args {
    #[command(flatten)]
    flags: recording::Flags,
    /// A process to attach to, or a log to follow
    #[arg(value_name = "PID|LOG", required_unless_present = "command", conflicts_with = "command")]
    target: Option<PathBuf>,
    /// A program to start; it is ended when you quit
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    /// Be the recorder of the view that reads this pipe
    #[arg(long, hide = true)]
    record_for: Option<RawFd>,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let pid = args.target.as_deref().and_then(pid_in);
    if let Some(pipe) = args.record_for {
        return record(args, pid, Link::take(pipe, pid.is_some())?);
    }
    // The recorder is given our own arguments, so it has every flag that we have.
    let given: Vec<_> = std::env::args_os().skip(2).collect();
    let subject = match &args.target {
        Some(log) if pid.is_none() && given.len() > 1 => {
            return bad_usage(format!(
                "{log:?} is taken for a log, which is recorded already; flags go with a PID or with -- CMD"
            ));
        }
        Some(log) if pid.is_none() => Subject::Log(log),
        _ if args
            .flags
            .log
            .as_ref()
            .is_some_and(|log| log.metadata().is_ok_and(|found| !found.is_file())) =>
        {
            return bad_usage(
                "top reads the log as it grows, so -o has to name a regular file".into(),
            );
        }
        Some(_) => Subject::Process(&given),
        None => Subject::Command(&given),
    };
    let remark = pid.filter(|_| args.target.as_deref().is_some_and(Path::is_file));
    let remark =
        remark.map(|pid| format!("this is process {pid}; for the file of that name, say ./{pid}"));
    let (ending, log) = super::show(subject, remark)?;
    match ending {
        Ending::Signal(signal) => launched::exit_like(signal),
        Ending::Code(code) => {
            log.inspect(|log| args.flags.summarise(log));
            Ok(code.into())
        }
    }
}

fn bad_usage(why: String) -> anyhow::Result<ExitCode> {
    say(why);
    Ok(ExitCode::from(2))
}

/// A number is a process, unless there is no such process and there is such a file.
fn pid_in(target: &Path) -> Option<u32> {
    let digits = target.to_str().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()))?;
    digits.parse().ok().filter(|_| Path::new("/proc").join(digits).exists() || !target.is_file())
}

fn record(
    Args { mut flags, command, .. }: Args,
    pid: Option<u32>,
    link: Link,
) -> anyhow::Result<ExitCode> {
    flags.log.get_or_insert_with(|| link.path());
    flags.quiet = true;
    // Warnings are notes of the log too, and the view shows those.
    let Some(pid) = pid else {
        return Ok(run::record(&flags, &command, |program, log, _| {
            link.announce(Some(program), log)
        }));
    };
    attached::attach(&flags.config()?, pid, None, |log, _| link.announce(None, log))?;
    Ok(ExitCode::SUCCESS)
}
