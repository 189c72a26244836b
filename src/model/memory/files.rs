//! The files that miss most, each with its tally and what is known of how it is read.

use std::ops::Range;

use super::choice::scramble;
use super::input::{CurveMiss, FileLookup, FileView};
use super::larger::BatchLoads;
use super::signs::{ArrivalSigns, ReadaheadSigns, ScanSigns};
use super::tally::{BatchFacts, MissTally, NoteFacts};
use crate::types::{CurveNote, FileKey, Note, NoteKey};

/// How many files have a tally of their own, and how many of them a note.
const MAX_TALLIES: usize = 64;
const MAX_NOTED: usize = 16;
const MAX_PATH: usize = 4096;

/// Fewer ascending misses than these make no scan.
const SCAN_MISSES: u64 = 32;

#[derive(Debug, Default)]
struct TalliedFile {
    identity: u64,
    key: Option<FileKey>,
    path: Vec<u8>,
    tally: MissTally,
    readahead_signs: ReadaheadSigns,
    scan_signs: ScanSigns,
    arrival_signs: ArrivalSigns,
    /// Of the latest batch: its misses, and the most pages that they can have read.
    misses: u64,
    pages_read: u64,
    is_readahead_scan: bool,
}

/// Sums of pages over some files.
#[derive(Clone, Copy, Default)]
pub(super) struct PageLevels {
    pub at_start: u64,
    pub resident: u64,
    pub absent: u64,
}

#[derive(Debug)]
pub(super) struct TalliedFiles {
    /// The first stands for all that have no place of their own.
    files: Vec<TalliedFile>,
    /// Since the last notes.
    has_readahead_scan: bool,
    /// Some file was taken to read ahead, and does not.
    has_guessed_wrong: bool,
}

impl TalliedFiles {
    pub fn new() -> Self {
        Self {
            files: vec![TalliedFile::default()],
            has_readahead_scan: false,
            has_guessed_wrong: false,
        }
    }

    pub fn has_guessed_wrong(&self) -> bool {
        self.has_guessed_wrong
    }

    pub fn len(&self) -> usize {
        self.files.len()
    }

    /// Since the last notes.
    pub fn misses(&self) -> u64 {
        self.files.iter().map(|file| file.tally.misses()).sum()
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        let bytes = |it: &TalliedFile| size_of_val(it) + it.path.capacity() + it.tally.bytes();
        self.files.iter().map(bytes).sum()
    }

    fn find(&self, file: &FileView) -> usize {
        let identity = file.identity();
        self.files[1..].iter().position(|it| it.identity == identity).map_or(0, |at| at + 1)
    }

    /// Gives the file a tally if there is room.
    fn name(&mut self, key: FileKey, file: &FileView) -> Option<&mut TalliedFile> {
        let mut place = self.find(file);
        if place == 0 && self.files.len() < MAX_TALLIES && file.path.len() <= MAX_PATH {
            let (identity, path) = (file.identity(), file.path.into());
            place = self.files.len();
            self.files.push(TalliedFile { identity, path, ..TalliedFile::default() });
        }
        let named = self.files.get_mut(place).filter(|_| place > 0)?;
        named.key = Some(key);
        Some(named)
    }

    pub fn add_warm_write(&mut self, key: FileKey, file: &FileView) {
        match self.name(key, file) {
            Some(named) => named.tally.add_warm_write(),
            None => self.files[0].tally.add_warm_write(),
        }
    }

    /// Those of a file that is now whole in memory are of no scan that goes on.
    pub fn add_arrivals(&mut self, key: FileKey, file: &FileView, pages: u64) {
        if pages > file.readahead_pages
            && file.absent() > 0
            && let Some(named) = self.name(key, file)
        {
            named.arrival_signs.add_arrivals(pages);
        }
    }

    /// Counts a batch's misses, and learns how each file is read. Returns each miss's tally.
    pub fn count(&mut self, misses: &[CurveMiss], files: &FileLookup) -> Vec<u8> {
        let looks = misses.len().min(4 * MAX_TALLIES);
        for look in 0..looks {
            // At random, so that those with many misses come first.
            let any = scramble(look as u64) as usize % misses.len();
            let key = misses[if looks == misses.len() { look } else { any }].file;
            if let Some(file) = files(key) {
                self.name(key, &file);
            }
        }
        let mut tallies = vec![0; misses.len()];
        for (miss, tally) in misses.iter().zip(&mut tallies).rev() {
            if let Some(file) = files(miss.file) {
                *tally = self.find(&file) as u8;
                self.files[usize::from(*tally)].readahead_signs.add(miss, &file);
            }
        }
        for file in &mut self.files {
            self.has_guessed_wrong |= file.readahead_signs.end_batch(files);
            (file.misses, file.pages_read) = (0, 0);
        }
        for (miss, &tally) in misses.iter().zip(&tallies) {
            let view = files(miss.file).filter(|view| !view.is_hidden);
            let read = view.map_or(0..0, |view| self.pages_read(tally, miss, &view));
            let file = &mut self.files[usize::from(tally)];
            let is_ascending =
                file.scan_signs.continues(miss.page, view.map_or(0, |view| view.readahead_pages));
            file.tally.add_miss(miss.is_repeat, view.is_none(), is_ascending);
            if let Some(view) = view {
                file.misses += 1;
                file.arrival_signs.add_miss(miss, &view);
            }
            file.pages_read += read.end - read.start;
        }
        self.find_readahead_scans(files);
        tallies
    }

    fn find_readahead_scans(&mut self, files: &FileLookup) {
        for file in &mut self.files {
            let Some(view) = file.key.and_then(files) else { continue };
            if file.arrival_signs.shows_readahead() {
                file.readahead_signs.confirm();
            }
            file.is_readahead_scan = file.arrival_signs.is_scan(&view);
            if file.is_readahead_scan {
                file.tally.add_readahead_scan(file.misses);
                self.has_readahead_scan = true;
            }
        }
    }

    /// The pages that a miss read, if they were absent.
    pub fn pages_read(&self, tally: u8, miss: &CurveMiss, file: &FileView) -> Range<u64> {
        let share = self.files[usize::from(tally)].readahead_signs.share();
        let dice = (scramble(miss.time ^ u64::from(miss.page)) % 1024) as f64 / 1024.0;
        // Until a sample has told its size, a window may reach past the end of a file.
        if miss.is_random || dice >= share || file.known.len() == 0 {
            return miss.page.into()..u64::from(miss.page) + 1;
        }
        file.window(miss.page)
    }

    /// Of the files that the latest batch has scanned with readahead, or of the others.
    pub fn levels(&self, files: &FileLookup, are_scanned: bool) -> PageLevels {
        let mut levels = PageLevels::default();
        for file in self.files.iter().filter(|file| file.is_readahead_scan == are_scanned) {
            if let Some(view) = file.key.and_then(files) {
                levels.at_start += view.pages_at_start;
                levels.resident += view.resident.len();
                levels.absent += view.absent();
            }
        }
        levels
    }

    /// Each chosen page stands for `weight` pages.
    pub fn add_loads(&mut self, loads: &[BatchLoads], weight: u64, facts: &BatchFacts) {
        for (file, loads) in self.files.iter_mut().zip(loads).filter(|(file, _)| file.misses > 0) {
            let misses_each = (weight * file.misses) as f64 / file.pages_read as f64;
            file.tally.add_loads(loads, misses_each, facts, file.readahead_signs.is_guess());
            if file.pages_read > 2 * file.misses {
                file.tally.note_readahead();
            }
        }
    }

    /// Begins the tallies afresh. Files that have missed little give theirs up. `sample_lag` is the
    /// most bytes that were loaded since a sample began.
    pub fn take_notes(&mut self, is_thinned: bool, sample_lag: u64) -> Vec<Note> {
        let misses = self.misses();
        let ascending: u64 = self.files.iter().map(|file| file.tally.ascending()).sum();
        // Scans alone fare the same under any policy. With readahead, one has few of the misses.
        let is_scan = |it: &TalliedFile| it.tally.ascending() > it.tally.misses() / 2 + SCAN_MISSES;
        let has_scan = ascending > misses / 5 + SCAN_MISSES || self.files.iter().any(is_scan);
        let is_beside_scan = std::mem::take(&mut self.has_readahead_scan)
            || (has_scan && ascending < misses * 9 / 10);
        // A slow pass that goes the way of a scan meets its pages more than once.
        let level_error = (sample_lag as f64 * ascending as f64 / misses as f64) as u64;
        let facts = NoteFacts { is_thinned, level_error, is_beside_scan };
        let end = self.files.iter().map(|file| file.tally.end()).max().unwrap_or(0);

        let mut counts = Vec::from_iter(self.files[1..].iter().map(|file| file.tally.misses()));
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let too_few = counts.get(MAX_NOTED).map_or(0, |count| *count).max(misses / 200);
        let minor = Vec::from_iter(self.files.extract_if(1.., |it| it.tally.misses() <= too_few));
        for file in minor {
            self.files[0].tally.merge(&file.tally);
        }
        let mut notes = Vec::new();
        for file in self.files.iter_mut().filter(|file| file.tally.misses() > 0) {
            let tally = std::mem::take(&mut file.tally);
            let (curve, doubt) = (tally.curve(facts, end), tally.doubt(facts));
            let value = CurveNote { curve, doubt, path: &file.path }.spell();
            notes.push(Note { key: NoteKey::Curve, value });
        }
        notes
    }
}
