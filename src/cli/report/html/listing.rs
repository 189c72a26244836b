//! The page's files and tags: their cells in the table, and their curves while there is room.

use serde_json::{Value, json};

use super::timeline::Timeline;
use super::track::{Track, Tracks};
use crate::cli::report::Summary;
use crate::cli::report::columns::{Columns, NOT_MEASURED};
use crate::cli::report::group::{Group, Groups, UNPLACED};
use crate::cli::text::{bytes, count, printable, share};

/// The rest share one line.
const MAX_LINES: usize = 2000;
/// Of all the curves of a listing.
const MAX_POINTS: usize = 60_000;
const SPARK_BARS: usize = 32;

/// The files, and the tags if there are any.
pub fn all(summary: &Summary, timeline: &Timeline, columns: &mut Columns) -> Vec<Value> {
    let mut lister = Lister { summary, timeline, columns };
    let mut all = vec![lister.listing("file", &summary.groups, &timeline.files)];
    if summary.tags.has_names() {
        all.push(lister.listing("tag", &summary.tags, &timeline.tags));
    }
    all
}

struct Lister<'a, 'b> {
    summary: &'a Summary,
    timeline: &'a Timeline,
    columns: &'a mut Columns<'b>,
}

impl Lister<'_, '_> {
    fn listing(&mut self, noun: &str, groups: &Groups, tracks: &Tracks) -> Value {
        let ranked = groups.ranked();
        let (listed, rest) = ranked.split_at(ranked.len().min(MAX_LINES));
        let mut points = 0;
        let lines = listed.iter().map(|(key, group)| {
            let track = tracks.get(key.name.as_str());
            points += track.map_or(0, Track::size);
            self.line(&key.name, group, track.filter(|_| points <= MAX_POINTS))
        });
        let lines: Value = lines.collect();

        let mut footer = Vec::new();
        if !rest.is_empty() {
            let mut folded = Group::default();
            for (_, group) in rest {
                folded.totals.merge(&group.totals);
                folded.stalls.merge(&group.stalls);
            }
            footer.push(self.line(&format!("({} more)", count(rest.len() as u64)), &folded, None));
        }
        footer.push(self.line(UNPLACED, &self.summary.unplaced, None));
        let titles = [&self.columns.titles(true)[..], &["mapped", "resident"]].concat();
        json!({
            "noun": noun,
            "titles": titles,
            "lines": lines,
            "footer": footer,
            "count": ranked.len(),
        })
    }

    fn line(&mut self, name: &str, group: &Group, track: Option<&Track>) -> Value {
        let level = group.level();
        let mut cells = self.columns.cells(&group.totals, Some(&group.stalls));
        cells.extend(level.map_or([NOT_MEASURED; 2].map(String::from), |level| {
            [bytes(level.mapped), share(level.resident, level.mapped)]
        }));
        let titles = self.columns.titles(true).into_iter();
        let mut keys: Vec<_> = titles.map(|title| json!(sort_key(title, group))).collect();
        keys.push(json!(level.map(|level| level.mapped)));
        keys.push(json!(level.map(|level| level.resident as f64 / level.mapped as f64)));
        let (misses, levels) =
            track.map_or((Value::Null, json!([])), |track| track.json(self.timeline.first));
        json!({
            "name": printable(name),
            "mark": self.columns.mark(group.totals.method, String::new()),
            "cells": cells,
            "keys": keys,
            "spark": self.spark(group),
            "misses": misses,
            "levels": levels,
        })
    }

    /// Only zero has no height, so a single miss still shows.
    fn spark(&self, group: &Group) -> Vec<u8> {
        let axis = self.summary.axis.filter(|_| group.totals.misses > 0);
        let rates = axis.map(|axis| group.series.rates(&axis, SPARK_BARS)).unwrap_or_default();
        let peak = rates.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        rates.iter().map(|rate| (rate / peak * 20.0).ceil() as u8 * 5).collect()
    }
}

/// The number behind the cell of [`Columns`] that has this title.
fn sort_key(title: &str, Group { totals, stalls, .. }: &Group) -> Option<u64> {
    match title {
        "misses" => Some(totals.misses),
        "repeats" => totals.repeat_misses,
        "stalled" => totals.stall_us,
        "p50" => stalls.percentiles()[0],
        "p99" => stalls.percentiles()[1],
        "max" => stalls.percentiles()[2],
        "minor" => totals.minor_faults,
        "loaded" => totals.loaded.sum,
        "evicted" => totals.evicted,
        "touched" => totals.usage.touched,
        "written" => totals.usage.written.sum,
        "never touched" => totals.usage.unused().sum,
        _ => {
            debug_assert!(false, "the column {title} cannot be sorted");
            None
        }
    }
}
