//! The findings and the memory curve, which speak of a whole recording.

use std::path::Path;

use serde_json::{Value, json};

use crate::analysis::{Analysis, MemoryEstimate};
use crate::cli::text::printable;
use crate::cli::{findings, memory};

const MAX_CURVES: usize = 20;

pub fn findings(analysis: &Analysis, trace: Option<&Path>) -> Value {
    let cards = findings::find(analysis, trace).into_iter().map(|finding| {
        let [title, text, command] =
            [finding.sentence, finding.evidence, finding.next].map(|text| printable(&text));
        json!({"title": title, "text": text, "command": command})
    });
    cards.collect()
}

/// A `Memory` of `assets/data.js`, or null for a recording without `--memory`.
pub fn memory_curves(analysis: &Analysis) -> Value {
    let Ok(curves) = analysis.memory() else {
        let unknown = |headline| json!({"headline": headline, "curves": [], "doubts": []});
        return memory::headline(analysis).map_or(Value::Null, unknown);
    };
    let headline = memory::summary(&curves.overall);
    let sizes = memory::drawn_sizes(&curves.overall.curve);
    let curve = |name: &str, estimate: &MemoryEstimate| {
        let steps = sizes.iter().map(|bytes| {
            let point = estimate.curve.at(*bytes);
            let left = [point.low, point.high].map(|misses| misses / estimate.curve.recorded());
            json!({"cells": memory::step_cells(estimate, point), "left": left})
        });
        let titles = memory::step_titles(estimate);
        json!({"name": printable(name), "titles": titles, "steps": Value::from_iter(steps)})
    };
    let files = curves.files.iter().take(MAX_CURVES).map(|(name, file)| curve(name, file));
    let all = [curve("All misses", &curves.overall)].into_iter().chain(files);
    let doubts = memory::doubts(analysis, &curves);
    json!({"headline": headline, "curves": Value::from_iter(all), "doubts": doubts})
}
