//! `report --memory`: the memory curve as a drawing, as CSV and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::analysis::{Analysis, MemoryCurves, MemoryEstimate};
use crate::cli::logs::json::JsonDocument;
use crate::cli::logs::layout::{TableRoom, title};
use crate::cli::logs::{log_json, remarks};
use crate::cli::memory::{
    explain_doubt, headline, removed_percent, size, size_removing, spell_percent,
};
use crate::cli::table::Grid;
use crate::cli::text::{count, counted, nanos, printable};
use crate::types::{Curve, CurvePoint};

const COLUMNS: [&str; 4] = ["extra_bytes", "misses", "misses_low", "misses_high"];

/// How many files are drawn, unless the user says.
const DRAWN_FILES: usize = 3;
const BAR_WIDTH: usize = 24;

/// The drawing's sizes are at most so many equal steps.
const MAX_STEPS: u64 = 8;

pub(super) fn write_table(
    out: &mut impl Write,
    analysis: &Analysis,
    curves: &MemoryCurves,
    top: Option<usize>,
) -> io::Result<()> {
    let width = TableRoom::on_stdout().width;
    let wrap = |text: &str| textwrap::fill(text, width.unwrap_or(100));
    writeln!(
        out,
        "{}\n{}\n",
        title(analysis, width),
        wrap(&headline(analysis).unwrap_or_default())
    )?;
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

/// Equal steps to where the curve is level, and halves of the first while it falls steeply there.
fn drawn_sizes(curve: &Curve) -> Vec<u64> {
    let end = size_removing(curve, 0.99);
    if end == 0 {
        return vec![0];
    }
    let step = end.div_ceil(MAX_STEPS).next_power_of_two();
    let mut sizes =
        Vec::from_iter((0..=end.div_ceil(step)).map(|steps| steps.saturating_mul(step)));
    let steep_until = size_removing(curve, 0.25).max(step >> 6);
    let mut smallest = step;
    while smallest > steep_until.max(1) {
        smallest /= 2;
        sizes.push(smallest);
    }
    sizes.sort_unstable();
    sizes.dedup_by_key(|bytes| size(*bytes));
    sizes
}

fn draw(
    out: &mut impl Write,
    name: &str,
    estimate: &MemoryEstimate,
    sizes: &[u64],
) -> io::Result<()> {
    let mut titles = vec!["more memory", "misses", "removed"];
    titles.extend(estimate.stall.map(|_| "time saved"));
    let points = sizes.iter().map(|bytes| estimate.curve.at(*bytes));
    let lines = Vec::from_iter(points.map(|point| (cells(estimate, point), point)));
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

fn cells(estimate: &MemoryEstimate, point: CurvePoint) -> Vec<String> {
    if point.extra_bytes == 0 {
        let mut cells = vec!["as recorded".into(), count(point.misses.round() as u64)];
        cells.resize(3 + usize::from(estimate.stall.is_some()), String::new());
        return cells;
    }
    let removed = removed_percent(&estimate.curve, point);
    let about = format!("~{}", count(two_digits(point.misses)));
    let mut cells = vec![size(point.extra_bytes), about, spell_percent(&removed)];
    if let Some(stall) = estimate.stall {
        let saved = |percent: &u64| nanos((stall.as_nanos() as f64 * *percent as f64 / 1e2) as u64);
        cells.push(format!("{} to {}", saved(removed.start()), saved(removed.end())));
    }
    cells
}

fn two_digits(number: f64) -> u64 {
    let unit = 10u64.pow((number as u64).checked_ilog10().unwrap_or(0).saturating_sub(1));
    ((number / unit as f64).round() as u64).saturating_mul(unit)
}

/// Why the range is wide, and what the logs lack.
pub(super) fn warnings(analysis: &Analysis, curves: &MemoryCurves) -> Vec<String> {
    let mut warnings = Vec::new();
    for doubt in &curves.overall.doubts {
        warnings.push(format!("the range is wide, since {}", explain_doubt(*doubt)));
    }
    if curves.unreadable > 0 {
        let notes = counted(curves.unreadable, "damaged `curve` note", "damaged `curve` notes");
        warnings.push(format!("{notes} left out"));
    }
    if analysis.logs.iter().any(|log| log.lacks_end()) {
        warnings
            .push("the log has no end, so its latest misses are taken to be like the rest".into());
    }
    if analysis.has_holes() {
        warnings.push("the log lacks some misses, so the curve may be further off".into());
    }
    warnings.extend(remarks::warnings(analysis));
    warnings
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
