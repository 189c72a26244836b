//! `faultmap report`: its arguments, and where its output goes.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::traced::TraceSums;
use super::{data, screen};
use crate::analysis::{By, Glob};
use crate::cli::console::{buffered, print, say};
use crate::cli::logs::layout::TableRoom;
use crate::cli::logs::remarks::remarks;
use crate::cli::logs::{self, ReadOptions, ReportFormat};
use crate::cli::output_file;
use crate::cli::page::HtmlPage;
use crate::log::terminal::Syntax;

/// Summarise logs: which file missed, and when
#[derive(clap::Args)]
pub struct ReportArgs {
    /// Logs to read; several are read as one
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// What each line stands for
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// How to write the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Count the files that match as one: a glob such as '*.seg', a file's name or a full path
    #[arg(long = "group", value_name = "GLOB")]
    groups: Vec<Glob>,
    /// Add the functions, threads and libraries that faulted, from this trace
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write a web page with charts instead; with --trace it has a heat map and a flame graph
    #[arg(long, value_name = "OUT", conflicts_with_all = ["by", "format"])]
    html: Option<PathBuf>,
}

pub fn main(args: ReportArgs) -> anyhow::Result<ExitCode> {
    if args.trace.is_some() && args.format == ReportFormat::Csv {
        say("--trace needs --format table or json; for a trace as CSV, use faultmap export");
        return Ok(ExitCode::from(2));
    }
    let options = ReadOptions { by: args.by, groups: args.groups, progress: true };
    if let Some(path) = &args.html {
        // Before the logs are read, which can take a while.
        output_file::check(path, "--html")?;
        let page = HtmlPage::read(&args.logs, &options, args.trace.as_deref())?;
        let mut out = buffered(output_file::create(path, "--html")?, Syntax::Json);
        let written = page.write(&mut out).and_then(|()| out.flush());
        written.with_context(|| format!("cannot write {path:?}"))?;
        say(format_args!("wrote {path:?}; open it in a browser"));
        return Ok(ExitCode::SUCCESS);
    }
    let analysis = logs::read(&args.logs, &options)?;
    let traced = args.trace.map(|trace| TraceSums::read(&trace, &analysis)).transpose()?;
    print(args.format.syntax(), |out| match args.format {
        ReportFormat::Table => {
            screen::write(out, &analysis, traced.as_ref(), TableRoom::on_stdout())
        }
        ReportFormat::Csv => data::write_csv(out, &analysis),
        ReportFormat::Json => data::write_json(out, &analysis, traced.as_ref()),
    })?;
    if args.format == ReportFormat::Csv {
        for remark in remarks(&analysis, usize::MAX) {
            let _ = writeln!(io::stderr(), "faultmap: {remark}");
        }
    }
    Ok(ExitCode::SUCCESS)
}
