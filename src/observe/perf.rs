//! perf: every major fault with its address, and every mapping, fork, exec and exit.

use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;

use super::perf_record::{self, Record};
use super::procfs;
use crate::sys::clock;
use crate::sys::memory::page_size;
use crate::sys::perf::{PerfEvent, Ring, abi, cpu_count, software};
use crate::types::{Event, Nanos, Pid, What};

/// All rings together, unless that leaves one CPU too little or too much.
const RING_MEMORY: usize = 4 << 20;
const RING_SIZES: std::ops::RangeInclusive<usize> = 128 << 10..=512 << 10;

/// When the events start, and whom they follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    TreeFromExec,
    Tree,
    ThreadsOnly,
}

struct Cpu {
    number: u32,
    ring: Ring,
    /// No record was dropped before this moment, since the last drain.
    whole_until: Nanos,
    /// The subject of the last record, and the first event that wrote of it.
    last: ([u64; 3], u64),
}

pub(crate) struct Perf {
    attr: abi::perf_event_attr,
    cpus: Vec<Cpu>,
    events: Vec<PerfEvent>,
    clock_offset: i64,
    /// A thread that inherits events while it is being attached to has two, which both count.
    repeated_samples: u64,
    lost_by_records: u64,
    lost_by_counters: u64,
}

impl Perf {
    pub fn new(reach: Reach) -> nix::Result<Self> {
        let mut attr = software(abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ);
        attr.__bindgen_anon_1.sample_period = 1;
        attr.sample_type = perf_record::SAMPLE_TYPE;
        attr.read_format = abi::PERF_FORMAT_LOST.into();
        attr.set_sample_id_all(1);
        attr.set_inherit(1);
        attr.set_inherit_thread((reach == Reach::ThreadsOnly).into());
        attr.set_enable_on_exec((reach == Reach::TreeFromExec).into());
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_mmap_data(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_task(1);
        Ok(Self {
            attr,
            cpus: open_rings()?,
            events: Vec::new(),
            clock_offset: procfs::monotonic_offset(),
            repeated_samples: 0,
            lost_by_records: 0,
            lost_by_counters: 0,
        })
    }

    /// Follows a thread and all that it starts from now on. An inherited event can have a ring only
    /// if it is bound to a CPU, so there is one for each.
    pub fn follow(&mut self, tid: Pid) -> nix::Result<()> {
        let first = self.events.len();
        for cpu in 0..self.cpus.len() {
            let event = self.open(tid, self.cpus[cpu].number)?;
            event.write_to(&self.cpus[cpu].ring)?;
            self.events.push(event);
        }
        if self.attr.enable_on_exec() == 0 {
            self.events[first..].iter().for_each(|event| event.set_enabled(true));
        }
        Ok(())
    }

    /// Gives up, for all later events too, whatever this kernel or user lacks.
    fn open(&mut self, tid: Pid, cpu: u32) -> nix::Result<PerfEvent> {
        loop {
            let (attr, is_first) = (&mut self.attr, self.events.is_empty());
            match PerfEvent::open(*attr, tid, cpu) {
                Err(Errno::EACCES | Errno::EPERM) if is_first && attr.exclude_kernel() == 0 => {
                    attr.set_exclude_kernel(1)
                }
                // These came with Linux 6.0 and 5.13.
                Err(Errno::EINVAL) if is_first && attr.read_format != 0 => attr.read_format = 0,
                Err(Errno::EINVAL) if is_first && attr.inherit_thread() != 0 => {
                    attr.set_inherit_thread(0)
                }
                result => return result,
            }
        }
    }

    pub fn is_following(&self) -> bool {
        !self.events.is_empty()
    }

    /// Whether faults inside system calls are seen too.
    pub fn sees_kernel(&self) -> bool {
        self.attr.exclude_kernel() == 0
    }

    /// The size of a ring, and what it would be with enough locked memory.
    #[cfg(feature = "cli")]
    pub fn ring_sizes(&self) -> (usize, usize) {
        (self.cpus[0].ring.size(), wanted_ring_size())
    }

    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.cpus.iter().map(|cpu| cpu.ring.as_fd())
    }

    pub fn stop(&self) {
        self.events.iter().for_each(|event| event.set_enabled(false));
    }

    /// The counter. Drain the rings before passing it to [`Self::without_repeats`].
    pub fn count(&self) -> u64 {
        self.events.iter().map(|event| event.read().0).sum()
    }

    /// `None` if some of the repeats cannot be told, because they were lost.
    pub fn without_repeats(&self, count: u64) -> Option<u64> {
        (self.repeated_samples == 0 || self.lost() == 0)
            .then(|| count.saturating_sub(self.repeated_samples))
    }

    pub fn lost(&self) -> u64 {
        self.lost_by_records.max(self.lost_by_counters)
    }

    pub fn drain(&mut self, mut emit: impl FnMut(Event)) {
        let mut full_since = None;
        for Cpu { ring, whole_until, last, .. } in &mut self.cpus {
            let mut free = ring.size();
            let room = ring.drain(|record| {
                free = free.saturating_sub(record.len());
                let record = Record(record);
                self.lost_by_records += record.lost();
                // Two events write of one happening back to back.
                if record.subject() == last.0 && record.id() != last.1 {
                    self.repeated_samples += u64::from(record.is_sample());
                    return;
                }
                *last = (record.subject(), record.id());
                let time = record.time().saturating_add_signed(self.clock_offset);
                record.events(time, &mut emit);
                // A long record can be dropped while short ones still fit.
                if free >= perf_record::LONGEST {
                    *whole_until = time;
                }
            });
            if room < perf_record::LONGEST {
                full_since =
                    Some(full_since.map_or(*whole_until, |since: Nanos| since.min(*whole_until)));
            }
        }
        // The kernel tells of a loss only with the ring's next record. By then another CPU's misses
        // could have gone to a mapping whose replacement was lost.
        let Some(time) = full_since else { return };
        let lost = self.events.iter().map(|event| event.read().1).sum();
        if self.attr.read_format == 0 || lost > std::mem::replace(&mut self.lost_by_counters, lost)
        {
            emit(Event { time, pid: 0, what: What::Blind { until: clock::now() } });
        }
    }
}

fn wanted_ring_size() -> usize {
    let share = RING_MEMORY / cpu_count().next_power_of_two() as usize;
    share.clamp(*RING_SIZES.start(), *RING_SIZES.end())
}

/// A user's rings share one allowance of locked memory, so they shrink until they fit.
fn open_rings() -> nix::Result<Vec<Cpu>> {
    let count = cpu_count();
    let mut size = wanted_ring_size();
    loop {
        let open = |number| match Ring::new(number, size) {
            Err(Errno::ENODEV) => None,
            ring => Some(ring.map(|ring| Cpu {
                number,
                ring,
                whole_until: clock::now(),
                last: <_>::default(),
            })),
        };
        match (0..count).filter_map(open).collect::<nix::Result<Vec<_>>>() {
            Err(Errno::ENOMEM)
                if size / 2 >= (page_size() as usize).max(4 * perf_record::LONGEST) =>
            {
                size /= 2
            }
            Ok(cpus) if cpus.is_empty() => return Err(Errno::ENODEV),
            result => return result,
        }
    }
}
