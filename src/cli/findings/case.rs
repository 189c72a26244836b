//! A file or several, with the figures by which the rules judge them.

use super::{MIN_BYTES, MIN_MISSES};
use crate::analysis::{Analysis, EvictionCause, FileHistory, FileSet, PressureSums, combine};
use crate::cli::logs::columns::qualifier;
use crate::cli::text::{bytes, counted, keep_end};
use crate::log::Method;

/// Calls that load nothing are worth a finding if they take this many microseconds.
const LONG_POPULATE_US: u64 = 100_000;
/// No Linux has smaller pages.
pub(super) const MIN_PAGE_SIZE: u64 = 4096;
/// A sentence names a file by this much of its path's end.
pub(super) const NAME_WIDTH: usize = 40;

pub(super) struct FileCase<'a> {
    /// One, unless they are judged together.
    pub files: Vec<&'a FileSet<'a>>,
    pub history: FileHistory,
    pub page_size: Option<u64>,
    /// Bytes that the whole recording read from storage, and that no file was seen to load.
    pub unexplained_reads: Option<u64>,
    /// What the log says of memory is of this file's cgroup, and not of another on the host.
    pub has_readings: bool,
    /// Of the whole recording.
    total_cost: u64,
    pressure: &'a PressureSums,
}

impl<'a> FileCase<'a> {
    pub fn new(files: Vec<&'a FileSet>, analysis: &'a Analysis) -> Self {
        let mut history = FileHistory::default();
        for (_, member) in files.iter().flat_map(|set| &set.members) {
            history.merge(member);
        }
        if analysis.has_holes() {
            history.sums.method = combine(history.sums.method, Method::LowerBound);
        }
        Self {
            has_readings: history
                .cgroup
                .as_ref()
                .is_none_or(|(_, it)| analysis.has_readings_of(it)),
            files,
            history,
            page_size: analysis.common_note(|notes| notes.page_size),
            unexplained_reads: analysis.named_bytes().map(|(named, read)| read - named),
            total_cost: analysis.total.cost(),
            pressure: &analysis.pressure,
        }
    }

    /// The bytes that it made the program wait for, as nearly as is known.
    pub fn weight(&self) -> u64 {
        self.history.sums.weight(self.page_size.unwrap_or(1))
    }

    pub fn name(&self) -> String {
        match self.files[..] {
            [one] => keep_end(one.name, NAME_WIDTH),
            _ => {
                let count = self.files.iter().map(|set| set.members.len() as u64).sum();
                format!("the data of {}", counted(count, "file", "files"))
            }
        }
    }

    /// Not so for shared memory, or where most misses were of copied pages. The others may have been
    /// too, before a sample showed them as copied.
    pub fn is_read_from_its_file(&self) -> bool {
        let FileHistory { sums, is_shared_memory, .. } = &self.history;
        !is_shared_memory && sums.swap_misses <= Some(sums.misses / 2)
    }

    pub fn is_estimated(&self) -> bool {
        self.history.sums.method == Method::Estimated
    }

    pub fn misses(&self, misses: u64) -> String {
        format!("{}{}", qualifier(self.history.sums.method), counted(misses, "miss", "misses"))
    }

    pub fn loaded(&self, loaded: u64) -> String {
        let method = self.history.sums.loaded.method().unwrap_or_default();
        format!("{}{} loaded", qualifier(method), bytes(loaded))
    }

    /// Whether pages came and went between two samples.
    pub fn has_unseen_turnover(&self) -> bool {
        self.history.sums.has_turnover
    }

    /// Whether pages may have been read more than once, going by what was measured alone.
    pub fn may_be_reread(&self) -> bool {
        let sums = &self.history.sums;
        let slack = Some(sums.loaded.sum.unwrap_or(0) / 4);
        self.has_unseen_turnover() || sums.evicted > slack || self.unexplained_reads > slack
    }

    pub fn repeats(&self) -> Option<u64> {
        let sums = &self.history.sums;
        sums.repeat_misses.filter(|&repeats| repeats >= MIN_MISSES.max(sums.reading_misses() / 5))
    }

    /// Readahead can bring evicted pages back with hardly a miss, and without perf none is a repeat.
    pub fn reloads(&self) -> Option<u64> {
        let FileHistory { sums, mapped, .. } = &self.history;
        let (loaded, evicted) = sums.loaded.sum.zip(sums.evicted)?;
        let is_reloaded = *mapped > 0 && loaded / 3 >= mapped / 2 && evicted >= loaded / 4;
        (is_reloaded && evicted >= MIN_BYTES).then_some(loaded)
    }

    /// Whether memory was short, and its pages left about as fast as they came. A short recording of
    /// a large file has no other sign, since hardly a page comes twice.
    ///
    /// Reclaim alone is none: where old cache fills the memory, every cold start causes it.
    pub fn is_displaced(&self) -> bool {
        let (FileHistory { sums, mapped, resident, .. }, read) = (&self.history, self.weight());
        let does_not_stay = match resident {
            Some(resident) => sums.evicted >= Some(read / 2) || *resident < read / 2,
            None => !self.pressure.has_room_for(*mapped) || self.is_refaulted(),
        };
        sums.reading_misses() >= MIN_MISSES && does_not_stay && self.cause_of(read).is_shortage()
    }

    /// Whether the kernel knew a fifth as many bytes as it loaded for ones that it had reclaimed.
    pub fn is_refaulted(&self) -> bool {
        self.pressure.refaulted > Some(self.weight() / 5)
    }

    pub fn is_churning(&self) -> bool {
        self.repeats().or(self.reloads()).is_some() || self.is_displaced()
    }

    /// Why its pages left.
    pub fn cause(&self) -> EvictionCause {
        let sums = &self.history.sums;
        let repeated = sums.repeat_misses.unwrap_or(0);
        let repeated = repeated.saturating_mul(self.page_size.unwrap_or(MIN_PAGE_SIZE));
        self.cause_of(repeated.max(sums.evicted.unwrap_or(0)).min(self.weight()))
    }

    fn cause_of(&self, bytes: u64) -> EvictionCause {
        if self.has_readings { self.pressure.cause(bytes) } else { EvictionCause::NotRecorded }
    }

    /// The microseconds in calls that load it, if they are a fifth of all the time lost.
    pub fn populate_time(&self) -> Option<u64> {
        let sums = &self.history.sums;
        let is_long =
            sums.loaded.sum >= Some(MIN_BYTES) || sums.populate_us() >= Some(LONG_POPULATE_US);
        // Its own misses may be inside those calls, and are then no further cost.
        let own_misses = if sums.stall.is_some() { 0 } else { sums.cost() - sums.lost_us()? };
        let others = self.total_cost.saturating_sub(own_misses);
        sums.populate_us().filter(|time| is_long && *time >= (others / 5).max(1))
    }

    /// Whether samples of its cache show what was loaded, and not only the bytes that the program read.
    pub fn is_sampled(&self) -> bool {
        self.history.resident.is_some() || self.history.sums.loaded.method() == Some(Method::Exact)
    }
}
