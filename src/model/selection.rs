//! Choosing which of an interval's rows are written.

use std::cmp::Reverse;

use super::file::count;
use super::regions::{RegionKey, Regions};
use super::shapes::RegionShape;
use crate::types::{Measure, RegionRow};

/// How many parts have a row in every interval, and how large one without a tag must be.
const REPEATED_ROWS: usize = 32;
const REPEATED_SIZE: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct RowSelector {
    changes_only: bool,
    last_region_number: u64,
    /// This interval's rows so far.
    due: Vec<RegionRow>,
    /// The largest parts so far by size, each with its row unless that is due anyway.
    largest: Vec<(u64, Option<(RegionKey, RegionRow)>)>,
}

impl RowSelector {
    pub fn new(changes_only: bool) -> Self {
        Self { changes_only, last_region_number: 0, due: Vec::new(), largest: Vec::new() }
    }

    fn consider(&mut self, size: u64, row: Option<(RegionKey, RegionRow)>) {
        let place = self.largest.partition_point(|(other, _)| Reverse(*other) <= Reverse(size));
        if place < REPEATED_ROWS {
            self.largest.insert(place, (size, row));
            self.largest.truncate(REPEATED_ROWS);
        }
    }

    /// Keeps those of a region's rows that say something new.
    pub fn offer(&mut self, regions: &mut Regions, shape: &RegionShape, rows: Vec<RegionRow>) {
        let file = shape.source.file().map(|key| &regions.files[key]);
        let is_sampled = file.is_some_and(|file| file.sample_outcome.is_some());
        let is_divided = rows.len() > 1;
        let has_moving_pages = file.and_then(|file| file.changes.as_ref()).is_some_and(|changes| {
            let used = shape.pages_used(regions);
            [&changes.loaded, &changes.evicted, &changes.unexplained]
                .iter()
                .any(|pages| count(pages, &used) > 0)
        });
        let is_file = file.is_some();
        let region = &mut regions[shape.region];
        let has_changed = region.ended_in.is_some()
            || (is_file && region.has_changed)
            || (is_sampled && !region.was_sampled);
        region.was_sampled |= is_sampled;
        let mut before = region
            .tagged
            .as_mut()
            .map(|tagged| std::mem::take(&mut tagged.written))
            .unwrap_or_default();
        for row in rows {
            let (size, has_page_changes) = (
                row.size.get().unwrap_or(0),
                [row.loaded, row.evicted].iter().any(|m| m.get() > Some(0)),
            );
            let mut is_due = has_changed
                || row.has_faults()
                || has_page_changes
                || (has_moving_pages && !is_divided);
            if let Some(tagged) = &mut regions[shape.region].tagged {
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
            if is_divided
                && row.tag.is_none()
                && size == 0
                && !row.has_faults()
                && !has_page_changes
            {
                continue;
            }
            let may_repeat = !self.changes_only
                && !row.ended
                && (row.tag.is_some()
                    || (is_file && regions[shape.region].mapped_bytes >= REPEATED_SIZE));
            let idle = if is_due {
                self.add(regions, shape.region, row);
                None
            } else {
                Some((shape.region, row))
            };
            if may_repeat {
                self.consider(size, idle);
            }
        }
    }

    /// A region gets its number with its first row.
    fn add(&mut self, regions: &mut Regions, key: RegionKey, mut row: RegionRow) {
        let region = &mut regions[key];
        if !region.is_folded {
            if region.number == Measure::NONE {
                self.last_region_number += 1;
                region.number = self.last_region_number.into();
            }
            row.region = region.number;
        }
        self.due.push(row);
    }

    /// The rows that are due, and the largest of the others.
    pub fn take_rows(&mut self, regions: &mut Regions) -> Vec<RegionRow> {
        for (region, row) in
            std::mem::take(&mut self.largest).into_iter().filter_map(|(_, row)| row)
        {
            self.add(regions, region, row);
        }
        std::mem::take(&mut self.due)
    }
}
