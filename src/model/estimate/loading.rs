//! All that is known of one file that is being loaded, and the bounds of its misses that follow.

use super::close_looks::CloseLooks;
use super::evidence::{Bounds, Evidence, LEVELS, LIKELY, REMOTE};
use super::guess::Guess;
use super::stripes::Stripes;
use crate::model::file::{MappedFile, count, restricted};
use crate::types::{Advice, Nanos, Pages, Residency, SECOND};

/// A fault maps this many pages around its own, if they are in memory.
const FAULT_AROUND: u64 = 16;

/// A file that is not seen in full may have had any number of misses. Its bound is so many times its
/// weight, so that several such files share what is left by their weights.
const OPEN_ENDED: f64 = 1024.0;

/// The half-lives of a file's weight, and of what surveys have got wrong.
const WEIGHT_LASTS: Nanos = 3 * SECOND;
const BALANCE_LASTS: Nanos = 20 * SECOND;

/// A file is sampled between the intervals' ends for this long after it last loaded anything.
const LOADING_LASTS: Nanos = 2 * SECOND;

#[derive(Debug, Default)]
pub(super) struct LoadingFile {
    /// Since misses were last placed.
    evidence: Evidence,
    close_looks: CloseLooks,
    pub stripes: Option<Box<Stripes>>,
    /// For a file whose cache cannot be seen: the pages that were in page tables at the latest look.
    pub page_tables: Option<Box<PageTableLooks>>,
    /// Misses that its pages have called for, less those that it has got. Totals are read before
    /// residency, so some may be counted in the next interval.
    balance: f64,
    /// What is older than the latest evidence is not carried any further.
    most_balance: f64,
    /// Its misses of the last few seconds, by the evidence.
    weight: f64,
    loaded_at: Nanos,
    was_idle: bool,
    pub next_sample_at: Nanos,
    /// It is to be sampled then without a pause.
    pub second_sample_at: Option<Nanos>,
}

#[derive(Debug)]
pub(super) struct PageTableLooks {
    /// `None` until the first, for a file that was mapped before the recording.
    found: Option<Pages>,
}

/// What a file can have had since misses were last placed.
pub(super) struct FileBounds {
    evidence: Evidence,
    /// It stands in for the evidence of windows, which is then incomplete or misleading.
    guess: Option<u64>,
    carried: u64,
    open_ended: u64,
    scans_miss: bool,
}

impl FileBounds {
    /// Had all misses come through a mapping with this advice.
    pub fn with(&self, advice: Advice) -> Bounds {
        let mut bounds = self.evidence.bounds(advice, self.scans_miss);
        if let Some(guess) = self.guess {
            let sure = if advice.intersects(Advice::RANDOM) { bounds[0] } else { 0 };
            bounds = [sure; LEVELS];
            bounds[LIKELY..].fill(guess.max(sure));
        }
        for (level, bound) in bounds.iter_mut().enumerate() {
            *bound += if level >= LIKELY { self.carried } else { 0 };
            *bound += if level >= REMOTE { self.open_ended } else { 0 };
        }
        bounds
    }

    /// Whether the pages that samples show as loaded are those that the bounds are of.
    pub fn is_seen(&self) -> bool {
        self.open_ended == 0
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
        let add =
            |evidence: &mut Evidence| evidence.add(&loaded, &sample.resident, window, file_pages);
        add(&mut self.evidence);
        let gap = sample.time.saturating_sub(file.sampled_at);
        let second_after = self.close_looks.add(gap, &loaded, &sample.resident, add);
        self.second_sample_at = second_after.map(|gap| sample.time + gap);
        if !arrived.is_empty() {
            self.evidence.is_churning |=
                count(&(&file.resident - &sample.resident), &sample.pages) > 0;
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
        if let Some(before) = looks.found.replace(survey.resident.clone()) {
            let arrived = &survey.resident - before;
            self.evidence.add(&arrived, &survey.resident, FAULT_AROUND, u64::MAX);
        }
    }

    pub fn is_loading(&self, now: Nanos) -> bool {
        !self.was_idle || now < self.loaded_at + LOADING_LASTS
    }

    /// Takes the evidence of the time that has `elapsed` since the last call.
    pub fn take_bounds(
        &mut self,
        is_random: bool,
        scans_miss: bool,
        elapsed: Nanos,
        now: Nanos,
    ) -> FileBounds {
        let evidence = std::mem::take(&mut self.evidence);
        let remains = |half_life: Nanos| 0.5f64.powf(elapsed as f64 / half_life as f64);
        let of_mapping = |guess: Guess| guess.misses(is_random);
        let by_stripes =
            self.stripes.as_mut().and_then(|stripes| stripes.take_guess()).map(of_mapping);
        let by_rate = self.close_looks.take_guess(elapsed, scans_miss).map(of_mapping);
        let advice = if is_random { Advice::RANDOM } else { Advice::empty() };
        let seen = evidence.bounds(advice, scans_miss || self.page_tables.is_some())[LIKELY] as f64;
        let is_idle = evidence.is_empty() && by_stripes.is_none_or(|misses| misses <= 0.0);
        if !is_idle {
            self.loaded_at = now;
        }
        self.was_idle = is_idle;

        let by_rate = by_rate.filter(|_| !is_idle);
        let likely = by_stripes.or(by_rate.filter(|misses| *misses > 0.0)).unwrap_or(seen);
        self.weight = (self.weight * remains(WEIGHT_LASTS) + likely).max(0.0);
        let is_partly_seen = by_stripes.or(by_rate).is_some()
            || evidence.is_churning
            || (self.page_tables.is_some() && self.is_loading(now));
        let open_ended = if is_partly_seen { (self.weight * OPEN_ENDED) as u64 } else { 0 };
        let (guess, carried);
        if let Some(misses) = by_stripes {
            self.balance = self.balance * remains(BALANCE_LASTS) + misses;
            (guess, carried, self.most_balance) = (Some(self.balance as u64), 0, f64::MAX);
        } else {
            (guess, carried) = (by_rate.map(|misses| misses as u64), self.balance as u64);
            let fewest = evidence.bounds(advice, scans_miss)[LIKELY - 1];
            self.most_balance = if is_partly_seen { 0.0 } else { fewest as f64 };
            self.balance = carried as f64 + self.most_balance;
        }
        FileBounds { evidence, guess, carried, open_ended, scans_miss }
    }

    pub fn count_placed(&mut self, misses: u64) {
        self.balance = self.most_balance.min(self.balance - misses as f64);
    }
}
