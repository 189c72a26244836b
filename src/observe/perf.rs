//! perf: every major fault with its address, and every mapping, fork, exec and exit.
//!
//! Minor faults and stacks each have rings of their own, so that a flood of them costs no miss.

use std::os::fd::BorrowedFd;

use nix::errno::Errno;

use super::cpus::Cpus;
use super::perf_record::{self, PerfRecord};
use super::perf_stream::{PerfStream, RingSizing};
use super::procfs;
use crate::sys::clock;
use crate::sys::perf::{EVERY_THREAD, PerfEvent, abi, software};
use crate::types::{Detail, Event, EventKind, Pid};

const MISS_RINGS: RingSizing = RingSizing {
    total: 4 << 20,
    each: (128 << 10, 512 << 10),
    longest_record: perf_record::LONGEST,
};
/// These also take the mappings of every process on the host.
const HOST_RINGS: RingSizing =
    RingSizing { total: 16 << 20, each: (512 << 10, 2 << 20), ..MISS_RINGS };
const MINOR_RINGS: RingSizing =
    RingSizing { total: 16 << 20, each: (256 << 10, 2 << 20), longest_record: 128 };
const STACK_RINGS: RingSizing = RingSizing {
    total: 32 << 20,
    each: (256 << 10, 4 << 20),
    longest_record: perf_record::STACK_BYTES as usize + 256,
};

/// When the events start, and whom they follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    TreeFromExec,
    Tree,
    ThreadsOnly,
    /// Every thread, with its cgroup. Nothing is inherited, or switched with a task.
    Host,
}

pub(crate) struct Perf {
    misses: PerfStream,
    /// Minor faults, and what it takes to time faults.
    minors: Option<PerfStream>,
    stacks: Option<PerfStream>,
    /// Those of all minor faults, where only the ones that slept are traced.
    stall_stacks: Option<PerfStream>,
    cpus: Cpus,
    /// The CPUs that [`Self::follow`] opens events on: the latest to have got rings.
    newest_cpus: Vec<u32>,
    detail: Detail,
    reach: Reach,
    clock_offset: i64,
}

fn sampling(config: u32, reach: Reach) -> abi::perf_event_attr {
    let mut attr = software(config);
    attr.__bindgen_anon_1.sample_period = 1;
    attr.sample_type = perf_record::SAMPLE_TYPE;
    attr.read_format = abi::PERF_FORMAT_LOST.into();
    attr.set_sample_id_all(1);
    if reach == Reach::Host {
        attr.sample_type |= perf_record::CGROUP_SAMPLE_TYPE;
    }
    attr.set_inherit((reach != Reach::Host).into());
    attr.set_inherit_thread((reach == Reach::ThreadsOnly).into());
    attr.set_enable_on_exec((reach == Reach::TreeFromExec).into());
    attr
}

/// Whether this kernel and user allow [`Reach::Host`].
pub(crate) fn try_whole_host() -> nix::Result<()> {
    let attr = abi::perf_event_attr {
        read_format: 0,
        ..sampling(abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ, Reach::Host)
    };
    let cpu = *Cpus::new().take_new().first().ok_or(Errno::ENODEV)?;
    PerfEvent::open(attr, EVERY_THREAD, cpu).map(drop)
}

impl Perf {
    pub fn new(reach: Reach, mut detail: Detail) -> nix::Result<Self> {
        let [major, minor, mut entry] = [
            abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ,
            abi::PERF_COUNT_SW_PAGE_FAULTS_MIN,
            abi::PERF_COUNT_SW_PAGE_FAULTS,
        ]
        .map(|config| sampling(config, reach));
        let mut misses = major;
        misses.set_mmap(1);
        misses.set_mmap2(1);
        misses.set_mmap_data(1);
        misses.set_comm(1);
        misses.set_comm_exec(1);
        misses.set_task(1);
        misses.set_cgroup((reach == Reach::Host).into());
        let sizing = if reach == Reach::Host { HOST_RINGS } else { MISS_RINGS };
        let mut cpus = Cpus::new();
        let newest_cpus = cpus.take_new();
        let misses = PerfStream::new(vec![misses], sizing, &newest_cpus)?;

        let mut minors = vec![minor];
        if detail.stalls {
            minors[0].set_context_switch(1);
            entry.sample_type |= perf_record::ENTRY_SAMPLE_TYPE;
            minors.push(entry);
        }
        let minors = (detail.minor_faults || detail.stalls || detail.touches)
            .then(|| PerfStream::new(minors, MINOR_RINGS, &newest_cpus).ok())
            .flatten();
        detail.minor_faults &= minors.is_some();
        detail.stalls &= minors.is_some();
        detail.touches &= minors.is_some();

        let with_stack = |attr| abi::perf_event_attr {
            sample_type: perf_record::STACK_SAMPLE_TYPE,
            sample_regs_user: perf_record::REGISTERS,
            sample_stack_user: perf_record::STACK_BYTES,
            ..attr
        };
        let stacks_of = |attrs| PerfStream::new(attrs, STACK_RINGS, &newest_cpus).ok();
        let traces_minor = detail.minor_faults || detail.touches;
        let traced = [major].into_iter().chain(traces_minor.then_some(minor)).map(with_stack);
        let stacks = if detail.stacks { stacks_of(traced.collect()) } else { None };
        detail.stacks = stacks.is_some();
        let has_stall_stacks = detail.stacks && detail.stalls && !traces_minor;
        let stall_stacks = has_stall_stacks.then(|| stacks_of(vec![with_stack(minor)])).flatten();
        let clock_offset = procfs::monotonic_offset();
        Ok(Self {
            misses,
            minors,
            stacks,
            stall_stacks,
            cpus,
            newest_cpus,
            detail,
            reach,
            clock_offset,
        })
    }

    /// In the order that they are opened in. The kernel serves the newest event first.
    fn streams(&mut self) -> impl Iterator<Item = &mut PerfStream> {
        let optional = [&mut self.stall_stacks, &mut self.stacks, &mut self.minors];
        optional.into_iter().flatten().chain([&mut self.misses])
    }

    /// Follows a thread and all that it starts from now on. An inherited event can have a ring only
    /// if it is bound to a CPU, so there is one for each.
    pub fn follow(&mut self, tid: Pid) -> nix::Result<()> {
        if !self.is_following() {
            self.give_up_what_is_lacking(tid)?;
        }
        let cpus = self.newest_cpus.clone();
        self.streams().try_for_each(|stream| stream.follow(tid, &cpus))
    }

    /// Gives rings to the CPUs that have come online, and returns whether there are any. Every thread
    /// then has to be followed again.
    pub fn add_new_cpus(&mut self) -> nix::Result<bool> {
        let cpus = self.cpus.take_new();
        if cpus.is_empty() {
            return Ok(false);
        }
        self.streams().try_for_each(|stream| stream.add_rings(&cpus))?;
        self.newest_cpus = cpus;
        Ok(true)
    }

    /// Finds what this kernel or user lacks, with an event that is closed again at once.
    fn give_up_what_is_lacking(&mut self, tid: Pid) -> nix::Result<()> {
        loop {
            let attr = self.misses.attrs[0];
            let give_up: fn(&mut abi::perf_event_attr) =
                match PerfEvent::open(attr, tid, self.misses.cpus[0].number) {
                    Err(Errno::EACCES | Errno::EPERM) if attr.exclude_kernel() == 0 => {
                        |attr| attr.set_exclude_kernel(1)
                    }
                    // These came with Linux 6.0 and 5.13.
                    Err(Errno::EINVAL) if attr.read_format != 0 => |attr| attr.read_format = 0,
                    Err(Errno::EINVAL) if attr.inherit_thread() != 0 => {
                        |attr| attr.set_inherit_thread(0)
                    }
                    result => return result.map(drop),
                };
            for attr in self.streams().flat_map(|stream| &mut stream.attrs) {
                give_up(attr);
            }
        }
    }

    /// What is recorded. It lacks what there was no locked memory for.
    pub fn detail(&self) -> Detail {
        self.detail
    }

    pub fn reach(&self) -> Reach {
        self.reach
    }

    pub fn is_following(&self) -> bool {
        !self.misses.events.is_empty()
    }

    /// Whether faults inside system calls are seen too.
    pub fn sees_kernel(&self) -> bool {
        self.misses.attrs[0].exclude_kernel() == 0
    }

    /// The size of a ring, and what it would be with enough locked memory.
    pub fn ring_sizes(&self) -> (usize, usize) {
        (self.misses.cpus[0].ring.size(), MISS_RINGS.wanted(self.misses.cpus.len()))
    }

    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let optional = [&self.stall_stacks, &self.stacks, &self.minors];
        optional.into_iter().flatten().chain([&self.misses]).flat_map(PerfStream::fds)
    }

    pub fn stop(&mut self) {
        for event in self.streams().flat_map(|stream| &stream.events) {
            event.set_enabled(false);
        }
    }

    /// The counter. Drain the rings before passing it to [`Self::without_repeats`].
    pub fn count(&self) -> u64 {
        self.misses.events.iter().map(|event| event.read().0).sum()
    }

    /// `None` if some of the repeats cannot be told, because they were lost, or if an old kernel
    /// counts children that are not recorded.
    pub fn without_repeats(&self, count: u64) -> Option<u64> {
        let repeats = self.misses.repeated_samples;
        let counts_children =
            self.reach == Reach::ThreadsOnly && self.misses.attrs[0].inherit_thread() == 0;
        (!counts_children && (repeats == 0 || self.misses.lost() == 0))
            .then(|| count.saturating_sub(repeats))
    }

    /// Lost stacks are not among these: the trace counts the faults that lack one.
    pub fn lost(&self) -> u64 {
        // For touches alone, minor faults only back up the page tables.
        match &self.minors {
            Some(minors) if self.detail.minor_faults || self.detail.stalls => {
                self.misses.lost() + minors.lost()
            }
            _ => self.misses.lost(),
        }
    }

    pub fn drain(&mut self, mut emit: impl FnMut(Event)) {
        let (offset, names) = (self.clock_offset, self.detail.thread_names);
        for (stacks, is_for_stall) in [(&mut self.stacks, false), (&mut self.stall_stacks, true)] {
            let Some(stacks) = stacks else { continue };
            stacks.drain(offset, |record, time| {
                if let Some(event) = record.stack(time, is_for_stall) {
                    emit(event);
                }
            });
        }
        if let Some(minors) = &mut self.minors
            && let Some(time) = minors.drain(offset, |record, time| {
                if let Some(event) = record.minor_event(time, self.reach == Reach::Host) {
                    emit(event);
                }
            })
        {
            emit(Event { time, pid: 0, kind: EventKind::Unpaired });
        }
        let take = |record: PerfRecord, time| record.events(time, names, &mut emit);
        if let Some(time) = self.misses.drain(offset, take) {
            emit(Event { time, pid: 0, kind: EventKind::RecordsLost { until: clock::now() } });
        }
    }
}
