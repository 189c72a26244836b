//! Each region as it stands at the end of an interval: its extent, and the tags on it.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::claims::Claim;
use super::process::Mappings;
use super::regions::{RegionKey, RegionSource, Regions};
use crate::types::{FileKey, Spans, Text};

#[derive(Debug)]
pub(super) struct RegionShape {
    pub region: RegionKey,
    pub source: RegionSource,
    /// Its first segment. Empty once it has ended.
    pub addresses: Range<u64>,
    /// The offsets that its rows cover.
    pub offsets: Spans,
    /// Addresses follow offsets throughout, as they do unless a part has been moved.
    pub is_linear: bool,
}

impl RegionShape {
    /// The pages that the region had mapped at any time in this interval.
    pub fn pages_used(&self, regions: &Regions) -> Spans {
        let mut offsets = self.offsets.clone();
        offsets.extend(regions[self.region].unmapped.iter());
        offsets.pages(regions.page_size())
    }
}

pub(super) fn pages_used_by_all(shapes: &[RegionShape], regions: &Regions) -> Spans {
    let mut pages = Spans::default();
    for shape in shapes {
        pages.extend(shape.pages_used(regions).iter());
    }
    pages
}

/// The shapes of all regions that may get rows.
#[derive(Debug)]
pub(super) struct Shapes {
    /// Sorted by source, and for each file with the regions that missed first.
    shapes: Vec<RegionShape>,
    /// Live tags, and those that ended in this interval.
    tags: FxHashMap<RegionKey, Vec<Claim<Text>>>,
}

impl Shapes {
    pub fn of(mappings: &mut Mappings) -> Self {
        // First, since a region with a tag has rows, whatever it is.
        let tags = gather_tags(mappings);
        Self { shapes: gather_shapes(mappings), tags }
    }

    pub fn iter(&self) -> impl Iterator<Item = &RegionShape> {
        self.shapes.iter()
    }

    pub fn by_source(&self) -> impl Iterator<Item = &[RegionShape]> {
        self.shapes.chunk_by(|a, b| a.source == b.source)
    }

    pub fn by_file(&self) -> impl Iterator<Item = (FileKey, &[RegionShape])> {
        self.by_source().filter_map(|shapes| Some((shapes[0].source.file()?, shapes)))
    }

    pub fn tags_on(&self, shape: &RegionShape) -> Vec<Claim<Text>> {
        self.tags.get(&shape.region).cloned().unwrap_or_default()
    }
}

fn gather_shapes(Mappings { processes, regions }: &Mappings) -> Vec<RegionShape> {
    // All regions of a file count towards `file_mapped`, also those without rows.
    let shown = regions.iter().filter(|(_, region)| regions.is_shown(region));
    let shown_files: FxHashSet<FileKey> = shown.filter_map(|(_, r)| r.source.file()).collect();
    let mut shapes = Vec::new();
    let mut index_of = vec![u32::MAX; regions.capacity()];
    for (key, region) in regions.iter() {
        if region.source.file().map_or(regions.is_shown(region), |f| shown_files.contains(&f)) {
            let has_ended = region.ended_in.is_some();
            let offsets = if has_ended { region.unmapped.clone() } else { Spans::default() };
            let addresses = region.unmapped_address..region.unmapped_address;
            index_of[key.index()] = shapes.len() as u32;
            shapes.push(RegionShape {
                region: key,
                source: region.source,
                addresses,
                offsets,
                is_linear: !region.has_moved,
            });
        }
    }
    drop(shown_files);
    for segment in processes.values().flat_map(|process| process.space.iter()) {
        if let Some(shape) = shapes.get_mut(index_of[segment.region.index()] as usize) {
            if shape.offsets.start().is_none_or(|lowest| segment.offset < lowest) {
                shape.addresses = segment.addresses();
            }
            shape.offsets.insert(segment.offsets());
        }
    }
    for shape in &mut shapes {
        shape.is_linear |= shape.addresses.end - shape.addresses.start == shape.offsets.total();
    }
    shapes.sort_unstable_by_key(|shape| {
        let region = &regions[shape.region];
        (
            shape.source,
            !regions.is_shown(region),
            Reverse(region.misses),
            region.pid,
            shape.addresses.start,
        )
    });
    shapes
}

fn gather_tags(
    Mappings { processes, regions }: &mut Mappings,
) -> FxHashMap<RegionKey, Vec<Claim<Text>>> {
    let mut tags = FxHashMap::<_, Vec<_>>::default();
    for process in processes.values().filter(|process| !process.tags.is_empty()) {
        for segment in process.space.iter() {
            for claim in process.tags.claims_on(*segment) {
                tags.entry(segment.region).or_default().push(claim);
            }
        }
    }
    for key in tags.keys() {
        regions[*key].tagged.get_or_insert_default();
    }
    for (key, region) in regions.iter() {
        for claim in region.tagged.iter().flat_map(|tagged| tagged.ended_claims()) {
            tags.entry(key).or_default().push(claim);
        }
    }
    tags
}
