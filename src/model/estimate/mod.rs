//! Without perf: shares each process's exact misses among its regions, by the pages that were loaded.

mod evidence;
mod share;

use rustc_hash::{FxHashMap, FxHashSet};

use super::closing::View;
use super::file::{count, restricted};
use super::{Closing, Model};
use crate::types::{FileKey, FileTarget, MILLISECOND, Nanos, Pid, Residency, Unseen};
use evidence::{Bounds, Evidence, LEVELS, LIKELY};
use share::{Claim, Debtor, fit, share};

/// Files that are being loaded are sampled between the intervals' ends too, since scattered windows
/// soon merge into what looks like a scan. A page takes up to 50 ns, so this pause keeps that to
/// about half of the sampler's budget. Each file gets an equal part, since small ones fill first.
const PAUSE_PER_PAGE: Nanos = 2500;
const PAUSE_PER_FILE: Nanos = 2 * MILLISECOND;
const SHORTEST_PAUSE: Nanos = 10 * MILLISECOND;
const MAX_GLANCED_FILES: usize = 64;
const MAX_GLANCED_PAGES: u64 = 1 << 18;

/// Programs map small files of root's, such as locales, which explain few misses.
const SIZEABLE_FILE: u64 = 4 << 20;

/// What is known of the files that were mapped or loaded lately.
#[derive(Debug, Default)]
pub(super) struct Estimator {
    files: FxHashMap<FileKey, Lead>,
    cut_short: FxHashSet<Pid>,
}

#[derive(Debug, Default)]
struct Lead {
    evidence: Evidence,
    /// Misses that the last interval's pages called for in vain. Totals are read before residency,
    /// so those may be counted in this one.
    carried: u64,
    was_idle: bool,
    next_glance_at: Nanos,
}

impl Model {
    /// For a recording without perf.
    pub fn begin_estimating(&mut self) {
        self.estimator = Some(Estimator::default());
    }

    /// Notes what a sample shows, before the file takes it.
    pub(super) fn weigh(&mut self, key: FileKey, sample: &Result<Residency, Unseen>) {
        let (Some(estimator), Some(file), Ok(sample)) =
            (&mut self.estimator, self.regions.files.get_mut(key), sample)
        else {
            return;
        };
        let arrived = &sample.resident - &file.resident;
        let is_first = file.size.is_none();
        if sample.in_memory_only || (arrived.is_empty() && !is_first) {
            return;
        }
        let evidence = &mut estimator.files.entry(key).or_default().evidence;
        evidence.is_churning |= count(&(&file.resident - &sample.resident), &sample.pages) > 0;
        let mut loaded = restricted(&arrived, &file.known);
        // What a file grows by was most likely written, not missed.
        let old_end = file.size.map(|size| u32::try_from(size.div_ceil(self.page_size)));
        if let Some(Ok(old_end)) = old_end {
            loaded.remove_range(old_end..);
        }
        let window = sample.readahead_bytes / self.page_size;
        evidence.add(&loaded, &sample.resident, window, sample.file_size.div_ceil(self.page_size));
        if !(is_first && file.is_preexisting) {
            evidence.add_doubtful(&(arrived - loaded), window);
        }
    }

    /// Keeps the inherited regions of a process that is about to end, for the misses that it had.
    pub(super) fn keep_regions(&mut self, pid: Pid) {
        let process = self.processes.get(&pid).filter(|_| self.estimator.is_some());
        for segment in process.iter().flat_map(|process| process.space.iter()) {
            self.regions[segment.region].is_inherited = false;
        }
    }

    /// Names the processes that died in this interval without a last reading. They share the misses
    /// that no process's own growth shows.
    pub fn cut_short(&mut self, pids: Vec<Pid>) {
        if let Some(estimator) = &mut self.estimator {
            estimator.cut_short = pids.into_iter().collect();
        }
    }

    /// Asks for samples of the files that are being loaded, if it is time. Returns when it next is.
    pub fn glance(&mut self, now: Nanos) -> Option<Nanos> {
        let leads = &mut self.estimator.as_mut()?.files;
        let sharers = leads.len().min(MAX_GLANCED_FILES) as u64;
        let glance = |(&key, lead): (&FileKey, &mut Lead)| {
            let file = self.regions.files.get_mut(key).filter(|file| file.is_watched)?;
            if now >= lead.next_glance_at {
                let end = file.size?.div_ceil(self.page_size);
                let pages = file.known.within(0..end).map(|span| span.end - span.start).sum();
                let pages = Some(pages).filter(|pages: &u64| *pages <= MAX_GLANCED_PAGES)?;
                let pause = sharers * (PAUSE_PER_FILE + PAUSE_PER_PAGE * pages);
                lead.next_glance_at = now + pause.max(SHORTEST_PAUSE);
                // The sampler holds the file open, so it needs no process to find it by.
                self.wanted_files.push(FileTarget {
                    key,
                    id: file.id,
                    path: file.path.clone(),
                    pid: 0,
                    addresses: 0..0,
                    pages: file.known.clone(),
                });
            }
            Some(lead.next_glance_at)
        };
        leads.iter_mut().take(MAX_GLANCED_FILES).filter_map(glance).min()
    }

    /// `growth` is each process's misses in this interval. At most `budget` are placed in all.
    pub fn estimate(&mut self, closing: &Closing, growth: &[(Pid, u64)], budget: u64) {
        let Some(mut estimator) = self.estimator.take() else { return };
        let (index_of, mut processes) = debtors(growth, budget);
        let nobodys = processes.len() - 1;
        let (mut claims, mut claimants, mut files, mut keys) = (vec![], vec![], vec![], vec![]);
        for views in closing.by_source() {
            let Some(key) = views[0].source.file() else { continue };
            let missing = views.iter().flat_map(|view| {
                let pid = self.regions[view.region].pid;
                let shared = estimator.cut_short.contains(&pid).then_some(nobodys);
                index_of
                    .get(&pid)
                    .copied()
                    .into_iter()
                    .chain(shared)
                    .map(move |index| (view, index))
            });
            let file = &self.regions.files[key];
            if matches!(file.visit, Some(Err(_))) && !file.is_background {
                for (view, process) in missing {
                    processes[process].has_unseen_file |= view.offsets.total() >= SIZEABLE_FILE;
                }
                continue;
            }
            let Some(lead) = estimator.files.get(&key) else { continue };
            let mut widest = [0; LEVELS];
            for (view, process) in missing {
                let mut whole = lead.evidence.bounds(self.regions[view.region].advice);
                let mut bounds = self.part_of(whole, view, key);
                for level in 0..LEVELS {
                    let carried = if level >= LIKELY { lead.carried } else { 0 };
                    bounds[level] += carried;
                    whole[level] += carried;
                    widest[level] = widest[level].max(whole[level]);
                }
                claims.push(Claim { process, file: files.len(), bounds, misses: 0 });
                claimants.push(view);
            }
            files.push(widest);
            keys.push(key);
        }

        let placed = share(&mut claims, &mut processes, &files);
        for (claim, view) in claims.iter().zip(claimants) {
            self.regions[view.region].misses += claim.misses;
        }

        estimator.files.retain(|_, lead| {
            let is_idle = std::mem::take(&mut lead.evidence).is_empty();
            lead.carried = 0;
            !(std::mem::replace(&mut lead.was_idle, is_idle) && is_idle)
        });
        for ((key, bounds), placed) in keys.iter().zip(files).zip(placed) {
            if let Some(lead) = estimator.files.get_mut(key) {
                lead.carried = bounds[LIKELY - 1].saturating_sub(placed);
            }
        }
        self.estimator = Some(estimator);
    }

    /// Scales a file's bounds to the part of its new pages that a region maps.
    fn part_of(&self, bounds: Bounds, view: &View, key: FileKey) -> Bounds {
        let Some(changes) = &self.regions.files[key].changes else { return bounds };
        let used = self.pages_used(view);
        let part = count(&changes.loaded, &used) + count(&changes.unexplained, &used);
        let all = (changes.loaded.len() + changes.unexplained.len()).max(1);
        bounds.map(|bound| (u128::from(bound) * u128::from(part)).div_ceil(all.into()) as u64)
    }
}

/// The processes that missed, and the index of each: a pid can be used twice in an interval. A last
/// one stands for the rest of the budget.
fn debtors(growth: &[(Pid, u64)], budget: u64) -> (FxHashMap<Pid, usize>, Vec<Debtor>) {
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
    let debtor = |unplaced| Debtor { unplaced, has_unseen_file: false };
    (index_of, totals.into_iter().map(debtor).collect())
}
