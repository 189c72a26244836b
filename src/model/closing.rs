//! An interval between its end and its rows.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::estimate::{self, Estimator};
use super::faults::FaultPlacer;
use super::file_rows::FileRows;
use super::process::Mappings;
use super::rows::{divide_memory, memory_rows};
use super::sampling::SampleRequests;
use super::selection::RowSelector;
use super::shapes::{RegionShape, Shapes, pages_used_by_all};
use super::tasks::TaskGrowth;
use crate::types::{
    Extras, FileKey, FileTarget, MemorySample, MemoryTarget, Nanos, RegionRow, Residency, Text,
    Unseen,
};

/// More files than the sampler's budget can reach in one interval.
const MAX_TARGETS: usize = 8192;

/// An interval that has ended and waits for its samples. It holds the model's parts, so the model
/// takes no event until [`Self::into_rows`].
#[must_use]
pub(crate) struct EndedInterval<'a> {
    mappings: &'a mut Mappings,
    faults: &'a mut FaultPlacer,
    requests: &'a SampleRequests,
    selector: &'a mut RowSelector,
    estimator: Option<&'a mut Estimator>,
    shapes: Shapes,
    /// The resident bytes of anonymous regions, by the index of their shape.
    memory: FxHashMap<usize, Vec<u64>>,
}

/// The model's part of an interval.
pub(crate) struct IntervalRows {
    pub regions: Vec<RegionRow>,
    /// Of the faults that perf reported and no region got.
    pub unplaced: Extras,
    /// Some miss may be missing from its region.
    pub is_in_doubt: bool,
}

impl<'a> EndedInterval<'a> {
    pub(super) fn new(
        mappings: &'a mut Mappings,
        faults: &'a mut FaultPlacer,
        requests: &'a SampleRequests,
        selector: &'a mut RowSelector,
        estimator: Option<&'a mut Estimator>,
    ) -> Self {
        // A scan that explains them would come too late for their region's row.
        faults.give_up_all(mappings);
        let shapes = Shapes::of(mappings);
        Self { mappings, faults, requests, selector, estimator, shapes, memory: <_>::default() }
    }

    /// If so, no later sample can make up for this interval's.
    pub fn has_ended_file_region(&self) -> bool {
        self.shapes.iter().any(|shape| shape.source.file().is_some() && shape.addresses.is_empty())
    }

    /// The files to sample, the most pressing first.
    pub fn file_targets(&mut self) -> Vec<FileTarget> {
        let regions = &mut self.mappings.regions;
        let mut files: Vec<_> = self.shapes.by_file().collect();
        files.sort_by_cached_key(|(key, shapes)| {
            let region = &regions[shapes[0].region];
            let head_start =
                8 * u32::from(region.misses > 0) + 4 * u32::from(region.ended_in.is_some());
            Reverse(regions.files[*key].intervals_unsampled + head_start)
        });
        files.truncate(MAX_TARGETS);
        let mut targets = Vec::with_capacity(files.len());
        for (key, shapes) in files {
            let shape =
                shapes.iter().find(|shape| !shape.addresses.is_empty()).unwrap_or(&shapes[0]);
            let (pid, pages) = (regions[shape.region].pid, pages_used_by_all(shapes, regions));
            let file = &mut regions.files[key];
            file.is_watched = true;
            // An earlier sample of this interval is stale now.
            file.sample_outcome = None;
            file.is_preexisting = false;
            targets.push(file.target(key, pid, shape.addresses.clone(), pages));
        }
        targets
    }

    /// The anonymous memory that has rows in this interval.
    pub fn memory_targets(&self) -> Vec<MemoryTarget> {
        let regions = &self.mappings.regions;
        let target = |(index, shape): (usize, &RegionShape)| {
            let region = &regions[shape.region];
            let has_rows = region.misses > 0 || region.tagged.is_some();
            (shape.source.file().is_none() && !shape.addresses.is_empty() && has_rows).then(|| {
                let division = divide_memory(regions, shape, self.shapes.tags_on(shape));
                let parts = division.parts.into_values().map(|part| part.tagged).collect();
                MemoryTarget { index, pid: region.pid, whole: shape.offsets.clone(), parts }
            })
        };
        self.shapes.iter().enumerate().filter_map(target).collect()
    }

    /// Returns the file's path if the log should say why it has no residency.
    pub fn take_file_sample(
        &mut self,
        key: FileKey,
        sample: Result<Residency, Unseen>,
    ) -> Option<Text> {
        let estimator = self.estimator.as_deref_mut();
        self.requests.take_answer(&mut self.mappings.regions, estimator, key, sample)
    }

    pub fn take_memory_samples(&mut self, samples: Vec<MemorySample>) {
        self.memory.extend(samples.into_iter().map(|sample| (sample.index, sample.resident_bytes)));
    }

    /// Where misses are estimated, shares each process's among its regions. At most `budget` are placed.
    pub fn estimate(&mut self, growth: &TaskGrowth, budget: u64) {
        if let Some(estimator) = &mut self.estimator {
            estimator.place(&mut self.mappings.regions, &self.shapes, growth, budget);
        }
    }

    /// Begins the next interval. Also returns the files that the sampler is to let go of.
    pub fn into_rows(self, ended_at: Nanos, now: Nanos) -> (IntervalRows, Vec<FileKey>) {
        let Self { mappings, faults, selector, estimator, shapes, memory, .. } = self;
        let mut index = 0;
        for of_source in shapes.by_source() {
            let key = of_source[0].source.file();
            let mut file = key.map(|key| FileRows::new(&mut mappings.regions, key, of_source));
            for (position, shape) in of_source.iter().enumerate() {
                if !mappings.regions.is_shown(&mappings.regions[shape.region]) {
                    continue;
                }
                let tags = shapes.tags_on(shape);
                let mut rows = match &mut file {
                    Some(file) => file.rows(mappings, shape, position, tags),
                    None => memory_rows(mappings, shape, tags, memory.get(&(index + position))),
                };
                if estimator.is_some() {
                    estimate::share_among_parts(&mut rows);
                }
                selector.offer(&mut mappings.regions, shape, rows);
            }
            index += of_source.len();
        }
        let regions = selector.take_rows(&mut mappings.regions);
        mappings.regions.roll_over();
        let (unplaced, is_in_doubt) = faults.roll_over(ended_at);
        (IntervalRows { regions, unplaced, is_in_doubt }, mappings.regions.files.roll_over(now))
    }
}
