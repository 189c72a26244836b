//! A report as one web page. `assets/data.js` describes the data in it.

mod document;
mod flame;
mod heat;
mod listing;
mod timeline;
mod track;

use std::io::{self, Write};
use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};

use self::timeline::Timeline;
use crate::analysis::{Analysis, By};
use crate::cli::export::{Profile, Trace, Weight};
use crate::cli::findings;
use crate::cli::logs::columns::{Columns, shows_populating};
use crate::cli::logs::layout::command_or_name;
use crate::cli::logs::{self, ReadOptions, remarks};
use crate::cli::text::{bytes, count, counted, duration, micros, printable};
use crate::log::Method;

/// Of many logs' warnings, so many are shown.
const MAX_WARNINGS: usize = 200;

/// All that a page shows.
pub struct HtmlPage {
    data: Value,
}

impl HtmlPage {
    /// Reads logs, and the trace that was recorded with them. `options.by` is ignored.
    pub fn read(
        paths: &[impl AsRef<Path>],
        options: &ReadOptions,
        trace: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let mut timeline = Timeline::default();
        let options = ReadOptions { by: By::File, ..options.clone() };
        let analysis = logs::read_watching(paths, &options, |row| timeline.add(row))?;
        timeline.finish();

        let mut warnings = remarks::warnings(&analysis);
        let trace = trace.map(|path| traced(path, &analysis, &timeline, &mut warnings));
        if let Some(more @ 1..) = warnings.len().checked_sub(MAX_WARNINGS) {
            warnings.truncate(MAX_WARNINGS);
            warnings.push(format!("{more} more; see --format json"));
        }
        let mut columns = Columns::new(&analysis.total);
        let listings = listing::all(&analysis, &timeline, &mut columns);
        let (title, about) = heading(&analysis);
        let data = json!({
            "title": printable(&title),
            "about": shown(about),
            "start": analysis.span.map(|_| timeline.start().as_secs_f64()),
            "length": timeline.length().as_secs_f64(),
            "totals": totals(&analysis, &mut columns),
            "findings": finding_cards(&analysis),
            "warnings": shown(warnings),
            "audit": audit(&analysis),
            "legend": columns.legend(),
            "timeline": timeline.json(&columns.mark(analysis.total.method, String::new())),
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

fn heading(analysis: &Analysis) -> (String, Vec<String>) {
    let mut about: Vec<_> = analysis.span.iter().map(|&(from, to)| duration(to - from)).collect();
    let [log] = &analysis.logs[..] else {
        return (counted(analysis.logs.len() as u64, "log", "logs"), about);
    };
    about.extend(log.notes.interval.map(|interval| format!("intervals of {}", duration(interval))));
    about.extend(log.notes.outcome.clone());
    (command_or_name(log), about)
}

fn totals(analysis: &Analysis, columns: &mut Columns) -> Vec<(&'static str, String)> {
    let total = &analysis.total;
    let populating = total.populate_us().filter(|_| shows_populating(total));
    let lost = total.lost_us().filter(|_| total.stall.is_some() && populating.is_some());
    let [lost, stalled, populating] = [lost, total.stall_us(), populating]
        .map(|time| Some(columns.mark(total.method, micros(time?))));
    let repeats = total.repeat_misses.filter(|&repeats| repeats > 0);
    let all = [
        ("Misses", Some(columns.mark(total.method, count(total.misses)))),
        ("Repeat misses", repeats.map(|sum| columns.mark(Method::LowerBound, count(sum)))),
        ("Time lost", lost),
        ("Time stalled", stalled),
        ("Time populating", populating),
        ("Loaded", total.loaded.sum.map(|_| columns.amount(total.loaded))),
        ("Evicted", (total.evicted > Some(0)).then(|| columns.amount(total.evicted()))),
        ("Read from storage", total.read_bytes.map(bytes)),
    ];
    all.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

fn finding_cards(analysis: &Analysis) -> Value {
    let cards = findings::find(analysis, None).into_iter().map(|finding| {
        let [title, text, command] =
            [finding.sentence, finding.evidence, finding.next].map(|text| printable(&text));
        json!({"title": title, "text": text, "command": command})
    });
    cards.collect()
}

fn audit(analysis: &Analysis) -> Value {
    let (audit, notes) = (analysis.audit(), remarks::notes(analysis));
    let sentence = remarks::audit_sentence(&audit);
    json!({"verdict": audit.verdict.as_str(), "sentence": sentence, "notes": notes})
}

/// The heat maps and the flame graphs. What the trace lacks is added to `warnings`.
fn traced(
    path: &Path,
    analysis: &Analysis,
    timeline: &Timeline,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Value> {
    let mut trace = Trace::open(path)?;
    ensure!(path.is_file(), "--html reads the trace more than once; save {path:?} as a file");
    let header = trace.header().clone();
    let extents = heat::extents(&mut trace)?;
    let mut lacks = trace.warnings();
    lacks.extend(remarks::doubt_of_trace(analysis, &header));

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
