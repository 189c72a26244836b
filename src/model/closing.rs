//! The end of an interval: each region as it stands, and what to sample for it.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Model;
use super::claims::Claim;
use super::parts::Division;
use super::regions::{RegionKey, Source};
use crate::types::{FileKey, FileTarget, MemoryTarget, Spans, Text};

/// More files than the sampler's budget can reach in one interval.
const MAX_TARGETS: usize = 8192;

/// A region as it stands at the end of the interval.
#[derive(Debug)]
pub(super) struct View {
    pub region: RegionKey,
    pub source: Source,
    /// Its first segment. Empty once it has ended.
    pub addresses: Range<u64>,
    /// The offsets that its rows cover.
    pub offsets: Spans,
    /// Addresses follow offsets throughout, as they do unless a part has been moved.
    pub is_linear: bool,
}

/// An interval that has ended and waits for its samples. The model takes no events meanwhile.
#[derive(Debug)]
pub(crate) struct Closing {
    /// Sorted by source, and for each file with the regions that missed first.
    pub(super) views: Vec<View>,
    /// Live tags, and those that ended in this interval.
    pub(super) tags: FxHashMap<RegionKey, Vec<Claim<Text>>>,
    /// For anonymous regions, the resident bytes: of the whole, and then of each part in order.
    pub(super) memory: FxHashMap<usize, Vec<u64>>,
}

impl Closing {
    pub fn memory_sampled(&mut self, index: usize, resident_bytes: Vec<u64>) {
        self.memory.insert(index, resident_bytes);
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
        self.unpark_all();
        let tags = self.gather_tags();
        let regions = &self.regions;
        // All regions of a file count towards `file_mapped`, also those without rows.
        let shown = regions.iter().filter(|(_, region)| regions.is_shown(region));
        let shown_files: FxHashSet<FileKey> = shown.filter_map(|(_, r)| r.source.file()).collect();
        let mut views = Vec::new();
        let mut index_of = vec![u32::MAX; regions.capacity()];
        for (key, region) in regions.iter() {
            if region.source.file().map_or(regions.is_shown(region), |f| shown_files.contains(&f)) {
                let has_ended = region.ended_in.is_some();
                let offsets = if has_ended { region.departed.clone() } else { Spans::default() };
                let addresses = region.departed_address..region.departed_address;
                index_of[key.index()] = views.len() as u32;
                views.push(View {
                    region: key,
                    source: region.source,
                    addresses,
                    offsets,
                    is_linear: !region.has_moved,
                });
            }
        }
        drop(shown_files);
        for segment in self.processes.values().flat_map(|process| process.space.iter()) {
            if let Some(view) = views.get_mut(index_of[segment.region.index()] as usize) {
                if view.offsets.start().is_none_or(|lowest| segment.offset < lowest) {
                    view.addresses = segment.addresses();
                }
                view.offsets.insert(segment.offsets());
            }
        }
        for view in &mut views {
            view.is_linear |= view.addresses.end - view.addresses.start == view.offsets.total();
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
        Closing { views, tags, memory: <_>::default() }
    }

    fn gather_tags(&mut self) -> FxHashMap<RegionKey, Vec<Claim<Text>>> {
        let mut tags = FxHashMap::<_, Vec<_>>::default();
        for process in self.processes.values().filter(|process| !process.tags.is_empty()) {
            for segment in process.space.iter() {
                for claim in process.tags.claims_on(*segment) {
                    tags.entry(segment.region).or_default().push(claim);
                }
            }
        }
        // A region with a tag has rows, whatever it is.
        tags.keys().for_each(|key| _ = self.regions[*key].tagged.get_or_insert_default());
        for (key, region) in self.regions.iter() {
            for claim in region.tagged.iter().flat_map(|tagged| tagged.ended_claims()) {
                tags.entry(key).or_default().push(claim);
            }
        }
        tags
    }

    /// The pages that a region had mapped at any time in this interval.
    pub(super) fn pages_used(&self, view: &View) -> Spans {
        let mut offsets = view.offsets.clone();
        offsets.extend(self.regions[view.region].departed.iter());
        offsets.pages(self.page_size)
    }

    pub(super) fn pages_used_by_all(&self, views: &[View]) -> Spans {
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

    /// The anonymous memory that has rows in this interval.
    pub fn memory_targets(&self, closing: &Closing) -> Vec<MemoryTarget> {
        let target = |(index, view): (usize, &View)| {
            let region = &self.regions[view.region];
            let has_rows = region.misses > 0 || region.tagged.is_some();
            (view.source.file().is_none() && !view.addresses.is_empty() && has_rows).then(|| {
                let parts =
                    self.divide_memory(view, closing).parts.into_values().map(|part| part.tagged);
                MemoryTarget {
                    index,
                    pid: region.pid,
                    whole: view.offsets.clone(),
                    parts: parts.collect(),
                }
            })
        };
        closing.views.iter().enumerate().filter_map(target).collect()
    }

    pub(super) fn divide_memory(&self, view: &View, closing: &Closing) -> Division {
        let tags = closing.tags.get(&view.region).cloned().unwrap_or_default();
        Division::new(
            &view.offsets,
            tags,
            self.regions[view.region].tagged.as_deref(),
            None,
            self.page_size,
        )
    }
}
