//! What the commands that record have in common: their flags, and the summary that they end with.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::console::say;
use super::hint;
use super::logs::layout::TableRoom;
use super::logs::{self, ReadOptions};
use super::report::screen;
use crate::engine::{
    Config, Faults, Rules, parse_faults, parse_interval, parse_keep, parse_rotate,
};
use crate::output::whereabouts::LogWhereabouts;

/// A larger log would keep the user waiting for its summary.
const MAX_SUMMARISED: u64 = 64 << 20;

/// Each of these can also come from the variable that the preloaded library reads.
#[derive(clap::Args)]
pub struct Flags {
    /// The log; %p stands for the process's id [default: faultmap.%p.csv]
    #[arg(short = 'o', long = "output", value_name = "LOG")]
    pub log: Option<PathBuf>,
    /// The length of an interval, from 10ms up [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = parse_interval)]
    interval: Option<Duration>,
    /// Write a region's row only when something happened in it
    #[arg(long)]
    changes_only: bool,
    /// Name ranges of files: CSV with the columns path, offset, length and label
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Time each fault, to show the time lost in each file and tag
    #[arg(long)]
    stalls: bool,
    /// Also write every fault, with its thread and instruction, to this file
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Give each fault in the trace its call stack
    #[arg(long)]
    stacks: bool,
    /// Which faults to record: major or all [default: major]
    #[arg(long, value_name = "WHICH", value_parser = parse_faults)]
    faults: Option<Faults>,
    /// Find which pages are touched and written, and which are loaded but never used
    #[arg(long)]
    touches: bool,
    /// Also name the files that are read without being mapped, with their bytes
    #[arg(long)]
    reads: bool,
    /// Estimate how many misses more memory would remove, for report --memory
    #[arg(long)]
    memory: bool,
    /// Serve Prometheus metrics on a port of loopback, or on HOST:PORT
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// Begin a new file when the log reaches this size, or off [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = parse_rotate)]
    rotate: Option<u64>,
    /// How many full files of the log to keep [default: 10]
    #[arg(long, value_name = "N", value_parser = parse_keep)]
    keep: Option<usize>,
    /// Give matching files this advice in place of the program's own: random, normal, sequential,
    /// willneed, populate or hugepage. It can be repeated
    #[arg(long, value_name = "GLOB=ADVICE", conflicts_with = "no_preload")]
    pub advise: Vec<Rules>,
    /// Behave as if perf were denied: exact totals, estimated misses per file
    #[arg(long)]
    no_perf: bool,
    /// Do not load the library into the program
    #[arg(long)]
    pub no_preload: bool,
    /// Print no summary at the end
    #[arg(short, long)]
    pub quiet: bool,
}

impl Flags {
    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = Config::from_environment()?;
        config.log = self.log.clone().or(config.log);
        config.advise = Rules::join(&self.advise).map_err(anyhow::Error::msg)?.or(config.advise);
        config.labels = self.labels.clone().or(config.labels);
        config.interval = self.interval.unwrap_or(config.interval);
        config.changes_only |= self.changes_only;
        config.perf &= !self.no_perf;
        config.stalls |= self.stalls;
        config.trace = self.trace.clone().or(config.trace);
        config.stacks |= self.stacks;
        config.metrics = self.metrics.clone().or(config.metrics);
        config.rotate = self.rotate.or(config.rotate);
        config.keep = self.keep.unwrap_or(config.keep);
        config.touches |= self.touches;
        config.reads |= self.reads;
        config.memory |= self.memory;
        config.faults = self.faults.unwrap_or(config.faults);
        Ok(config)
    }

    /// What happened to the log's file is said even with `--quiet`.
    pub fn conclude(&self, log: &LogWhereabouts) {
        if let Some(mishap) = &log.mishap {
            say(mishap);
        } else if !log.path.exists() {
            say(format_args!("the log is no longer at {:?}: it or its folder was moved", log.path));
        }
        self.summarise(&log.path);
    }

    pub fn summarise(&self, log: &Path) {
        let Some(found) = log.metadata().ok().filter(|found| !self.quiet && found.is_file()) else {
            return;
        };
        if found.len() <= MAX_SUMMARISED
            && let Ok(summary) = logs::read(&[log], &ReadOptions::default())
        {
            let width =
                terminal_size::terminal_size_of(std::io::stderr()).map(|(width, _)| width.0.into());
            let _ = screen::write_brief(
                &mut std::io::BufWriter::new(std::io::stderr().lock()),
                &summary,
                TableRoom { width, lines: 5, is_asked: false },
            );
        }
        say(format_args!("next: faultmap report {}", hint::operand(log.as_os_str().as_bytes())));
    }
}
