//! Without perf: shares each process's exact misses among its regions, by the pages that were loaded.

mod evidence;
mod share;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{MappedFile, count, restricted};
use super::regions::Regions;
use super::sampling::SampleRequests;
use super::shapes::{RegionShape, Shapes};
use super::tasks::TaskGrowth;
use crate::types::{
    CachedMisses, FileKey, KernelVersion, MILLISECOND, Nanos, Pid, RegionRow, Residency,
};
use evidence::{Bounds, Evidence, LEVELS, LIKELY};
use share::{ProcessMisses, RegionClaim, fit, share};

/// Files that are being loaded are sampled between the intervals' ends too, since scattered windows
/// soon merge into what looks like a scan. A page takes up to 50 ns, so this pause keeps that to
/// about half of the sampler's budget. Each file gets an equal part, since small ones fill first.
const PAUSE_PER_PAGE: Nanos = 2500;
const PAUSE_PER_FILE: Nanos = 2 * MILLISECOND;
const SHORTEST_PAUSE: Nanos = 10 * MILLISECOND;
const MAX_RESAMPLED_FILES: usize = 64;
const MAX_RESAMPLED_PAGES: u64 = 1 << 18;

/// Programs map small files of root's, such as locales, which explain few misses.
const SIZEABLE_FILE: u64 = 4 << 20;

/// What is known of the files that were mapped or loaded lately.
#[derive(Debug)]
pub(super) struct Estimator {
    kernel_counts: CachedMisses,
    files: FxHashMap<FileKey, LoadingFile>,
}

#[derive(Debug, Default)]
struct LoadingFile {
    evidence: Evidence,
    /// Misses that the last interval's pages called for in vain. Totals are read before residency,
    /// so those may be counted in this one.
    carried: u64,
    was_idle: bool,
    next_sample_at: Nanos,
}

impl Estimator {
    pub fn new(kernel: Option<KernelVersion>) -> Self {
        let kernel_counts = kernel.map(KernelVersion::cached_misses).unwrap_or_default();
        Self { kernel_counts, files: <_>::default() }
    }

    /// Notes what a sample shows, before the file takes it.
    pub fn add_sample(
        &mut self,
        key: FileKey,
        file: &MappedFile,
        sample: &Residency,
        page_size: u64,
    ) {
        let arrived = &sample.resident - &file.resident;
        let is_first = file.size.is_none();
        if sample.in_memory_only || (arrived.is_empty() && !is_first) {
            return;
        }
        let evidence = &mut self.files.entry(key).or_default().evidence;
        evidence.is_churning |= count(&(&file.resident - &sample.resident), &sample.pages) > 0;
        let mut loaded = restricted(&arrived, &file.known);
        // What a file grows by was most likely written, not missed.
        let old_end = file.size.map(|size| u32::try_from(size.div_ceil(page_size)));
        if let Some(Ok(old_end)) = old_end {
            loaded.remove_range(old_end..);
        }
        let window = sample.readahead_bytes / page_size;
        evidence.add(&loaded, &sample.resident, window, sample.file_size.div_ceil(page_size));
        if !(is_first && file.is_preexisting) {
            evidence.add_doubtful(&(arrived - loaded), window);
        }
    }

    /// Asks for samples of the files that are being loaded, if it is time. Returns when it next is.
    pub fn resample(
        &mut self,
        regions: &mut Regions,
        requests: &mut SampleRequests,
        now: Nanos,
    ) -> Option<Nanos> {
        let sharers = self.files.len().min(MAX_RESAMPLED_FILES) as u64;
        let page_size = regions.page_size();
        let mut earliest = Nanos::MAX;
        for (&key, loading) in self.files.iter_mut().take(MAX_RESAMPLED_FILES) {
            let Some(file) = regions.files.get_mut(key).filter(|file| file.is_watched) else {
                continue;
            };
            if now >= loading.next_sample_at {
                let Some(size) = file.size else { continue };
                let known = file.known.within(0..size.div_ceil(page_size));
                let pages: u64 = known.map(|span| span.end - span.start).sum();
                if pages > MAX_RESAMPLED_PAGES {
                    continue;
                }
                let pause = sharers * (PAUSE_PER_FILE + PAUSE_PER_PAGE * pages);
                loading.next_sample_at = now + pause.max(SHORTEST_PAUSE);
                // The sampler holds the file open, so it needs no process to find it by.
                requests.want_file(file.target(key, 0, 0..0, file.known.clone()));
            }
            earliest = earliest.min(loading.next_sample_at);
        }
        (earliest != Nanos::MAX).then_some(earliest)
    }

    /// Gives the regions their misses of this interval. At most `budget` are placed in all.
    pub fn place(
        &mut self,
        regions: &mut Regions,
        shapes: &Shapes,
        growth: &TaskGrowth,
        budget: u64,
    ) {
        let (index_of, mut processes) = process_misses(&growth.misses, budget);
        // Processes that died unread share the misses that no process's own growth shows.
        let unread: FxHashSet<Pid> = growth.unread_at_exit.iter().copied().collect();
        let remainder = processes.len() - 1;
        let (mut claims, mut claimants, mut files, mut keys) = (vec![], vec![], vec![], vec![]);
        for (key, shapes) in shapes.by_file() {
            let missing = shapes.iter().flat_map(|shape| {
                let pid = regions[shape.region].pid;
                let shared = unread.contains(&pid).then_some(remainder);
                index_of
                    .get(&pid)
                    .copied()
                    .into_iter()
                    .chain(shared)
                    .map(move |index| (shape, index))
            });
            let file = &regions.files[key];
            if matches!(file.sample_outcome, Some(Err(_))) && !file.is_background {
                for (shape, process) in missing {
                    processes[process].has_unseen_file |= shape.offsets.total() >= SIZEABLE_FILE;
                }
                continue;
            }
            if self.kernel_counts.warm_writes && !file.is_background {
                // Writes leave no trace in a file's residency, so they are as good as unseen.
                for (shape, process) in missing.clone() {
                    processes[process].has_unseen_file |= regions[shape.region].was_writable;
                }
            }
            let Some(loading) = self.files.get(&key) else { continue };
            let mut widest = [0; LEVELS];
            for (shape, process) in missing {
                let mut whole = loading
                    .evidence
                    .bounds(regions[shape.region].advice, self.kernel_counts.readahead_waits);
                let mut bounds = part_of(regions, whole, shape, key);
                for level in 0..LEVELS {
                    let carried = if level >= LIKELY { loading.carried } else { 0 };
                    bounds[level] += carried;
                    whole[level] += carried;
                    widest[level] = widest[level].max(whole[level]);
                }
                claims.push(RegionClaim { process, file: files.len(), bounds, misses: 0 });
                claimants.push(shape);
            }
            files.push(widest);
            keys.push(key);
        }

        let placed = share(&mut claims, &mut processes, &files);
        for (claim, shape) in claims.iter().zip(claimants) {
            regions[shape.region].misses += claim.misses;
        }

        self.files.retain(|_, loading| {
            let is_idle = std::mem::take(&mut loading.evidence).is_empty();
            loading.carried = 0;
            !(std::mem::replace(&mut loading.was_idle, is_idle) && is_idle)
        });
        for ((key, bounds), placed) in keys.iter().zip(files).zip(placed) {
            if let Some(loading) = self.files.get_mut(key) {
                loading.carried = bounds[LIKELY - 1].saturating_sub(placed);
            }
        }
    }
}

/// Scales a file's bounds to the part of its new pages that a region maps.
fn part_of(regions: &Regions, bounds: Bounds, shape: &RegionShape, key: FileKey) -> Bounds {
    let Some(changes) = &regions.files[key].changes else { return bounds };
    let used = shape.pages_used(regions);
    let part = count(&changes.loaded, &used) + count(&changes.unexplained, &used);
    let all = (changes.loaded.len() + changes.unexplained.len()).max(1);
    bounds.map(|bound| (u128::from(bound) * u128::from(part)).div_ceil(all.into()) as u64)
}

/// The processes that missed, and the index of each: a pid can be used twice in an interval. A last
/// one stands for the rest of the budget.
fn process_misses(
    growth: &[(Pid, u64)],
    budget: u64,
) -> (FxHashMap<Pid, usize>, Vec<ProcessMisses>) {
    let (mut index_of, mut totals) = (FxHashMap::default(), Vec::new());
    for &(pid, misses) in growth {
        let index = *index_of.entry(pid).or_insert_with(|| {
            totals.push(0u64);
            totals.len() - 1
        });
        totals[index] = totals[index].saturating_add(misses);
    }
    fit(&mut totals, |_| 0, &[budget]);
    totals.push(budget - totals.iter().sum::<u64>());
    let process = |unplaced| ProcessMisses { unplaced, has_unseen_file: false };
    (index_of, totals.into_iter().map(process).collect())
}

/// A region's estimated misses are all on its last row. This has them follow the pages that were loaded.
pub(super) fn share_among_parts(rows: &mut [RegionRow]) {
    let loaded = |row: &RegionRow| u128::from(row.loaded.get().unwrap_or(0));
    let mut weight: u128 = rows.iter().map(loaded).sum();
    let Some((rest, parts)) = rows.split_last_mut() else { return };
    for part in parts.iter_mut().filter(|part| loaded(part) > 0) {
        part.misses = (u128::from(rest.misses) * loaded(part) / weight) as u64;
        rest.misses -= part.misses;
        weight -= loaded(part);
    }
}
