//! What is sampled at each interval's end though nothing has happened to it: the files and the tagged
//! memory that have rows.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::mappings::Mappings;
use super::regions::{RegionKey, Regions};
use super::shapes::{RegionShape, tags_on};
use crate::types::{FileKey, FileTarget, Spans};

/// More files than the sampler's budget can reach in one interval.
const MAX_TARGETS: usize = 8192;

/// The extent of a file with more regions than this is worked out only when it is to be sampled.
const MANY_REGIONS: u32 = 256;

/// How many rounds ahead of the idle files a file is that has missed, and one whose region has ended.
const AHEAD_FOR_MISS: u64 = 8;
const AHEAD_FOR_END: u64 = 4;

#[derive(Debug, Default)]
pub(super) struct WatchList {
    round: u64,
    /// The files, by the round in which each was last sampled.
    queue: BTreeSet<(u64, FileKey)>,
    tagged_memory: FxHashSet<RegionKey>,
}

impl WatchList {
    /// Adds what has come to have rows in this interval.
    pub fn add_active(&mut self, mappings: &mut Mappings) {
        for key in mappings.regions.active() {
            // First, since a region with a tag has rows, whatever it is.
            if mappings.regions[key].tagged.is_none() && !tags_on(mappings, key).is_empty() {
                mappings.regions[key].tagged = Some(Box::default());
            }
            let (regions, region) = (&mappings.regions, &mappings.regions[key]);
            match region.source.file() {
                _ if !regions.is_shown(region) => {}
                Some(file) if regions.files[file].sampled_in_round.is_none() => {
                    self.enqueue(&mut mappings.regions, file, Some(self.round));
                }
                None if region.tagged.is_some() => drop(self.tagged_memory.insert(key)),
                Some(_) | None => {}
            }
        }
    }

    /// `None` takes the file off the list.
    fn enqueue(&mut self, regions: &mut Regions, key: FileKey, round: Option<u64>) {
        if let Some(old) = std::mem::replace(&mut regions.files[key].sampled_in_round, round) {
            self.queue.remove(&(old, key));
        }
        self.queue.extend(round.map(|round| (round, key)));
    }

    /// Works out what is mapped of each listed file whose regions have changed. Returns how many
    /// regions that took.
    pub fn update_extents(&mut self, mappings: &mut Mappings, is_sampling: bool) -> usize {
        let mut visited = 0;
        for key in mappings.regions.files.active() {
            let (regions, file) = (&mappings.regions, &mappings.regions.files[key]);
            if file.sampled_in_round.is_none()
                || file.extent.is_current
                || (file.regions > MANY_REGIONS && !is_sampling)
            {
                continue;
            }
            visited += file.regions as usize;
            if !regions.of_file(key).any(|region| regions.is_shown(&regions[region])) {
                self.enqueue(&mut mappings.regions, key, None);
                continue;
            }
            // All regions of a file count towards `file_mapped`, also those without rows.
            let (mut pages, mut place) = (Vec::new(), None);
            for region in regions.of_file(key) {
                let shape = RegionShape::of(mappings, region);
                pages.extend(shape.pages_used(regions).iter());
                if place.is_none() || !shape.addresses.is_empty() {
                    place = Some((regions[region].pid, shape.addresses));
                }
            }
            pages.sort_unstable_by_key(|span| span.start);
            let (pid, addresses) = place.unwrap_or_default();
            let pages = Spans::from_iter(pages);
            mappings.regions.files[key].set_extent(pages, pid, addresses);
        }
        visited
    }

    /// The files to sample, the most pressing first. Those in `also` are among them even without
    /// `with_idle`.
    pub fn begin_round(
        &mut self,
        regions: &mut Regions,
        with_idle: bool,
        also: impl Iterator<Item = FileKey>,
    ) -> Vec<FileTarget> {
        // Answers that came after their interval was closed.
        self.roll_over(regions);
        self.round += 1;
        let mut head_starts: FxHashMap<_, _> = also.map(|key| (key, AHEAD_FOR_MISS)).collect();
        for region in regions.active().into_iter().map(|key| &regions[key]) {
            if let Some(file) = region.source.file() {
                let ahead = AHEAD_FOR_MISS * u64::from(region.misses > 0)
                    + AHEAD_FOR_END * u64::from(region.ended_in.is_some());
                let most = head_starts.entry(file).or_default();
                *most = ahead.max(*most);
            }
        }
        for (_, key) in self.queue.iter().take(if with_idle { MAX_TARGETS } else { 0 }) {
            head_starts.entry(*key).or_default();
        }
        let mut order = Vec::with_capacity(head_starts.len());
        for (key, head_start) in head_starts {
            if let Some(round) = regions.files.get(key).and_then(|file| file.sampled_in_round) {
                order.push((Reverse(self.round - round + head_start), key));
            }
        }
        order.sort_unstable();
        let chosen = order.into_iter().take(MAX_TARGETS);
        chosen.map(|(_, key)| regions.files[key].begin_sample(key)).collect()
    }

    pub fn tagged_memory(&mut self, regions: &Regions) -> Vec<RegionKey> {
        self.tagged_memory.retain(|key| {
            regions.get(*key).is_some_and(|region| {
                region.source.file().is_none()
                    && region.tagged.is_some()
                    && regions.is_shown(region)
            })
        });
        self.tagged_memory.iter().copied().collect()
    }

    /// Sends the files that were sampled to the back, and drops those that nobody maps any more.
    pub fn roll_over(&mut self, regions: &mut Regions) {
        for key in regions.files.active() {
            let file = &regions.files[key];
            if file.regions == 0 {
                self.enqueue(regions, key, None);
            } else if file.sample_outcome.is_some() && file.sampled_in_round.is_some() {
                self.enqueue(regions, key, Some(self.round));
            }
        }
    }
}
