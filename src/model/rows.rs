//! The end of an interval: what to sample, and then which rows to write.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Model;
use super::files::{File, count};
use super::regions::{RegionKey, Source};
use crate::types::{
    FileKey, FileTarget, Kind, Measure, Nanos, Pages, Pid, RegionRow, Spans, Text, page_range,
};

/// How many regions have a row in every interval, and how large they must be.
const STANDING_ROWS: usize = 32;
const STANDING_SIZE: u64 = 1 << 20;

/// More files than the sampler's budget can reach in one interval.
const MAX_TARGETS: usize = 16_384;

/// A region as it stands at the end of the interval.
#[derive(Debug)]
pub(super) struct View {
    pub region: RegionKey,
    pub source: Source,
    /// Its first segment, or the last that it had.
    addresses: Range<u64>,
    /// The offsets that its row covers.
    pub offsets: Spans,
    /// For anonymous memory, the bytes in memory.
    memory_resident: Measure,
}

/// An interval that has ended and waits for its samples. The model takes no events meanwhile.
#[derive(Debug)]
pub(crate) struct Closing {
    /// Sorted by source, and for each file with the regions that missed first.
    pub(super) views: Vec<View>,
}

impl Closing {
    pub fn memory_sampled(&mut self, index: usize, resident_bytes: u64) {
        if let Some(view) = self.views.get_mut(index) {
            view.memory_resident = resident_bytes.into();
        }
    }

    /// Whether some file region has ended, so that no later sample can make up for this one.
    pub fn is_last_chance(&self) -> bool {
        self.views.iter().any(|view| view.source.file().is_some() && view.addresses.is_empty())
    }

    pub(super) fn by_source(&self) -> impl Iterator<Item = &[View]> {
        self.views.chunk_by(|a, b| a.source == b.source)
    }
}

impl Model {
    pub fn begin_close(&mut self) -> Closing {
        // Their region's row will lack them.
        self.is_in_doubt |= !self.parked.is_empty();
        self.parked.clear();
        let regions = &self.regions;
        // All regions of a file count towards `file_mapped`, also those without rows.
        let shown = regions.iter().filter(|(_, region)| regions.is_shown(region));
        let shown_files: FxHashSet<FileKey> = shown.filter_map(|(_, r)| r.source.file()).collect();
        let mut views = Vec::new();
        let mut index_of = FxHashMap::default();
        for (key, region) in regions.iter() {
            if region.source.file().map_or(regions.is_shown(region), |f| shown_files.contains(&f)) {
                let offsets = if region.ended_in.is_some() {
                    region.departed.clone()
                } else {
                    Spans::default()
                };
                let addresses = region.departed_address..region.departed_address;
                index_of.insert(key, views.len());
                views.push(View {
                    region: key,
                    source: region.source,
                    addresses,
                    offsets,
                    memory_resident: Measure::NONE,
                });
            }
        }
        for segment in self.processes.values().flat_map(|process| process.space.iter()) {
            if let Some(view) = index_of.get(&segment.region).map(|index| &mut views[*index]) {
                if view.offsets.start().is_none_or(|lowest| segment.offset < lowest) {
                    view.addresses = segment.addresses();
                }
                view.offsets.insert(segment.offsets());
            }
        }
        views.sort_unstable_by_key(|view| {
            let region = &regions[view.region];
            (
                view.source,
                !regions.is_shown(region),
                Reverse(region.misses),
                region.pid,
                view.addresses.start,
            )
        });
        Closing { views }
    }

    /// The pages that a region had mapped at any time in this interval.
    pub(super) fn pages_used(&self, view: &View) -> Spans {
        let mut offsets = view.offsets.clone();
        offsets.extend(self.regions[view.region].departed.iter());
        offsets.pages(self.page_size)
    }

    fn pages_used_by_all(&self, views: &[View]) -> Spans {
        let mut pages = Spans::default();
        views.iter().for_each(|view| pages.extend(self.pages_used(view).iter()));
        pages
    }

    /// The files to sample, the most pressing first.
    pub fn file_targets(&mut self, closing: &Closing) -> Vec<FileTarget> {
        let mut files: Vec<_> =
            closing.by_source().filter_map(|v| Some((v[0].source.file()?, v))).collect();
        files.sort_by_cached_key(|(key, views)| {
            let region = &self.regions[views[0].region];
            let head_start =
                8 * u32::from(region.misses > 0) + 4 * u32::from(region.ended_in.is_some());
            Reverse(self.regions.files[*key].intervals_unvisited + head_start)
        });
        files.truncate(MAX_TARGETS);
        let target = |(key, views): (FileKey, &[View])| {
            let view = views.iter().find(|view| !view.addresses.is_empty()).unwrap_or(&views[0]);
            let (pid, pages) = (self.regions[view.region].pid, self.pages_used_by_all(views));
            let file = &mut self.regions.files[key];
            file.is_watched = true;
            // An earlier sample of this interval is stale now.
            file.visit = None;
            file.is_preexisting = false;
            FileTarget {
                key,
                id: file.id,
                path: file.path.clone(),
                pid,
                addresses: view.addresses.clone(),
                pages,
            }
        };
        files.into_iter().map(target).collect()
    }

    /// The anonymous memory to sample: an index for the answer, a process and its addresses.
    pub fn memory_targets(&self, closing: &Closing) -> Vec<(usize, Pid, Spans)> {
        let views = closing.views.iter().enumerate();
        views
            .filter(|(_, view)| {
                view.source.file().is_none() && self.regions[view.region].misses > 0
            })
            .filter(|(_, view)| !view.addresses.is_empty())
            .map(|(index, view)| (index, self.regions[view.region].pid, view.offsets.clone()))
            .collect()
    }

    /// Returns the interval's rows, and the files that the sampler is to let go of.
    pub fn finish_close(&mut self, closing: Closing, now: Nanos) -> (Vec<RegionRow>, Vec<FileKey>) {
        let standing = self.standing(&closing);
        let mut rows = Vec::new();
        for views in closing.by_source() {
            let mut file = views[0].source.file().map(|key| self.file_state(key, views));
            for view in views {
                if let Some(row) = self.row(view, file.as_mut(), standing.contains(&view.region)) {
                    rows.push(row);
                }
            }
        }
        self.regions.roll_over();
        (rows, self.regions.files.roll_over(now))
    }

    fn standing(&self, closing: &Closing) -> Vec<RegionKey> {
        let candidates = closing.views.iter().filter(|view| {
            let region = &self.regions[view.region];
            view.source.file().is_some()
                && region.mapped_bytes >= STANDING_SIZE
                && self.regions.is_shown(region)
        });
        let mut sizes: Vec<_> =
            candidates.map(|v| (Reverse(v.offsets.total()), v.region)).collect();
        sizes.sort_unstable();
        let count = if self.changes_only { 0 } else { STANDING_ROWS };
        sizes.into_iter().take(count).map(|(_, region)| region).collect()
    }

    fn file_state(&mut self, key: FileKey, views: &[View]) -> FileState {
        let pages = self.pages_used_by_all(views);
        let file = &mut self.regions.files[key];
        file.keep_only(&pages);
        let is_sampled = file.visit == Some(Ok(())) && file.known.covers(&pages);
        let end = file.size.map_or(u64::MAX, |size| size.div_ceil(self.page_size));
        let changes = file.changes.as_deref();
        FileState {
            key,
            is_sampled,
            mapped: pages.within(0..end).map(|span| span.end - span.start).sum::<u64>()
                * self.page_size,
            resident: is_sampled.then(|| file.resident.len() * self.page_size),
            unclaimed_loaded: changes.map(|c| c.loaded.clone()).unwrap_or_default(),
            unclaimed_evicted: changes.map(|c| c.evicted.clone()).unwrap_or_default(),
        }
    }

    fn row(
        &mut self,
        view: &View,
        state: Option<&mut FileState>,
        is_standing: bool,
    ) -> Option<RegionRow> {
        let region = &self.regions[view.region];
        if !self.regions.is_shown(region) {
            return None;
        }
        let process = region.ended_in.as_ref().or(self.name_of(region.pid));
        let mut row = RegionRow {
            kind: Kind::Anon,
            pid: region.pid,
            process: process.cloned().unwrap_or_default(),
            misses: region.misses,
            resident: view.memory_resident,
            address: (!region.is_folded).then_some(view.addresses.start).into(),
            size: view.offsets.total().into(),
            advice: region.advice,
            ended: region.ended_in.is_some(),
            ..RegionRow::default()
        };
        let mut is_due = row.misses > 0 || row.ended;
        let mut is_visited = false;
        if let Some(state) = state {
            let file = &self.regions.files[state.key];
            is_visited = file.visit.is_some();
            is_due |= self.fill_file_cells(&mut row, view, file, state);
            is_due |= is_standing || region.has_changed || (is_visited && !region.was_sampled);
        } else {
            row.path = Text::from(match view.source {
                Source::Heap => b"[heap]".as_slice(),
                Source::Stack => b"[stack]",
                _ => b"[anon]",
            });
        }
        if !is_due {
            return None;
        }
        let region = &mut self.regions[view.region];
        region.was_sampled |= is_visited;
        if !region.is_folded {
            row.region = Measure::from(*region.number.get_or_insert_with(|| {
                self.last_region_number += 1;
                self.last_region_number
            }));
        }
        Some(row)
    }

    /// Returns whether any of the row's pages came or went.
    fn fill_file_cells(
        &self,
        row: &mut RegionRow,
        view: &View,
        file: &File,
        state: &mut FileState,
    ) -> bool {
        row.kind = file.kind;
        row.path = file.shown_path(self.regions[view.region].path.as_ref().unwrap_or(&file.path));
        row.offset = view.offsets.start().into();
        row.file_mapped = state.mapped.into();
        row.file_resident = state.resident.into();
        let used = self.pages_used(view);
        let has = |pages: &Pages| count(pages, &used) > 0;
        let changes = file.changes.as_deref();
        let has_changed =
            changes.is_some_and(|c| has(&c.loaded) || has(&c.evicted) || has(&c.unexplained));
        if state.is_sampled {
            row.resident = (count(&file.resident, &view.offsets.pages(self.page_size))
                * self.page_size)
                .into();
        }
        if state.is_sampled || has_changed {
            let has_baseline = !changes.is_some_and(|c| has(&c.unexplained));
            let loaded = claim(&mut state.unclaimed_loaded, &used) * self.page_size;
            row.loaded = has_baseline.then_some(loaded).into();
            row.evicted = (claim(&mut state.unclaimed_evicted, &used) * self.page_size).into();
        }
        has_changed
    }
}

/// What the rows of one file share.
struct FileState {
    key: FileKey,
    is_sampled: bool,
    mapped: u64,
    resident: Option<u64>,
    unclaimed_loaded: Pages,
    unclaimed_evicted: Pages,
}

/// Takes the pages in `spans` for one row, so that no other row counts them.
fn claim(unclaimed: &mut Pages, spans: &Spans) -> u64 {
    if unclaimed.is_empty() {
        return 0;
    }
    spans.iter().map(|span| unclaimed.remove_range(page_range(&span))).sum()
}
