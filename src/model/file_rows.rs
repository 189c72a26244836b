//! The rows of a file's regions, with their share of its pages.

use super::file::{MappedFile, PageChanges, count};
use super::mappings::Mappings;
use super::parts::{Division, Labelling, NamedPart};
use super::read_balance::ReadShare;
use super::regions::Regions;
use super::rows::rows_without_residency;
use super::shapes::{RegionShape, tags_on};
use super::touch_rows::{self, FileTouches, UnseenTouches};
use crate::types::{CountMethod, FileKey, Measure, Pages, RegionRow, Spans, page_range};

/// What the rows of one file share.
pub(super) struct FileRows {
    key: FileKey,
    page_size: u64,
    is_sampled: bool,
    mapped_bytes: Measure,
    resident_bytes: Measure,
    /// A page that came or went is counted on the first row that takes it from here.
    unclaimed: PageChanges,
    turnover: PageShares,
    unsampled: PageShares,
    /// Otherwise the turnover is shared by what rows were seen to load.
    has_misses: bool,
    has_turnover: bool,
    touches: FileTouches,
}

/// Pages, and the weight of the rows that are yet to get their share.
struct PageShares {
    pages: u64,
    weight: u64,
}

impl PageShares {
    /// Where no row has any weight, the first gets all.
    fn take(&mut self, weight: u64) -> u64 {
        let weight = weight.min(self.weight);
        let pages = match self.weight {
            0 => self.pages,
            all => (u128::from(self.pages) * u128::from(weight) / u128::from(all)) as u64,
        };
        (self.pages, self.weight) = (self.pages - pages, self.weight - weight);
        pages
    }
}

impl FileRows {
    /// `shapes` are the file's regions that may get rows.
    pub fn new(
        regions: &mut Regions,
        key: FileKey,
        shapes: &[RegionShape],
        share: ReadShare,
    ) -> Self {
        let (page_size, file) = (regions.page_size(), &regions.files[key]);
        let pages = Some(&file.extent.pages).filter(|_| file.extent.is_current);
        let is_sampled =
            file.sample_outcome == Some(Ok(())) && pages.is_some_and(|all| file.known.covers(all));
        let end = file.size.map_or(u64::MAX, |size| size.div_ceil(page_size));
        let mapped = pages.map(|all| all.total_within(0..end));
        // A late sample can have pages that are no longer mapped.
        let resident = pages.filter(|_| is_sampled).map(|all| count(&file.resident, all));
        let unclaimed = regions.files.unclaimed_changes(key);
        let misses: u64 = shapes.iter().map(|shape| regions[shape.region].misses).sum();
        let weight = if misses > 0 { misses } else { unclaimed.loaded.len() };
        Self {
            key,
            page_size,
            is_sampled,
            mapped_bytes: mapped.map(|pages: u64| pages * page_size).into(),
            resident_bytes: resident.map(|pages| pages * page_size).into(),
            unclaimed,
            turnover: PageShares { pages: share.turnover, weight },
            unsampled: PageShares { pages: share.unsampled, weight: misses },
            has_misses: misses > 0,
            has_turnover: share.turnover > 0,
            touches: touch_rows::close_file(regions, key, shapes, is_sampled),
        }
    }

    /// The rows of the region at `position` among the file's.
    pub fn rows(
        &mut self,
        mappings: &mut Mappings,
        shape: &RegionShape,
        position: usize,
    ) -> Vec<RegionRow> {
        let division = self.divide(mappings, shape, position);
        let file = &mappings.regions.files[self.key];
        let template = RegionRow {
            kind: file.kind,
            path: mappings.regions.path_of(shape.region),
            file_mapped: self.mapped_bytes,
            file_resident: self.resident_bytes,
            ..RegionRow::default()
        };
        let mut rows = rows_without_residency(mappings, shape, &division, template);

        let (regions, page_size) = (&mappings.regions, self.page_size);
        let (region, file) = (&regions[shape.region], &regions.files[self.key]);
        let (live, used) = (shape.offsets.pages(page_size), shape.pages_used(regions));
        let rest = RowPages::Rest { live: &live, used: &used, named: &division.named };
        let extents = division.parts.values().map(RowPages::Part).chain([rest]);
        for (row, extent) in rows.iter_mut().zip(extents) {
            self.add_residency(row, &extent, file);
            let unseen = match &self.touches.unseen[position] {
                UnseenTouches::NotFollowed => continue,
                UnseenTouches::Unknown => None,
                UnseenTouches::AtMost(pages) => Some(extent.count(pages, page_size)),
            };
            let is_armed = region.touches.as_ref().is_some_and(|touches| touches.is_armed());
            let mut cells = touch_rows::cells(region, row, is_armed, unseen, page_size);
            if unseen.is_some() {
                let used = extent.take(&mut self.touches.newly_used, page_size);
                cells.loaded_touched = (used * page_size).into();
            }
            row.touches = Some(cells);
        }
        if matches!(self.touches.unseen[position], UnseenTouches::NotFollowed) {
            touch_rows::add_to_tags(regions, shape, &division, &mut rows);
        }
        rows
    }

    /// Shares among rows the pages that no sample showed.
    pub fn add_read_share(&mut self, rows: &mut [RegionRow]) {
        if self.has_turnover {
            for row in rows.iter_mut() {
                self.add_turnover(row);
            }
        }
        // From the last, so that without misses they go to no tag.
        for row in rows.iter_mut().rev() {
            if let pages @ 1.. = self.unsampled.take(row.misses) {
                row.add_read_loaded(pages * self.page_size, CountMethod::Estimated);
            }
        }
    }

    fn add_turnover(&mut self, row: &mut RegionRow) {
        let loaded = row.loaded.get().unwrap_or(0) / self.page_size;
        let pages = self.turnover.take(if self.has_misses { row.misses } else { loaded });
        let bytes = pages * self.page_size;
        if row.loaded == Measure::NONE && pages > 0 {
            row.add_read_loaded(bytes, CountMethod::Estimated);
        } else if pages + loaded > 0 {
            (row.loaded, row.evicted) =
                (row.loaded.plus(bytes.into()), row.evicted.plus(bytes.into()));
            row.loaded_method = CountMethod::Estimated;
        }
    }

    /// Divides a region among its tags and labels, and notes which labels it has met.
    fn divide(&self, mappings: &mut Mappings, shape: &RegionShape, position: usize) -> Division {
        let (tags, regions) = (tags_on(mappings, shape.region), &mut mappings.regions);
        let region = &regions[shape.region];
        let is_settled = region.was_sampled && !region.has_changed && tags.is_empty();
        let wants_idle = !region.is_inherited && !is_settled;
        let unseen = match &self.touches.unseen[position] {
            UnseenTouches::AtMost(pages) => pages,
            UnseenTouches::NotFollowed | UnseenTouches::Unknown => &Pages::new(),
        };
        let [loaded, evicted, unexplained] = self.unclaimed.all();
        let changed = [loaded, evicted, unexplained, &self.touches.newly_used, unseen];
        let map = regions.files[self.key].labels.clone();
        let labels = regions.files.labels.as_ref().zip(map.as_deref());
        let labels = labels.map(|(table, map)| Labelling { table, map, changed, wants_idle });
        let tagged = regions[shape.region].tagged.as_deref();
        let division = Division::new(&shape.offsets, tags, tagged, labels, self.page_size);
        if let Some((table, map)) = regions.files.labels.as_mut().zip(map) {
            table.note_mapped(&map, &shape.offsets);
            regions[shape.region].tagged.get_or_insert_default();
        }
        division
    }

    fn add_residency(&mut self, row: &mut RegionRow, extent: &RowPages, file: &MappedFile) {
        let page_size = self.page_size;
        if self.is_sampled {
            row.resident = (extent.count(&file.resident, page_size) * page_size).into();
        }
        if let Some(look) = file.hidden.as_ref().and_then(|hidden| hidden.look.as_ref()) {
            let cells = row.indirect.get_or_insert_default();
            cells.least_resident = (extent.count(look, page_size) * page_size).into();
            cells.least_file_resident = (count(look, &file.extent.pages) * page_size).into();
        }
        let loaded = extent.take(&mut self.unclaimed.loaded, page_size) * page_size;
        let evicted = extent.take(&mut self.unclaimed.evicted, page_size) * page_size;
        if self.is_sampled || loaded + evicted > 0 {
            let has_baseline = extent.count(&self.unclaimed.unexplained, page_size) == 0;
            (row.loaded, row.evicted) = (has_baseline.then_some(loaded).into(), evicted.into());
        }
    }
}

/// The pages of a file that a row speaks for.
enum RowPages<'a> {
    Part(&'a NamedPart),
    /// Comes last, so it also takes what came or went in pieces that have been unmapped since.
    Rest {
        live: &'a Spans,
        used: &'a Spans,
        named: &'a NamedPart,
    },
}

impl RowPages<'_> {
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
}
