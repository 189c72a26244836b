//! Why pages left memory, by what the check rows say of the program's cgroup and of the host.

use std::collections::BTreeMap;
use std::path::Path;

use super::sums::add_cell;
use crate::log::{Kind, Row};

/// Reclaim explains a loss of pages if it took this part of as many. Losses can be estimates, and
/// the kernel's figures come late.
const EXPLAINING_PART: u64 = 4;

/// Anonymous memory has a few fixed names, but a log may hold anything.
const MAX_ANONYMOUS_NAMES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionCause {
    CgroupLimit,
    HostPressure,
    /// Pages were reclaimed for neither of those, as for a limit outside of a container.
    HiddenLimit,
    OnRequest,
    NotRecorded,
}

impl EvictionCause {
    /// Whether more memory would have kept the pages.
    pub fn is_shortage(self) -> bool {
        matches!(self, Self::CgroupLimit | Self::HostPressure | Self::HiddenLimit)
    }
}

/// The memory that the program could have.
#[derive(Clone, Debug)]
pub struct MemoryLimit {
    pub bytes: u64,
    /// `None` for the host's memory.
    pub file: Option<String>,
    /// By the program's own cgroup.
    pub used: Option<u64>,
    hits: u64,
}

#[derive(Debug, Default)]
pub struct PressureSums {
    /// Of the interval that had the most hits, or else of the latest.
    pub limit: Option<MemoryLimit>,
    pub refaulted: Option<u64>,
    pub swapped_in: Option<u64>,
    /// The misses of anonymous memory, by its name.
    pub anonymous_misses: BTreeMap<String, u64>,
    /// Bytes that were reclaimed, for each cause.
    by_limit: u64,
    by_host: u64,
    by_neither: u64,
    /// How many readings could see the program's cgroup, and how many only the host.
    whole_readings: u64,
    host_readings: u64,
}

impl PressureSums {
    #[inline]
    pub(super) fn add(&mut self, row: &Row) {
        match row.kind {
            Kind::Check => self.add_check(row),
            Kind::Anon => self.add_anonymous(row),
            _ => {}
        }
    }

    fn add_anonymous(&mut self, row: &Row) {
        let (Some(name), Some(misses @ 1..)) = (&row.path, row.misses) else { return };
        if let Some(sum) = self.anonymous_misses.get_mut(name) {
            *sum = sum.saturating_add(misses);
        } else if self.anonymous_misses.len() < MAX_ANONYMOUS_NAMES {
            self.anonymous_misses.insert(name.clone(), misses);
        }
    }

    fn add_check(&mut self, row: &Row) {
        add_cell(&mut self.refaulted, row.refaulted);
        add_cell(&mut self.swapped_in, row.swapped_in);
        let hits = row.limit_hits.unwrap_or(0);
        if let Some(bytes) = row.memory_limit
            && self.limit.as_ref().is_none_or(|known| hits >= known.hits)
        {
            let (file, used) = (row.limit_file.clone(), row.memory_used);
            self.limit = Some(MemoryLimit { bytes, file, used, hits });
        }
        let Some(by_host) = row.host_reclaimed else { return };
        match row.limit_hits {
            Some(_) => self.whole_readings += 1,
            None => self.host_readings += 1,
        }
        // Version 1 of cgroups does not count its reclaim. At a limit, each byte read displaces one.
        if hits > 0 {
            let reclaimed = row.reclaimed.or(row.read_bytes).unwrap_or(0);
            self.by_limit = self.by_limit.saturating_add(reclaimed);
        } else {
            let reclaimed = row.reclaimed.unwrap_or(by_host);
            self.by_host = self.by_host.saturating_add(reclaimed.min(by_host));
            self.by_neither = self.by_neither.saturating_add(reclaimed.saturating_sub(by_host));
        }
    }

    /// Why so many of the program's bytes left memory.
    pub fn cause(&self, bytes: u64) -> EvictionCause {
        let least = (bytes / EXPLAINING_PART).max(1);
        if self.by_limit >= least.max(self.by_host) {
            EvictionCause::CgroupLimit
        } else if self.by_host >= least {
            EvictionCause::HostPressure
        } else if self.by_neither >= least {
            EvictionCause::HiddenLimit
        } else if self.whole_readings > self.host_readings {
            EvictionCause::OnRequest
        } else {
            EvictionCause::NotRecorded
        }
    }

    /// Whether a cgroup is under the limit that was reached, if one was.
    pub(super) fn is_under_reached_limit(&self, cgroup: &str) -> Option<bool> {
        let limit = self.limit.as_ref().filter(|limit| limit.hits > 0)?;
        Some(Path::new(cgroup).starts_with(Path::new(limit.file.as_ref()?).parent()?))
    }

    /// Whether so many bytes can be in memory at once, as far as is known.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.limit.as_ref().is_none_or(|limit| bytes < limit.bytes)
    }
}
