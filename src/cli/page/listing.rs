//! The page's files and tags: their cells in the table, and their curves while there is room.

use serde_json::{Value, json};

use super::timeline::Timeline;
use super::track::{Track, Tracks};
use crate::analysis::{Analysis, Group, Groups, Ranking};
use crate::cli::logs::columns::{Columns, size};
use crate::cli::logs::layout::UNPLACED;
use crate::cli::text::{count, printable};

/// The rest share one line.
const MAX_LINES: usize = 2000;
/// Of all the curves of a listing.
const MAX_POINTS: usize = 60_000;
const SPARK_BARS: usize = 32;

/// The files, and the tags if there are any.
pub fn all(analysis: &Analysis, timeline: &Timeline, columns: &mut Columns) -> Vec<Value> {
    let mut lister = ListingWriter { analysis, timeline, columns };
    let mut all = vec![lister.listing("file", &analysis.groups, &timeline.files)];
    if analysis.tags.has_names() {
        all.push(lister.listing("tag", &analysis.tags, &timeline.tags));
    }
    all
}

struct ListingWriter<'a, 'b> {
    analysis: &'a Analysis,
    timeline: &'a Timeline,
    columns: &'a mut Columns<'b>,
}

impl ListingWriter<'_, '_> {
    fn listing(&mut self, noun: &str, groups: &Groups, tracks: &Tracks) -> Value {
        let ranked = groups.ranked(Ranking::Cost);
        let (listed, rest) = ranked.split_at(ranked.len().min(MAX_LINES));
        let mut points = 0;
        let lines = listed.iter().map(|(key, group)| {
            let track = tracks.get(key.name.as_str());
            points += track.map_or(0, Track::size);
            self.line(&key.name, group, if points <= MAX_POINTS { track } else { None })
        });
        let lines: Value = lines.collect();

        let mut footer = Vec::new();
        if !rest.is_empty() {
            let folded = Group::merged(rest.iter().map(|&(_, group)| group));
            footer.push(self.line(&format!("({} more)", count(rest.len() as u64)), &folded, None));
        }
        footer.push(self.line(UNPLACED, &self.analysis.unplaced, None));
        let titles = [&self.columns.titles(true)[..], &["mapped", "resident"]].concat();
        let is_time = |title: &&str| ["time lost", "populating", "stalled"].contains(title);
        let by_time = titles.iter().position(is_time).filter(|_| self.analysis.total.is_timed());
        json!({
            "noun": noun,
            "sortedBy": by_time.unwrap_or(0),
            "titles": titles,
            "lines": lines,
            "footer": footer,
            "count": ranked.len(),
        })
    }

    fn line(&mut self, name: &str, group: &Group, track: Option<&Track>) -> Value {
        let level = group.level();
        let mut cells = self.columns.cells(&group.sums, Some(&group.stalls));
        cells.extend([size(level.map(|level| level.mapped)), self.columns.resident(level)]);
        let titles = self.columns.titles(true).into_iter();
        let mut keys: Vec<_> = titles.map(|title| json!(sort_key(title, group))).collect();
        keys.push(json!(level.map(|level| level.mapped)));
        keys.push(json!(level.map(|level| level.resident as f64 / level.mapped as f64)));
        let (misses, levels) =
            track.map_or((Value::Null, json!([])), |track| track.json(self.timeline.first));
        json!({
            "name": printable(name),
            "mark": self.columns.mark(group.sums.method, String::new()),
            "cells": cells,
            "keys": keys,
            "spark": self.spark(group),
            "misses": misses,
            "levels": levels,
        })
    }

    /// Only zero has no height, so a single miss still shows.
    fn spark(&self, group: &Group) -> Vec<u8> {
        if group.sums.misses == 0 {
            return Vec::new();
        }
        let axis = self.analysis.axis;
        let rates = axis.map(|axis| group.series.rates(&axis, SPARK_BARS)).unwrap_or_default();
        let peak = rates.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        rates.iter().map(|rate| (rate / peak * 20.0).ceil() as u8 * 5).collect()
    }
}

/// The number behind the cell of [`Columns`] that has this title.
fn sort_key(title: &str, Group { sums, stalls, .. }: &Group) -> Option<u64> {
    match title {
        "misses" => Some(sums.misses),
        "repeats" => sums.repeat_misses,
        "time lost" => sums.lost_us(),
        "populating" => sums.populate_us(),
        "stalled" => sums.stall_us(),
        "p50" => stalls.percentiles(sums)[0],
        "p99" => stalls.percentiles(sums)[1],
        "max" => stalls.percentiles(sums)[2],
        "minor" => sums.minor_faults,
        "loaded" => sums.loaded.sum,
        "evicted" => sums.evicted,
        "touched" => sums.touches.touched,
        "written" => sums.touches.written.sum,
        "never touched" => sums.touches.unused().sum,
        _ => {
            debug_assert!(false, "the column {title} cannot be sorted");
            None
        }
    }
}
