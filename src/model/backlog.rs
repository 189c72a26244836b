//! Without perf: the intervals whose misses wait for a sample to show where they were.
//!
//! Short intervals end more often than files can be sampled. They are held back with all their misses
//! unplaced. The next sample's evidence is then shared among them, so each keeps its exact total.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::estimate::fit;
use super::tasks::TaskGrowth;
use crate::types::{Interval, Nanos, Pid, RegionRow};

#[derive(Debug)]
struct HeldInterval {
    interval: Interval,
    ended_at: Nanos,
    growth: TaskGrowth,
    /// Its misses have been placed, or are being.
    is_settled: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Backlog(VecDeque<HeldInterval>);

impl Backlog {
    pub fn intervals(&self) -> impl Iterator<Item = &Interval> {
        self.0.iter().map(|held| &held.interval)
    }

    pub fn oldest_ended_at(&self) -> Option<Nanos> {
        self.0.front().map(|held| held.ended_at)
    }

    /// `growth` is `None` for an interval whose misses have been placed.
    pub fn push(&mut self, interval: Interval, ended_at: Nanos, growth: Option<TaskGrowth>) {
        let (is_settled, growth) = (growth.is_none(), growth.unwrap_or_default());
        self.0.push_back(HeldInterval { interval, ended_at, growth, is_settled });
    }

    /// Gives the growth and the misses of the intervals that had ended by `time`, to be placed now.
    /// `None` if there is no such interval.
    pub fn settle_until(&mut self, time: Nanos) -> Option<(TaskGrowth, u64)> {
        let mut sum = None;
        for held in self.0.iter_mut().take_while(|held| held.ended_at <= time) {
            let (growth, misses): &mut (TaskGrowth, u64) = sum.get_or_insert_default();
            growth.add(held.growth.clone());
            *misses += held.interval.check.misses;
            held.is_settled = true;
        }
        sum
    }

    /// `rows` have the misses that were placed for those intervals, and for their own if that has
    /// `own_misses`. Moves to each interval what its processes missed in it.
    pub fn take_shares(&mut self, rows: &mut [RegionRow], own_misses: u64) {
        if self.0.is_empty() {
            return;
        }
        let mut by_pid = FxHashMap::<Pid, Vec<&mut RegionRow>>::default();
        for row in rows.iter_mut().filter(|row| row.misses > 0) {
            by_pid.entry(row.pid).or_default().push(row);
        }
        for held in self.0.iter_mut().filter(|held| held.is_settled) {
            for (pid, misses) in &held.growth.misses {
                if let Some(rows) = by_pid.get_mut(pid) {
                    move_misses(rows, &mut held.interval, *misses);
                }
            }
        }
        // Those of a process that died unread are in no process's growth.
        let mut rows = Vec::from_iter(by_pid.into_values().flatten());
        for held in self.0.iter_mut().filter(|held| held.is_settled) {
            let excess = rows.iter().map(|row| row.misses).sum::<u64>().saturating_sub(own_misses);
            move_misses(&mut rows, &mut held.interval, excess);
            merge_rows_of_same_part(&mut held.interval.rows);
        }
    }

    /// The intervals whose misses have been placed, in order.
    pub fn take_settled(&mut self) -> impl Iterator<Item = Interval> {
        std::iter::from_fn(|| self.0.pop_front_if(|held| held.is_settled)).map(|held| held.interval)
    }
}

/// Places at most `most` of an interval's unplaced misses, by taking them from `rows` in proportion.
fn move_misses(rows: &mut [&mut RegionRow], interval: &mut Interval, most: u64) {
    let mut shares = Vec::from_iter(rows.iter().map(|row| row.misses));
    fit(&mut shares, |_| 0, &[interval.check.misses.min(most)]);
    for (row, misses) in rows.iter_mut().zip(shares).filter(|(_, share)| *share > 0) {
        row.misses -= misses;
        interval.check.misses -= misses;
        interval.rows.push(RegionRow { misses, ..row.without_figures() });
    }
}

/// A later row of a part has nothing but misses, which go to its first.
fn merge_rows_of_same_part(rows: &mut Vec<RegionRow>) {
    let mut places = FxHashMap::<_, usize>::default();
    for row in std::mem::take(rows) {
        match places.entry((row.region.get(), row.pid, row.path.clone(), row.tag.clone())) {
            Entry::Occupied(first) if row.file_mapped.get().is_none() && !row.ended => {
                rows[*first.get()].misses += row.misses;
            }
            place => {
                place.or_insert(rows.len());
                rows.push(row);
            }
        }
    }
}
