//! Counts per file or per tag, in bounded memory however many names come and go.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::AddAssign;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::log::Row;

/// Intervals that are remembered one by one: more than a second of the shortest.
pub(super) const HISTORY: u64 = 120;
/// At this many names, half are folded into one.
pub(super) const MAX_NAMES: usize = 8192;
const MAX_REGIONS: usize = 4096;
const FORGOTTEN_BITS: usize = 1 << 20;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub misses: u64,
    pub stall_us: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.misses = self.misses.saturating_add(other.misses);
        self.stall_us = self.stall_us.saturating_add(other.stall_us);
    }
}

/// The latest second: so many intervals, up to and including the one numbered `tick`.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub tick: u64,
    pub length: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level {
    pub mapped: u64,
    pub resident: u64,
}

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub total: Counts,
    /// The most misses in any window.
    pub peak: u64,
    /// The name may have been folded before, with a part of its total.
    pub has_returned: bool,
    pub level: Option<Level>,
    /// The recent intervals that were not idle, in order.
    history: VecDeque<(u64, Counts)>,
    last_seen: u64,
    /// The regions that have not ended, by their path's hash and their number.
    regions: FxHashMap<(u64, u64), Option<Level>>,
    has_untracked_regions: bool,
    is_resampled: bool,
}

impl Entry {
    pub fn count(&mut self, row: &Row, now: Window) {
        let counts =
            Counts { misses: row.misses.unwrap_or(0), stall_us: row.stall_us.unwrap_or(0) };
        self.total += counts;
        self.last_seen = now.tick;
        if counts.misses > 0 || counts.stall_us > 0 {
            self.remember(now.tick, counts);
            self.peak = self.peak.max(self.within(now).misses);
        }
    }

    fn remember(&mut self, tick: u64, counts: Counts) {
        match self.history.binary_search_by_key(&tick, |&(tick, _)| tick) {
            Ok(place) => self.history[place].1 += counts,
            Err(place) => self.history.insert(place, (tick, counts)),
        }
        self.history.drain(..self.history.len().saturating_sub(HISTORY as usize));
    }

    pub fn within(&self, window: Window) -> Counts {
        let mut sum = Counts::default();
        let recent =
            self.history.iter().rev().take_while(|(tick, _)| tick + window.length > window.tick);
        recent.for_each(|&(_, counts)| sum += counts);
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

    /// Once nothing maps it, nothing samples it either.
    pub fn is_unmapped(&self) -> bool {
        self.regions.is_empty() && !self.has_untracked_regions
    }

    fn track(&mut self, row: &Row) {
        let key = region_of(row);
        if self.regions.len() < MAX_REGIONS || self.regions.contains_key(&key) {
            let known = self.regions.entry(key).or_default();
            *known = level(row.size, row.resident).or(*known);
        } else {
            self.has_untracked_regions |= !row.ended;
        }
        self.is_resampled = true;
    }

    /// Two mappings of a file may share any of a tag's bytes, so only the largest of each path counts.
    fn sum_of_regions(&self) -> Option<Level> {
        let mut paths = FxHashMap::<u64, Option<Level>>::default();
        for (&(path, _), &level) in &self.regions {
            let largest = paths.entry(path).or_default();
            *largest = level.max(*largest);
        }
        let sum = paths.into_values().flatten().reduce(|a, b| Level {
            mapped: a.mapped.saturating_add(b.mapped),
            resident: a.resident.saturating_add(b.resident),
        });
        sum.filter(|_| !self.has_untracked_regions)
    }
}

fn region_of(row: &Row) -> (u64, u64) {
    (FxBuildHasher.hash_one(&row.path), row.region.unwrap_or(u64::MAX))
}

fn level(mapped: Option<u64>, resident: Option<u64>) -> Option<Level> {
    Some(Level { mapped: mapped.filter(|&mapped| mapped > 0)?, resident: resident? })
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub entries: FxHashMap<String, Entry>,
    /// All that was folded.
    pub others: Entry,
    /// A bit for the hash of each name that was.
    forgotten: Vec<u64>,
}

impl Tally {
    /// Adds an interval's region rows by path, or those that have a tag by their tag.
    pub fn add(&mut self, rows: &[Row], by_tag: bool, now: Window) {
        let named = || {
            rows.iter().filter_map(|row| {
                let name = if by_tag {
                    row.tag.as_deref()?
                } else {
                    row.path.as_deref().unwrap_or_default()
                };
                Some((name, row))
            })
        };
        for (name, row) in named() {
            let entry = self.entry(name);
            entry.count(row, now);
            entry.track(row);
            if !by_tag {
                entry.level = level(row.file_mapped, row.file_resident).or(entry.level);
            }
        }
        for (name, row) in named() {
            let entry = self.entry(name);
            if std::mem::take(&mut entry.is_resampled) && by_tag {
                entry.level = entry.sum_of_regions();
            }
            if row.ended || row.region.is_none() {
                entry.regions.remove(&region_of(row));
            }
        }
        if self.entries.len() >= MAX_NAMES {
            self.fold(now);
        }
    }

    fn entry(&mut self, name: &str) -> &mut Entry {
        if !self.entries.contains_key(name) {
            let (word, bit) = bit_of(name);
            let has_returned = self.forgotten.get(word).is_some_and(|word| word & bit != 0);
            self.entries.insert(name.into(), Entry { has_returned, ..Entry::default() });
        }
        self.entries.get_mut(name).expect("it has just been inserted")
    }

    /// Keeps the names with the most misses, and those seen last.
    fn fold(&mut self, now: Window) {
        let mut all: Vec<_> = self.entries.drain().collect();
        all.sort_unstable_by_key(|(_, entry)| Reverse(entry.total.misses));
        all[MAX_NAMES / 8..].sort_by_key(|(_, entry)| Reverse(entry.last_seen));
        self.forgotten.resize(FORGOTTEN_BITS / 64, 0);
        for (name, entry) in all.drain(MAX_NAMES / 2..) {
            let (word, bit) = bit_of(&name);
            if entry.total.misses > 0 || entry.total.stall_us > 0 {
                self.forgotten[word] |= bit;
            }
            self.others.total += entry.total;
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
