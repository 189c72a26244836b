//! Counts per file or per tag, in bounded memory however many names come and go.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::AddAssign;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::owners::OwnerKey;
use crate::analysis::{Level, MappedParts, MappedRegions, RegionPart, Sums, TagResidency};
use crate::log::Row;

/// Intervals that are remembered one by one: more than a second of the shortest.
pub(super) const HISTORY: u64 = 120;
/// At this many names, half are folded into one.
pub(super) const MAX_NAMES: usize = 8192;
/// A tag that has been in this many files has a residency only while it is mapped.
const MAX_TAG_PATHS: usize = 4096;
const FORGOTTEN_BITS: usize = 1 << 20;

/// The two columns that are shown as rates, for one interval or one window.
#[derive(Clone, Copy, Default)]
pub(super) struct RecentCounts {
    pub misses: u64,
    pub lost_us: u64,
}

impl AddAssign for RecentCounts {
    fn add_assign(&mut self, other: Self) {
        self.misses = self.misses.saturating_add(other.misses);
        self.lost_us = self.lost_us.saturating_add(other.lost_us);
    }
}

/// The latest second: so many intervals, up to and including the one numbered `tick`.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub tick: u64,
    pub length: u64,
}

#[derive(Clone, Default)]
pub(super) struct LineCounts {
    pub total: Sums,
    /// The most misses in any window.
    pub peak: u64,
    /// The name may have been folded before, with a part of its total.
    pub has_returned: bool,
    /// The recent intervals that were not idle, in order.
    history: VecDeque<(u64, RecentCounts)>,
    last_seen: u64,
    /// Of a file: its latest sample, and the regions that map it.
    file_level: Option<Level>,
    file_regions: MappedRegions,
    /// Of a tag: over the whole recording, and at the moment.
    tag: TagResidency,
    parts: MappedParts,
}

impl LineCounts {
    pub fn count(&mut self, row: &Row, now: Window) {
        let lost_us = row.stall_us.unwrap_or(0).saturating_add(row.populate_us.unwrap_or(0));
        let counts = RecentCounts { misses: row.misses.unwrap_or(0), lost_us };
        self.total.add(row);
        self.last_seen = now.tick;
        if counts.misses > 0 || counts.lost_us > 0 {
            self.remember(now.tick, counts);
            self.peak = self.peak.max(self.within(now).misses);
        }
    }

    fn count_file(&mut self, row: &Row, now: Window) {
        self.count(row, now);
        Level::keep_latest(&mut self.file_level, Level::of_file(row));
        self.file_regions.add(&RegionPart::of_row(row));
        self.file_regions.forget_ended();
    }

    fn remember(&mut self, tick: u64, counts: RecentCounts) {
        match self.history.binary_search_by_key(&tick, |&(tick, _)| tick) {
            Ok(place) => self.history[place].1 += counts,
            Err(place) => self.history.insert(place, (tick, counts)),
        }
        self.history.drain(..self.history.len().saturating_sub(HISTORY as usize));
    }

    pub fn within(&self, window: Window) -> RecentCounts {
        let mut sum = RecentCounts::default();
        let recent =
            self.history.iter().rev().take_while(|(tick, _)| tick + window.length > window.tick);
        for &(_, counts) in recent {
            sum += counts;
        }
        sum
    }

    /// The misses of each interval of a window, oldest first.
    pub fn series(&self, window: Window) -> Vec<f64> {
        let mut series = vec![0.0; window.length as usize];
        for (tick, counts) in
            self.history.iter().filter(|(tick, _)| tick + window.length > window.tick)
        {
            series[(tick + window.length - window.tick - 1) as usize] = counts.misses as f64;
        }
        series
    }

    pub fn is_idle(&self) -> bool {
        self.total.misses == 0 && self.total.lost_us() <= Some(0)
    }

    /// `None` once nothing maps it.
    pub fn mapped_level(&self, tagged_regions: &MappedRegions) -> Option<Level> {
        if self.file_regions.is_empty() {
            self.parts.level(tagged_regions)
        } else {
            self.file_level
        }
    }

    /// With what has been unmapped.
    pub fn last_level(&self) -> Option<Level> {
        if self.tag.path_count() < MAX_TAG_PATHS {
            self.file_level.or(self.tag.level())
        } else {
            None
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct CountsByName {
    pub entries: FxHashMap<String, LineCounts>,
    /// All that was folded.
    pub others: LineCounts,
    /// A bit for the hash of each name that was.
    forgotten: Vec<u64>,
}

impl CountsByName {
    /// Adds an interval's region rows.
    pub fn add_by_path(&mut self, rows: &[Row], now: Window) {
        for row in rows {
            self.entry(row.path.as_deref().unwrap_or_default()).count_file(row, now);
        }
        self.fold_if_full(now);
    }

    /// Adds an interval's rows to their cgroups and processes, and to the `files` of each.
    pub fn add_by_owner(&mut self, rows: &[Row], files: &mut Self, now: Window) {
        for row in rows {
            for key in OwnerKey::keys_of(row).into_iter().flatten() {
                self.entry(&key).count(row, now);
                let path = row.path.as_deref().unwrap_or_default();
                files.entry(&OwnerKey(&key).key_of_file(path)).count_file(row, now);
            }
        }
        self.fold_if_full(now);
        files.fold_if_full(now);
    }

    /// Adds those of an interval's region rows that have a tag.
    pub fn add_by_tag(&mut self, rows: &[Row], mapped: &mut MappedRegions, now: Window) {
        for row in rows {
            let part = RegionPart::of_row(row);
            let Some(tag) = &row.tag else {
                mapped.notice_end(&part);
                continue;
            };
            let entry = self.entry(tag);
            entry.count(row, now);
            entry.parts.add(&part, mapped);
            if entry.tag.path_count() < MAX_TAG_PATHS {
                entry.tag.add(&part);
            }
        }
        mapped.forget_ended();
        self.fold_if_full(now);
    }

    fn entry(&mut self, name: &str) -> &mut LineCounts {
        if !self.entries.contains_key(name) {
            let (word, bit) = bit_of(name);
            let has_returned = self.forgotten.get(word).is_some_and(|word| word & bit != 0);
            self.entries.insert(name.into(), LineCounts { has_returned, ..LineCounts::default() });
        }
        self.entries.get_mut(name).expect("it has just been inserted")
    }

    /// Keeps the names with the most misses, and those seen last.
    fn fold_if_full(&mut self, now: Window) {
        if self.entries.len() < MAX_NAMES {
            return;
        }
        let mut all: Vec<_> = self.entries.drain().collect();
        all.sort_unstable_by_key(|(_, entry)| Reverse(entry.total.misses));
        all[MAX_NAMES / 8..].sort_by_key(|(_, entry)| Reverse(entry.last_seen));
        self.forgotten.resize(FORGOTTEN_BITS / 64, 0);
        for (name, entry) in all.drain(MAX_NAMES / 2..) {
            let (word, bit) = bit_of(&name);
            if !entry.is_idle() {
                self.forgotten[word] |= bit;
            }
            self.others.total.merge(&entry.total);
            for (tick, counts) in
                entry.history.into_iter().filter(|(tick, _)| tick + HISTORY > now.tick)
            {
                self.others.remember(tick, counts);
            }
        }
        self.entries.extend(all);
    }
}

fn bit_of(name: &str) -> (usize, u64) {
    let place = FxBuildHasher.hash_one(name) as usize % FORGOTTEN_BITS;
    (place / 64, 1 << (place % 64))
}
