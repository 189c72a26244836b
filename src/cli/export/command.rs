//! `faultmap export`: its arguments, and where its output goes.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::{ExportError, Order, Profile, Trace, Weight, faults, pprof};
use crate::cli::console::{buffered, say};
use crate::cli::output_file;
use crate::cli::text::printable;
use crate::log::terminal::Syntax;

/// Turn a trace into CSV, a flame graph's input or a pprof profile
#[derive(clap::Args)]
pub struct ExportArgs {
    /// A file that was recorded with --trace
    trace: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    format: ExportFormat,
    /// What folded and pprof count [default: faults if minor ones were recorded, else misses]
    #[arg(long, value_enum)]
    weight: Option<Weight>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    /// A row for each fault
    #[default]
    Csv,
    /// Each file's pages and functions in order of first fault, as CSV
    Order,
    /// A line for each stack, for flame graphs
    Folded,
    /// A profile for `go tool pprof`
    Pprof,
}

pub fn main(args: ExportArgs) -> anyhow::Result<ExitCode> {
    let is_profile = matches!(args.format, ExportFormat::Folded | ExportFormat::Pprof);
    if args.weight.is_some() && !is_profile {
        say("--weight needs --format folded or --format pprof");
        return Ok(ExitCode::from(2));
    }
    if args.format == ExportFormat::Pprof && args.output.is_none() && io::stdout().is_terminal() {
        say("a pprof profile is binary; name a file with -o");
        return Ok(ExitCode::from(2));
    }
    let mut trace = Trace::open(&args.trace)?;
    let usual = if trace.header().has_minor_faults { Weight::Faults } else { Weight::Misses };
    // Before the output is emptied, since the weight may be one that the trace lacks.
    let profile = is_profile.then(|| Profile::read(&mut trace, args.weight.unwrap_or(usual)));
    let profile = profile.transpose()?;
    let syntax = if is_profile { Syntax::Text } else { Syntax::Csv };
    let mut out = match &args.output {
        Some(path) => buffered(output_file::create(path, "-o")?, syntax),
        None => buffered(io::stdout().lock(), syntax),
    };
    let written = match (args.format, profile) {
        (ExportFormat::Pprof, Some(profile)) => {
            pprof::write(&mut out, &profile, &trace.warnings()).map_err(ExportError::Write)
        }
        (_, Some(profile)) => profile.write_folded(&mut out).map_err(ExportError::Write),
        (ExportFormat::Order, None) => {
            Order::of_pages_and_functions(&mut trace)?.write_csv(&mut out)
        }
        (_, None) => faults::write_csv(&mut out, &mut trace),
    };
    match written.and_then(|()| Ok(out.flush()?)) {
        // `export | head` has had all that it wants.
        Err(ExportError::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            return Ok(ExitCode::SUCCESS);
        }
        result => result?,
    }
    for warning in trace.warnings() {
        say(format_args!("warning: {}", printable(&warning)));
    }
    Ok(ExitCode::SUCCESS)
}
