//! The sums of all intervals so far, in a bounded number of series.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::log::format::escape;
use crate::types::{CountMethod, Extras, Interval, RegionKind, RegionRow, Text};

/// How many pairs of path and tag have series of their own. Half are kept for those that miss.
const MAX_LINES: usize = 500;

/// A pair that has not missed for this long gives way to one that does.
const IDLE_MILLIS: u64 = 3_600_000;

#[derive(Clone, Copy, Debug, Default)]
struct Line {
    misses: u64,
    repeat_misses: u64,
    stall_nanos: u64,
    loaded: u64,
    evicted: u64,
    /// Of the whole file for an untagged line, while it is mapped.
    resident: Option<u64>,
    mapped: Option<u64>,
    busy_at: u64,
    sampled_at: u64,
}

impl Line {
    fn count(&mut self, misses: u64, extras: &Extras) {
        self.misses += misses;
        self.repeat_misses += extras.get().map_or(0, |counts| counts.repeat_misses);
        self.stall_nanos += extras.get().map_or(0, |counts| counts.stall_time);
    }

    fn add(&mut self, row: &RegionRow, now: u64) {
        self.count(row.misses, &row.extras);
        self.loaded += row.loaded.get().unwrap_or(0);
        self.evicted += row.evicted.get().unwrap_or(0);
        if row.misses > 0 {
            self.busy_at = now;
        }
    }

    /// Of several regions with one name, the largest that is still mapped speaks.
    fn take_level(&mut self, row: &RegionRow, now: u64) {
        let (resident, mapped) = if row.tag.is_some() {
            (row.resident, row.size)
        } else {
            (row.file_resident, row.file_mapped)
        };
        let (resident, mapped) =
            if row.ended { (None, None) } else { (resident.get(), mapped.get()) };
        if (row.ended || resident.is_some()) && (self.sampled_at < now || mapped > self.mapped) {
            (self.resident, self.mapped, self.sampled_at) = (resident, mapped, now);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    lines: BTreeMap<(Text, Option<Text>), Line>,
    other: Line,
    unplaced: Line,
    misses: u64,
    read_bytes: u64,
    lost: u64,
    is_estimated: bool,
    has_stalls: bool,
}

impl Table {
    pub fn add(&mut self, interval: &Interval) {
        let now = interval.unix_millis;
        let mut has_pruned = false;
        for row in &interval.rows {
            self.misses += row.misses;
            let key = (row.path.clone(), row.tag.clone());
            let is_new = !self.lines.contains_key(&key);
            if is_new
                && row.misses > 0
                && self.lines.len() >= MAX_LINES
                && !std::mem::replace(&mut has_pruned, true)
            {
                self.lines.retain(|_, line| now < line.busy_at + IDLE_MILLIS);
            }
            let room = if row.misses > 0 { MAX_LINES } else { MAX_LINES / 2 };
            if is_new && self.lines.len() >= room {
                self.other.add(row, now);
                continue;
            }
            let line = self.lines.entry(key).or_default();
            line.add(row, now);
            if row.kind != RegionKind::Anon || row.tag.is_some() {
                line.take_level(row, now);
            }
        }
        self.unplaced.count(interval.check.misses, &interval.unplaced);
        self.misses += interval.check.misses;
        self.read_bytes += interval.check.read_bytes.get().unwrap_or(0);
        self.lost += interval.check.lost;
        (self.is_estimated, self.has_stalls) =
            (interval.method == CountMethod::Estimated, interval.detail.stalls);
    }

    fn labelled(&self) -> Vec<([(&str, String); 2], &Line)> {
        let own = self
            .lines
            .iter()
            .map(|((path, tag), line)| (&**path, tag.as_deref().unwrap_or_default(), line));
        let rest = [(b"[other]".as_slice(), &self.other), (b"[unplaced]", &self.unplaced)]
            .map(|(path, line)| (path, b"".as_slice(), line));
        let labels = |path, tag| [("path", escape(path).into()), ("tag", escape(tag).into())];
        own.chain(rest).map(|(path, tag, line)| (labels(path, tag), line)).collect()
    }
}

type Family = (&'static str, &'static str, fn(&Line) -> Option<u64>);

const COUNTERS: [Family; 4] = [
    ("misses", "Major faults", |line| Some(line.misses)),
    ("loaded_bytes", "Bytes that came into memory", |line| Some(line.loaded)),
    ("evicted_bytes", "Bytes that left memory", |line| Some(line.evicted)),
    ("repeat_misses", "A lower bound of the misses on pages that had been in memory", |line| {
        Some(line.repeat_misses)
    }),
];

const GAUGES: [Family; 2] = [
    ("resident_bytes", "Bytes in memory, of the tag or else of the whole file", |line| {
        line.resident
    }),
    ("mapped_bytes", "Bytes mapped, of the tag or else of the whole file", |line| line.mapped),
];

impl Collector for Table {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let lines = self.labelled();
        let counters =
            COUNTERS.iter().filter(|(name, ..)| !(self.is_estimated && *name == "repeat_misses"));
        for (kind, (name, help, pick)) in counters
            .map(|family| (MetricType::Counter, family))
            .chain(GAUGES.iter().map(|family| (MetricType::Gauge, family)))
        {
            let mut family = page.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in
                lines.iter().filter_map(|(labels, line)| Some((labels, pick(line)?)))
            {
                match kind {
                    MetricType::Gauge => family.encode_family(labels)?.encode_gauge(&value)?,
                    _ => family
                        .encode_family(labels)?
                        .encode_counter::<NoLabelSet, _, u64>(&value, None)?,
                }
            }
        }
        if self.has_stalls {
            let help = "Time in misses, and in minor faults that slept";
            let mut family =
                page.encode_descriptor("stall_seconds", help, None, MetricType::Counter)?;
            for (labels, line) in &lines {
                family
                    .encode_family(labels)?
                    .encode_counter::<NoLabelSet, _, u64>(&(line.stall_nanos as f64 / 1e9), None)?;
            }
        }
        for (name, help, value) in [
            ("recording_misses", "All major faults of the recording", self.misses),
            ("read_bytes", "Bytes read from storage, by task accounting", self.read_bytes),
            ("lost_records", "Records that a full ring dropped", self.lost),
        ] {
            page.encode_descriptor(name, help, None, MetricType::Counter)?
                .encode_counter::<NoLabelSet, _, u64>(&value, None)?;
        }
        let help = "1 if there is no perf, so that misses per path are estimates";
        page.encode_descriptor("estimated", help, None, MetricType::Gauge)?
            .encode_gauge(&i64::from(self.is_estimated))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(unix_millis: u64, files: std::ops::Range<u64>) -> Interval {
        let row = |file: u64| RegionRow {
            path: file.to_string().as_bytes().into(),
            misses: 2,
            ..RegionRow::default()
        };
        Interval { unix_millis, rows: files.map(row).collect(), ..Interval::default() }
    }

    #[test]
    fn many_files_share_one_series_until_idle_ones_give_way() {
        let mut table = Table::default();
        table.add(&interval(1000, 0..2000));
        table.add(&interval(2000, 2000..2001));
        let lines = table.labelled();
        assert_eq!(
            (lines.len(), lines.iter().map(|(_, line)| line.misses).sum()),
            (MAX_LINES + 2, 4002)
        );
        table.add(&interval(1000 + IDLE_MILLIS, 3000..3001));
        assert_eq!((table.labelled()[0].0[0].1.as_str(), table.misses), ("3000", 4004));
    }
}
