//! The rows of an interval whose samples are in.

use std::cmp::Reverse;

use super::Model;
use super::closing::{Closing, View};
use super::files::{Changes, File, count};
use super::parts::{Division, Labelling, Part};
use super::regions::RegionKey;
use crate::types::{FileKey, Kind, Measure, Nanos, Pages, RegionRow, Spans, page_range};

/// How many parts have a row in every interval, and how large one without a tag must be.
const STANDING_ROWS: usize = 32;
const STANDING_SIZE: u64 = 1 << 20;

/// What the rows of one file share.
struct FileState {
    key: FileKey,
    is_sampled: bool,
    mapped: u64,
    /// A page that came or went is counted on the first row that takes it from here.
    unclaimed: Changes,
    /// With touches: for each region in turn, what it may have touched unseen.
    bounds: std::vec::IntoIter<Option<Pages>>,
    /// Pages that were loaded earlier or now, and have been touched for the first time since.
    used: Pages,
}

/// The rows so far, and those that are written only if they turn out to be among the largest.
#[derive(Default)]
struct Sheet {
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
    /// Returns the interval's rows, and the files that the sampler is to let go of.
    pub fn finish_close(&mut self, closing: Closing, now: Nanos) -> (Vec<RegionRow>, Vec<FileKey>) {
        let (mut sheet, mut index) = (Sheet::default(), 0);
        for views in closing.by_source() {
            let mut file = views[0].source.file().map(|key| self.file_state(key, views));
            for view in views {
                let bound = file.as_mut().and_then(|file| file.bounds.next());
                if self.regions.is_shown(&self.regions[view.region]) {
                    let rows = match &mut file {
                        Some(file) => self.file_rows(view, &closing, file, bound),
                        None => self.memory_rows(view, &closing, closing.memory.get(&index)),
                    };
                    self.choose(view, rows, &mut sheet);
                }
                index += 1;
            }
        }
        for (region, row) in sheet.largest.into_iter().filter_map(|(_, row)| row) {
            sheet.due.push(self.numbered(region, row));
        }
        self.regions.roll_over(self.page_size);
        (sheet.due, self.regions.files.roll_over(now))
    }

    /// Passes on those of a region's rows that say something new.
    fn choose(&mut self, view: &View, rows: Vec<RegionRow>, sheet: &mut Sheet) {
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
            row.region = Measure::from(*region.number.get_or_insert_with(|| {
                self.last_region_number += 1;
                self.last_region_number
            }));
        }
        row
    }

    /// A row for each of the division's parts, and last the one for the rest. They lack residency.
    fn bare_rows(
        &mut self,
        view: &View,
        division: &Division,
        template: RegionRow,
    ) -> Vec<RegionRow> {
        let region = &self.regions[view.region];
        let lowest = view.offsets.start();
        let is_file = view.source.file().is_some();
        let mut rest = RegionRow {
            pid: region.pid,
            process: region
                .ended_in
                .as_ref()
                .or(self.name_of(region.pid))
                .cloned()
                .unwrap_or_default(),
            address: (!region.is_folded).then_some(view.addresses.start).into(),
            offset: lowest.filter(|_| is_file).into(),
            size: (view.offsets.total() - division.named.size).into(),
            advice: region.advice,
            ended: region.ended_in.is_some(),
            ..template
        };
        let region = &mut self.regions[view.region];
        let mut rows = Vec::with_capacity(division.parts.len() + 1);
        let mut untagged_misses = region.misses;
        for (name, part) in &division.parts {
            let tally = region
                .tagged
                .as_mut()
                .and_then(|tagged| tagged.tallies.remove(name))
                .unwrap_or_default();
            untagged_misses -= tally.misses;
            let distance = part.start.zip(lowest).map(|(start, lowest)| start - lowest);
            let address = match is_file {
                true => rest
                    .address
                    .get()
                    .zip(distance)
                    .filter(|_| view.is_linear)
                    .map(|(at, distance)| at + distance),
                false => part.start,
            };
            rows.push(RegionRow {
                tag: Some(name.clone()),
                misses: tally.misses,
                extras: tally.extras,
                address: address.into(),
                offset: part.start.filter(|_| is_file).into(),
                size: part.size.into(),
                ..rest.clone()
            });
        }
        (rest.misses, rest.extras) = (untagged_misses, region.extras.clone());
        rows.push(rest);
        rows
    }

    fn memory_rows(
        &mut self,
        view: &View,
        closing: &Closing,
        resident: Option<&Vec<u64>>,
    ) -> Vec<RegionRow> {
        let path = self.regions.path_of(view.region);
        let division = self.divide_memory(view, closing);
        let mut rows = self.bare_rows(
            view,
            &division,
            RegionRow { kind: Kind::Anon, path, ..RegionRow::default() },
        );
        self.add_tag_touches(view, &division, &mut rows);
        if let Some((whole, parts)) = resident.and_then(|resident| resident.split_first()) {
            let rest = whole.saturating_sub(parts.iter().sum());
            rows.iter_mut()
                .zip(parts.iter().chain([&rest]))
                .for_each(|(row, bytes)| row.resident = (*bytes).into());
        }
        rows
    }

    fn file_state(&mut self, key: FileKey, views: &[View]) -> FileState {
        let pages = self.pages_used_by_all(views);
        let file = &mut self.regions.files[key];
        file.keep_only(&pages);
        let end = file.size.map_or(u64::MAX, |size| size.div_ceil(self.page_size));
        let is_sampled = file.visit == Some(Ok(())) && file.known.covers(&pages);
        let unclaimed = file.changes.as_deref().cloned().unwrap_or_default();
        let is_data = self.regions.is_data(&self.regions[views[0].region]);
        let (bounds, used) =
            if is_data { self.settle_usage(key, views, is_sampled) } else { <_>::default() };
        let mapped =
            pages.within(0..end).map(|span| span.end - span.start).sum::<u64>() * self.page_size;
        FileState { key, is_sampled, mapped, unclaimed, bounds: bounds.into_iter(), used }
    }

    fn file_rows(
        &mut self,
        view: &View,
        closing: &Closing,
        state: &mut FileState,
        bound: Option<Option<Pages>>,
    ) -> Vec<RegionRow> {
        let (region, file) = (&self.regions[view.region], &self.regions.files[state.key]);
        let template = RegionRow {
            kind: file.kind,
            path: self.regions.path_of(view.region),
            file_mapped: state.mapped.into(),
            file_resident: state.is_sampled.then(|| file.resident.len() * self.page_size).into(),
            ..RegionRow::default()
        };
        let none = Pages::new();
        let unseen = bound.iter().flatten().next().unwrap_or(&none);
        let changed = [&state.unclaimed.loaded, &state.unclaimed.evicted, &state.used, unseen];
        let labels = self.regions.files.labels.as_ref().zip(file.labels.as_deref());
        let labels = labels.map(|(book, map)| Labelling { book, map, changed });
        let tags = closing.tags.get(&view.region).cloned().unwrap_or_default();
        let division =
            Division::new(&view.offsets, tags, region.tagged.as_deref(), labels, self.page_size);
        if let Some(map) = file.labels.clone() {
            self.regions
                .files
                .labels
                .iter_mut()
                .for_each(|book| book.note_mapped(&map, &view.offsets));
            self.regions[view.region].tagged.get_or_insert_default();
        }

        let mut rows = self.bare_rows(view, &division, template);
        let file = &self.regions.files[state.key];
        let (live, used) = (view.offsets.pages(self.page_size), self.pages_used(view));
        let extents = division.parts.values().map(Extent::Part).chain([Extent::Rest {
            live: &live,
            used: &used,
            named: &division.named,
        }]);
        for (row, extent) in rows.iter_mut().zip(extents) {
            extent.fill(row, file, state, self.page_size);
            if let Some(bound) = &bound {
                let is_armed = self.regions[view.region]
                    .touches
                    .as_ref()
                    .is_some_and(|touches| touches.is_armed());
                let bound = bound.as_ref().map(|pages| extent.count(pages, self.page_size));
                let mut cells = self.touch_cells(view, row, is_armed, bound);
                cells.loaded_touched = bound
                    .map(|_| extent.take(&mut state.used, self.page_size) * self.page_size)
                    .into();
                row.touches = Some(cells);
            }
        }
        if bound.is_none() {
            self.add_tag_touches(view, &division, &mut rows);
        }
        if self.estimator.is_some() {
            share_estimate(&mut rows);
        }
        rows
    }
}

/// The pages of a file that a row speaks for.
enum Extent<'a> {
    Part(&'a Part),
    /// Comes last, so it also takes what came or went in pieces that have been unmapped since.
    Rest {
        live: &'a Spans,
        used: &'a Spans,
        named: &'a Part,
    },
}

impl Extent<'_> {
    fn count(&self, pages: &Pages, page_size: u64) -> u64 {
        match self {
            Self::Part(part) => part.count(pages, page_size),
            Self::Rest { live, named, .. } => count(pages, live) - named.count(pages, page_size),
        }
    }

    fn take(&self, pages: &mut Pages, page_size: u64) -> u64 {
        match self {
            _ if pages.is_empty() => 0,
            Self::Part(part) => part.take(pages, page_size),
            Self::Rest { used, .. } => {
                used.iter().map(|span| pages.remove_range(page_range(&span))).sum()
            }
        }
    }

    fn fill(&self, row: &mut RegionRow, file: &File, state: &mut FileState, page_size: u64) {
        if state.is_sampled {
            row.resident = (self.count(&file.resident, page_size) * page_size).into();
        }
        let loaded = self.take(&mut state.unclaimed.loaded, page_size) * page_size;
        let evicted = self.take(&mut state.unclaimed.evicted, page_size) * page_size;
        if state.is_sampled || loaded + evicted > 0 {
            let has_baseline = self.count(&state.unclaimed.unexplained, page_size) == 0;
            (row.loaded, row.evicted) = (has_baseline.then_some(loaded).into(), evicted.into());
        }
    }
}

/// Without perf, a region's misses are all on its last row. They follow the pages that were loaded.
fn share_estimate(rows: &mut [RegionRow]) {
    let loaded = |row: &RegionRow| u128::from(row.loaded.get().unwrap_or(0));
    let mut weight: u128 = rows.iter().map(loaded).sum();
    let Some((rest, parts)) = rows.split_last_mut() else { return };
    for part in parts.iter_mut().filter(|part| loaded(part) > 0) {
        part.misses = (u128::from(rest.misses) * loaded(part) / weight) as u64;
        rest.misses -= part.misses;
        weight -= loaded(part);
    }
}
