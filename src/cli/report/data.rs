//! An analysis for programs: CSV and JSON, with the same columns and every line.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::order::LineOrder;
use super::traced::TraceSums;
use crate::analysis::{
    Analysis, By, Group, GroupKey, Level, Ranking, StallHistogram, Sums, cgroup_name,
};
use crate::cli::findings::{self, Finding};
use crate::cli::logs::json::JsonDocument;
use crate::cli::logs::layout::UNPLACED;
use crate::cli::logs::{log_json, remarks};
use crate::cli::text::seconds;
use crate::log::Method;
use crate::log::cells::csv_error;
use crate::log::format::guard;

enum DataCell<'a> {
    Empty,
    /// Already spelled, so that a time never passes through a float.
    Number(String),
    Text(Cow<'a, str>),
}

fn number(value: Option<impl ToString>) -> DataCell<'static> {
    value.map_or(DataCell::Empty, |value| DataCell::Number(value.to_string()))
}

fn text(value: Option<&str>) -> DataCell<'_> {
    value
        .filter(|text| !text.is_empty())
        .map_or(DataCell::Empty, |text| DataCell::Text(text.into()))
}

/// The columns that a report has only if its logs have them, with one line's cells.
fn optional(
    analysis: &Analysis,
    sums: &Sums,
    stalls: &StallHistogram,
    level: Option<Level>,
) -> Vec<(&'static str, DataCell<'static>)> {
    let (all, mut cells) = (&analysis.total, Vec::new());
    if all.repeat_misses.is_some() {
        cells.push(("repeat_misses", number(sums.repeat_misses)));
    }
    if all.minor_faults.is_some() {
        cells.push(("minor_faults", number(sums.minor_faults)));
    }
    if all.stall_us().is_some() {
        cells.extend([("fault_us", number(sums.fault_us)), ("stall_us", number(sums.stall_us()))]);
        if analysis.by != By::Time {
            cells.extend(
                ["stall_p50_ns", "stall_p99_ns", "stall_max_ns"]
                    .into_iter()
                    .zip(stalls.percentiles(sums).map(number)),
            );
        }
    }
    if all.touches.touched.is_some() {
        let (touches, word) =
            (sums.touches, |method: Option<Method>| text(method.map(Method::as_str)));
        cells.extend([
            ("touched", number(touches.touched)),
            ("touch_method", word(touches.touched.map(|_| touches.method))),
        ]);
        cells.extend([
            ("written", number(touches.written.sum)),
            ("written_method", word(touches.written.method())),
        ]);
        if analysis.by != By::Time {
            cells.extend([
                ("never_touched", number(touches.unused().sum)),
                ("never_touched_method", word(touches.unused().method())),
            ]);
        }
    }
    if all.populate.is_some() {
        cells.push(("populate_us", number(sums.populate_us())));
    }
    if analysis.has_least_levels {
        cells.push(("least_resident", number(level.map(|level| level.resident))));
    }
    cells
}

fn header(analysis: &Analysis) -> Vec<&'static str> {
    let mut names = fixed_header(analysis.by);
    names.extend(
        optional(analysis, &analysis.total, &StallHistogram::default(), None)
            .into_iter()
            .map(|(name, _)| name),
    );
    names
}

/// The key, the columns of [`common_cells`], and those that only this [`By`] has.
fn fixed_header(by: By) -> Vec<&'static str> {
    let (key, details): (_, &[_]) = match by {
        By::Time => ("time", &["read_bytes"]),
        By::File => ("path", &["file_mapped", "file_resident"]),
        By::Region => ("region", &["pid", "process", "path", "size", "resident"]),
        By::Tag => ("tag", &["path", "size", "resident"]),
        By::Pid => ("pid", &["process"]),
        By::Cgroup => ("cgroup", &["name"]),
    };
    [&[key, "misses", "method", "loaded", "loaded_method", "evicted"], details].concat()
}

fn common_cells<'a>(key: DataCell<'a>, sums: &Sums) -> Vec<DataCell<'a>> {
    vec![
        key,
        number(Some(sums.misses)),
        text(Some(sums.method.as_str())),
        number(sums.loaded.sum),
        text(sums.loaded.method().map(|method| method.as_str())),
        number(sums.evicted),
    ]
}

fn group_line<'a>(by: By, key: &'a GroupKey, group: &'a Group) -> Vec<DataCell<'a>> {
    let (name, pid) = (text(Some(&key.name)), number(key.pid));
    let process = text(group.process.as_deref());
    let mapped = number(group.level().filter(|_| group.is_mapped).map(|level| level.mapped));
    let resident = number(group.level().and_then(Level::exactly_resident));
    let (key, details) = match by {
        By::Region => (number(key.region), vec![pid, process, name, mapped, resident]),
        By::Tag => (name, vec![text(group.tag.only_path()), mapped, resident]),
        By::Pid => (pid, vec![process]),
        By::Cgroup => (
            name,
            vec![cgroup_name(&key.name).map_or(DataCell::Empty, |it| DataCell::Text(it.into()))],
        ),
        By::File | By::Time => (name, vec![mapped, resident]),
    };
    let mut line = common_cells(key, &group.sums);
    line.extend(details);
    line
}

fn write_lines(
    analysis: &Analysis,
    order: LineOrder,
    mut write: impl FnMut(&[DataCell]) -> io::Result<()>,
) -> io::Result<()> {
    let mut write = |mut line: Vec<DataCell>, sums: &Sums, stalls: &StallHistogram, level| {
        line.resize_with(fixed_header(analysis.by).len(), || DataCell::Empty);
        line.extend(optional(analysis, sums, stalls, level).into_iter().map(|(_, cell)| cell));
        write(&line)
    };
    if analysis.by == By::Time {
        for (time, sums) in order.intervals(analysis, Ranking::Misses) {
            let mut line = common_cells(DataCell::Number(seconds(time, analysis.decimals)), sums);
            line.push(number(sums.read_bytes));
            write(line, sums, &StallHistogram::default(), None)?;
        }
        return Ok(());
    }
    let ranked = analysis.groups.ranked(order.sort.unwrap_or(Ranking::Misses));
    for (key, group) in ranked.into_iter().take(order.top.unwrap_or(usize::MAX)) {
        write(group_line(analysis.by, key, group), &group.sums, &group.stalls, group.level())?;
    }
    let Group { sums, stalls, .. } = &analysis.unplaced;
    write(common_cells(text(Some(UNPLACED)), sums), sums, stalls, None)
}

/// Writes a header and one line per key. Without `--top`, the lines add up to the logs' total.
pub fn write_csv(out: &mut impl Write, analysis: &Analysis, order: LineOrder) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(header(analysis)).map_err(csv_error)?;
    write_lines(analysis, order, |line| {
        for cell in line {
            let written = match cell {
                DataCell::Empty => csv.write_field(""),
                DataCell::Number(digits) => csv.write_field(digits),
                DataCell::Text(text) => csv.write_field(&*guard(text.as_ref().into())),
            };
            written.map_err(csv_error)?;
        }
        csv.write_record(None::<&str>).map_err(csv_error)
    })?;
    csv.flush()
}

/// Writes one object: the totals, the audit, the warnings, and the CSV's lines as `rows`.
pub fn write_json(
    out: &mut impl Write,
    analysis: &Analysis,
    traced: Option<&TraceSums>,
    order: LineOrder,
) -> io::Result<()> {
    let header = header(analysis);
    let (audit, total) = (analysis.audit(), &analysis.total);
    let logs: Vec<Value> = analysis.logs.iter().map(log_json).collect();
    let counters = json!({
        "verdict": audit.verdict.as_str(),
        "misses": audit.counts.logged,
        "counter_misses": audit.counts.counter,
        "task_misses": audit.counts.task,
        "kernel_misses": audit.counts.kernel,
        "lost": analysis.logs.iter().map(|log| log.lost).fold(0, u64::saturating_add),
    });
    let total = json!({
        "misses": total.misses,
        "method": total.method.as_str(),
        "unplaced": analysis.unplaced.sums.misses,
        "misses_before": analysis.misses_before(),
        "loaded": total.loaded.sum,
        "loaded_method": total.loaded.method().map(|method| method.as_str()),
        "evicted": total.evicted,
        "read_bytes": total.read_bytes,
        "repeat_misses": total.repeat_misses,
        "fault_us": total.fault_us,
        "stall_us": total.stall_us(),
        "populate_us": total.populate_us(),
        "named_bytes": analysis.named_bytes().map(|(named, _)| named),
    });
    let mut document = JsonDocument::begin(out)?;
    document.member("key", &header[0])?;
    document.member("logs", &logs)?;
    document.member("total", &total)?;
    document.member("counters", &counters)?;
    if let Some(traced) = traced {
        document.member("trace", &traced.json())?;
    }
    let findings: Value =
        findings::find(analysis, traced.map(TraceSums::path)).iter().map(Finding::json).collect();
    document.member("findings", &findings)?;
    document.member("warnings", &remarks::warnings(analysis))?;
    let mut rows = document.rows()?;
    write_lines(analysis, order, |line| {
        rows.row(header.iter().copied().zip(line), |out, cell| match cell {
            DataCell::Empty => write!(out, "null"),
            DataCell::Number(digits) => write!(out, "{digits}"),
            DataCell::Text(text) => Ok(serde_json::to_writer(out, text)?),
        })
    })?;
    rows.end()
}
