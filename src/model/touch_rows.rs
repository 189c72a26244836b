//! The touch cells of an interval's rows.

use super::Model;
use super::closing::View;
use super::file::restricted;
use super::parts::Division;
use super::regions::Region;
use super::touches::Touches;
use crate::types::{FaultCounts, FileKey, Pages, RegionRow, TouchCells};

impl Model {
    /// Where page tables could not be read in time, any page that was in memory may have been touched.
    /// Returns those pages for each view that needs them, and those that were loaded and are now used.
    pub(super) fn settle_usage(
        &mut self,
        key: FileKey,
        views: &[View],
        is_sampled: bool,
    ) -> (Vec<Option<Pages>>, Pages) {
        let Some(sees_faults) = self.regions.touch_faults else { return <_>::default() };
        let file = &self.regions.files[key];
        let changes = file.changes.as_deref().cloned().unwrap_or_default();
        let in_memory = &file.resident | &changes.evicted;
        let mut bounds = Vec::with_capacity(views.len());
        for view in views {
            let (used, is_shown) =
                (self.pages_used(view), self.regions.is_shown(&self.regions[view.region]));
            let region = &mut self.regions[view.region];
            let is_unseen = is_shown && is_unseen(region, sees_faults);
            let touches = region.touches.get_or_insert_default();
            // Without faults, nothing tells whether a page was touched before it was evicted.
            let pages = if is_unseen {
                &in_memory
            } else if sees_faults {
                &Pages::new()
            } else {
                &changes.evicted
            };
            let bound = restricted(pages, &used)
                .into_iter()
                .filter(|page| touches.ever.insert((*page).into()));
            bounds.push((is_sampled || !is_unseen).then(|| bound.collect::<Pages>()));
        }
        let file = &mut self.regions.files[key];
        let usage = file.usage.get_or_insert_default();
        bounds.iter().flatten().for_each(|bound| usage.touched |= bound);
        usage.unused |= changes.loaded;
        let used = &usage.unused & &usage.touched;
        let gone = changes.evicted - &file.resident;
        usage.unused -= &used | &gone;
        usage.touched -= gone;
        (bounds, used)
    }

    /// `bound` is the row's share of the pages from [`Self::settle_usage`].
    pub(super) fn touch_cells(
        &self,
        view: &View,
        row: &RegionRow,
        is_armed: bool,
        bound: Option<u64>,
    ) -> Box<TouchCells> {
        let region = &self.regions[view.region];
        let count = |pick: fn(&FaultCounts) -> u64| row.extras.get().map_or(0, pick);
        let is_whole = |touches: &Touches| !touches.has_blind_spot && !touches.has_left_unseen;
        let knows_writes =
            !region.was_writable || (is_armed && region.touches.as_deref().is_some_and(is_whole));
        Box::new(TouchCells {
            touched: bound
                .map(|bound| (count(|counts| counts.touched) + bound) * self.page_size)
                .into(),
            written: knows_writes.then(|| count(|counts| counts.written) * self.page_size).into(),
            is_exact: is_armed && bound == Some(0) && count(|counts| counts.doubtful) == 0,
            ..TouchCells::default()
        })
    }

    /// A trap may have ended within the interval. It sees no write after a page's first touch.
    fn trap_cells(&self, row: &RegionRow, is_armed: bool) -> Option<Box<TouchCells>> {
        let (touched, doubtful) = row.extras.get().map_or((0, 0), |c| (c.touched, c.doubtful));
        (is_armed || touched > 0).then(|| {
            let touched = (touched * self.page_size).into();
            Box::new(TouchCells { touched, is_exact: doubtful == 0, ..TouchCells::default() })
        })
    }

    /// For memory that is not a followed file: its tagged parts have cells, if they are followed.
    pub(super) fn add_tag_touches(&self, view: &View, division: &Division, rows: &mut [RegionRow]) {
        let Some(touches) = &self.regions[view.region].touches else { return };
        for (row, part) in rows.iter_mut().zip(division.parts.values()) {
            let is_armed = part.tagged.iter().all(|span| touches.armed.gaps(span).next().is_none());
            if self.regions.touch_faults.is_none() {
                row.touches = self.trap_cells(row, is_armed && part.tagged.start().is_some());
            } else if is_armed || touches.was_seen {
                row.touches = Some(self.touch_cells(view, row, is_armed, Some(0)));
            }
        }
    }
}

/// Whether the region may have pages that were touched and that nothing has shown.
fn is_unseen(region: &Region, sees_faults: bool) -> bool {
    region.touches.as_ref().is_some_and(|touches| {
        let is_covered = sees_faults && (touches.is_armed() || touches.is_current);
        let is_overlooked = region.ended_in.is_none() && !touches.was_seen && !region.is_new;
        !is_covered && (touches.has_left_unseen || is_overlooked)
    })
}
