//! What the rows of one file add up to, as far as findings need it.

use std::time::Duration;

use super::sums::{Sums, add_cell};
use crate::log::{Kind, Row};

/// A file's start is this long, from its first row in a log.
const START: Duration = Duration::from_secs(60);

/// Misses that are neither repeats nor on cached or copied pages, and the bytes that were loaded meanwhile.
#[derive(Clone, Copy, Default)]
pub struct Loading {
    pub misses: u64,
    pub loaded: Option<u64>,
}

impl Loading {
    pub fn merge(&mut self, other: Self) {
        self.misses = self.misses.saturating_add(other.misses);
        add_cell(&mut self.loaded, other.loaded);
    }
}

/// One log's part. Two logs may be two runs, each of which loads the same pages.
#[derive(Clone, Copy, Default)]
struct LogLoading {
    log: usize,
    began: Duration,
    start: Loading,
    whole: Loading,
    /// The first sample's time, and what it found resident that was not just loaded.
    baseline: Option<(Duration, u64)>,
}

impl LogLoading {
    /// The start, if it more than doubled what was resident. Without residency, if it had most misses.
    fn cold(&self) -> Loading {
        let is_cold = match self.start.loaded.zip(self.baseline) {
            Some((loaded, (_, before))) => loaded > before,
            None => self.start.misses > self.whole.misses / 2,
        };
        if is_cold && self.start.misses > 0 { self.start } else { Loading::default() }
    }
}

#[derive(Clone, Default)]
pub struct FileHistory {
    pub sums: Sums,
    /// The most that was mapped at one time.
    pub mapped: u64,
    /// The most that was resident at one time, if its cache could be seen.
    pub resident: Option<u64>,
    pub ordered_misses: u64,
    /// In a recording of several: the cgroup of its row with the most misses, and those.
    pub cgroup: Option<(u64, String)>,
    /// It has no storage but swap.
    pub is_shared_memory: bool,
    pub is_advised_random: bool,
    /// The program asked for pages in advance, so those are not readahead's doing.
    pub is_prefetched: bool,
    run: Option<LogLoading>,
    /// Of the runs before `run`: the sum of their cold starts, and the most first misses of one.
    earlier: (Loading, u64),
}

impl FileHistory {
    pub fn add(&mut self, row: &Row, log: usize) {
        self.sums.add(row);
        self.resident = self.resident.max(row.file_resident);
        self.ordered_misses = self.ordered_misses.saturating_add(row.ordered_misses.unwrap_or(0));
        self.is_shared_memory |= row.kind == Kind::Shm;
        if let Some((misses, cgroup)) = row.misses.zip(row.cgroup.as_ref())
            && self.cgroup.as_ref().is_none_or(|(most, _)| misses > *most)
        {
            self.cgroup = Some((misses, cgroup.clone()));
        }
        self.mapped = self.mapped.max(row.file_mapped.unwrap_or(0));
        for word in row.advice.iter().flat_map(|advice| advice.split('+')) {
            self.is_advised_random |= word == "random";
            self.is_prefetched |= matches!(word, "willneed" | "populate" | "locked");
        }
        if self.run.as_ref().is_some_and(|run| run.log != log) {
            (self.earlier, self.run) = ((self.cold(), self.first_misses()), None);
        }
        let run = self.run.get_or_insert_with(|| LogLoading {
            log,
            began: row.time,
            ..LogLoading::default()
        });
        let others = [row.repeat_misses, row.cached_misses, row.swap_misses].into_iter().flatten();
        let misses = others.fold(row.misses.unwrap_or(0), u64::saturating_sub);
        let mut loading = Loading { misses, loaded: row.loaded };
        add_cell(&mut loading.loaded, row.read_loaded);
        run.whole.merge(loading);
        if row.time.saturating_sub(run.began) < START {
            run.start.merge(loading);
            run.baseline = run.baseline.or(row.file_resident.map(|bytes| (row.time, bytes)));
            if let Some((_, before)) = run.baseline.as_mut().filter(|(at, _)| *at == row.time) {
                *before = before.saturating_sub(loading.loaded.unwrap_or(0));
            }
        }
    }

    /// The starts that were cold.
    pub fn cold(&self) -> Loading {
        let mut cold = self.earlier.0;
        cold.merge(self.run.as_ref().map(LogLoading::cold).unwrap_or_default());
        cold
    }

    /// The most first misses that one log has.
    pub fn first_misses(&self) -> u64 {
        self.earlier.1.max(self.run.map_or(0, |run| run.whole.misses))
    }

    /// Adds another file.
    pub fn merge(&mut self, other: &Self) {
        let mut cold = self.cold();
        cold.merge(other.cold());
        self.earlier = (cold, self.first_misses().saturating_add(other.first_misses()));
        self.run = None;
        self.sums.merge(&other.sums);
        self.mapped = self.mapped.saturating_add(other.mapped);
        add_cell(&mut self.resident, other.resident);
        self.ordered_misses = self.ordered_misses.saturating_add(other.ordered_misses);
        self.is_shared_memory |= other.is_shared_memory;
        if other.cgroup > self.cgroup {
            self.cgroup.clone_from(&other.cgroup);
        }
        self.is_advised_random |= other.is_advised_random;
        self.is_prefetched |= other.is_prefetched;
    }
}
