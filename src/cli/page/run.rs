//! One recording on a page: its sums, its timeline, and what the page says of it as a whole.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::timeline::Timeline;
use crate::analysis::{Analysis, By, Sums};
use crate::cli::logs::columns::{populating_method, sign};
use crate::cli::logs::layout::command_or_name;
use crate::cli::logs::{self, ReadOptions, remarks};
use crate::cli::text::{counted, duration, printable};
use crate::log::Method;

pub struct PageRun {
    /// By file.
    pub analysis: Analysis,
    pub(super) timeline: Timeline,
}

impl PageRun {
    /// Reads logs as one. `options.by` is ignored.
    pub fn read(paths: &[impl AsRef<Path>], options: &ReadOptions) -> anyhow::Result<Self> {
        let mut timeline = Timeline::default();
        let options = ReadOptions { by: By::File, ..options.clone() };
        let analysis = logs::read_watching(paths, &options, |row| timeline.add(row))?;
        timeline.finish();
        Ok(Self { analysis, timeline })
    }

    /// A `Run` of `assets/data.js`.
    pub(super) fn json(&self, side: &str) -> Value {
        let Self { analysis, timeline } = self;
        let (title, about) = heading(analysis);
        let audit = analysis.audit();
        let recorded = timeline.recorded().map(|time| time.div_duration_f64(timeline.step));
        json!({
            "side": side,
            "title": printable(&title),
            "about": Value::from_iter(about.iter().map(|text| printable(text))),
            "start": analysis.span.map(|_| timeline.start().as_secs_f64()),
            "length": timeline.length().as_secs_f64(),
            "step": timeline.step.as_secs_f64(),
            "isMerged": timeline.is_merged(),
            "recorded": Value::from_iter(recorded),
            "marks": marks(&analysis.total),
            "verdict": audit.verdict.as_str(),
            "audit": remarks::audit_sentence(&audit),
            "notes": remarks::notes(analysis),
        })
    }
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

/// What stands before each figure that was measured. It holds for any stretch of time.
pub(super) fn marks(sums: &Sums) -> Map<String, Value> {
    let has_untimed_misses = sums.stall.is_none() && sums.misses > 0;
    let of_lost = if has_untimed_misses { Method::LowerBound } else { populating_method(sums) };
    let methods = [
        ("misses", Some(sums.method)),
        ("repeats", sums.repeat_misses.map(|_| Method::Exact)),
        ("minor", sums.minor_faults.map(|_| Method::Exact)),
        ("faults", sums.minor_faults.map(|_| sums.method)),
        ("time lost", sums.lost_us().map(|_| of_lost)),
        ("stalled", sums.stall.map(|_| sums.method)),
        ("populating", sums.populate.map(|_| populating_method(sums))),
        ("loaded", sums.loaded.method()),
        ("evicted", sums.evicted().method()),
        ("read", sums.read_bytes.map(|_| Method::Exact)),
    ];
    let mark = |(title, method): (&str, Option<Method>)| Some((title.into(), sign(method?).into()));
    methods.into_iter().filter_map(mark).collect()
}
