//! The rows of a file's regions, with their share of its pages.

use super::claims::Claim;
use super::file::{MappedFile, PageChanges, count};
use super::parts::{Division, Labelling, NamedPart};
use super::process::Mappings;
use super::regions::Regions;
use super::rows::rows_without_residency;
use super::shapes::{RegionShape, pages_used_by_all};
use super::touch_rows::{self, FileTouches, UnseenTouches};
use crate::types::{FileKey, Pages, RegionRow, Spans, Text, page_range};

/// What the rows of one file share.
pub(super) struct FileRows {
    key: FileKey,
    page_size: u64,
    is_sampled: bool,
    mapped_bytes: u64,
    /// A page that came or went is counted on the first row that takes it from here.
    unclaimed: PageChanges,
    touches: FileTouches,
}

impl FileRows {
    /// `shapes` are all the file's regions.
    pub fn new(regions: &mut Regions, key: FileKey, shapes: &[RegionShape]) -> Self {
        let (pages, page_size) = (pages_used_by_all(shapes, regions), regions.page_size());
        let file = &mut regions.files[key];
        file.keep_only(&pages);
        let end = file.size.map_or(u64::MAX, |size| size.div_ceil(page_size));
        let is_sampled = file.sample_outcome == Some(Ok(())) && file.known.covers(&pages);
        Self {
            key,
            page_size,
            is_sampled,
            mapped_bytes: pages.within(0..end).map(|span| span.end - span.start).sum::<u64>()
                * page_size,
            unclaimed: regions.files.unclaimed_changes(key),
            touches: touch_rows::close_file(regions, key, shapes, is_sampled),
        }
    }

    /// The rows of the region at `position` among the file's.
    pub fn rows(
        &mut self,
        mappings: &mut Mappings,
        shape: &RegionShape,
        position: usize,
        tags: Vec<Claim<Text>>,
    ) -> Vec<RegionRow> {
        let division = self.divide(&mut mappings.regions, shape, position, tags);
        let file = &mappings.regions.files[self.key];
        let template = RegionRow {
            kind: file.kind,
            path: mappings.regions.path_of(shape.region),
            file_mapped: self.mapped_bytes.into(),
            file_resident: self.is_sampled.then(|| file.resident.len() * self.page_size).into(),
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

    /// Divides a region among its tags and labels, and notes which labels it has met.
    fn divide(
        &self,
        regions: &mut Regions,
        shape: &RegionShape,
        position: usize,
        tags: Vec<Claim<Text>>,
    ) -> Division {
        let unseen = match &self.touches.unseen[position] {
            UnseenTouches::AtMost(pages) => pages,
            UnseenTouches::NotFollowed | UnseenTouches::Unknown => &Pages::new(),
        };
        let PageChanges { loaded, evicted, .. } = &self.unclaimed;
        let changed = [loaded, evicted, &self.touches.newly_used, unseen];
        let map = regions.files[self.key].labels.clone();
        let labels = regions.files.labels.as_ref().zip(map.as_deref());
        let labels = labels.map(|(table, map)| Labelling { table, map, changed });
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
