//! One ring for each CPU, and the events that write to them.

use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;

use super::perf_record::PerfRecord;
use crate::sys::clock;
use crate::sys::memory::page_size;
use crate::sys::perf::{PerfEvent, Ring, abi, cpu_count};
use crate::types::Nanos;

/// How large a stream's rings are to be.
#[derive(Clone, Copy)]
pub(super) struct RingSizing {
    /// All rings together, unless that leaves one CPU too little or too much.
    pub total: usize,
    pub each: (usize, usize),
    pub longest_record: usize,
}

impl RingSizing {
    pub fn wanted(&self, cpus: u32) -> usize {
        (self.total / cpus.next_power_of_two() as usize).clamp(self.each.0, self.each.1)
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
    longest_record: usize,
    /// A thread that inherits events while it is being attached to has two, which both count.
    pub repeated_samples: u64,
    lost_by_records: u64,
    lost_by_counters: u64,
}

impl PerfStream {
    pub fn new(attrs: Vec<abi::perf_event_attr>, sizing: RingSizing) -> nix::Result<Self> {
        Ok(Self {
            attrs,
            cpus: open_rings(sizing)?,
            events: Vec::new(),
            longest_record: sizing.longest_record,
            repeated_samples: 0,
            lost_by_records: 0,
            lost_by_counters: 0,
        })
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
                if free >= self.longest_record {
                    *whole_until = time;
                }
            });
            if room < self.longest_record {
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
fn open_rings(sizing: RingSizing) -> nix::Result<Vec<CpuRing>> {
    let count = cpu_count();
    let mut size = sizing.wanted(count);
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
        match (0..count).filter_map(open).collect::<nix::Result<Vec<_>>>() {
            Err(Errno::ENOMEM) if size / 2 >= smallest => size /= 2,
            Ok(cpus) if cpus.is_empty() => return Err(Errno::ENODEV),
            result => return result,
        }
    }
}
