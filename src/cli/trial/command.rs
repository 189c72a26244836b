//! `faultmap try`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::ExitCode;

use super::{Change, Trial};
use crate::cli::console::{print, say};
use crate::engine::Rules;
use crate::log::terminal::Syntax;

/// Run a command several times from cold, and with advice or from warm, and say which is faster
#[derive(clap::Args)]
pub struct TryArgs {
    /// A candidate: random, normal, sequential, willneed, populate or hugepage for the matching
    /// files. Repeat it for more candidates; join rules with commas to try them together
    #[arg(long, value_name = "GLOB=ADVICE", required_unless_present = "warm")]
    advise: Vec<Rules>,
    /// A candidate that starts with the files in memory. Without --advise, those are the program
    /// and all that it maps or reads but for libraries
    #[arg(long)]
    warm: bool,
    /// How often each candidate runs, up to 50
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u8).range(1..=50))]
    runs: u8,
    /// How to write the result
    #[arg(long, value_enum, default_value_t)]
    format: TrialFormat,
    /// The program and its arguments. It gets no input, and its output is discarded
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum TrialFormat {
    /// For reading
    #[default]
    Table,
    /// A row for each candidate
    Csv,
    /// Also each run, the evicted files and the warnings
    Json,
}

pub fn main(TryArgs { advise, warm, runs, format, command }: TryArgs) -> anyhow::Result<ExitCode> {
    let runs = usize::from(runs);
    let mut changes =
        Vec::from_iter([Change::None].into_iter().chain(advise.iter().map(Change::Advice)));
    changes.extend(warm.then_some(Change::Warm));
    let files = if advise.is_empty() { "its files" } else { "the matching files" };
    say(format_args!(
        "this will run the command {} times, and evict {files} before all but the first",
        1 + runs * changes.len()
    ));
    let shows_progress = std::io::stderr().is_terminal();
    let trial = Trial::run(&changes, runs, &command, |step| {
        if shows_progress {
            say(step)
        }
    })?;
    let syntax = match format {
        TrialFormat::Table => Syntax::Text,
        TrialFormat::Csv => Syntax::Csv,
        TrialFormat::Json => Syntax::Json,
    };
    print(syntax, |out| match format {
        TrialFormat::Table => trial.write_table(out),
        TrialFormat::Csv => trial.write_csv(out),
        TrialFormat::Json => trial.write_json(out),
    })?;
    for warning in &trial.warnings {
        say(format_args!("warning: {warning}"));
    }
    Ok(ExitCode::SUCCESS)
}
