//! All that is known of one file that is being loaded, and the bounds of its misses that follow.

use super::bytes::pages_per_miss;
use super::evidence::{Bounds, Evidence, LEVELS, LIKELY, REMOTE};
use super::stripes::Stripes;
use crate::model::file::{MappedFile, count, restricted};
use crate::types::{Advice, Nanos, Pages, Residency, SECOND, Spans};

/// A fault maps this many pages around its own, if they are in memory.
const FAULT_AROUND: u64 = 16;

/// A file that is not seen in full may have had any number of misses. Its bound is so many times its
/// weight, so that several such files share what is left by their weights.
const OPEN_ENDED: f64 = 1024.0;

/// Pages that leave and come back unseen raise a file's weight, by up to this factor.
const MOST_RETURNS: f64 = 4.0;

/// The half-lives of a file's weight, and of what surveys have got wrong.
const WEIGHT_LASTS: Nanos = 3 * SECOND;
const BALANCE_LASTS: Nanos = 20 * SECOND;

/// A file is sampled between the intervals' ends for this long after it last loaded anything.
const LOADING_LASTS: Nanos = 2 * SECOND;

#[derive(Debug, Default)]
pub(super) struct LoadingFile {
    /// Since misses were last placed.
    evidence: Evidence,
    /// The pages that samples have shown to come meanwhile.
    arrived: Pages,
    /// When the latest sample began, and whether any meanwhile found the pages of the one before.
    sampled_at: Nanos,
    has_kept_pages: bool,
    /// By the latest samples: pages leave too, and how much of the file is in memory.
    is_churning: bool,
    density: f64,
    /// `None` if its misses have lately read one page each.
    pages_per_miss: Option<f64>,
    pub stripes: Option<Box<Stripes>>,
    /// For a file whose cache cannot be seen: the pages that were in page tables at the latest look.
    pub page_tables: Option<Box<PageTableLooks>>,
    /// Misses that its pages have called for, less those that it has got. Totals are read before
    /// residency, so some may be counted in the next interval.
    balance: f64,
    /// Only surveys and skipped samples leave a debt. What is older than the latest evidence is not
    /// carried any further.
    least_balance: f64,
    most_balance: f64,
    /// Its misses of the last few seconds, by the evidence.
    weight: f64,
    loaded_at: Nanos,
    was_idle: bool,
    pub next_sample_at: Nanos,
}

#[derive(Debug)]
pub(super) struct PageTableLooks {
    /// `None` until the first, for a file that was mapped before the recording.
    found: Option<Pages>,
}

/// What a file can have had since misses were last placed.
pub(super) struct FileBounds {
    evidence: Evidence,
    pub arrived: Pages,
    /// That of its mappings, as far as it decides what a miss reads.
    advice: Advice,
    scans_miss: bool,
    carried: u64,
    /// What it got by its weight while samples were skipped, which the evidence includes.
    advanced: u64,
    pub has_kept_pages: bool,
    /// If so, it shares by its weight in the misses that no evidence explains.
    pub is_partly_seen: bool,
    /// A later sample is to show the pages of those misses.
    will_be_seen: bool,
    pub weight: f64,
    /// `None` without readahead.
    pub pages_per_miss: Option<f64>,
    /// Its misses by surveys, or by the bytes read. Either stands in for the evidence.
    by_stripes: Option<u64>,
    pub by_bytes: Option<u64>,
}

impl FileBounds {
    pub fn pages(&self) -> u64 {
        self.evidence.pages
    }

    /// With those that may have been there before.
    pub fn all_pages(&self) -> u64 {
        self.evidence.all_pages()
    }

    pub fn likely(&self) -> u64 {
        self.by_stripes.unwrap_or(self.evidence.bounds(self.advice, self.scans_miss)[LIKELY])
    }

    /// How many of its `misses` must have been on pages that no sample has shown.
    pub fn hidden(&self, misses: u64) -> u64 {
        let is_thrashing = self.is_partly_seen && !self.will_be_seen;
        if is_thrashing { misses.saturating_sub(self.pages() + self.carried) } else { 0 }
    }

    /// Had all misses come through a mapping with this advice.
    pub fn with(&self, advice: Advice) -> Bounds {
        let mut bounds = self.evidence.bounds(advice, self.scans_miss);
        let mut open_from = if self.is_partly_seen { REMOTE } else { LEVELS };
        if let Some(misses) = self.by_stripes {
            bounds = [0; LEVELS];
            bounds[LIKELY..].fill(misses);
        } else if let Some(misses) = self.by_bytes {
            (bounds, open_from) = ([misses; LEVELS], LEVELS - 1);
            bounds[0] = 0;
        } else {
            for (level, bound) in bounds.iter_mut().enumerate() {
                let carried = if level >= LIKELY { self.carried } else { 0 };
                *bound = bound.saturating_sub(self.advanced) + carried;
            }
        }
        for bound in &mut bounds[open_from..] {
            *bound += (self.weight * OPEN_ENDED) as u64;
        }
        bounds
    }
}

impl LoadingFile {
    /// Notes what a sample shows, before the file takes it.
    pub fn add_sample(&mut self, file: &MappedFile, sample: &Residency, page_size: u64) {
        let (arrived, is_first) = (&sample.resident - &file.resident, file.size.is_none());
        let mut loaded = restricted(&arrived, &file.known);
        // What a file grows by was most likely written, not missed.
        if let Some(Ok(old_end)) = file.size.map(|size| u32::try_from(size.div_ceil(page_size))) {
            loaded.remove_range(old_end..);
        }
        let (window, file_pages) =
            (sample.readahead_bytes / page_size, sample.file_size.div_ceil(page_size));
        if self.stripes.as_mut().is_some_and(|stripes| stripes.correct(sample, &loaded, window)) {
            return;
        }
        let singles_before = self.evidence.singles;
        self.evidence.add(&loaded, &sample.resident, window, file_pages);
        self.arrived |= &arrived;
        let has_lost_pages = count(&(&file.resident - &sample.resident), &sample.pages) > 0;
        self.evidence.is_churning |= has_lost_pages && !arrived.is_empty();
        self.is_churning = self.evidence.is_churning;
        self.has_kept_pages |= !has_lost_pages && !file.resident.is_empty();
        self.sampled_at = sample.began;
        self.density = sample.resident.len() as f64 / file_pages.max(1) as f64;
        if !loaded.is_empty() {
            let has_windows = 2 * (self.evidence.singles - singles_before) < loaded.len();
            let pages = has_windows.then(|| pages_per_miss(&sample.resident, window, file_pages));
            self.pages_per_miss = pages.filter(|pages| *pages >= 2.0);
        }
        if !(is_first && file.is_preexisting) {
            let mapped: u64 = sample.pages.total_within(0..file_pages);
            let doubtful = arrived - loaded;
            self.evidence.add_doubtful(&doubtful, window, doubtful.len() == mapped);
        }
    }

    /// From now on, page tables stand in for its residency.
    pub fn use_page_tables(&mut self, is_preexisting: bool) {
        let found = (!is_preexisting).then(Pages::new);
        self.page_tables.get_or_insert_with(|| Box::new(PageTableLooks { found }));
    }

    /// A page that is mapped alone had no neighbour in memory, so it was a miss. Of the others,
    /// nothing tells whether they were read or were there.
    pub fn add_page_tables(&mut self, survey: &Residency) {
        let Some(looks) = &mut self.page_tables else { return };
        self.sampled_at = survey.began;
        if let Some(before) = looks.found.replace(survey.resident.clone()) {
            let arrived = &survey.resident - before;
            self.evidence.add(&arrived, &survey.resident, FAULT_AROUND, u64::MAX);
        }
    }

    pub fn is_loading(&self, now: Nanos) -> bool {
        !self.was_idle || now < self.loaded_at + LOADING_LASTS
    }

    /// Takes the evidence of the time that has `elapsed` since the last call, for the misses until `now`.
    pub fn take_bounds(
        &mut self,
        is_random: bool,
        scans_miss: bool,
        elapsed: Nanos,
        now: Nanos,
    ) -> FileBounds {
        let evidence = std::mem::take(&mut self.evidence);
        let remains = |half_life: Nanos| halved(elapsed as f64 / half_life as f64);
        let advice = if is_random { Advice::RANDOM } else { Advice::empty() };
        let by_stripes = self.stripes.as_mut().and_then(|stripes| stripes.take_guess(is_random));
        let is_sampled = self.sampled_at >= now || by_stripes.is_some();
        let has_loaded = evidence.all_pages() > 0 || by_stripes.is_some_and(|misses| misses > 0.0);
        // It is taken to go on as it did, until a sample says otherwise.
        self.was_idle = !has_loaded && (is_sampled || self.was_idle);
        let is_skipped = !is_sampled && !self.was_idle;
        if !self.was_idle {
            self.loaded_at = now;
        }

        let seen = evidence.bounds(advice, scans_miss || self.page_tables.is_some());
        // The fuller a file is, the more of the pages that come back were there at the last sample.
        let returns = if self.is_churning { 1.0 / (1.0 - self.density.min(1.0)) } else { 1.0 };
        let likely = by_stripes.unwrap_or(seen[LIKELY] as f64 * returns.min(MOST_RETURNS));
        self.weight = (self.weight * remains(WEIGHT_LASTS) + likely).max(0.0);
        let is_partly_seen = by_stripes.is_some()
            || is_skipped
            || self.is_churning
            || (self.page_tables.is_some() && self.is_loading(now));
        let (carried, advanced) = (self.balance as u64, -self.balance as u64);
        let will_be_seen = is_skipped && !self.is_churning && self.page_tables.is_none();
        self.least_balance = if will_be_seen || by_stripes.is_some() { f64::MIN } else { 0.0 };
        if let Some(misses) = by_stripes {
            self.balance = self.balance * remains(BALANCE_LASTS) + misses;
            self.most_balance = f64::MAX;
        } else {
            self.most_balance =
                if is_partly_seen && !will_be_seen { 0.0 } else { seen[LIKELY - 1] as f64 };
            let owed = if is_skipped { advanced } else { advanced.min(seen[LIKELY - 1]) };
            self.balance = carried as f64 + self.most_balance - owed as f64;
        }
        FileBounds {
            evidence,
            arrived: std::mem::take(&mut self.arrived),
            advice,
            scans_miss,
            carried,
            advanced,
            has_kept_pages: std::mem::take(&mut self.has_kept_pages),
            is_partly_seen,
            will_be_seen: will_be_seen || by_stripes.is_some(),
            weight: self.weight,
            pages_per_miss: self.pages_per_miss.filter(|_| !is_random && by_stripes.is_none()),
            by_stripes: by_stripes.map(|_| self.balance as u64),
            by_bytes: None,
        }
    }

    /// Whether a region that maps these pages may have had any of its misses.
    pub fn may_concern(&self, pages: &Spans) -> bool {
        let is_all_seen = !self.is_churning && self.stripes.is_none() && self.page_tables.is_none();
        !is_all_seen || self.balance >= 1.0 || count(&self.arrived, pages) > 0
    }

    pub fn count_placed(&mut self, misses: u64) {
        self.balance = (self.balance - misses as f64).clamp(self.least_balance, self.most_balance);
    }
}

/// 0.5 to the power of `times`. With `powf`, recording in-process would load libm into the program.
fn halved(times: f64) -> f64 {
    const STEPS: f64 = (1 << 24) as f64;
    (1.0 - std::f64::consts::LN_2 / STEPS).powi((times * STEPS) as i32)
}
