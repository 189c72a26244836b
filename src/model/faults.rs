//! Giving each fault to the region, and the tag, that held its address.

use std::ops::Range;

use super::ModelOptions;
use super::mappings::Mappings;
use super::regions::Regions;
use super::repeats::{MissClassifier, PageMiss};
use super::space::Segment;
use super::touches;
use super::traced::TraceQueue;
use crate::types::{
    Advice, Extras, Mapping, MissKind, Nanos, PageFault, Pid, Place, Text, TraceEventKind,
};

/// How many faults at unknown addresses may wait for a scan.
const MAX_WAITING: usize = 1 << 16;

/// Places faults, and keeps those that it cannot place.
#[derive(Debug)]
pub(super) struct FaultPlacer {
    /// Those at addresses that no record explains, as after a raw `mremap`.
    waiting: Vec<(Pid, Nanos, PageFault)>,
    /// In this interval.
    unplaced: Extras,
    /// Some miss of this interval may be missing from its region.
    is_in_doubt: bool,
    /// Records were lost before this moment, so nothing last confirmed before it may take a miss.
    trusted_from: Nanos,
    classifier: MissClassifier,
    trace: Option<TraceQueue>,
    traces_minor: bool,
    /// Minor faults are reported only to show touches, and are not counted.
    skips_minor: bool,
}

impl FaultPlacer {
    pub fn new(&ModelOptions { detail, follows_touches, has_trace, .. }: &ModelOptions) -> Self {
        Self {
            waiting: Vec::new(),
            unplaced: Extras::default(),
            is_in_doubt: false,
            trusted_from: 0,
            classifier: MissClassifier::new(detail.cached_misses),
            trace: has_trace.then(TraceQueue::default),
            traces_minor: detail.minor_faults,
            skips_minor: follows_touches && !detail.minor_faults && !detail.stalls,
        }
    }

    pub fn trace(&mut self) -> Option<&mut TraceQueue> {
        self.trace.as_mut()
    }

    pub fn trusted_from(&self) -> Nanos {
        self.trusted_from
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// The counts of the check row.
    pub fn unplaced(&mut self) -> &mut Extras {
        &mut self.unplaced
    }

    /// Returns false if the process's mappings do not explain the fault, so that it needs a scan.
    pub fn place(
        &mut self,
        mappings: &mut Mappings,
        pid: Pid,
        time: Nanos,
        fault: PageFault,
    ) -> bool {
        match mappings.processes.get(&pid).and_then(|process| process.space.at(fault.address)) {
            Some(&segment) if (self.trusted_from..=time).contains(&segment.as_of) => {
                self.count(mappings, pid, time, fault, &segment);
                return true;
            }
            None if time > self.trusted_from && self.waiting.len() < MAX_WAITING => {
                self.waiting.push((pid, time, fault))
            }
            Some(_) | None => self.give_up(mappings, pid, time, fault),
        }
        false
    }

    fn count(
        &mut self,
        mappings: &mut Mappings,
        pid: Pid,
        time: Nanos,
        fault: PageFault,
        segment: &Segment,
    ) {
        let Mappings { processes, regions } = mappings;
        let Some(process) = processes.get(&pid) else { return };
        let is_first_touch = touches::note_fault(regions, &process.tags, segment, fault.address);
        let is_counted = !fault.is_minor || !self.skips_minor;
        if !is_counted && !is_first_touch {
            return;
        }
        if process.cgroup.is_some() && regions[segment.region].cgroup.is_none() {
            regions[segment.region].cgroup.clone_from(&process.cgroup);
        }
        let offset = segment.offset_of(fault.address);
        let (mut kind, mut is_in_order) = (MissKind::Other, false);
        if !fault.is_minor && regions[segment.region].has_copied(offset) {
            kind = MissKind::Swapped;
        } else if !fault.is_minor
            && let Some(key) = regions[segment.region].source.file()
            && let Ok(page) = u32::try_from(offset / regions.page_size())
        {
            let miss = PageMiss {
                file: key,
                page,
                tid: fault.tid,
                time,
                is_writable: segment.protection & Mapping::WRITABLE != 0,
                is_random: regions[segment.region].advice.intersects(Advice::RANDOM),
            };
            is_in_order = self.classifier.is_in_order(miss);
            kind = self.classifier.classify(miss, &mut regions.files[key]);
            regions.files.note_miss(miss, kind);
        }
        let tag = process.tags.at(fault.address);
        let file = regions[segment.region].source.file();
        let (extras, tag) = if fault.is_minor && file.is_some_and(|key| regions.files[key].is_ours)
        {
            // These get no row unless they miss. The check row keeps the total whole.
            (&mut self.unplaced, None)
        } else {
            regions.extras_at(segment.region, offset, tag, (!fault.is_minor).into())
        };
        if is_counted {
            extras.count(&fault, kind);
        }
        if is_in_order && kind != MissKind::Cached {
            extras.get_mut().ordered_misses += 1;
        }
        if let Some(trace) = &mut self.trace
            && (!fault.is_minor || self.traces_minor || fault.has_slept || is_first_touch)
        {
            let place = Some(describe(regions, segment, offset, tag));
            trace.push(mappings, pid, time, TraceEventKind::Fault { fault, place });
        }
    }

    fn give_up(&mut self, mappings: &mut Mappings, pid: Pid, time: Nanos, fault: PageFault) {
        if fault.is_minor && self.skips_minor {
            return;
        }
        self.is_in_doubt |= !fault.is_minor;
        self.unplaced.count(&fault, MissKind::Other);
        if let Some(trace) = &mut self.trace
            && fault.is_minor
            && (self.traces_minor || fault.has_slept)
        {
            trace.push(mappings, pid, time, TraceEventKind::Fault { fault, place: None });
        }
    }

    /// Gives up on the waiting faults in a range that has been unmapped or mapped anew.
    pub fn give_up_in(&mut self, mappings: &mut Mappings, pid: Pid, range: &Range<u64>) {
        // A long list is not worth searching on every call of `mmap`.
        let is_long = self.waiting.len() > 1024;
        let stale = self.waiting.extract_if(.., |(owner, _, fault)| {
            is_long || (*owner == pid && range.contains(&fault.address))
        });
        for (pid, time, fault) in stale.collect::<Vec<_>>() {
            self.give_up(mappings, pid, time, fault);
        }
    }

    pub fn give_up_all(&mut self, mappings: &mut Mappings) {
        for (pid, time, fault) in std::mem::take(&mut self.waiting) {
            self.give_up(mappings, pid, time, fault);
        }
    }

    /// Counts the waiting faults that lie in segments that a scan has just found.
    pub fn place_waiting(
        &mut self,
        mappings: &mut Mappings,
        pid: Pid,
        is_found: impl Fn(&Segment) -> bool,
    ) {
        for (owner, time, fault) in std::mem::take(&mut self.waiting) {
            if owner == pid
                && let Some(process) = mappings.processes.get(&pid)
                && let Some(&segment) = process.space.at(fault.address)
                && is_found(&segment)
            {
                self.count(mappings, pid, time, fault, &segment);
            } else {
                self.waiting.push((owner, time, fault));
            }
        }
    }

    /// For when records up to `until` may have been lost.
    pub fn distrust(&mut self, mappings: &mut Mappings, until: Nanos) {
        self.trusted_from = self.trusted_from.max(until);
        self.is_in_doubt = true;
        self.give_up_all(mappings);
    }

    /// Ends the interval. Returns the counts of the faults that no region got, and whether it is in doubt.
    pub fn roll_over(&mut self, ended_at: Nanos) -> (Extras, bool) {
        let was_in_doubt = std::mem::replace(&mut self.is_in_doubt, self.trusted_from > ended_at);
        (std::mem::take(&mut self.unplaced), was_in_doubt)
    }
}

/// Where a fault lay, as the trace gives it.
fn describe(regions: &Regions, segment: &Segment, offset: u64, tag: Option<Text>) -> Place {
    let region = &regions[segment.region];
    Place {
        path: regions.path_of(segment.region),
        file: region.source.file().map(|key| (regions.files[key].id, offset)),
        protection: segment.protection,
        is_random: region.advice.intersects(Advice::RANDOM),
        is_armed: region.touches.as_ref().is_some_and(|touches| touches.is_armed()),
        tag,
    }
}
