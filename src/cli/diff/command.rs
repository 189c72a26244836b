//! `faultmap diff`: its arguments, and its exit status.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{Diff, Gate, GateVerdict, Quantity};
use crate::analysis::{By, Glob};
use crate::cli::console::{print, say};
use crate::cli::logs::layout::TableRoom;
use crate::cli::logs::{self, ReadOptions, ReportFormat, rotated};
use crate::cli::page::{HtmlPage, PageDestination, PageRun};
use crate::cli::text::printable;

/// Compare two logs, and fail if misses, bytes or time rose
#[derive(clap::Args)]
pub struct DiffArgs {
    /// The log to compare with; of a rotated one, any file
    before: PathBuf,
    /// The log of the change
    after: PathBuf,
    /// What each line stands for
    #[arg(long, value_enum, default_value_t)]
    by: DiffBy,
    /// Count the files that match as one: a glob such as '*.seg', a file's name or a full path
    #[arg(long = "group", value_name = "GLOB")]
    groups: Vec<Glob>,
    /// How to write the comparison
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Write a web page with both runs on one time axis instead, or - for standard output
    #[arg(long, value_name = "OUT", conflicts_with_all = ["by", "format"])]
    html: Option<PathBuf>,
    /// Exit 1 if what --on names rose by more than this, in total or on a line that both logs have
    #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true)]
    fail_above: Option<f64>,
    /// What --fail-above judges. It can be repeated
    #[arg(
        long,
        value_enum,
        value_name = "WHAT",
        default_value = "misses",
        requires = "fail_above"
    )]
    on: Vec<Quantity>,
    /// A rise of fewer misses than this never fails
    #[arg(long, value_name = "N", default_value_t = 10, requires = "fail_above")]
    min_misses: u64,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum DiffBy {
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

pub fn main(args: DiffArgs) -> anyhow::Result<ExitCode> {
    let by = match args.by {
        DiffBy::File => By::File,
        DiffBy::Tag => By::Tag,
    };
    let options = ReadOptions { by, groups: args.groups, progress: true };
    let [before, after] = rotated::sides([&args.before, &args.after]);
    let on = Quantity::ALL.into_iter().filter(|one| args.on.contains(one)).collect();
    let gate = args.fail_above.map(|percent| Gate { on, percent, min_misses: args.min_misses });
    if let Some(path) = &args.html {
        let destination = PageDestination::new(path)?;
        let runs = [PageRun::read(&before, &options)?, PageRun::read(&after, &options)?];
        return write_page(runs, gate, destination);
    }
    let (before, after) = (logs::read(&before, &options)?, logs::read(&after, &options)?);
    let diff = Diff::new(&before, &after, gate);
    print(args.format.syntax(), |out| match args.format {
        ReportFormat::Table => diff.write_table(out, TableRoom::on_stdout()),
        ReportFormat::Csv => diff.write_csv(out),
        ReportFormat::Json => diff.write_json(out),
    })?;
    let refusal =
        diff.judgement.as_ref().filter(|judgement| judgement.verdict != GateVerdict::Pass);
    // The table has these lines in it.
    if args.format == ReportFormat::Csv {
        for remark in diff.remarks() {
            say(remark);
        }
    } else if let (ReportFormat::Json, Some(refusal)) = (args.format, refusal) {
        say(printable(&refusal.sentence()));
    }
    Ok(if refusal.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn write_page(
    runs: [PageRun; 2],
    gate: Option<Gate>,
    destination: PageDestination,
) -> anyhow::Result<ExitCode> {
    let diff = Diff::new(&runs[0].analysis, &runs[1].analysis, gate);
    let warnings = diff.warnings();
    let gate = diff.judgement.map(|it| (it.sentence(), it.verdict == GateVerdict::Pass));
    destination.write(&HtmlPage::of_change(runs, warnings, gate.clone()))?;
    let Some((sentence, has_passed)) = gate else { return Ok(ExitCode::SUCCESS) };
    say(printable(&sentence));
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
