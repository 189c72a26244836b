//! One recording, or two side by side, as a web page. `assets/data.js` describes the data in it.
//!
//! The page adds up the range that its reader selects. So it gets tracks, and hardly any sums.

mod advice;
mod destination;
mod document;
mod flame;
mod heat;
mod listing;
mod names;
mod run;
mod timeline;
mod traced;
mod track;

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

pub use self::destination::PageDestination;
pub use self::run::PageRun;
use self::traced::TracedPage;
use crate::analysis::Sums;
use crate::cli::logs::columns::Columns;
use crate::cli::logs::remarks;
use crate::cli::text::printable;

/// Of many logs' warnings, so many are shown.
const MAX_WARNINGS: usize = 200;

/// Intervals are merged until the listings take no more than this, or few buckets are left.
const MAX_LISTING_BYTES: usize = 9_000_000;
const FEW_BUCKETS: usize = 16;

/// All that a page shows.
pub struct HtmlPage {
    data: Value,
}

impl HtmlPage {
    /// `trace` was recorded with the run's logs.
    pub fn of_run(run: PageRun, mut trace: Option<&Path>) -> anyhow::Result<Self> {
        let mut runs = [run];
        let mut data = common_data(&mut runs, &[""]);
        let PageRun { analysis, .. } = &runs[0];
        let mut warnings = remarks::warnings(analysis);
        if let Some(path) = trace {
            let mut traced = TracedPage::read(path, &runs[0])?;
            data["listings"] = listing::all(&runs, &analysis.total, traced.fine.as_ref());
            data["trace"] = traced.json;
            traced.warnings.retain(|warning| !warnings.contains(warning));
            warnings.extend(traced.warnings);
            trace = trace.filter(|_| traced.is_of_the_run);
        }
        data["findings"] = advice::findings(analysis, trace);
        data["memory"] = advice::memory_curves(analysis);
        data["warnings"] = shown_warnings(warnings, &runs);
        Ok(Self { data })
    }

    /// `gate` has a gate's sentence, and whether it passed.
    pub fn of_change(
        mut runs: [PageRun; 2],
        warnings: Vec<String>,
        gate: Option<(String, bool)>,
    ) -> Self {
        let mut data = common_data(&mut runs, &["before", "after"]);
        data["warnings"] = shown_warnings(warnings, &runs);
        if let Some((sentence, has_passed)) = gate {
            data["gate"] = json!({"sentence": printable(&sentence), "hasPassed": has_passed});
        }
        Self { data }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        document::write(out, &self.data)
    }
}

/// Merges the runs' intervals as far as the page's size needs.
fn common_data(runs: &mut [PageRun], sides: &[&str]) -> Value {
    let mut all = Sums::default();
    for run in &*runs {
        all.merge(&run.analysis.total);
    }
    let listings = loop {
        let listings = listing::all(runs, &all, None);
        let timelines = runs.iter_mut().map(|run| &mut run.timeline);
        match timelines.filter(|one| one.buckets() > FEW_BUCKETS).min_by_key(|one| one.step) {
            Some(finest) if listings.to_string().len() > MAX_LISTING_BYTES => finest.widen(),
            _ => break listings,
        }
    };

    let titles = Columns::new(&all).titles(true);
    let time = ["time lost", "stalled", "populating"].into_iter().find(|one| titles.contains(one));
    let loaded = all.loaded.sum.map(|_| "loaded");
    let measures = [time, loaded, Some("misses"), all.minor_faults.map(|_| "faults")];
    let is_timed = runs.iter().all(|run| run.analysis.total.is_timed());
    let has_only_bytes = all.misses == 0 && all.loaded.sum > Some(0);
    let measure = time.filter(|_| is_timed).or(loaded.filter(|_| has_only_bytes));
    json!({
        "runs": Value::from_iter(runs.iter().zip(sides).map(|(run, side)| run.json(side))),
        "titles": titles,
        "measures": Value::from_iter(measures.into_iter().flatten()),
        "measure": measure.unwrap_or("misses"),
        "listings": listings,
    })
}

/// What the logs and the trace lack comes before what their recorder had to say.
fn shown_warnings(mut warnings: Vec<String>, runs: &[PageRun]) -> Value {
    let logs = runs.iter().flat_map(|run| &run.analysis.logs);
    let noted = Vec::from_iter(logs.flat_map(|log| &log.warnings).take(MAX_WARNINGS));
    warnings.sort_by_cached_key(|warning| noted.iter().any(|note| warning.ends_with(*note)));
    if let Some(more @ 1..) = warnings.len().checked_sub(MAX_WARNINGS) {
        warnings.truncate(MAX_WARNINGS);
        warnings.push(format!("{more} more; see --format json"));
    }
    warnings.iter().map(|warning| printable(warning)).collect()
}
