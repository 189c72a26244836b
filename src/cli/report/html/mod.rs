//! A report as one web page. `docs/commands.md` describes it, and `page/data.js` the data in it.

mod document;
mod flame;
mod heat;
mod listing;
mod timeline;
mod track;

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};

use self::timeline::Timeline;
use super::columns::Columns;
use super::{By, Options, Summary};
use crate::cli::export::{Profile, Trace, Weight};
use crate::cli::text::{bytes, count, counted, duration, nanos, printable};
use crate::log::Method;

/// Of many logs' warnings, so many are shown.
const MAX_WARNINGS: usize = 200;

/// All that a page shows.
pub struct Page {
    data: Value,
}

impl Page {
    /// Reads logs, and the trace that was recorded with them. `options.by` is ignored.
    pub fn read(
        logs: &[impl AsRef<Path>],
        options: &Options,
        trace: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let mut timeline = Timeline::default();
        let options = Options { by: By::File, ..options.clone() };
        let summary = Summary::read_with(logs, &options, |row| timeline.add(row))?;
        timeline.finish();

        let mut warnings = summary.warnings();
        let trace = trace.map(|path| traced(path, &summary, &timeline, &mut warnings));
        if let Some(more @ 1..) = warnings.len().checked_sub(MAX_WARNINGS) {
            warnings.truncate(MAX_WARNINGS);
            warnings.push(format!("{more} more; see --format json"));
        }
        let mut columns = Columns::new(&summary.total);
        let listings = listing::all(&summary, &timeline, &mut columns);
        let (title, about) = heading(&summary);
        let data = json!({
            "title": printable(&title),
            "about": shown(about),
            "start": summary.span.map(|_| timeline.start().as_secs_f64()),
            "length": timeline.length().as_secs_f64(),
            "totals": totals(&summary, &mut columns),
            "findings": findings(&summary),
            "warnings": shown(warnings),
            "audit": audit(&summary),
            "legend": columns.legend(),
            "timeline": timeline.json(&columns.mark(summary.total.method, String::new())),
            "listings": listings,
            "trace": trace.transpose()?,
        });
        Ok(Self { data })
    }

    /// Writes the page.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        document::write(out, &self.data)
    }
}

fn shown(texts: impl IntoIterator<Item = String>) -> Vec<String> {
    texts.into_iter().map(|text| printable(&text)).collect()
}

fn heading(summary: &Summary) -> (String, Vec<String>) {
    let mut about: Vec<_> = summary.span.iter().map(|&(from, to)| duration(to - from)).collect();
    let [log] = &summary.logs[..] else {
        return (counted(summary.logs.len() as u64, "log", "logs"), about);
    };
    about.extend(log.interval.map(|interval| format!("intervals of {}", duration(interval))));
    about.extend(log.outcome.clone());
    (log.command.as_ref().unwrap_or(&log.name).clone(), about)
}

fn totals(summary: &Summary, columns: &mut Columns) -> Vec<(&'static str, String)> {
    let total = &summary.total;
    let stalled = total.stall_us.map(|micros| nanos(micros.saturating_mul(1000)));
    let repeats = total.repeat_misses.filter(|&repeats| repeats > 0);
    let all = [
        ("Misses", Some(columns.mark(total.method, count(total.misses)))),
        ("Repeat misses", repeats.map(|sum| columns.mark(Method::LowerBound, count(sum)))),
        ("Time stalled", stalled.map(|text| columns.mark(total.method, text))),
        ("Loaded", total.loaded.sum.map(|_| columns.amount(total.loaded))),
        ("Evicted", total.evicted.filter(|&sum| sum > 0).map(bytes)),
        ("Read from storage", total.read_bytes.map(bytes)),
    ];
    all.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

fn findings(summary: &Summary) -> Value {
    let cards = summary.findings().into_iter().map(|finding| {
        let [title, text, command] =
            [finding.sentence, finding.evidence, finding.next].map(|text| printable(&text));
        json!({"title": title, "text": text, "command": command})
    });
    cards.collect()
}

fn audit(summary: &Summary) -> Value {
    let (audit, remarks) = (summary.audit(), summary.remarks(0));
    let notes: Vec<_> = remarks.iter().filter(|text| text.starts_with("note: ")).collect();
    json!({"verdict": audit.verdict.as_str(), "sentence": audit.sentence(), "notes": notes})
}

/// The heat maps and the flame graphs. What the trace lacks is added to `warnings`.
fn traced(
    path: &Path,
    summary: &Summary,
    timeline: &Timeline,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Value> {
    let mut trace = Trace::open(path)?;
    ensure!(path.is_file(), "--html reads the trace more than once; save {path:?} as a file");
    let header = trace.header().clone();
    let extents = heat::extents(&mut trace)?;
    let mut lacks = trace.warnings();
    lacks.extend(summary.doubt_of_trace(Duration::from_nanos(header.began_ns)));

    let mut flames = Vec::new();
    for (weight, name, is_recorded) in [
        (Weight::Misses, "misses", true),
        (Weight::Stall, "stall", header.has_stalls),
        (Weight::Faults, "faults", header.has_minor_faults),
    ] {
        if is_recorded {
            let mut trace = Trace::open(path)?;
            let graph = flame::json(name, &Profile::read(&mut trace, weight)?.folded());
            // The others' counts of lost stacks would read as contradictions of the first's.
            if graph.is_some() && flames.is_empty() {
                lacks.extend(trace.warnings());
            }
            flames.extend(graph);
        }
    }
    lacks.extend(flames.is_empty().then(|| "the trace has no faults".into()));
    for lack in lacks {
        if !warnings.contains(&lack) {
            warnings.push(lack);
        }
    }
    Ok(json!({
        "mark": if trace.is_whole() { "" } else { "≥" },
        "hasMinorFaults": header.has_minor_faults,
        "files": extents.len(),
        "heat": heat::maps(&mut Trace::open(path)?, extents, timeline)?,
        "flames": flames,
    }))
}
