//! Prints one workload's runs as a Markdown table.

use crate::mode::Mode;
use crate::series::{Figure, LOG, LOST, MISSES, RECORDER_CPU, Series, Spread, WHOLE, WORK};

const HEADER: [&str; 8] = [
    "mode",
    "whole command",
    "work alone",
    "recorder CPU",
    "recorder memory",
    "log",
    "misses",
    "most lost",
];

/// The first series is the bare one.
pub fn print(all: &[Series]) {
    print_rows(HEADER, all.iter().map(|series| row(series, &all[0])));
}

pub fn print_rows<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let mut rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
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
    let median = |figure| series.spread(figure).map(|spread| spread.median);
    [
        Some(series.mode.name()),
        time_cell(series, bare, WHOLE),
        time_cell(series, bare, WORK),
        median(RECORDER_CPU).map(|seconds| format!("{:.1} ms", seconds * 1e3)),
        series.watched.peak_memory.map(|bytes| size(bytes as f64)),
        median(LOG).map(size),
        median(MISSES).map(|misses| format!("{misses:.0}")),
        series.spread(LOST).map(|lost| format!("{:.0}", lost.high)),
    ]
    .map(Option::unwrap_or_default)
}

/// Milliseconds for the bare program, and for the others the ratio to that.
fn time_cell(series: &Series, bare: &Series, figure: Figure) -> Option<String> {
    if series.mode == Mode::Bare {
        let [low, median, high] = series
            .spread(figure)
            .map(|s| [s.low, s.median, s.high].map(|seconds| seconds * 1e3))?;
        return Some(format!("{median:.1} ms ({low:.1}-{high:.1})"));
    }
    series
        .ratio(bare, figure)
        .map(|Spread { low, median, high }| format!("{median:.3}x ({low:.2}-{high:.2})"))
}

fn size(bytes: f64) -> String {
    if bytes < 1e6 { format!("{:.1} kB", bytes / 1e3) } else { format!("{:.1} MB", bytes / 1e6) }
}
