//! Without perf: the intervals whose misses wait for a sample to show where they were.
//!
//! Short intervals end more often than files can be sampled. They are held back with all their misses
//! unplaced. The next sample's evidence is then shared among them, so each keeps its exact total.

use std::collections::VecDeque;

use super::estimate::fit;
use super::tasks::TaskGrowth;
use crate::types::{Interval, Nanos, RegionRow};

#[derive(Debug)]
struct HeldInterval {
    interval: Interval,
    ended_at: Nanos,
    /// Taken once its misses are being placed.
    growth: Option<TaskGrowth>,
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
        self.0.push_back(HeldInterval { interval, ended_at, growth });
    }

    /// Takes the growth of the intervals that had ended by `time`, and says how many misses they
    /// have. `None` if there is no such interval.
    pub fn take_growth(&mut self, time: Nanos) -> Option<(TaskGrowth, u64)> {
        let mut sum = None;
        for held in self.0.iter_mut().take_while(|held| held.ended_at <= time) {
            let (growth, misses): &mut (TaskGrowth, u64) = sum.get_or_insert_default();
            growth.add(held.growth.take().unwrap_or_default());
            *misses += held.interval.check.misses;
        }
        sum
    }

    /// `rows` have the misses that were placed for those intervals, and for their own if that has
    /// `own_misses`. Moves to each interval its share.
    pub fn take_shares(&mut self, rows: &mut [RegionRow], own_misses: u64) {
        let mut waiting: Vec<_> = self.0.iter_mut().filter(|held| held.growth.is_none()).collect();
        let mut all =
            own_misses + waiting.iter().map(|held| held.interval.check.misses).sum::<u64>();
        let mut rows = Vec::from_iter(rows.iter_mut().filter(|row| row.misses > 0));
        for HeldInterval { interval, .. } in &mut waiting {
            let mut shares = Vec::from_iter(rows.iter().map(|row| row.misses));
            let placed = u128::from(shares.iter().sum::<u64>());
            let due = (placed * u128::from(interval.check.misses)).div_ceil(all.max(1).into());
            fit(&mut shares, |_| 0, &[interval.check.misses.min(due as u64)]);
            all -= interval.check.misses;
            for (row, share) in rows.iter_mut().zip(shares).filter(|(_, share)| *share > 0) {
                row.misses -= share;
                interval.check.misses -= share;
                row_of_same_part(&mut interval.rows, row).misses += share;
            }
        }
    }

    /// The intervals whose misses have been placed, in order.
    pub fn take_settled(&mut self) -> impl Iterator<Item = Interval> {
        std::iter::from_fn(|| self.0.pop_front_if(|held| held.growth.is_none()))
            .map(|held| held.interval)
    }
}

fn row_of_same_part<'a>(rows: &'a mut Vec<RegionRow>, other: &RegionRow) -> &'a mut RegionRow {
    let is_same = |row: &RegionRow| {
        (row.region, row.pid, &row.path, &row.tag)
            == (other.region, other.pid, &other.path, &other.tag)
    };
    let index = rows.iter().position(is_same).unwrap_or_else(|| {
        rows.push(other.without_figures());
        rows.len() - 1
    });
    &mut rows[index]
}
