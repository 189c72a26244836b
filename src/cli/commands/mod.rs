//! The `faultmap` command.

mod attach;
mod diff;
mod doctor;
mod evict;
mod export;
mod manuals;
mod output;
mod preload_path;
mod preloadable;
mod recording;
mod report;
mod run;
mod top;
mod try_advice;
mod warm;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Which mapped file made a program wait for the disk, when, and how often
#[derive(Parser)]
#[command(name = "faultmap", version)]
enum Command {
    Run(run::Args),
    Attach(attach::Args),
    Report(report::Args),
    Diff(diff::Args),
    Top(top::Args),
    Export(export::Args),
    Try(try_advice::Args),
    Evict(evict::Args),
    Warm(warm::Args),
    Doctor(doctor::Args),
    PreloadPath(preload_path::Args),
    #[command(hide = true)]
    Manuals(manuals::Args),
}

/// Runs the command with this process's arguments.
pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::main(args),
        Command::Attach(args) => attach::main(args),
        Command::Report(args) => report::main(args),
        Command::Diff(args) => diff::main(args),
        Command::Top(args) => top::main(args),
        Command::Export(args) => export::main(args),
        Command::Try(args) => try_advice::main(args),
        Command::Evict(args) => evict::main(args),
        Command::Warm(args) => warm::main(args),
        Command::Doctor(args) => doctor::main(args),
        Command::PreloadPath(args) => preload_path::main(args),
        Command::Manuals(args) => manuals::main(args),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// A line on standard error. Unlike `eprintln!`, it does not panic if that is closed or full.
fn say(text: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("faultmap: {text}\n").as_bytes());
}
