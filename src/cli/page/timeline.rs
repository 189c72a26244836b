//! Each file's and tag's misses and residency over time, in buckets that widen as the logs go on.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::track::{Track, TrackCell, Tracks, add_to};
use crate::analysis::{FoldedRow, MappedParts, MappedRegions, RegionPart};
use crate::log::{Kind, Method};

const MAX_BUCKETS: u64 = 4096;
/// Buckets also widen when all tracks together have so many cells, but not to fewer than
/// `MIN_BUCKETS`.
const MAX_CELLS: usize = 1 << 20;
const MIN_BUCKETS: u64 = 256;

#[derive(Default)]
pub struct Timeline {
    /// Where bucket 0 starts, and a bucket's length, which is zero before the first row.
    origin: Duration,
    step: Duration,
    pub first: i64,
    last: i64,
    /// Of all logs.
    longest_interval: Duration,
    /// The time of the latest row, and its bucket.
    now: Option<Duration>,
    bucket: i64,
    cells: usize,
    pub files: Tracks,
    pub tags: Tracks,
    /// Each tag's parts, the regions that they are in, and the tags with a row in the current bucket.
    parts: FxHashMap<Box<str>, MappedParts>,
    mapped: MappedRegions,
    changed_tags: FxHashSet<Box<str>>,
    total: Track,
    unplaced: Track,
    /// In place of misses, it counts the nanoseconds that have rows.
    recorded: Track,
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
        let misses = row.misses.unwrap_or(0);
        let counted = TrackCell { bucket: self.bucket, misses, ..TrackCell::default() };
        self.total.add(counted);
        if row.kind == Kind::Check {
            self.unplaced.add(counted);
            return;
        }
        let (resident, mapped) = row.file_resident.zip(row.file_mapped).unwrap_or_default();
        let cell = TrackCell { resident, mapped, ends: row.ended, ..counted };
        self.cells += add_to(&mut self.files, row.path.as_deref().unwrap_or_default(), cell);
        let part = RegionPart::with_path(row, own_path);
        let Some(tag) = row.tag.as_deref() else { return self.mapped.notice_end(&part) };
        self.cells += add_to(&mut self.tags, tag, counted);
        match self.parts.get_mut(tag) {
            Some(parts) => parts.add(&part, &mut self.mapped),
            None => self.parts.entry(tag.into()).or_default().add(&part, &mut self.mapped),
        }
        if !self.changed_tags.contains(tag) {
            self.changed_tags.insert(tag.into());
        }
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
            let limit = if self.cells > MAX_CELLS { MIN_BUCKETS * 2 } else { MAX_BUCKETS };
            if span <= limit.into() && self.step >= interval {
                break bucket as i64;
            }
            self.widen();
        };
        if bucket != self.bucket {
            self.sample_tags();
        }
        (self.first, self.last) = (self.first.min(bucket), self.last.max(bucket));
        self.bucket = bucket;
        let nanos = interval.as_nanos().try_into().unwrap_or(u64::MAX);
        self.recorded.add(TrackCell { bucket, misses: nanos, ..TrackCell::default() });
    }

    fn sample_tags(&mut self) {
        for tag in self.changed_tags.drain() {
            // A curve has no way to say that it is a lower bound.
            let level = self.parts[&tag].level(&self.mapped);
            let Some(level) = level.filter(|level| level.method == Method::Exact) else { continue };
            let (resident, mapped) = (level.resident, level.mapped);
            let cell = TrackCell { bucket: self.bucket, resident, mapped, ..TrackCell::default() };
            self.cells += add_to(&mut self.tags, &tag, cell);
        }
        self.mapped.forget_ended();
    }

    /// What was mapped in one recording says nothing about the next.
    fn end_recording(&mut self) {
        self.sample_tags();
        (self.parts, self.mapped) = Default::default();
    }

    fn widen(&mut self) {
        self.step = self.step.saturating_mul(2);
        [self.first, self.last, self.bucket] = [self.first, self.last, self.bucket].map(|b| b >> 1);
        let whole = [&mut self.total, &mut self.unplaced, &mut self.recorded];
        let tracks = self.files.values_mut().chain(self.tags.values_mut()).chain(whole);
        self.cells = tracks.map(Track::widen).sum();
    }

    /// Call it after the last row.
    pub fn finish(&mut self) {
        self.end_recording();
        // No row says that a tag was dropped, so it is not known to outlast its last one.
        let last_cells = self.tags.values_mut().filter_map(|track| track.cells.last_mut());
        for cell in last_cells {
            cell.ends = true;
        }
    }

    /// Of the first bucket.
    pub fn start(&self) -> Duration {
        self.origin.saturating_sub(self.step.saturating_mul(-self.first as u32))
    }

    pub fn length(&self) -> Duration {
        self.step.saturating_mul(self.buckets() as u32)
    }

    fn buckets(&self) -> usize {
        (self.last - self.first + 1) as usize
    }

    fn dense(&self, track: &Track) -> Vec<u64> {
        let mut all = vec![0; self.buckets()];
        for cell in &track.cells {
            all[(cell.bucket - self.first) as usize] = cell.misses;
        }
        all
    }

    pub fn json(&self, mark: &str) -> Value {
        let seconds = |nanos| Duration::from_nanos(nanos).min(self.step).as_secs_f64();
        json!({
            "step": self.step.as_secs_f64(),
            "isMerged": self.step > self.longest_interval,
            "mark": mark,
            "recorded": self.dense(&self.recorded).into_iter().map(seconds).collect::<Value>(),
            "misses": self.dense(&self.total),
            "unplaced": self.dense(&self.unplaced),
        })
    }
}
