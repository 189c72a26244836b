//! `faultmap top`: what its arguments name, and the copy of the command that records for it.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use nix::sys::signal::SigSet;

use super::{Ending, ViewPipes, Watched};
use crate::cli::console::say;
use crate::cli::scope::{self, ScopeFlags};
use crate::cli::{recording, run};
use crate::hosts::attached::{self, AttachTarget};
use crate::hosts::launched;

/// Watch the host, a process, a command or a growing log, live
#[derive(clap::Args)]
#[command(
    override_usage = "faultmap top [OPTIONS] [--cgroup PATH | --unit NAME]\n       faultmap top [OPTIONS] PID\n       faultmap top [OPTIONS] -- CMD [ARG]...\n       faultmap top LOG",
    mut_arg("log", |log| log.help("Keep the log; %p stands for the process's id [default: keep none]"))
)]
pub struct TopArgs {
    #[command(flatten)]
    flags: recording::Flags,
    /// A process to attach to, or a log to follow [default: the host, or without privilege your own processes]
    #[arg(value_name = "PID|LOG", conflicts_with_all = ["command", "scope"])]
    target: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeFlags,
    /// A program to start; it is ended when you quit
    #[arg(last = true, value_name = "CMD", conflicts_with = "scope")]
    command: Vec<OsString>,
    /// Be the recorder of the view that reads these pipes
    #[arg(long, hide = true, num_args = 2)]
    record_for: Vec<RawFd>,
}

pub fn main(args: TopArgs) -> anyhow::Result<ExitCode> {
    let pid = args.target.as_deref().and_then(pid_in);
    if let [start, log] = args.record_for[..] {
        let link = ViewPipes::take([start, log], args.command.is_empty())?;
        return record(args, pid, link);
    }
    // The recorder is given our own arguments, so it has every flag that we have.
    let given: Vec<_> = std::env::args_os().skip(2).collect();
    let mut remark = None;
    let watched = match &args.target {
        Some(log) if pid.is_none() && given.len() > 1 => {
            return bad_usage(format!(
                "{log:?} is taken for a log, which is recorded already; flags go with a PID or with -- CMD"
            ));
        }
        Some(log) if pid.is_none() => Watched::Log(log),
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
        Some(_) => Watched::Process(&given),
        None if !args.command.is_empty() => Watched::Command(&given),
        None => match (args.scope.resolve(), scope::conflict(&args.flags.config()?)) {
            (Ok(_), None) => Watched::Process(&given),
            (_, Some(conflict)) if args.scope.is_given() => return bad_usage(conflict.into()),
            (Err(error), _) if args.scope.is_given() => return Err(error),
            (_, conflict) => {
                let why = conflict.unwrap_or("the whole host needs root, outside of any container");
                remark =
                    Some(format!("only your processes that live for a second are shown: {why}"));
                Watched::OwnProcesses
            }
        },
    };
    if let Some(pid) = pid.filter(|_| args.target.as_deref().is_some_and(Path::is_file)) {
        remark = Some(format!("this is process {pid}; for the file of that name, say ./{pid}"));
    }
    let (ending, log) = super::show(watched, remark)?;
    match ending {
        Ending::Signal(signal) => launched::exit_like(signal),
        Ending::Attach(pid) => {
            // The view has blocked signals, and its recorder must not inherit that.
            SigSet::empty().thread_set_mask()?;
            let mut again = std::process::Command::new(std::env::current_exe()?);
            Err(again.arg0("faultmap").arg("top").args(given).arg(pid.to_string()).exec().into())
        }
        Ending::Code(code) => {
            if let Some(log) = log {
                args.flags.summarise(&log);
            }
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
    let is_process = Path::new("/proc").join(digits).exists() || !target.is_file();
    if is_process { digits.parse().ok() } else { None }
}

fn record(
    TopArgs { mut flags, command, scope, .. }: TopArgs,
    pid: Option<u32>,
    link: ViewPipes,
) -> anyhow::Result<ExitCode> {
    flags.log.get_or_insert_with(|| link.path());
    flags.quiet = true;
    // Warnings are notes of the log too, and the view shows those.
    let target = match pid {
        Some(pid) => AttachTarget::Process(pid),
        None if command.is_empty() => AttachTarget::Scope(scope.resolve()?),
        None => {
            return Ok(run::record(&flags, &command, |program, log, _| {
                link.announce(Some(program), log)
            }));
        }
    };
    attached::attach(&flags.config()?, target, None, |log, _| link.announce(None, log))?;
    Ok(ExitCode::SUCCESS)
}
