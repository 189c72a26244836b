//! The `faultmap` command.

mod report;

use std::process::ExitCode;

use clap::Parser;

/// Which mapped file made a program wait for the disk, when, and how often
#[derive(Parser)]
#[command(name = "faultmap", version)]
enum Command {
    Report(report::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Report(args) => report::main(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("faultmap: {error:#}");
        ExitCode::FAILURE
    })
}
