//! The track of each file, tag and cgroup of a log, in buckets that widen as the log goes on.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::track::{Track, TrackCell, Tracks, named};
use crate::analysis::{By, FoldedRow, Level, MappedParts, MappedRegions, RegionPart};
use crate::log::{Kind, Row};

/// A day and a half of seconds.
const MAX_BUCKETS: i128 = 1 << 17;
/// While all tracks together have more cells than this, there are at most `CROWDED_BUCKETS`.
const MAX_CELLS: usize = 1 << 19;
const CROWDED_BUCKETS: i128 = 128;

#[derive(Default)]
pub struct Timeline {
    /// Where bucket 0 starts, and a bucket's length, which is zero before the first row.
    origin: Duration,
    pub step: Duration,
    pub first: i64,
    last: i64,
    /// Of all logs.
    longest_interval: Duration,
    /// The time of the latest row, and its bucket.
    now: Option<Duration>,
    bucket: i64,
    /// How much of each bucket has rows.
    recorded: BTreeMap<i64, Duration>,
    cells: usize,
    files: Tracks,
    /// What has no tag, or no cgroup, is under the empty name.
    tags: Tracks,
    cgroups: Tracks,
    pub unplaced: Track,
    mapped: MappedNow,
}

/// What is mapped at the latest row of a recording.
#[derive(Default)]
struct MappedNow {
    of_files: FxHashMap<Box<str>, MappedRegions>,
    /// Each tag's parts, the regions that they are in, and the tags with a row in the current bucket.
    parts: FxHashMap<Box<str>, MappedParts>,
    regions: MappedRegions,
    changed_tags: FxHashMap<Box<str>, ()>,
}

impl Timeline {
    pub fn add(&mut self, FoldedRow { row, own_path, notes }: FoldedRow) {
        if row.kind == Kind::Note {
            if notes.has_ended() {
                self.end_recording();
            }
            return;
        }
        if self.now != Some(row.time) {
            // Only the next log can go back in time.
            if self.now > Some(row.time) {
                self.end_recording();
            }
            self.enter(row.time, notes.interval_or_default());
        }
        let cell = TrackCell::of_row(self.bucket, row);
        if row.kind == Kind::Check {
            self.unplaced.add(cell);
            return;
        }
        let [path, tag, cgroup] =
            [&row.path, &row.tag, &row.cgroup].map(|name| name.as_deref().unwrap_or_default());
        let sampled = cell.with_level(Level::of_file(row), self.mapped.ends_file(path, row));
        self.cells += named(&mut self.files, path).add(sampled);
        self.cells += named(&mut self.tags, tag).add(cell);
        self.cells += named(&mut self.cgroups, cgroup).add(cell);
        self.mapped.add_part(row, own_path);
    }

    fn enter(&mut self, time: Duration, interval: Duration) {
        self.longest_interval = self.longest_interval.max(interval);
        if self.now.replace(time).is_none() {
            (self.origin, self.step) = (time, interval);
        }
        let since = time.as_nanos() as i128 - self.origin.as_nanos() as i128;
        let bucket = loop {
            let bucket = since.div_euclid(self.step.as_nanos() as i128);
            let span = bucket.max(self.last.into()) - bucket.min(self.first.into()) + 1;
            let limit = if self.cells > MAX_CELLS { CROWDED_BUCKETS } else { MAX_BUCKETS };
            if span <= limit && self.step >= interval {
                break bucket as i64;
            }
            self.widen();
        };
        if bucket != self.bucket {
            self.sample_tags();
        }
        (self.first, self.last) = (self.first.min(bucket), self.last.max(bucket));
        self.bucket = bucket;
        self.record(bucket, interval);
    }

    fn record(&mut self, bucket: i64, time: Duration) {
        let recorded = self.recorded.entry(bucket).or_default();
        *recorded = recorded.saturating_add(time).min(self.step);
    }

    fn sample_tags(&mut self) {
        let MappedNow { parts, regions, changed_tags, .. } = &mut self.mapped;
        for (tag, ()) in changed_tags.drain() {
            let cell = TrackCell::empty(self.bucket).with_level(parts[&tag].level(regions), false);
            self.cells += named(&mut self.tags, &tag).add(cell);
        }
        regions.forget_ended();
    }

    /// What was mapped in one recording says nothing about the next.
    fn end_recording(&mut self) {
        self.sample_tags();
        self.mapped = MappedNow::default();
    }

    /// Makes one bucket of every two.
    pub fn widen(&mut self) {
        self.step = self.step.saturating_mul(2);
        [self.first, self.last, self.bucket] = [self.first, self.last, self.bucket].map(|b| b >> 1);
        for (bucket, time) in std::mem::take(&mut self.recorded) {
            self.record(bucket >> 1, time);
        }
        self.unplaced.widen(2);
        let all = [&mut self.files, &mut self.tags, &mut self.cgroups];
        self.cells = all.into_iter().flat_map(Tracks::values_mut).map(|track| track.widen(2)).sum();
    }

    /// Call it after the last row.
    pub fn finish(&mut self) {
        self.end_recording();
        // No row says that a tag was dropped, so it is not known to outlast its last one.
        for track in self.tags.values_mut() {
            track.end_residency();
        }
    }

    pub fn tracks(&self, by: By) -> &Tracks {
        match by {
            By::Tag => &self.tags,
            By::Cgroup => &self.cgroups,
            _ => &self.files,
        }
    }

    /// Of the first bucket.
    pub fn start(&self) -> Duration {
        self.origin.saturating_sub(self.step.saturating_mul(-self.first as u32))
    }

    pub fn length(&self) -> Duration {
        self.step.saturating_mul(self.buckets() as u32)
    }

    pub fn buckets(&self) -> usize {
        (self.last - self.first + 1) as usize
    }

    /// Whether a bucket has several intervals.
    pub fn is_merged(&self) -> bool {
        self.step > self.longest_interval
    }

    /// How much of each bucket has rows, from the first on.
    pub fn recorded(&self) -> impl Iterator<Item = Duration> {
        (self.first..=self.last)
            .map(|bucket| self.recorded.get(&bucket).copied().unwrap_or_default())
    }
}

impl MappedNow {
    /// Whether the row is the last of the file's last region.
    fn ends_file(&mut self, path: &str, row: &Row) -> bool {
        let regions = named(&mut self.of_files, path);
        regions.add(&RegionPart::of_row(row));
        regions.forget_ended();
        row.ended && regions.is_empty()
    }

    fn add_part(&mut self, row: &Row, own_path: &str) {
        let part = RegionPart::with_path(row, own_path);
        let Some(tag) = row.tag.as_deref() else { return self.regions.notice_end(&part) };
        named(&mut self.parts, tag).add(&part, &mut self.regions);
        named(&mut self.changed_tags, tag);
    }
}
