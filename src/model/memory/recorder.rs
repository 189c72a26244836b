//! Gathers misses into batches, takes each through the steps, and says when notes are due.

use super::files::{PageLevels, TalliedFiles};
use super::history::{CacheHistory, PageWanted};
use super::input::{CurveMiss, FileLookup, FileView};
use super::larger::{BatchLoads, LargerCaches};
use super::tally::BatchFacts;
use crate::types::{FileKey, MILLISECOND, Nanos, Note, SECOND};

/// So many misses wait for a sample at most.
const MAX_WAITING: usize = 65_536;

/// Each batch goes through all chosen pages. Beyond the longest, it makes do with older samples.
const SHORTEST_BATCH: Nanos = 500 * MILLISECOND;
const LONGEST_BATCH: Nanos = 3 * SECOND;

/// Fewer pages are chosen if a batch wants more than the first number of them, which bounds its time.
/// Where few are left, that waits until the second.
const USUAL_WANTED: usize = 16_384;
const MAX_WANTED: usize = 32_768;
const FEW_PAGES: usize = 4096;

/// The pause between notes is as long as misses have been coming, within these.
const SHORTEST_PAUSE: Nanos = SECOND;
const LONGEST_PAUSE: Nanos = 30 * SECOND;

#[derive(Debug)]
pub(crate) struct CurveRecorder {
    page_size: u64,
    waiting: Vec<CurveMiss>,
    history: CacheHistory,
    larger: LargerCaches,
    files: TalliedFiles,
    /// How many pages had been loaded and were gone again after the latest batch.
    gone: u64,
    /// Since the last notes, the most pages that a batch had and its samples had not.
    sample_lag: u64,
    first_miss_at: Option<Nanos>,
    notes_due_at: Nanos,
}

impl CurveRecorder {
    pub fn new(page_size: u64) -> Self {
        Self {
            page_size,
            waiting: Vec::new(),
            history: CacheHistory::default(),
            larger: LargerCaches::new(),
            files: TalliedFiles::new(),
            gone: 0,
            sample_lag: 0,
            first_miss_at: None,
            notes_due_at: 0,
        }
    }

    pub fn page_size(&self) -> u64 {
        self.page_size
    }

    pub fn add_miss(&mut self, miss: CurveMiss, files: &FileLookup) {
        if self.waiting.len() == MAX_WAITING {
            self.take_batch(files, false);
        }
        self.first_miss_at.get_or_insert(miss.time);
        self.waiting.push(miss);
    }

    /// Takes a miss that only some kernels count: a write to a page that was in memory.
    pub fn add_warm_write(&mut self, key: FileKey, file: &FileView) {
        self.files.add_warm_write(key, file);
    }

    /// Takes how many pages a sample has seen come.
    pub fn add_arrivals(&mut self, key: FileKey, file: &FileView, pages: u64) {
        self.files.add_arrivals(key, file, pages);
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        let parts = self.history.bytes() + self.larger.bytes() + self.files.bytes();
        self.waiting.capacity() * size_of::<CurveMiss>() + parts
    }

    fn has_waited(&self, time: Nanos, now: Nanos) -> bool {
        self.waiting.first().is_some_and(|miss| now.saturating_sub(miss.time) >= time)
    }

    /// Whether [`Self::take_notes`] may take some milliseconds.
    pub fn has_long_work(&self, now: Nanos) -> bool {
        self.waiting.len() > 64 && self.has_waited(SHORTEST_BATCH, now)
    }

    /// Comes after each interval's samples. Gives the curves of the misses since the last notes, if
    /// that is due.
    pub fn take_notes(&mut self, files: &FileLookup, now: Nanos, is_last: bool) -> Vec<Note> {
        if self.has_waited(if is_last { 0 } else { SHORTEST_BATCH }, now) {
            let is_sampled = self.is_sampled(files);
            if is_sampled || is_last || self.has_waited(LONGEST_BATCH, now) {
                self.take_batch(files, is_sampled);
            }
        }
        if self.files.misses() == 0 || (now < self.notes_due_at && !is_last) {
            return Vec::new();
        }
        let age = now.saturating_sub(self.first_miss_at.unwrap_or(now));
        self.notes_due_at = now + age.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let is_thinned = self.history.choice().weight() > 1;
        self.files.take_notes(is_thinned, std::mem::take(&mut self.sample_lag) * self.page_size)
    }

    /// Whether samples have followed nearly all waiting misses that any can.
    fn is_sampled(&self, files: &FileLookup) -> bool {
        let is_ahead = |miss: &&CurveMiss| {
            files(miss.file).is_some_and(|file| !file.is_hidden && file.sampled_from < miss.time)
        };
        let looks = self.waiting.iter().step_by(self.waiting.len().div_ceil(100));
        50 * looks.clone().filter(is_ahead).count() <= looks.count()
    }

    fn take_batch(&mut self, files: &FileLookup, is_sampled: bool) {
        let times = self.waiting[0].time..self.waiting[self.waiting.len() - 1].time;
        let wanted = self.take_wanted_pages(files);
        let steps = self.history.follow(&wanted, files, times, is_sampled);
        let (gone, weight) = (self.history.pages_gone(), self.history.choice().weight());
        self.larger.prepare(self.history.len(), gone, weight);
        let loads = self.larger.replay(&steps, self.history.rates(), weight, self.files.len());
        let facts = self.batch_facts(files, &loads, gone);
        self.files.add_loads(&loads, weight, &facts);
        self.gone = gone;
        self.sample_lag = self.sample_lag.max(self.history.pages_unsampled());
    }

    /// The chosen pages that the waiting misses wanted. It chooses fewer until there is room for them.
    fn take_wanted_pages(&mut self, files: &FileLookup) -> Vec<PageWanted> {
        let misses = std::mem::take(&mut self.waiting);
        let had_guessed_wrong = self.files.has_guessed_wrong();
        let tallies = self.files.count(&misses, files);
        // The tables have pages that never came. Starting afresh loses history, so it is done only once.
        if self.files.has_guessed_wrong() && !had_guessed_wrong {
            (self.history, self.larger, self.gone) =
                (CacheHistory::default(), LargerCaches::new(), 0);
        }
        loop {
            match self.wanted_pages(&misses, &tallies, files) {
                Some(wanted) => return wanted,
                None => self.larger.move_pages(&self.history.halve()),
            }
        }
    }

    fn wanted_pages(
        &mut self,
        misses: &[CurveMiss],
        tallies: &[u8],
        files: &FileLookup,
    ) -> Option<Vec<PageWanted>> {
        let mut wanted = Vec::new();
        for (miss, &tally) in misses.iter().zip(tallies) {
            let Some(file) = files(miss.file).filter(|file| !file.is_hidden) else { continue };
            let (identity, read) = (file.identity(), self.files.pages_read(tally, miss, &file));
            for number in self.history.choice().within(identity, read) {
                let page = self.history.place(identity, number as u32, miss)?;
                let is_missed = number == u64::from(miss.page);
                wanted.push(PageWanted { page, tally, is_missed, is_repeat: miss.is_repeat });
                let most = if self.history.len() > FEW_PAGES { USUAL_WANTED } else { MAX_WANTED };
                if wanted.len() > most {
                    return None;
                }
            }
        }
        Some(wanted)
    }

    fn batch_facts(&self, files: &FileLookup, loads: &[BatchLoads], gone: u64) -> BatchFacts {
        let PageLevels { at_start, resident, absent } = self.files.levels(files, false);
        // If what came has only replaced what was there, memory was as short before the recording.
        let loaded = self.history.len() as u64 * self.history.choice().weight();
        let was_short = resident.saturating_sub(at_start) < (loaded / 2).min(at_start / 3);
        let bytes = |pages: u64| pages.saturating_mul(self.page_size);
        let mut sizes = self.larger.sizes();
        add_room_for_scans(&mut sizes, loads, resident, self.files.levels(files, true));
        BatchFacts {
            sizes: sizes.into_iter().map(bytes).collect(),
            gone: (bytes(self.gone), bytes(gone)),
            resident: bytes(resident),
            at_start: bytes(if at_start > 0 { at_start } else { resident }),
            unseen: was_short.then(|| bytes(absent.saturating_sub(gone))),
        }
    }
}

/// The larger caches know nothing of pages that come without a miss. Those stay as long as the others
/// do, and so take more room as the others are loaded less often.
fn add_room_for_scans(sizes: &mut [u64], loads: &[BatchLoads], resident: u64, scanned: PageLevels) {
    if scanned.resident == 0 || resident == 0 {
        return;
    }
    let real: u32 = loads.iter().map(|loads| loads.real).sum();
    let mut room = 0;
    for (cache, size) in sizes.iter_mut().enumerate() {
        let larger: u32 = loads.iter().map(|loads| loads.new + loads.larger[cache]).sum();
        let longer = (resident + *size) as f64 / resident as f64 * f64::from(real)
            / f64::from(larger.max(1));
        room = ((scanned.resident as f64 * (longer - 1.0)) as u64).min(scanned.absent).max(room);
        *size += room;
    }
}
