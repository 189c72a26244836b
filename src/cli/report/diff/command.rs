//! `faultmap diff`: its arguments, and its exit status.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{Diff, Gate, Verdict};
use crate::cli::console::{print, say};
use crate::cli::report::command::{Format, layout};
use crate::cli::report::{By, Glob, Options, Summary};
use crate::cli::text::printable;

/// Compare two logs, and fail if misses rose
#[derive(clap::Args)]
pub struct Args {
    /// The log to compare with
    before: PathBuf,
    /// The log of the change
    after: PathBuf,
    /// What each line stands for
    #[arg(long, value_enum, default_value_t)]
    by: Key,
    /// Count the files that match as one: a glob such as '*.seg', a file's name or a full path
    #[arg(long = "group", value_name = "GLOB")]
    groups: Vec<Glob>,
    /// How to write the comparison
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Exit 1 if misses rose by more than this, in total or on a line that both logs have
    #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true)]
    fail_above: Option<f64>,
    /// A rise of fewer misses than this never fails
    #[arg(long, value_name = "N", default_value_t = 10, requires = "fail_above")]
    min_misses: u64,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Key {
    /// A path, or a group of them
    #[default]
    File,
    /// A tag or label
    Tag,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && number.is_sign_positive())
        .ok_or("give a percentage of 0 or more, such as 10 or 2.5")
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let by = match args.by {
        Key::File => By::File,
        Key::Tag => By::Tag,
    };
    let options = Options { by, groups: args.groups, progress: true };
    let before = Summary::read_with(&[args.before], &options, |_| {})?;
    let after = Summary::read_with(&[args.after], &options, |_| {})?;
    let gate = args.fail_above.map(|percent| Gate { percent, min_misses: args.min_misses });
    let diff = Diff::new(&before, &after, gate);
    print(|out| match args.format {
        Format::Table => diff.write_table(out, layout()),
        Format::Csv => diff.write_csv(out),
        Format::Json => diff.write_json(out),
    })?;
    let refusal = diff.judgement.as_ref().filter(|judgement| judgement.verdict != Verdict::Pass);
    match (args.format, refusal) {
        (Format::Csv, _) => diff.remarks().iter().for_each(say),
        (Format::Json, Some(refusal)) => say(printable(&refusal.sentence())),
        _ => {}
    }
    Ok(if refusal.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
