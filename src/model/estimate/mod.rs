//! Without perf: shares each process's exact misses among its regions, by the pages that were loaded.

mod close_looks;
mod evidence;
mod guess;
mod loading;
mod requests;
mod share;
mod stripes;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{MappedFile, count};
use super::mappings::Mappings;
use super::regions::Regions;
use super::shapes::RegionShape;
use super::tasks::TaskGrowth;
use crate::types::{
    Advice, CachedMisses, FileKey, KernelVersion, Look, Nanos, Pid, RegionRow, Residency, Unseen,
};
use evidence::{Bounds, LEVELS};
use loading::LoadingFile;
pub(super) use share::fit;
use share::{ProcessMisses, RegionClaim, share};

/// Programs map small files of root's, such as locales, which explain few misses.
const SIZEABLE_FILE: u64 = 4 << 20;

/// What is known of the files that were mapped or loaded lately.
#[derive(Debug)]
pub(super) struct Estimator {
    kernel_counts: CachedMisses,
    files: FxHashMap<FileKey, LoadingFile>,
    /// When misses were last placed, or else when the first sample was taken.
    placed_at: Option<Nanos>,
}

impl Estimator {
    pub fn new(kernel: Option<KernelVersion>) -> Self {
        let kernel_counts = kernel.map(KernelVersion::cached_misses).unwrap_or_default();
        Self { kernel_counts, files: <_>::default(), placed_at: None }
    }

    /// Notes what a sample shows, before the file takes it.
    pub fn add_sample(
        &mut self,
        key: FileKey,
        file: &MappedFile,
        sample: &Result<Residency, Unseen>,
        page_size: u64,
    ) {
        match sample {
            Ok(sample) if sample.in_memory_only => {}
            Ok(sample) => {
                self.placed_at.get_or_insert(sample.time);
                let has_news = file.size.is_none() || !sample.resident.is_subset(&file.resident);
                if has_news || self.files.contains_key(&key) {
                    self.files.entry(key).or_default().add_sample(file, sample, page_size);
                }
            }
            Err(why) if *why != Unseen::NotRegular && !file.is_background => {
                self.files.entry(key).or_default().use_page_tables(file.is_preexisting);
            }
            Err(_) => {}
        }
    }

    pub fn add_survey(
        &mut self,
        key: FileKey,
        file: &MappedFile,
        survey: &Residency,
        page_size: u64,
    ) {
        let loading = self.files.entry(key).or_default();
        match survey.look {
            Look::Stripes { of_pages } if !survey.in_memory_only => {
                let stripes = loading.stripes.get_or_insert_default();
                stripes.file_pages = Some(survey.file_size.div_ceil(page_size));
                stripes.add_survey(file, survey, of_pages, survey.readahead_bytes / page_size);
            }
            Look::PageTables(_) => loading.add_page_tables(survey),
            Look::Stripes { .. } | Look::Whole => {}
        }
    }

    pub fn loading_files(&self) -> impl Iterator<Item = FileKey> {
        self.files.keys().copied()
    }

    /// Gives the regions their misses since the last call. At most `budget` are placed in all.
    pub fn place(&mut self, mappings: &mut Mappings, growth: &TaskGrowth, budget: u64, now: Nanos) {
        let elapsed = now.saturating_sub(self.placed_at.replace(now).unwrap_or(now));
        let mut sharing = Sharing::new(growth, budget);
        for pid in sharing.index_of.keys() {
            if let Some(process) = mappings.processes.get_mut(pid) {
                let is_loading = |key| self.files.contains_key(&key);
                let regions = &mut mappings.regions;
                process.take_inherited_if(
                    |origin| origin.source.file().is_some_and(is_loading),
                    regions,
                );
            }
        }
        let mut keys = mappings.regions.files.active();
        keys.extend(self.files.keys());
        keys.sort_unstable();
        keys.dedup();
        for key in keys {
            self.add_claims(mappings, key, &mut sharing, elapsed, now);
        }

        let Sharing { mut claims, mut processes, claimants, files, bounds, .. } = sharing;
        let placed = share(&mut claims, &mut processes, &bounds);
        let regions = &mut mappings.regions;
        for (claim, shape) in claims.iter().zip(claimants).filter(|(claim, _)| claim.misses > 0) {
            regions[shape.region].misses += claim.misses;
            let is_random = regions[shape.region].advice.intersects(Advice::RANDOM);
            let turnover = regions.files[files[claim.file]].turnover.get_or_insert_default();
            turnover.add_estimate(claim.misses, is_random);
        }
        for (key, placed) in files.iter().zip(placed) {
            self.files.entry(*key).or_default().count_placed(placed);
        }
        self.files.retain(|key, loading| {
            let is_mapped = regions.files.get(*key).is_some_and(|file| file.regions > 0);
            // Surveys are compared with the ones before, so those are kept.
            let is_surveyed = loading.stripes.is_some() || loading.page_tables.is_some();
            is_mapped && (is_surveyed || loading.is_loading(now))
        });
    }

    /// Enters a file's bounds, and a claim for each of its regions whose process has missed.
    fn add_claims(
        &mut self,
        mappings: &Mappings,
        key: FileKey,
        sharing: &mut Sharing,
        elapsed: Nanos,
        now: Nanos,
    ) {
        let regions = &mappings.regions;
        let Some(file) = regions.files.get(key) else { return };
        let mut missing = Vec::new();
        for region in regions.of_file(key) {
            for process in sharing.processes_of(regions[region].pid) {
                missing.push((RegionShape::of(mappings, region), process));
            }
        }
        let is_random = missing
            .iter()
            .any(|(shape, _)| regions[shape.region].advice.intersects(Advice::RANDOM));
        let scans_miss = self.kernel_counts.readahead_waits;
        let loading = self.files.get_mut(&key);
        let bounds =
            loading.map(|loading| loading.take_bounds(is_random, scans_miss, elapsed, now));

        let is_unseen = matches!(file.sample_outcome, Some(Err(_)))
            && bounds.as_ref().is_none_or(|bounds| bounds.is_seen());
        for (shape, process) in missing.iter().filter(|_| !file.is_background) {
            // Writes leave no trace in a file's residency, so they are as good as unseen.
            sharing.processes[*process].has_unseen_file |= (is_unseen
                && shape.offsets.total() >= SIZEABLE_FILE)
                || (self.kernel_counts.warm_writes && regions[shape.region].was_writable);
        }
        let Some(bounds) = bounds else { return };
        let mut widest = [0; LEVELS];
        for (shape, process) in missing {
            let whole = bounds.with(regions[shape.region].advice);
            widest = std::array::from_fn(|level| widest[level].max(whole[level]));
            let bounds = part_of(regions, whole, &shape, file, bounds.is_seen());
            sharing.claims.push(RegionClaim {
                process,
                file: sharing.files.len(),
                bounds,
                misses: 0,
            });
            sharing.claimants.push(shape);
        }
        sharing.files.push(key);
        sharing.bounds.push(widest);
    }
}

/// The misses that are to be shared, and the claims on them so far.
#[derive(Default)]
struct Sharing {
    /// Those that missed. A last one stands for the rest of the budget.
    processes: Vec<ProcessMisses>,
    /// A pid can be used twice in an interval.
    index_of: FxHashMap<Pid, usize>,
    /// Those that died unread. They share the misses that no process's own growth shows.
    unread: FxHashSet<Pid>,
    claims: Vec<RegionClaim>,
    claimants: Vec<RegionShape>,
    files: Vec<FileKey>,
    bounds: Vec<Bounds>,
}

impl Sharing {
    fn new(growth: &TaskGrowth, budget: u64) -> Self {
        let (mut index_of, mut totals) = (FxHashMap::default(), Vec::new());
        for &(pid, misses) in &growth.misses {
            let index = *index_of.entry(pid).or_insert_with(|| {
                totals.push(0u64);
                totals.len() - 1
            });
            totals[index] = totals[index].saturating_add(misses);
        }
        fit(&mut totals, |_| 0, &[budget]);
        totals.push(budget - totals.iter().sum::<u64>());
        let process = |unplaced| ProcessMisses { unplaced, has_unseen_file: false };
        let processes = totals.into_iter().map(process).collect();
        let unread = growth.unread_at_exit.iter().copied().collect();
        Self { processes, index_of, unread, ..Self::default() }
    }

    /// The indices of the misses that a process's regions may claim.
    fn processes_of(&self, pid: Pid) -> impl Iterator<Item = usize> {
        let rest = self.unread.contains(&pid).then_some(self.processes.len() - 1);
        self.index_of.get(&pid).copied().into_iter().chain(rest)
    }
}

/// Scales a file's bounds to a region: to the part of its new pages that it maps, if those `are_seen`,
/// and else to its part of all.
fn part_of(
    regions: &Regions,
    bounds: Bounds,
    shape: &RegionShape,
    file: &MappedFile,
    are_seen: bool,
) -> Bounds {
    let used = shape.pages_used(regions);
    let (part, all) = match &file.changes {
        Some(changes)
            if are_seen && !(changes.loaded.is_empty() && changes.unexplained.is_empty()) =>
        {
            (
                count(&changes.loaded, &used) + count(&changes.unexplained, &used),
                changes.loaded.len() + changes.unexplained.len(),
            )
        }
        Some(_) | None => (used.total(), file.extent.pages.total().max(used.total()).max(1)),
    };
    bounds.map(|bound| (u128::from(bound) * u128::from(part)).div_ceil(all.into()) as u64)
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
