//! The rows of a file's regions, with their share of its pages.

use super::Model;
use super::closing::{Closing, View};
use super::file::{Changes, File, count};
use super::parts::{Division, Labelling, Part};
use crate::types::{FileKey, Pages, RegionRow, Spans, page_range};

/// What the rows of one file share.
pub(super) struct FileState {
    key: FileKey,
    is_sampled: bool,
    mapped: u64,
    /// A page that came or went is counted on the first row that takes it from here.
    unclaimed: Changes,
    /// With touches: for each region in turn, what it may have touched unseen.
    pub bounds: std::vec::IntoIter<Option<Pages>>,
    /// Pages that were loaded earlier or now, and have been touched for the first time since.
    used: Pages,
}

impl Model {
    pub(super) fn file_state(&mut self, key: FileKey, views: &[View]) -> FileState {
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

    pub(super) fn file_rows(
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
