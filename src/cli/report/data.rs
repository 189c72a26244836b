//! A summary for programs: CSV and JSON, with the same columns and every line.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::group::{By, Group, Key, UNPLACED};
use super::stalls::Stalls;
use super::totals::Totals;
use super::{Finding, Summary};
use crate::cli::text::seconds;
use crate::log::Method;
use crate::log::cells::csv_error;
use crate::log::format::guard;

enum Cell<'a> {
    Empty,
    /// Already spelled, so that a time never passes through a float.
    Number(String),
    Text(&'a str),
}

fn number(value: Option<impl ToString>) -> Cell<'static> {
    value.map_or(Cell::Empty, |value| Cell::Number(value.to_string()))
}

fn text(value: Option<&str>) -> Cell<'_> {
    value.filter(|text| !text.is_empty()).map_or(Cell::Empty, Cell::Text)
}

/// The columns that a report has only if its logs have them, with one line's cells.
fn optional(
    summary: &Summary,
    totals: &Totals,
    stalls: &Stalls,
) -> Vec<(&'static str, Cell<'static>)> {
    let (all, mut cells) = (&summary.total, Vec::new());
    cells.extend(all.repeat_misses.map(|_| ("repeat_misses", number(totals.repeat_misses))));
    cells.extend(all.minor_faults.map(|_| ("minor_faults", number(totals.minor_faults))));
    if all.stall_us.is_some() {
        cells
            .extend([("fault_us", number(totals.fault_us)), ("stall_us", number(totals.stall_us))]);
        if summary.by != By::Time {
            cells.extend(
                ["stall_p50_ns", "stall_p99_ns", "stall_max_ns"]
                    .into_iter()
                    .zip(stalls.percentiles().map(number)),
            );
        }
    }
    if all.usage.touched.is_some() {
        let (usage, word) =
            (totals.usage, |method: Option<Method>| text(method.map(Method::as_str)));
        cells.extend([
            ("touched", number(usage.touched)),
            ("touch_method", word(usage.touched.map(|_| usage.method))),
        ]);
        cells.extend([
            ("written", number(usage.written.sum)),
            ("written_method", word(usage.written.method())),
        ]);
        if summary.by != By::Time {
            cells.extend([
                ("never_touched", number(usage.unused().sum)),
                ("never_touched_method", word(usage.unused().method())),
            ]);
        }
    }
    cells
}

fn header(summary: &Summary) -> Vec<&'static str> {
    let mut names = fixed_header(summary.by);
    names.extend(
        optional(summary, &summary.total, &Stalls::default()).into_iter().map(|(name, _)| name),
    );
    names
}

/// The key, the columns of [`sums`], and those that only this [`By`] has.
fn fixed_header(by: By) -> Vec<&'static str> {
    let (key, details): (_, &[_]) = match by {
        By::Time => ("time", &["read_bytes"]),
        By::File => ("path", &["file_mapped", "file_resident"]),
        By::Region => ("region", &["pid", "process", "path", "size", "resident"]),
        By::Tag => ("tag", &["path", "size", "resident"]),
        By::Pid => ("pid", &["process"]),
    };
    [&[key, "misses", "method", "loaded", "loaded_method", "evicted"], details].concat()
}

fn sums<'a>(key: Cell<'a>, totals: &Totals) -> Vec<Cell<'a>> {
    vec![
        key,
        number(Some(totals.misses)),
        Cell::Text(totals.method.as_str()),
        number(totals.loaded.sum),
        text(totals.loaded.method().map(|method| method.as_str())),
        number(totals.evicted),
    ]
}

fn group_line<'a>(by: By, key: &'a Key, group: &'a Group) -> Vec<Cell<'a>> {
    let (name, pid) = (text(Some(&key.name)), number(key.pid));
    let process = text(group.process.as_deref());
    let mapped = number(group.level().map(|level| level.mapped));
    let resident = number(group.level().map(|level| level.resident));
    let (key, details) = match by {
        By::Region => (number(key.region), vec![pid, process, name, mapped, resident]),
        By::Tag => (name, vec![text(group.parts.path()), mapped, resident]),
        By::Pid => (pid, vec![process]),
        By::File | By::Time => (name, vec![mapped, resident]),
    };
    let mut line = sums(key, &group.totals);
    line.extend(details);
    line
}

fn for_each_line(
    summary: &Summary,
    mut write: impl FnMut(&[Cell]) -> io::Result<()>,
) -> io::Result<()> {
    let mut write = |mut line: Vec<Cell>, totals: &Totals, stalls: &Stalls| {
        line.resize_with(fixed_header(summary.by).len(), || Cell::Empty);
        line.extend(optional(summary, totals, stalls).into_iter().map(|(_, cell)| cell));
        write(&line)
    };
    if summary.by == By::Time {
        return summary.intervals.iter().try_for_each(|(&time, totals)| {
            let mut line = sums(Cell::Number(seconds(time, summary.decimals)), totals);
            line.push(number(totals.read_bytes));
            write(line, totals, &Stalls::default())
        });
    }
    for (key, group) in summary.groups.ranked() {
        write(group_line(summary.by, key, group), &group.totals, &group.stalls)?;
    }
    let Group { totals, stalls, .. } = &summary.unplaced;
    write(sums(Cell::Text(UNPLACED), totals), totals, stalls)
}

/// Writes a header and one line per key. The lines add up to the logs' total.
pub fn write_csv(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(header(summary)).map_err(csv_error)?;
    for_each_line(summary, |line| {
        let written = line.iter().try_for_each(|cell| match cell {
            Cell::Empty => csv.write_field(""),
            Cell::Number(digits) => csv.write_field(digits),
            Cell::Text(text) => csv.write_field(&*guard((*text).into())),
        });
        written.and_then(|()| csv.write_record(None::<&str>)).map_err(csv_error)
    })?;
    csv.flush()
}

/// Writes one object: the totals, the audit, the warnings, and the CSV's lines as `rows`.
pub fn write_json(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let header = header(summary);
    let (audit, total) = (summary.audit(), &summary.total);
    let logs: Vec<Value> = summary.logs.iter().map(|log| log.json()).collect();
    let counters = json!({
        "verdict": audit.verdict.as_str(),
        "misses": audit.counts.logged,
        "counter_misses": audit.counts.counter,
        "task_misses": audit.counts.task,
        "lost": summary.logs.iter().map(|log| log.lost).fold(0, u64::saturating_add),
    });
    let total = json!({
        "misses": total.misses,
        "method": total.method.as_str(),
        "unplaced": summary.unplaced.totals.misses,
        "misses_before": summary.misses_before(),
        "loaded": total.loaded.sum,
        "loaded_method": total.loaded.method().map(|method| method.as_str()),
        "evicted": total.evicted,
        "read_bytes": total.read_bytes,
        "repeat_misses": total.repeat_misses,
        "fault_us": total.fault_us,
        "stall_us": total.stall_us,
    });
    writeln!(out, "{{\n  \"key\": \"{}\",\n  \"logs\": {},", header[0], json!(logs))?;
    writeln!(out, "  \"total\": {total},\n  \"counters\": {counters},")?;
    if let Some(traced) = &summary.traced {
        writeln!(out, "  \"trace\": {},", traced.json())?;
    }
    let findings: Value = summary.findings().iter().map(Finding::json).collect();
    writeln!(out, "  \"findings\": {findings},")?;
    write!(out, "  \"warnings\": {},\n  \"rows\": [", json!(summary.warnings()))?;
    // Streamed, since a long recording has more lines than are worth holding twice.
    let mut separator = "";
    for_each_line(summary, |line| {
        write!(out, "{}\n    ", std::mem::replace(&mut separator, ","))?;
        for (place, (name, cell)) in header.iter().zip(line).enumerate() {
            write!(out, "{}\"{name}\":", if place == 0 { '{' } else { ',' })?;
            match cell {
                Cell::Empty => write!(out, "null")?,
                Cell::Number(digits) => write!(out, "{digits}")?,
                Cell::Text(text) => serde_json::to_writer(&mut *out, text)?,
            }
        }
        write!(out, "}}")
    })?;
    writeln!(out, "\n  ]\n}}")
}
