//! Choosing which of an interval's rows are written.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::file::count;
use super::regions::{RegionKey, Regions};
use super::shapes::RegionShape;
use crate::types::{Measure, RegionRow};

/// How many parts have a row in every interval, and how large one without a tag must be.
const REPEATED_ROWS: usize = 32;
const REPEATED_SIZE: u64 = 1 << 20;

/// Sorts the largest part first, and equal ones in the same order in every interval.
type SizeRank = (Reverse<u64>, RegionKey);

#[derive(Debug)]
struct LargePart {
    rank: SizeRank,
    row: RegionRow,
    is_due: bool,
}

#[derive(Debug, Default)]
pub(super) struct RowSelector {
    changes_only: bool,
    last_region_number: u64,
    /// This interval's rows so far.
    due: Vec<RegionRow>,
    /// Its largest parts so far, and those of the interval before.
    largest: Vec<LargePart>,
    largest_before: Vec<LargePart>,
    /// Each region by the largest of its parts that may be repeated.
    by_size: BTreeSet<SizeRank>,
}

impl RowSelector {
    pub fn new(changes_only: bool) -> Self {
        Self { changes_only, ..Self::default() }
    }

    /// The regions in which the parts lie that have a row in every interval.
    pub fn largest_regions(&mut self, regions: &Regions) -> Vec<RegionKey> {
        let (mut found, mut gone) = (Vec::new(), Vec::new());
        for &(Reverse(size), key) in &self.by_size {
            if found.len() == REPEATED_ROWS {
                break;
            }
            match regions.get(key) {
                Some(region) if region.largest_part == Some(size) => found.push(key),
                Some(_) | None => gone.push((Reverse(size), key)),
            }
        }
        for rank in gone {
            self.by_size.remove(&rank);
        }
        found
    }

    fn consider(&mut self, rank: SizeRank, row: &RegionRow, is_due: bool) {
        let place = self.largest.partition_point(|other| other.rank <= rank);
        if place < REPEATED_ROWS {
            self.largest.insert(place, LargePart { rank, row: row.clone(), is_due });
            self.largest.truncate(REPEATED_ROWS);
        }
    }

    /// Keeps those of a region's rows that say something new.
    pub fn offer(&mut self, regions: &mut Regions, shape: &RegionShape, rows: Vec<RegionRow>) {
        let (key, file) = (shape.region, shape.source.file().map(|key| &regions.files[key]));
        let is_sampled = file.is_some_and(|file| file.sample_outcome.is_some());
        let is_divided = rows.len() > 1;
        let has_moving_pages = file.and_then(|file| file.changes.as_ref()).is_some_and(|changes| {
            let used = shape.pages_used(regions);
            changes.all().iter().any(|pages| count(pages, &used) > 0)
        });
        let is_file = file.is_some();
        let has_new_look =
            file.and_then(|file| file.hidden.as_ref()).is_some_and(|it| it.has_changed());
        let region = &mut regions[key];
        let has_changed = region.ended_in.is_some()
            || (is_file && region.has_changed)
            || (is_sampled && !region.was_sampled)
            || (has_new_look && !region.is_inherited);
        region.was_sampled |= is_sampled;
        let (is_inherited, is_large) = (region.is_inherited, region.mapped_bytes >= REPEATED_SIZE);
        let mut before = region
            .tagged
            .as_mut()
            .map(|tagged| std::mem::take(&mut tagged.written))
            .unwrap_or_default();
        let mut largest_part = None;
        for row in rows {
            let size = row.size.get().unwrap_or(0);
            let moved = [row.loaded, row.evicted, row.read_loaded()];
            let is_active = row.has_faults() || moved.iter().any(|m| m.get() > Some(0));
            let mut is_due = is_active || (has_moving_pages && !is_divided);
            if is_inherited {
                // The parent's rows tell of its idle parts.
                is_due |= has_changed && row.tag.is_none();
            } else if let Some(tagged) = &mut regions[key].tagged {
                let old = before.remove(&row.tag);
                let resident = if row.resident == Measure::NONE {
                    old.map_or(row.resident, |old| old.1)
                } else {
                    row.resident
                };
                // The untagged rest of anonymous memory is like any anonymous memory.
                is_due |= has_changed
                    || (old != Some((size, resident)) && (is_file || row.tag.is_some()));
                tagged.written.insert(row.tag.clone(), (size, resident));
            } else {
                is_due |= has_changed;
            }
            let is_empty_rest = is_divided && row.tag.is_none() && size == 0 && !is_active;
            if is_empty_rest && !(is_inherited && row.ended) {
                continue;
            }
            if !self.changes_only && !row.ended && (row.tag.is_some() || (is_file && is_large)) {
                self.consider((Reverse(size), key), &row, is_due);
                largest_part = largest_part.max(Some(size));
            }
            if is_due {
                self.add(regions, key, row);
            }
        }
        if let Some(size) = std::mem::replace(&mut regions[key].largest_part, largest_part) {
            self.by_size.remove(&(Reverse(size), key));
        }
        self.by_size.extend(largest_part.map(|size| (Reverse(size), key)));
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
        // A region that nothing has happened to, and that was not sampled, is as it was.
        for LargePart { rank, row, .. } in std::mem::take(&mut self.largest_before) {
            if !regions.is_active(rank.1) && regions.get(rank.1).is_some() {
                self.consider(rank, &row.without_figures(), false);
            }
        }
        let largest = std::mem::take(&mut self.largest);
        for part in largest.iter().filter(|part| !part.is_due) {
            self.add(regions, part.rank.1, part.row.clone());
        }
        self.largest_before = largest;
        std::mem::take(&mut self.due)
    }
}
