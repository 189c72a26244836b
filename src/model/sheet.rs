//! Choosing which of an interval's rows are written.

use std::cmp::Reverse;

use super::Model;
use super::closing::View;
use super::file::count;
use super::regions::RegionKey;
use crate::types::{Measure, RegionRow};

/// How many parts have a row in every interval, and how large one without a tag must be.
const STANDING_ROWS: usize = 32;
const STANDING_SIZE: u64 = 1 << 20;

/// The rows so far, and those that are written only if they turn out to be among the largest.
#[derive(Default)]
pub(super) struct Sheet {
    due: Vec<RegionRow>,
    largest: Vec<(u64, Option<(RegionKey, RegionRow)>)>,
}

impl Sheet {
    fn consider(&mut self, size: u64, row: Option<(RegionKey, RegionRow)>) {
        let place = self.largest.partition_point(|(other, _)| Reverse(*other) <= Reverse(size));
        if place < STANDING_ROWS {
            self.largest.insert(place, (size, row));
            self.largest.truncate(STANDING_ROWS);
        }
    }
}

impl Model {
    /// Passes on those of a region's rows that say something new.
    pub(super) fn choose(&mut self, view: &View, rows: Vec<RegionRow>, sheet: &mut Sheet) {
        let file = view.source.file().map(|key| &self.regions.files[key]);
        let is_visited = file.is_some_and(|file| file.visit.is_some());
        let is_divided = rows.len() > 1;
        let has_moving_pages = file.and_then(|file| file.changes.as_ref()).is_some_and(|changes| {
            let used = self.pages_used(view);
            [&changes.loaded, &changes.evicted, &changes.unexplained]
                .iter()
                .any(|pages| count(pages, &used) > 0)
        });
        let is_file = file.is_some();
        let region = &mut self.regions[view.region];
        let is_news = region.ended_in.is_some()
            || (is_file && region.has_changed)
            || (is_visited && !region.was_sampled);
        region.was_sampled |= is_visited;
        let mut before = region
            .tagged
            .as_mut()
            .map(|tagged| std::mem::take(&mut tagged.written))
            .unwrap_or_default();
        for row in rows {
            let (size, has_flow) = (
                row.size.get().unwrap_or(0),
                [row.loaded, row.evicted].iter().any(|m| m.get() > Some(0)),
            );
            let mut is_due =
                is_news || row.has_faults() || has_flow || (has_moving_pages && !is_divided);
            if let Some(tagged) = &mut self.regions[view.region].tagged {
                let old = before.remove(&row.tag);
                let resident = if row.resident == Measure::NONE {
                    old.map_or(row.resident, |old| old.1)
                } else {
                    row.resident
                };
                // The untagged rest of anonymous memory is like any anonymous memory.
                is_due |= old != Some((size, resident)) && (is_file || row.tag.is_some());
                tagged.written.insert(row.tag.clone(), (size, resident));
            }
            if is_divided && row.tag.is_none() && size == 0 && !row.has_faults() && !has_flow {
                continue;
            }
            let may_stand = !self.changes_only
                && !row.ended
                && (row.tag.is_some()
                    || (is_file && self.regions[view.region].mapped_bytes >= STANDING_SIZE));
            let idle = if is_due {
                sheet.due.push(self.numbered(view.region, row));
                None
            } else {
                Some((view.region, row))
            };
            if may_stand {
                sheet.consider(size, idle);
            }
        }
    }

    fn numbered(&mut self, key: RegionKey, mut row: RegionRow) -> RegionRow {
        let region = &mut self.regions[key];
        if !region.is_folded {
            if region.number == Measure::NONE {
                self.last_region_number += 1;
                region.number = self.last_region_number.into();
            }
            row.region = region.number;
        }
        row
    }

    /// The rows that are due, and the largest of the others.
    pub(super) fn written_rows(&mut self, mut sheet: Sheet) -> Vec<RegionRow> {
        for (region, row) in sheet.largest.into_iter().filter_map(|(_, row)| row) {
            sheet.due.push(self.numbered(region, row));
        }
        sheet.due
    }
}
