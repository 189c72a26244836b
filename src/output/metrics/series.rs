//! The sums of all intervals so far, in a bounded number of series.

use std::collections::BTreeMap;

use super::page::{MetricsPage, PairFigures, RecordingFigures};
use crate::analysis::{Level, MappedParts, MappedRegions, RegionPart, Sums};
use crate::types::{CountMethod, Interval, RegionKind, RegionRow, Text};

/// How many pairs of path and tag have series of their own. Half are kept for those that miss.
const MAX_PAIRS: usize = 500;

const MAX_LIMITS: usize = 50;

/// A pair that has not missed for this long gives way to one that does.
const IDLE_MILLIS: u64 = 3_600_000;

/// All rows of one pair of path and tag.
#[derive(Default)]
struct PairRecord {
    sums: Sums,
    /// When it last missed.
    busy_at: u64,
    /// With a tag.
    parts: MappedParts,
    /// Without a tag: the whole file's latest sample, and the regions that map it.
    file_level: Option<Level>,
    file_regions: MappedRegions,
    /// Of the tag or else of the whole file, while it is mapped.
    level: Option<Level>,
}

#[derive(Default)]
pub(crate) struct SeriesTable {
    /// By path, tag and cgroup.
    pairs: BTreeMap<(Text, Option<Text>, Option<Text>), PairRecord>,
    /// By the file that holds the limit, with the time of its latest hit.
    limit_hits: BTreeMap<Text, (u64, u64)>,
    tagged_regions: MappedRegions,
    other: Sums,
    unplaced: Sums,
    recording: RecordingFigures,
}

impl SeriesTable {
    pub fn add(&mut self, interval: &Interval) {
        self.add_sums(interval);
        self.add_levels(interval);
        self.add_limit(interval);
        self.unplaced.merge(&Sums::of_unplaced(interval));
        self.recording = RecordingFigures {
            misses: self.recording.misses + interval.misses(),
            read_bytes: self.unplaced.read_bytes.unwrap_or(0),
            lost: self.recording.lost + interval.check.lost,
            is_estimated: interval.method == CountMethod::Estimated,
            has_stalls: interval.detail.stalls,
            has_populate_calls: interval.detail.populate_calls,
        };
    }

    fn add_sums(&mut self, interval: &Interval) {
        let now = interval.unix_millis;
        let mut has_pruned = false;
        for row in &interval.rows {
            let sums = Sums::of_region(row, interval);
            let key = (row.path.clone(), row.tag.clone(), cgroup_of(row));
            let is_new = !self.pairs.contains_key(&key);
            if is_new && row.misses > 0 && self.pairs.len() >= MAX_PAIRS && !has_pruned {
                self.pairs.retain(|_, pair| now < pair.busy_at + IDLE_MILLIS);
                has_pruned = true;
            }
            let room = if row.misses > 0 { MAX_PAIRS } else { MAX_PAIRS / 2 };
            if is_new && self.pairs.len() >= room {
                self.other.merge(&sums);
                continue;
            }
            let pair = self.pairs.entry(key).or_default();
            pair.sums.merge(&sums);
            if row.misses > 0 {
                pair.busy_at = now;
            }
            if row.tag.is_some() {
                pair.parts.add(&RegionPart::of_region(row, interval), &mut self.tagged_regions);
            }
        }
    }

    fn add_limit(&mut self, Interval { pressure, unix_millis: now, .. }: &Interval) {
        let (Some(file), Some(hits @ 1..)) = (&pressure.limit_file, pressure.limit_hits.get())
        else {
            return;
        };
        let (sum, hit_at) = self.limit_hits.entry(file.clone()).or_default();
        (*sum, *hit_at) = (*sum + hits, *now);
        if self.limit_hits.len() > MAX_LIMITS
            && let Some((oldest, _)) = self.limit_hits.iter().min_by_key(|(_, (_, at))| *at)
        {
            self.limit_hits.remove(&oldest.clone());
        }
    }

    /// Any row, tagged or not, tells of its whole file and of its region's end.
    fn add_levels(&mut self, interval: &Interval) {
        for row in &interval.rows {
            let part = RegionPart::of_region(row, interval);
            self.tagged_regions.notice_end(&part);
            if matches!(row.kind, RegionKind::File | RegionKind::Shm)
                && let Some(file) = self.pairs.get_mut(&(row.path.clone(), None, cgroup_of(row)))
            {
                Level::keep_latest(&mut file.file_level, Level::of_region_file(row, interval));
                file.file_regions.add(&part);
            }
        }
        self.tagged_regions.forget_ended();
        for ((_, tag, _), pair) in &mut self.pairs {
            pair.file_regions.forget_ended();
            pair.level = match tag {
                Some(_) => pair.parts.level(&self.tagged_regions),
                None if pair.file_regions.is_empty() => None,
                None => pair.file_level,
            };
        }
    }

    pub fn page(&self) -> MetricsPage {
        let own = self.pairs.iter().map(|((path, tag, cgroup), pair)| PairFigures {
            cgroup: cgroup.clone(),
            path: path.clone(),
            tag: tag.clone(),
            sums: pair.sums,
            level: pair.level,
        });
        let rest = [("[other]", self.other), ("[unplaced]", self.unplaced)].map(|(path, sums)| {
            PairFigures { path: path.as_bytes().into(), tag: None, cgroup: None, sums, level: None }
        });
        let limit_hits =
            self.limit_hits.iter().map(|(file, (hits, _))| (file.clone(), *hits)).collect();
        MetricsPage { pairs: own.chain(rest).collect(), limit_hits, recording: self.recording }
    }
}

fn cgroup_of(row: &RegionRow) -> Option<Text> {
    row.scoped.as_ref().map(|cells| cells.cgroup.clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::ScopeCells;

    fn interval(unix_millis: u64, files: std::ops::Range<u64>) -> Interval {
        let row = |file: u64| RegionRow {
            path: file.to_string().as_bytes().into(),
            misses: 2,
            ..RegionRow::default()
        };
        Interval { unix_millis, rows: files.map(row).collect(), ..Interval::default() }
    }

    #[test]
    fn containers_that_come_and_go_leave_a_bounded_number_of_series() {
        let mut table = SeriesTable::default();
        for container in 0..3000 {
            let (mut one, cgroup) = (interval(container * 10_000, 0..1), container.to_string());
            let cgroup = Text::from(cgroup.as_bytes());
            (one.pressure.limit_file, one.pressure.limit_hits) = (Some(cgroup.clone()), 1.into());
            one.rows[0].scoped = Some(ScopeCells { cgroup, file: None }.into());
            table.add(&one);
        }
        let page = table.page();
        assert!(page.pairs.len() <= MAX_PAIRS + 2 && page.limit_hits.len() == MAX_LIMITS);
        assert!(
            page.text().contains(r#"misses_total{path="0",tag="",cgroup="2999",name="2999"} 2"#)
        );
    }

    #[test]
    fn many_files_share_one_series_until_idle_ones_give_way() {
        let mut table = SeriesTable::default();
        table.add(&interval(1000, 0..2000));
        table.add(&interval(2000, 2000..2001));
        let lines = table.page().pairs;
        assert_eq!(
            (lines.len(), lines.iter().map(|line| line.sums.misses).sum()),
            (MAX_PAIRS + 2, 4002)
        );
        table.add(&interval(1000 + IDLE_MILLIS, 3000..3001));
        assert_eq!((&*table.page().pairs[0].path, table.recording.misses), (&b"3000"[..], 4004));
    }
}
