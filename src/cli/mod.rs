//! The `faultmap` command: a module for each subcommand, and the modules that they share.
//!
//! A subcommand is one file, or a folder whose `command.rs` has its arguments and its `main`.

// The subcommands. `trial` is `try`.
mod attach;
mod diff;
mod doctor;
mod evict;
mod export;
mod labels;
mod manuals;
mod preload_path;
mod report;
mod run;
mod top;
mod trial;
mod warm;

// What several of them use.
mod cache;
mod console;
mod findings;
mod hint;
mod logs;
mod memory;
mod output_file;
mod page;
mod preloadable;
mod recording;
mod scope;
mod symbols;
mod table;
mod text;

#[cfg(test)]
mod agreement;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::sys::own_process;
use console::say;

/// Which mapped file made a program wait for the disk, when, and how often
#[derive(Parser)]
#[command(name = "faultmap", version)]
enum Command {
    Run(run::RunArgs),
    Attach(attach::AttachArgs),
    Report(report::command::ReportArgs),
    Diff(diff::command::DiffArgs),
    Top(top::command::TopArgs),
    Export(export::command::ExportArgs),
    Labels(labels::command::LabelsArgs),
    Try(trial::command::TryArgs),
    Evict(evict::EvictArgs),
    Warm(warm::WarmArgs),
    Doctor(doctor::command::DoctorArgs),
    PreloadPath(preload_path::PreloadPathArgs),
    #[command(hide = true)]
    Manuals(manuals::ManualsArgs),
}

/// Runs the command with this process's arguments.
pub fn main() -> ExitCode {
    if own_process::is_statically_linked() {
        own_process::use_built_in_name_services();
    }
    let result = match Command::parse() {
        Command::Run(args) => run::main(args),
        Command::Attach(args) => attach::main(args),
        Command::Report(args) => report::command::main(args),
        Command::Diff(args) => diff::command::main(args),
        Command::Top(args) => top::command::main(args),
        Command::Export(args) => export::command::main(args),
        Command::Labels(args) => labels::command::main(args),
        Command::Try(args) => trial::command::main(args),
        Command::Evict(args) => evict::main(args),
        Command::Warm(args) => warm::main(args),
        Command::Doctor(args) => doctor::command::main(args),
        Command::PreloadPath(args) => preload_path::main(args),
        Command::Manuals(args) => manuals::main(args, &Command::command()),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
