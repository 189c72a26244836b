//! An interval between its end and its rows. Its work follows what happened in it, and leaves idle
//! regions alone.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::estimate::{self, Estimator};
use super::faults::FaultPlacer;
use super::file_rows::FileRows;
use super::held_files::{HeldFiles, SampleTime};
use super::hidden;
use super::mappings::Mappings;
use super::read_balance::{ReadBalance, ReadShare};
use super::regions::RegionKey;
use super::rows::{divide_memory, memory_rows};
use super::sampling::SampleRequests;
use super::selection::RowSelector;
use super::shapes::RegionShape;
use super::tasks::TaskGrowth;
use super::touches::TouchTracking;
use super::watch_list::WatchList;
use crate::types::{
    Extras, FileKey, FileTarget, MemorySample, MemoryTarget, Nanos, ProcessReads, RegionRow,
    Residency, Text, Unseen,
};

/// The parts of the model that only the end of an interval needs.
#[derive(Debug)]
pub(super) struct RowSources {
    selector: RowSelector,
    watch_list: WatchList,
    reads: ReadBalance,
}

impl RowSources {
    pub fn new(changes_only: bool) -> Self {
        let selector = RowSelector::new(changes_only);
        Self { selector, watch_list: WatchList::default(), reads: ReadBalance::default() }
    }
}

/// An interval that has ended and waits for its samples. It holds the model's parts, so the model
/// takes no event until [`Self::into_rows`].
#[must_use]
pub(crate) struct EndedInterval<'a> {
    mappings: &'a mut Mappings,
    faults: &'a mut FaultPlacer,
    requests: &'a mut SampleRequests,
    sources: &'a mut RowSources,
    held: &'a mut HeldFiles,
    estimator: Option<&'a mut Estimator>,
    /// The resident bytes of anonymous regions, by the index of their key.
    memory: FxHashMap<usize, Vec<u64>>,
    /// Idle files and memory are being sampled too.
    has_full_round: bool,
    work: usize,
}

/// The model's part of an interval.
pub(crate) struct IntervalRows {
    pub regions: Vec<RegionRow>,
    /// Of the faults that perf reported and no region got.
    pub unplaced: Extras,
    /// Some miss may be missing from its region.
    pub is_in_doubt: bool,
    /// The files that the sampler is to let go of.
    pub unused_files: Vec<FileKey>,
    /// How many regions and parts were looked at, as a measure of the time that it took.
    pub work: usize,
}

impl<'a> EndedInterval<'a> {
    pub(super) fn new(
        mappings: &'a mut Mappings,
        faults: &'a mut FaultPlacer,
        requests: &'a mut SampleRequests,
        sources: &'a mut RowSources,
        held: &'a mut HeldFiles,
        estimator: Option<&'a mut Estimator>,
    ) -> Self {
        // A scan that explains them would come too late for their region's row.
        faults.give_up_all(mappings);
        mappings.replace_ended_parents();
        if mappings.regions.touch_tracking() != TouchTracking::Off {
            // A region whose page tables were not read has to say so.
            for key in mappings.regions.iter().map(|(key, _)| key).collect::<Vec<_>>() {
                let region = &mut mappings.regions[key];
                region.is_inherited &= region.ended_in.is_some();
            }
        }
        sources.watch_list.add_active(mappings);
        let (memory, has_full_round, work) = <_>::default();
        Self { mappings, faults, requests, sources, held, estimator, memory, has_full_round, work }
    }

    /// If so, no later sample can make up for this interval's.
    pub fn has_ended_file_region(&self) -> bool {
        let regions = &self.mappings.regions;
        let mut active = regions.active().into_iter().map(|key| &regions[key]);
        active.any(|region| region.source.file().is_some() && region.ended_in.is_some())
    }

    /// The files to sample, the most pressing first, and the anonymous memory. Without `with_idle`,
    /// only those in which something has happened. Surveys are needed only if there are misses to estimate.
    pub fn begin_round(
        &mut self,
        with_idle: bool,
        with_surveys: bool,
    ) -> (Vec<FileTarget>, Vec<MemoryTarget>) {
        self.has_full_round = with_idle;
        let watch_list = &mut self.sources.watch_list;
        self.work += watch_list.update_extents(self.mappings, true);
        let loading = self.estimator.iter().flat_map(|estimator| estimator.loading_files());
        let mut files = watch_list.begin_round(&mut self.mappings.regions, with_idle, loading);
        let mut surveys = hidden::surveys(self.mappings, &files);
        if let Some(estimator) = self.estimator.as_ref().filter(|_| with_surveys) {
            surveys.extend(estimator.surveys(self.mappings, &files));
        }
        // First, since each is quick and stands in for a sample that may not be.
        files.splice(..0, surveys);
        if with_idle {
            files.extend(self.held.begin_round());
        }
        (files, self.memory_targets())
    }

    fn memory_targets(&mut self) -> Vec<MemoryTarget> {
        let (mappings, regions) = (&*self.mappings, &self.mappings.regions);
        let mut keys = regions.active();
        if self.has_full_round {
            keys.extend(self.sources.watch_list.tagged_memory(regions));
            keys.sort_unstable();
            keys.dedup();
        }
        let mut targets = Vec::new();
        for key in keys {
            let region = &regions[key];
            let has_rows =
                (region.misses > 0 || region.tagged.is_some()) && regions.is_shown(region);
            if region.source.file().is_none() && region.ended_in.is_none() && has_rows {
                let shape = RegionShape::of(mappings, key);
                let parts = divide_memory(mappings, &shape).parts;
                let parts = parts.into_values().map(|part| part.tagged).collect();
                let (index, pid, whole) = (key.index(), region.pid, shape.offsets);
                targets.push(MemoryTarget { index, pid, whole, parts });
            }
        }
        targets
    }

    /// Returns the file's path if the log should say why it has no residency.
    pub fn take_file_sample(
        &mut self,
        key: FileKey,
        sample: Result<Residency, Unseen>,
    ) -> Option<Text> {
        if key.is_held() {
            return self.held.take_sample(key, sample, SampleTime::AfterCount);
        }
        let estimator = self.estimator.as_deref_mut();
        self.requests.take_answer(&mut self.mappings.regions, estimator, key, sample)
    }

    pub fn take_memory_samples(&mut self, samples: Vec<MemorySample>) {
        self.memory.extend(samples.into_iter().map(|sample| (sample.index, sample.resident_bytes)));
    }

    /// Takes how many bytes the processes have read since the recording began, and each in this interval.
    pub fn take_read_bytes(&mut self, read_bytes: u64, by_process: &[ProcessReads]) {
        self.held.note_reads(by_process);
        self.sources.reads.add_read(read_bytes, self.mappings.regions.page_size());
    }

    /// Where misses are estimated, shares each process's among its regions. At most `budget` are placed.
    pub fn estimate(&mut self, growth: &TaskGrowth, budget: u64, now: Nanos) {
        if let Some(estimator) = &mut self.estimator {
            estimator.place(self.mappings, growth, budget, now);
            self.sources.watch_list.add_active(self.mappings);
        }
    }

    /// The regions that may have something to say, by source, and for each file with those that
    /// missed first.
    fn shapes(&mut self, shares: &FxHashMap<FileKey, ReadShare>) -> Vec<RegionShape> {
        let regions = &self.mappings.regions;
        let mut keys: Vec<RegionKey> = regions.active();
        for file in regions.files.active() {
            keys.extend(regions.concerned_by_sample(file));
            let hidden = regions.files[file].hidden.as_ref();
            if shares.contains_key(&file) || hidden.is_some_and(|hidden| hidden.has_changed()) {
                keys.extend(regions.of_file(file).find(|key| regions.is_shown(&regions[*key])));
            }
        }
        if self.has_full_round {
            keys.extend(self.sources.selector.largest_regions(regions));
            keys.extend(self.sources.watch_list.tagged_memory(regions));
        }
        keys.sort_unstable();
        keys.dedup();
        keys.retain(|key| regions.is_shown(&regions[*key]));
        let mut shapes =
            Vec::from_iter(keys.iter().map(|key| RegionShape::of(self.mappings, *key)));
        shapes.sort_unstable_by_key(|shape| {
            let region = &regions[shape.region];
            (shape.source, Reverse(region.misses), region.pid, shape.addresses.start)
        });
        shapes
    }

    /// Begins the next interval.
    pub fn into_rows(mut self, ended_at: Nanos, now: Nanos) -> IntervalRows {
        self.work += self.sources.watch_list.update_extents(self.mappings, false);
        let shares = self.sources.reads.settle(&mut self.mappings.regions, self.held, ended_at);
        let shapes = self.shapes(&shares);
        let Self { mappings, faults, sources, held, estimator, memory, mut work, .. } = self;
        for of_source in shapes.chunk_by(|a, b| a.source == b.source) {
            let mut file = of_source[0].source.file().map(|key| {
                let share = shares.get(&key).copied().unwrap_or_default();
                FileRows::new(&mut mappings.regions, key, of_source, share)
            });
            for (position, shape) in of_source.iter().enumerate() {
                let mut rows = match &mut file {
                    Some(file) => file.rows(mappings, shape, position),
                    None => memory_rows(mappings, shape, memory.get(&shape.region.index())),
                };
                if estimator.is_some() {
                    estimate::share_among_parts(&mut rows);
                }
                if let Some(file) = &mut file {
                    file.add_read_share(&mut rows);
                }
                work += rows.len();
                sources.selector.offer(&mut mappings.regions, shape, rows);
            }
        }
        let mut regions = sources.selector.take_rows(&mut mappings.regions);
        held.add_rows(&mut regions, &mappings.regions);
        let mut unused_files = held.roll_over(now);
        mappings.regions.roll_over();
        sources.watch_list.roll_over(&mut mappings.regions);
        unused_files.extend(mappings.regions.files.roll_over(now));
        let (unplaced, is_in_doubt) = faults.roll_over(ended_at);
        IntervalRows { regions, unplaced, is_in_doubt, unused_files, work }
    }
}
