//! Giving each fault to the region, and the tag, that held its address.

use std::ops::Range;

use super::Model;
use super::process::Process;
use super::regions::{Regions, Source};
use super::repeats::Recent;
use super::space::Segment;
use crate::types::{
    Advice, Backing, Code, Extras, Mapping, Nanos, PageFault, Pid, Place, TraceEvent,
    TraceEventKind,
};

/// How many faults at unknown addresses may wait for a scan.
const MAX_PARKED: usize = 1 << 16;

/// What is kept about faults beside the regions' counts.
#[derive(Debug, Default)]
pub(super) struct Faults {
    /// Those at addresses that no record explains, as after a raw `mremap`.
    parked: Vec<(Pid, Nanos, PageFault)>,
    unplaced: Extras,
    recent: Recent,
    /// `None` without a trace.
    traced: Option<Vec<TraceEvent>>,
    /// Whether the trace takes minor faults.
    traces_minor: bool,
    /// Minor faults are reported only to show touches, and are not counted.
    pub skips_minor: bool,
}

impl Model {
    pub(super) fn fault(&mut self, pid: Pid, time: Nanos, fault: PageFault) {
        match self.processes.get(&pid).and_then(|process| process.space.at(fault.address)) {
            Some(&segment) if (self.trusted_from..=time).contains(&segment.as_of) => {
                self.count(pid, time, fault, &segment)
            }
            found => {
                if found.is_none()
                    && time > self.trusted_from
                    && self.faults.parked.len() < MAX_PARKED
                {
                    self.faults.parked.push((pid, time, fault));
                } else {
                    self.give_up(pid, time, fault);
                }
                self.wanted_scans.insert(pid);
            }
        }
    }

    fn count(&mut self, pid: Pid, time: Nanos, fault: PageFault, segment: &Segment) {
        let is_first_touch = self.touch_by_fault(pid, segment, fault.address);
        let is_counted = !fault.is_minor || !self.faults.skips_minor;
        let Some(process) = self.processes.get(&pid).filter(|_| is_counted || is_first_touch)
        else {
            return;
        };
        let (offset, source) =
            (segment.offset_of(fault.address), self.regions[segment.region].source);
        let missed = source
            .file()
            .filter(|_| !fault.is_minor)
            .zip(u32::try_from(offset / self.page_size).ok());
        let is_repeat = missed.is_some_and(|(key, page)| {
            let file = &mut self.regions.files[key];
            let was_seen = file.history.miss(page, time, &file.resident);
            self.faults.recent.is_repeat(was_seen, key, page, fault.tid, time)
        });
        let tag = process.tags.at(fault.address);
        let (extras, tag) =
            self.regions.extras_at(segment.region, offset, tag, (!fault.is_minor).into());
        if is_counted {
            extras.count(&fault, is_repeat);
        }
        if self.faults.traced.is_some()
            && (!fault.is_minor || self.faults.traces_minor || is_first_touch)
        {
            let path = self.regions.path_of(segment.region);
            let file = source.file().map(|key| (self.regions.files[key].id, offset));
            let region = &self.regions[segment.region];
            let is_random = region.advice.with(Advice::RANDOM) == region.advice;
            let is_armed = region.touches.as_ref().is_some_and(|touches| touches.is_armed());
            let place = Some(Place {
                path,
                file,
                protection: segment.protection,
                is_random,
                is_armed,
                tag,
            });
            self.trace(pid, time, TraceEventKind::Fault { fault, place });
        }
    }

    fn give_up(&mut self, pid: Pid, time: Nanos, fault: PageFault) {
        if fault.is_minor && self.faults.skips_minor {
            return;
        }
        self.is_in_doubt |= !fault.is_minor;
        self.faults.unplaced.count(&fault, false);
        if fault.is_minor && self.faults.traces_minor {
            self.trace(pid, time, TraceEventKind::Fault { fault, place: None });
        }
    }

    /// Gives up on parked faults whose address has changed hands since.
    pub(super) fn unpark(&mut self, pid: Pid, range: &Range<u64>) {
        // A long list is not worth searching on every call of `mmap`.
        let is_long = self.faults.parked.len() > 1024;
        let stale = self.faults.parked.extract_if(.., |(owner, _, fault)| {
            is_long || (*owner == pid && range.contains(&fault.address))
        });
        for (pid, time, fault) in stale.collect::<Vec<_>>() {
            self.give_up(pid, time, fault);
        }
    }

    pub(super) fn unpark_all(&mut self) {
        for (pid, time, fault) in std::mem::take(&mut self.faults.parked) {
            self.give_up(pid, time, fault);
        }
    }

    /// Counts the parked faults that lie in segments that a scan has just found.
    pub(super) fn place_parked(&mut self, pid: Pid, is_found: impl Fn(&Segment) -> bool) {
        for (owner, time, fault) in std::mem::take(&mut self.faults.parked) {
            let process = self.processes.get(&owner).filter(|_| owner == pid);
            match process
                .and_then(|process| process.space.at(fault.address))
                .filter(|s| is_found(s))
            {
                Some(&segment) => self.count(pid, time, fault, &segment),
                None => self.faults.parked.push((owner, time, fault)),
            }
        }
    }

    pub fn has_parked_faults(&self) -> bool {
        !self.faults.parked.is_empty()
    }

    /// The counts of this interval's faults that no region got.
    pub fn take_unplaced(&mut self) -> Extras {
        std::mem::take(&mut self.faults.unplaced)
    }

    pub fn begin_tracing(&mut self, with_minor_faults: bool) {
        (self.faults.traced, self.faults.traces_minor) = (Some(Vec::new()), with_minor_faults);
    }

    pub fn take_traced(&mut self) -> Vec<TraceEvent> {
        self.faults.traced.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn trace(&mut self, pid: Pid, time: Nanos, kind: TraceEventKind) {
        let Some(traced) = &mut self.faults.traced else { return };
        let code = self.processes.get_mut(&pid).map(|process| process.code(&self.regions));
        traced.push(TraceEvent { time, pid, code: code.unwrap_or_default(), kind });
    }
}

impl Process {
    fn code(&mut self, regions: &Regions) -> Code {
        let mapping = |segment: &Segment| Mapping {
            addresses: segment.addresses(),
            offset: segment.offset,
            protection: segment.protection,
            backing: match regions[segment.region].source {
                Source::File(key) => Backing::File {
                    id: regions.files[key].id,
                    path: regions.path_of(segment.region),
                },
                _ => Backing::Anonymous,
            },
        };
        let executable =
            self.space.iter().filter(|segment| segment.protection & Mapping::EXECUTABLE != 0);
        self.code.get_or_insert_with(|| executable.map(mapping).collect()).clone()
    }
}
