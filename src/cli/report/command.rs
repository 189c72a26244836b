//! `faultmap report`: its arguments, and where its output goes.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::html::Page;
use super::table::Layout;
use super::{By, Glob, Options, Summary, Traced, data, screen};
use crate::cli::console::{print, say, width};
use crate::cli::output_file;

/// With the heading and the usual remarks, this fills a screen of 24 lines.
const TABLE_LINES: usize = 10;

/// Summarise logs: which file missed, and when
#[derive(clap::Args)]
pub struct Args {
    /// Logs to read; several are read as one
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// What each line stands for
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// How to write the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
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

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For reading; all but the largest files, regions, tags or processes share one line
    #[default]
    Table,
    /// Every line; remarks go to standard error
    Csv,
    /// Every line, with the totals and the warnings
    Json,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    if args.trace.is_some() && args.format == Format::Csv {
        say("--trace needs --format table or json; for a trace as CSV, use faultmap export");
        return Ok(ExitCode::from(2));
    }
    let options = Options { by: args.by, groups: args.groups, progress: true };
    if let Some(path) = &args.html {
        // Before the logs are read, which can take a while.
        output_file::check(path, "--html")?;
        let page = Page::read(&args.logs, &options, args.trace.as_deref())?;
        let mut out = BufWriter::new(output_file::create(path, "--html")?);
        let written = page.write(&mut out).and_then(|()| out.flush());
        written.with_context(|| format!("cannot write {path:?}"))?;
        say(format_args!("wrote {path:?}; open it in a browser"));
        return Ok(ExitCode::SUCCESS);
    }
    let mut summary = Summary::read_with(&args.logs, &options, |_| {})?;
    summary.traced = args.trace.map(|trace| Traced::read(&trace, &summary)).transpose()?;
    print(|out| match args.format {
        Format::Table => screen::write(out, &summary, layout()),
        Format::Csv => data::write_csv(out, &summary),
        Format::Json => data::write_json(out, &summary),
    })?;
    if args.format == Format::Csv {
        for remark in summary.remarks(usize::MAX) {
            let _ = writeln!(io::stderr(), "faultmap: {remark}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The room on standard output.
pub fn layout() -> Layout {
    Layout { width: width(), lines: TABLE_LINES }
}
