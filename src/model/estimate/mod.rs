//! Without perf: shares each process's exact misses among its regions, by the pages that were loaded.

mod bytes;
mod evidence;
mod loading;
mod requests;
mod share;
mod stripes;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{MappedFile, count};
use super::mappings::Mappings;
use super::process::Process;
use super::regions::{RegionKey, Regions};
use super::shapes::RegionShape;
use super::space::Segment;
use super::tasks::TaskGrowth;
use crate::types::{
    Advice, CachedMisses, FileKey, KernelVersion, Look, Nanos, Pid, RegionRow, Residency, Spans,
    Unseen,
};
use evidence::{Bounds, LEVELS};
use loading::{FileBounds, LoadingFile};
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

    /// Gives a process regions of its own for those that it has inherited and may have missed in.
    pub fn take_inherited(&self, process: &mut Process, regions: &mut Regions) {
        let page_size = regions.page_size();
        for (key, loading) in &self.files {
            let may_have_missed = |segment: &Segment| {
                loading.may_concern(&Spans::from(segment.offsets()).pages(page_size))
            };
            process.take_inherited_of(*key, may_have_missed, regions);
        }
    }

    /// Gives the regions their misses from the last call until `now`. At most `budget` are placed in all.
    pub fn place(&mut self, mappings: &mut Mappings, growth: &TaskGrowth, budget: u64, now: Nanos) {
        let mut sharing = Sharing::new(growth, budget);
        for pid in sharing.index_of.keys() {
            if let Some(process) = mappings.processes.get_mut(pid) {
                self.take_inherited(process, &mut mappings.regions);
            }
        }
        let mut files = self.take_bounds(mappings, &sharing, now);
        let claimed = files.iter_mut().filter(|file| !file.missing.is_empty());
        let mut claimed = Vec::from_iter(claimed.filter_map(|file| file.bounds.as_mut()));
        bytes::correct(&mut claimed, budget, growth.read_bytes / mappings.regions.page_size());
        for file in &files {
            sharing.add_claims(&mappings.regions, file, self.kernel_counts);
        }

        let Sharing { mut claims, mut processes, claimants, bounds, .. } = sharing;
        let placed = share(&mut claims, &mut processes, &bounds);
        let regions = &mut mappings.regions;
        for (claim, region) in claims.iter().zip(claimants).filter(|(claim, _)| claim.misses > 0) {
            regions[region].misses += claim.misses;
        }
        for (file, placed) in files.iter().zip(placed) {
            let Some((bounds, loading)) = file.bounds.as_ref().zip(self.files.get_mut(&file.key))
            else {
                continue;
            };
            loading.count_placed(placed);
            if placed > 0 {
                let turnover = regions.files[file.key].turnover.get_or_insert_default();
                turnover.add_estimate(placed, bounds.hidden(placed), file.is_random);
            }
        }
        self.files.retain(|key, loading| {
            let is_mapped = regions.files.get(*key).is_some_and(|file| file.regions > 0);
            // Surveys are compared with the ones before, so those are kept.
            let is_surveyed = loading.stripes.is_some() || loading.page_tables.is_some();
            is_mapped && (is_surveyed || loading.is_loading(now))
        });
    }

    /// Of the files that are loading, or were sampled in this interval.
    fn take_bounds(
        &mut self,
        mappings: &Mappings,
        sharing: &Sharing,
        now: Nanos,
    ) -> Vec<FileClaims> {
        let elapsed = now.saturating_sub(self.placed_at.replace(now).unwrap_or(now));
        let (regions, scans_miss) = (&mappings.regions, self.kernel_counts.readahead_waits);
        let mut keys = regions.files.active();
        keys.extend(self.files.keys().filter(|key| regions.files.get(**key).is_some()));
        keys.sort_unstable();
        keys.dedup();
        let mut files = Vec::with_capacity(keys.len());
        for key in keys {
            let (mut missing, mut is_random) = (Vec::new(), false);
            for region in regions.of_file(key) {
                is_random |= regions[region].advice.intersects(Advice::RANDOM);
                for process in sharing.processes_of(regions[region].pid) {
                    missing.push((RegionShape::of(mappings, region), process));
                }
            }
            let loading = self.files.get_mut(&key);
            let bounds = loading.map(|one| one.take_bounds(is_random, scans_miss, elapsed, now));
            files.push(FileClaims { key, missing, is_random, bounds });
        }
        files
    }
}

struct FileClaims {
    key: FileKey,
    /// Its regions whose process has missed, each with the index of those misses.
    missing: Vec<(RegionShape, usize)>,
    is_random: bool,
    /// `None` unless it is loading.
    bounds: Option<FileBounds>,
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
    claimants: Vec<RegionKey>,
    /// For each file in turn.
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

    /// Enters a file's bounds, and a claim for each of its regions whose process has missed.
    fn add_claims(&mut self, regions: &Regions, claims: &FileClaims, kernel_counts: CachedMisses) {
        let (file, mut widest) = (&regions.files[claims.key], [0; LEVELS]);
        let is_unseen = matches!(file.sample_outcome, Some(Err(_)))
            && claims.bounds.as_ref().is_none_or(|bounds| bounds.weight == 0.0);
        for (shape, process) in &claims.missing {
            let region = &regions[shape.region];
            // Writes leave no trace in a file's residency, so they are as good as unseen.
            let is_hidden = (is_unseen && shape.offsets.total() >= SIZEABLE_FILE)
                || (kernel_counts.warm_writes && region.was_writable);
            self.processes[*process].has_unseen_file |= is_hidden && !file.is_background;
            let Some(seen) = &claims.bounds else { continue };
            let whole = seen.with(region.advice);
            widest = std::array::from_fn(|level| widest[level].max(whole[level]));
            let bounds = part_of(whole, &shape.pages_used(regions), file, seen);
            self.claims.push(RegionClaim {
                process: *process,
                file: self.bounds.len(),
                bounds,
                misses: 0,
            });
            self.claimants.push(shape.region);
        }
        self.bounds.push(widest);
    }

    /// The indices of the misses that a process's regions may claim.
    fn processes_of(&self, pid: Pid) -> impl Iterator<Item = usize> {
        let rest = self.unread.contains(&pid).then_some(self.processes.len() - 1);
        self.index_of.get(&pid).copied().into_iter().chain(rest)
    }
}

/// Scales a file's bounds to a region: to the part of its new pages that it maps, if those were all
/// seen, and else to its part of all.
fn part_of(whole: Bounds, used: &Spans, file: &MappedFile, seen: &FileBounds) -> Bounds {
    let (part, all) = match seen.is_partly_seen || seen.arrived.is_empty() {
        true => (used.total(), file.extent.pages.total().max(used.total()).max(1)),
        false => (count(&seen.arrived, used), seen.arrived.len()),
    };
    whole.map(|bound| (u128::from(bound) * u128::from(part)).div_ceil(all.into()) as u64)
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
