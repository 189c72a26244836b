//! One ring for each CPU, and the events that write to them.

use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;

use super::perf_record::PerfRecord;
use crate::sys::clock;
use crate::sys::descriptors::DescriptorLimit;
use crate::sys::memory::page_size;
use crate::sys::perf::{PerfEvent, Ring, abi};
use crate::types::{Nanos, Pid};

/// How large a stream's rings are to be.
#[derive(Clone, Copy)]
pub(super) struct RingSizing {
    /// All rings together, unless that leaves one CPU too little or too much.
    pub total: usize,
    pub each: (usize, usize),
    pub longest_record: usize,
}

impl RingSizing {
    pub fn wanted(&self, cpus: usize) -> usize {
        (self.total / cpus.next_power_of_two()).clamp(self.each.0, self.each.1)
    }
}

pub(super) struct CpuRing {
    pub number: u32,
    pub ring: Ring,
    /// No record was dropped before this moment, since the last drain.
    whole_until: Nanos,
    /// The subject of the last record, and the first event that wrote of it.
    last: ([u64; 3], u64),
}

pub(super) struct PerfStream {
    /// What is opened for each thread and CPU.
    pub attrs: Vec<abi::perf_event_attr>,
    pub cpus: Vec<CpuRing>,
    pub events: Vec<PerfEvent>,
    sizing: RingSizing,
    /// A thread that inherits events while it is being attached to has two, which both count.
    pub repeated_samples: u64,
    lost_by_records: u64,
    lost_by_counters: u64,
}

impl PerfStream {
    pub fn new(
        attrs: Vec<abi::perf_event_attr>,
        sizing: RingSizing,
        cpus: &[u32],
    ) -> nix::Result<Self> {
        let rings = open_rings(cpus, sizing.wanted(cpus.len()), sizing)?;
        if rings.is_empty() {
            return Err(Errno::ENODEV);
        }
        Ok(Self {
            attrs,
            cpus: rings,
            events: Vec::new(),
            sizing,
            repeated_samples: 0,
            lost_by_records: 0,
            lost_by_counters: 0,
        })
    }

    /// Events that are opened from now on start at once, since the program runs by now.
    pub fn add_rings(&mut self, cpus: &[u32]) -> nix::Result<()> {
        for attr in &mut self.attrs {
            attr.set_enable_on_exec(0);
        }
        self.cpus.extend(open_rings(cpus, self.cpus[0].ring.size(), self.sizing)?);
        Ok(())
    }

    /// Opens a thread's events on these CPUs.
    pub fn follow(&mut self, tid: Pid, cpus: &[u32]) -> nix::Result<()> {
        let (first, limit) = (self.events.len(), DescriptorLimit::now());
        for cpu in self.cpus.iter().filter(|cpu| cpus.contains(&cpu.number)) {
            for attr in &self.attrs {
                let event = PerfEvent::open(*attr, tid, cpu.number)?;
                if !limit.can_spare(event.as_fd()) {
                    return Err(Errno::EMFILE);
                }
                event.write_to(&cpu.ring)?;
                self.events.push(event);
            }
        }
        if self.attrs[0].enable_on_exec() == 0 {
            for event in &self.events[first..] {
                event.set_enabled(true);
            }
        }
        Ok(())
    }

    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.cpus.iter().map(|cpu| cpu.ring.as_fd())
    }

    pub fn lost(&self) -> u64 {
        self.lost_by_records.max(self.lost_by_counters)
    }

    /// Hands over each record with its time. Returns the moment from which some may be missing.
    pub fn drain(
        &mut self,
        clock_offset: i64,
        mut take: impl FnMut(PerfRecord, Nanos),
    ) -> Option<Nanos> {
        let mut full_since: Option<Nanos> = None;
        for CpuRing { ring, whole_until, last, .. } in &mut self.cpus {
            let mut free = ring.size();
            let room = ring.drain(|record| {
                free = free.saturating_sub(record.len());
                let record = PerfRecord(record);
                self.lost_by_records += record.lost();
                // Two events write of one happening back to back.
                if record.subject() == last.0 && record.id() != last.1 {
                    self.repeated_samples += u64::from(record.is_sample());
                    return;
                }
                *last = (record.subject(), record.id());
                let time = record.time().saturating_add_signed(clock_offset);
                take(record, time);
                // A long record can be dropped while short ones still fit.
                if free >= self.sizing.longest_record {
                    *whole_until = time;
                }
            });
            if room < self.sizing.longest_record {
                full_since = Some(full_since.map_or(*whole_until, |since| since.min(*whole_until)));
            }
        }
        // The kernel tells of a loss only with the ring's next record. By then another CPU's misses
        // could have gone to a mapping whose replacement was lost.
        let since = full_since?;
        let lost = self.events.iter().map(|event| event.read().1).sum();
        let may_have_lost = self.attrs[0].read_format == 0
            || lost > std::mem::replace(&mut self.lost_by_counters, lost);
        may_have_lost.then_some(since)
    }
}

/// A user's rings share one allowance of locked memory, so they shrink until they fit.
fn open_rings(cpus: &[u32], mut size: usize, sizing: RingSizing) -> nix::Result<Vec<CpuRing>> {
    let smallest = (page_size() as usize).max(4 * sizing.longest_record);
    loop {
        let open = |number| match Ring::new(number, size) {
            Err(Errno::ENODEV) => None,
            ring => Some(ring.map(|ring| CpuRing {
                number,
                ring,
                whole_until: clock::now(),
                last: <_>::default(),
            })),
        };
        match cpus.iter().copied().filter_map(open).collect::<nix::Result<Vec<_>>>() {
            Err(Errno::ENOMEM) if size / 2 >= smallest => size /= 2,
            result => return result,
        }
    }
}
