//! `faultmap report`: its arguments, and where its output goes.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;

use super::labelled::TraceLabeller;
use super::order::LineOrder;
use super::traced::TraceSums;
use super::{curve, data, screen};
use crate::analysis::{Analysis, By, Glob};
use crate::cli::console::{print, say};
use crate::cli::logs::remarks::remarks;
use crate::cli::logs::{self, ReadOptions, ReportFormat};
use crate::cli::memory;
use crate::cli::page::{HtmlPage, PageDestination, PageRun};
use crate::cli::text::printable;

/// Summarise logs: which file missed, and when
#[derive(clap::Args)]
pub struct ReportArgs {
    /// Logs to read; several are read as one
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// What each line stands for
    #[arg(long, value_enum, default_value_t)]
    by: By,
    #[command(flatten)]
    order: LineOrder,
    /// How to write the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Count the files that match as one: a glob such as '*.seg', a file's name or a full path
    #[arg(long = "group", value_name = "GLOB")]
    groups: Vec<Glob>,
    /// Add the functions, threads and libraries that faulted, from this trace
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Name the faults of the trace by this labels file, in place of the tags in the log
    #[arg(long, value_name = "FILE", requires = "trace")]
    labels: Option<PathBuf>,
    /// Draw the misses that more memory would leave, from a recording with --memory
    #[arg(long, conflicts_with_all = ["by", "sort", "trace", "html"])]
    memory: bool,
    /// Write a web page with charts instead, or - for standard output; with --trace it has a heat map and a flame graph
    #[arg(long, value_name = "OUT", conflicts_with_all = ["by", "format", "sort", "top", "labels"])]
    html: Option<PathBuf>,
}

pub fn main(args: ReportArgs) -> anyhow::Result<ExitCode> {
    if args.trace.is_some() && args.labels.is_none() && args.format == ReportFormat::Csv {
        say("--trace needs --format table or json; for a trace as CSV, use faultmap export");
        return Ok(ExitCode::from(2));
    }
    if args.labels.is_some() && !matches!(args.by, By::File | By::Tag) {
        say("--labels makes tags, so it needs --by tag or --by file");
        return Ok(ExitCode::from(2));
    }
    let options = ReadOptions { by: args.by, groups: args.groups, progress: true };
    if let Some(path) = &args.html {
        let destination = PageDestination::new(path)?;
        let run = PageRun::read(&args.logs, &options)?;
        destination.write(&HtmlPage::of_run(run, args.trace.as_deref())?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut analysis = logs::read(&args.logs, &options)?;
    if args.memory {
        report_memory(&analysis, args.format, args.order.top)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut labeller = args.labels.map(|path| TraceLabeller::new(&path, &analysis)).transpose()?;
    let label = |fault: &_| {
        if let Some(labeller) = &mut labeller {
            labeller.add(fault);
        }
    };
    let traced = args.trace.map(|trace| TraceSums::read(&trace, &analysis, label)).transpose()?;
    if labeller.is_some_and(|labeller| !labeller.replace_tags(&mut analysis)) {
        say(
            "warning: no fault of the trace is in a range that the labels name; compare their paths with the table's",
        );
    }
    print(args.format.syntax(), |out| match args.format {
        ReportFormat::Table => screen::write(out, &analysis, traced.as_ref(), args.order),
        ReportFormat::Csv => data::write_csv(out, &analysis, args.order),
        ReportFormat::Json => data::write_json(out, &analysis, traced.as_ref(), args.order),
    })?;
    if let Some(doubt) = args.order.doubt(&analysis).filter(|_| args.format != ReportFormat::Table)
    {
        say(format_args!("warning: {doubt}"));
    }
    if args.format == ReportFormat::Csv {
        for remark in remarks(&analysis, usize::MAX) {
            let _ = writeln!(io::stderr(), "faultmap: {remark}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn report_memory(
    analysis: &Analysis,
    format: ReportFormat,
    top: Option<usize>,
) -> anyhow::Result<()> {
    let curves =
        analysis.memory().map_err(|why| anyhow!("no memory curve: {}", memory::explain(why)))?;
    print(format.syntax(), |out| match format {
        ReportFormat::Table => curve::write_table(out, analysis, &curves, top),
        ReportFormat::Csv => curve::write_csv(out, &curves),
        ReportFormat::Json => curve::write_json(out, analysis, &curves, top),
    })?;
    if format == ReportFormat::Csv {
        for warning in curve::warnings(analysis, &curves) {
            say(format_args!("warning: {}", printable(&warning)));
        }
    }
    Ok(())
}
