//! Prints one workload's runs as a Markdown table.

use std::time::Duration;

use crate::measure::Run;
use crate::mode::Mode;

/// One mode's runs, one for each round.
pub struct Series {
    pub mode: Mode,
    pub peak_memory: Option<u64>,
    pub runs: Vec<Run>,
}

const HEADER: [&str; 7] =
    ["mode", "whole command", "work alone", "recorder CPU", "recorder memory", "log", "misses"];

/// The first series is the bare one.
pub fn print(all: &[Series]) {
    let mut rows = vec![HEADER.map(String::from)];
    rows.extend(all.iter().map(|series| row(series, &all[0])));
    let widths: [usize; HEADER.len()] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    for row in rows {
        for (cell, width) in row.iter().zip(widths) {
            print!("| {cell:width$} ");
        }
        println!("|");
    }
}

fn row(series: &Series, bare: &Series) -> [String; HEADER.len()] {
    let median = |figure: fn(&Run) -> Option<f64>| {
        Spread::of(series.runs.iter().filter_map(figure)).map(|spread| spread.median)
    };
    [
        Some(series.mode.name().to_owned()),
        time_cell(series, bare, |run| Some(run.whole)),
        time_cell(series, bare, |run| run.work),
        median(|run| Some(run.recorder_cpu?.as_secs_f64())).map(|s| format!("{:.0} ms", s * 1e3)),
        series.peak_memory.map(|bytes| size(bytes as f64)),
        median(|run| Some(run.log_bytes? as f64)).map(size),
        median(|run| Some(run.placed_misses? as f64)).map(|misses| format!("{misses:.0}")),
    ]
    .map(Option::unwrap_or_default)
}

/// Seconds for the bare program. For the others, the ratio to the bare run of the same round,
/// which cancels slow drift in the machine's speed.
fn time_cell(series: &Series, bare: &Series, time: fn(&Run) -> Option<Duration>) -> Option<String> {
    let is_bare = series.mode == Mode::Bare;
    let figures = series.runs.iter().zip(&bare.runs).filter_map(|(run, bare)| {
        Some(time(run)?.as_secs_f64() / if is_bare { 1.0 } else { time(bare)?.as_secs_f64() })
    });
    let Spread { low, median, high } = Spread::of(figures)?;
    let unit = if is_bare { " s" } else { "x" };
    Some(format!("{median:.2}{unit} ({low:.2}-{high:.2})"))
}

fn size(bytes: f64) -> String {
    if bytes < 1e6 { format!("{:.1} kB", bytes / 1e3) } else { format!("{:.1} MB", bytes / 1e6) }
}

struct Spread {
    low: f64,
    median: f64,
    high: f64,
}

impl Spread {
    fn of(figures: impl Iterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = figures.collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Some(Self { low: sorted[0], median, high: sorted[last] })
    }
}
