//! What the kernel shows of a process's file mappings that no record tells: their advice, and which
//! of their pages are private copies.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::mappings::Mappings;
use super::regions::RegionKey;
use crate::types::{Advice, Inspection, Nanos, Pid, SECOND, Spans, Text};

/// The others are calls, which leave no mark on a mapping.
pub(super) const INSPECTED_ADVICE: Advice = Advice::WILLNEED.union(Advice::POPULATE).complement();

/// A hook tells of advice only after the call, which an inspection can see up to so much earlier.
const REPORTING_TIME: Nanos = SECOND;

/// So many are enough for a warning.
const MAX_UNREPORTED: usize = 64;

/// A pattern of access that the kernel has for a file's mapping, and that no hook told of.
#[derive(Debug)]
pub(crate) struct UnreportedAdvice {
    pub path: Text,
    /// Empty for `normal`.
    pub pattern: Advice,
    pid: Pid,
    addresses: Range<u64>,
    seen_at: Nanos,
}

#[derive(Debug, Default)]
pub(super) struct Inspections {
    unreported: Vec<UnreportedAdvice>,
}

/// What the areas of one region add up to.
#[derive(Default)]
struct RegionState {
    bytes: u64,
    advice: Advice,
    /// As offsets in the file.
    copied: Spans,
}

impl Inspections {
    pub fn apply(&mut self, mappings: &mut Mappings, pid: Pid, time: Nanos, found: &Inspection) {
        let Mappings { processes, regions } = mappings;
        let Some(process) = processes.get_mut(&pid) else { return };
        let mut states = FxHashMap::<RegionKey, RegionState>::default();
        for area in &found.areas {
            // A later segment is not the one that the area was read from.
            let segments = process.space.within(&area.addresses).into_iter();
            for segment in segments.filter(|segment| segment.as_of < found.began) {
                let state = states.entry(segment.region).or_default();
                state.bytes += segment.len();
                state.advice |= area.advice;
                for run in area.copied.within(segment.addresses()) {
                    state.copied.insert(segment.offset_of(run.start)..segment.offset_of(run.end));
                }
            }
        }
        for (key, state) in states {
            if state.bytes != regions[key].mapped_bytes || regions[key].source.file().is_none() {
                continue;
            }
            if state.copied.len() > 0 {
                regions[key].copied = Some(state.copied.into());
            }
            let region = &regions[key];
            let (known, addresses) = (region.advice, region.address_hull.clone());
            if known & INSPECTED_ADVICE == state.advice || region.advised_at >= found.began {
                continue;
            }
            process.change_advice(key, (state.advice, INSPECTED_ADVICE), regions);
            let (path, pattern) = (regions.path_of(key), state.advice & Advice::PATTERN);
            if pattern != known & Advice::PATTERN {
                self.add(UnreportedAdvice { path, pattern, pid, addresses, seen_at: time });
            }
        }
    }

    fn add(&mut self, new: UnreportedAdvice) {
        let is_same = |old: &UnreportedAdvice| old.path == new.path && old.pattern == new.pattern;
        if self.unreported.len() < MAX_UNREPORTED && !self.unreported.iter().any(is_same) {
            self.unreported.push(new);
        }
    }

    /// Takes a hook's report of a pattern, which an inspection may have seen already.
    pub fn note_report(&mut self, pid: Pid, range: &Range<u64>, time: Nanos) {
        self.unreported.retain(|it| {
            let overlaps = it.addresses.start < range.end && range.start < it.addresses.end;
            !(it.pid == pid && overlaps && time < it.seen_at + REPORTING_TIME)
        });
    }

    pub fn unreported(&self) -> &[UnreportedAdvice] {
        &self.unreported
    }
}
