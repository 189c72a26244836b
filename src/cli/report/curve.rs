//! `report --memory`: the memory curve as a drawing, as CSV and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::analysis::{Analysis, MemoryCurves, MemoryEstimate};
use crate::cli::logs::json::JsonDocument;
use crate::cli::logs::layout::{TableRoom, title};
use crate::cli::logs::{log_json, remarks};
use crate::cli::memory::{doubts, drawn_sizes, step_cells, step_titles, summary};
use crate::cli::table::Grid;
use crate::cli::text::{counted, printable};
use crate::types::CurvePoint;

const COLUMNS: [&str; 4] = ["extra_bytes", "misses", "misses_low", "misses_high"];

/// How many files are drawn, unless the user says.
const DRAWN_FILES: usize = 3;
const BAR_WIDTH: usize = 24;

pub(super) fn write_table(
    out: &mut impl Write,
    analysis: &Analysis,
    curves: &MemoryCurves,
    top: Option<usize>,
) -> io::Result<()> {
    let width = TableRoom::on_stdout().width;
    let wrap = |text: &str| textwrap::fill(text, width.unwrap_or(100));
    writeln!(out, "{}\n{}\n", title(analysis, width), wrap(&summary(&curves.overall)))?;
    let sizes = drawn_sizes(&curves.overall.curve);
    // One file that has all the misses would be drawn twice.
    let all = curves.overall.curve.recorded();
    match &curves.files[..] {
        [(name, only), ..] if only.curve.recorded() >= 0.99 * all && top.is_none() => {
            draw(out, &format!("all misses, in {}", printable(name)), &curves.overall, &sizes)?;
        }
        files => {
            draw(out, "all misses", &curves.overall, &sizes)?;
            let shown = top.unwrap_or(DRAWN_FILES).min(files.len());
            for (name, estimate) in &files[..shown] {
                draw(out, &printable(name), estimate, &sizes)?;
            }
            if shown < files.len() {
                let more = counted((files.len() - shown) as u64, "more file", "more files");
                writeln!(out, "({more}; see --top)")?;
            }
        }
    }
    let legend =
        "Estimates for the same work, with the memory shared by all files. █ stays, ░ may stay.";
    writeln!(out, "{}", wrap(legend))?;
    for warning in warnings(analysis, curves) {
        writeln!(out, "{}", wrap(&format!("warning: {}", printable(&warning))))?;
    }
    Ok(())
}

fn draw(
    out: &mut impl Write,
    name: &str,
    estimate: &MemoryEstimate,
    sizes: &[u64],
) -> io::Result<()> {
    let titles = step_titles(estimate);
    let points = sizes.iter().map(|bytes| estimate.curve.at(*bytes));
    let lines = Vec::from_iter(points.map(|point| (step_cells(estimate, point), point)));
    let mut grid = Grid::new(&titles);
    for (cells, _) in &lines {
        grid.fit(cells);
    }
    writeln!(out, "{name}")?;
    grid.write(out, &titles, "")?;
    for (cells, point) in &lines {
        let cells_of =
            |misses: f64| (misses / estimate.curve.recorded() * BAR_WIDTH as f64).round();
        let (sure, possible) = (cells_of(point.low) as usize, cells_of(point.high) as usize);
        grid.write(out, cells, &("█".repeat(sure) + &"░".repeat(possible.saturating_sub(sure))))?;
    }
    writeln!(out)
}

pub(super) fn warnings(analysis: &Analysis, curves: &MemoryCurves) -> Vec<String> {
    [doubts(analysis, curves), remarks::warnings(analysis)].concat()
}

fn numbers(point: &CurvePoint) -> [u64; 4] {
    let [misses, low, high] = [point.misses, point.low, point.high].map(|it| it.round() as u64);
    [point.extra_bytes, misses, low, high]
}

pub(super) fn write_csv(out: &mut impl Write, curves: &MemoryCurves) -> io::Result<()> {
    writeln!(out, "{}", COLUMNS.join(","))?;
    for point in curves.overall.curve.points() {
        writeln!(out, "{}", numbers(point).map(|number| number.to_string()).join(","))?;
    }
    Ok(())
}

pub(super) fn write_json(
    out: &mut impl Write,
    analysis: &Analysis,
    curves: &MemoryCurves,
    top: Option<usize>,
) -> io::Result<()> {
    let stall_us = |estimate: &MemoryEstimate| estimate.stall.map(|time| time.as_micros() as u64);
    let doubts = |estimate: &MemoryEstimate| {
        Vec::from_iter(estimate.doubts.iter().map(|doubt| doubt.as_str()))
    };
    let row = |point| Value::from_iter(COLUMNS.into_iter().zip(numbers(point)));
    let mut files = Vec::new();
    for (path, file) in curves.files.iter().take(top.unwrap_or(usize::MAX)) {
        let rows = Vec::from_iter(file.curve.points().iter().map(row));
        files.push(
            json!({"path": path, "stall_us": stall_us(file), "doubts": doubts(file), "rows": rows}),
        );
    }
    let mut document = JsonDocument::begin(out)?;
    document.member("key", &COLUMNS[0])?;
    document.member("logs", &Vec::from_iter(analysis.logs.iter().map(log_json)))?;
    document.member("stall_us", &stall_us(&curves.overall))?;
    document.member("doubts", &doubts(&curves.overall))?;
    document.member("warnings", &warnings(analysis, curves))?;
    document.member("files", &files)?;
    let mut rows = document.rows()?;
    for point in curves.overall.curve.points() {
        rows.row(COLUMNS.into_iter().zip(numbers(point)), |out, number| write!(out, "{number}"))?;
    }
    rows.end()
}
