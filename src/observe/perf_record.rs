//! Turning perf's records into events.

use crate::sys::perf::abi;
use crate::types::{Backing, Event, EventKind, FileId, Mapping, Nanos, PageFault, Pid, StackCopy};

/// What each sample holds, in the kernel's order. Other records end in the thread, time and id.
pub(super) const SAMPLE_TYPE: u64 = (abi::PERF_SAMPLE_IP
    | abi::PERF_SAMPLE_TID
    | abi::PERF_SAMPLE_TIME
    | abi::PERF_SAMPLE_ADDR
    | abi::PERF_SAMPLE_ID) as u64;
const TRAILER: usize = 24;
const SAMPLE_LENGTH: usize = 48;

/// An entry shares a ring with completions. A word that it does not need tells it from them.
pub(super) const ENTRY_SAMPLE_TYPE: u64 = SAMPLE_TYPE | abi::PERF_SAMPLE_CPU as u64;

pub(super) const STACK_SAMPLE_TYPE: u64 =
    SAMPLE_TYPE | (abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER) as u64;

/// It adds a last word to a sample.
pub(super) const CGROUP_SAMPLE_TYPE: u64 = abi::PERF_SAMPLE_CGROUP as u64;

/// How much of a stack is copied.
pub(super) const STACK_BYTES: u32 = 16 << 10;

/// In the kernel's order: x29, lr, sp and pc; or rbp, rsp and rip.
pub(super) const REGISTERS: u64 =
    if cfg!(target_arch = "aarch64") { 0b1111 << 29 } else { 0b111 << 6 };

/// A mapping's record with the longest path.
pub(super) const LONGEST: usize = 72 + libc::PATH_MAX as usize + TRAILER;

/// A record, with its header. Reading past its end gives 0.
#[derive(Clone, Copy)]
pub(super) struct PerfRecord<'a>(pub &'a [u8]);

impl<'a> PerfRecord<'a> {
    fn bytes<const N: usize>(self, at: usize) -> [u8; N] {
        self.0.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    fn u32(self, at: usize) -> u32 {
        u32::from_ne_bytes(self.bytes(at))
    }

    fn u64(self, at: usize) -> u64 {
        u64::from_ne_bytes(self.bytes(at))
    }

    fn text(self, at: usize) -> &'a [u8] {
        self.0.get(at..).and_then(|rest| rest.split(|byte| *byte == 0).next()).unwrap_or_default()
    }

    pub fn is_sample(self) -> bool {
        self.u32(0) == abi::PERF_RECORD_SAMPLE
    }

    pub fn time(self) -> Nanos {
        self.u64(if self.is_sample() { 24 } else { self.0.len().saturating_sub(16) })
    }

    /// The event that wrote it.
    pub fn id(self) -> u64 {
        self.u64(if self.is_sample() { 40 } else { self.0.len().saturating_sub(8) })
    }

    /// Equal for the records that two events write about one happening.
    pub fn subject(self) -> [u64; 3] {
        match self.u32(0) {
            abi::PERF_RECORD_SAMPLE => [self.u64(0), self.u64(16), self.u64(32)],
            abi::PERF_RECORD_SWITCH => [self.u64(0), self.u64(8), 0],
            abi::PERF_RECORD_SWITCH_CPU_WIDE => [self.u64(0), self.u64(16), self.time()],
            _ => [self.u64(0), self.u64(8), self.u64(16)],
        }
    }

    /// How many records the ring dropped before this one.
    pub fn lost(self) -> u64 {
        if self.u32(0) == abi::PERF_RECORD_LOST { self.u64(16) } else { 0 }
    }

    fn misc(self) -> u32 {
        u16::from_ne_bytes(self.bytes(4)).into()
    }

    fn pid(self) -> Pid {
        self.u32(if self.is_sample() { 16 } else { 8 })
    }

    fn fault(self, is_minor: bool) -> EventKind {
        let is_in_kernel =
            self.misc() & abi::PERF_RECORD_MISC_CPUMODE_MASK == abi::PERF_RECORD_MISC_KERNEL;
        let (ip, tid, address) = (self.u64(8), self.u32(20), self.u64(32));
        EventKind::Fault(PageFault {
            address,
            ip,
            tid,
            is_minor,
            is_in_kernel,
            cgroup: self.u64(SAMPLE_LENGTH),
            ..PageFault::default()
        })
    }

    /// For a record from the rings of minor faults.
    pub fn minor_event(self, time: Nanos, has_cgroup: bool) -> Option<Event> {
        let completion = SAMPLE_LENGTH + 8 * usize::from(has_cgroup);
        let kind = match self.u32(0) {
            abi::PERF_RECORD_SAMPLE if self.0.len() == completion => self.fault(true),
            abi::PERF_RECORD_SAMPLE => {
                EventKind::Entered { tid: self.u32(20), address: self.u64(32) }
            }
            abi::PERF_RECORD_SWITCH | abi::PERF_RECORD_SWITCH_CPU_WIDE
                if self.misc()
                    & (abi::PERF_RECORD_MISC_SWITCH_OUT
                        | abi::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)
                    == abi::PERF_RECORD_MISC_SWITCH_OUT =>
            {
                EventKind::Slept(self.u32(self.0.len().saturating_sub(TRAILER) + 4))
            }
            _ => return None,
        };
        Some(Event { time, pid: self.pid(), kind })
    }

    /// For a record from the rings of stacks. That of a 32-bit program gives none.
    pub fn stack(self, time: Nanos, is_for_stall: bool) -> Option<Event> {
        if !self.is_sample() || self.u64(SAMPLE_LENGTH) != u64::from(abi::PERF_SAMPLE_REGS_ABI_64) {
            return None;
        }
        let count = REGISTERS.count_ones() as usize;
        let word = |index| self.u64(SAMPLE_LENGTH + 8 + 8 * index);
        let copy = self.0.get(SAMPLE_LENGTH + 16 + 8 * count..)?.get(..word(count) as usize)?;
        let filled = word(count + 1 + copy.len() / 8) as usize;
        let stack = StackCopy {
            tid: self.u32(20),
            address: self.u64(32),
            ip: word(count - 1),
            sp: word(count - 2),
            frame_pointer: word(0),
            link_register: if count == 4 { word(1) } else { 0 },
            is_for_stall,
            bytes: copy[..filled.min(copy.len())].into(),
        };
        Some(Event { time, pid: self.pid(), kind: EventKind::Stack(stack.into()) })
    }

    /// For a record from the rings of misses.
    pub fn events(self, time: Nanos, names_threads: bool, mut emit: impl FnMut(Event)) {
        let pid = self.pid();
        let mut emit = |kind| emit(Event { time, pid, kind });
        match self.u32(0) {
            abi::PERF_RECORD_SAMPLE => emit(self.fault(false)),
            abi::PERF_RECORD_MMAP2 => emit(EventKind::Area(self.mapping().into())),
            abi::PERF_RECORD_COMM => {
                if self.misc() & abi::PERF_RECORD_MISC_COMM_EXEC != 0 {
                    emit(EventKind::Execed);
                }
                if self.u32(12) == pid {
                    emit(EventKind::Named(self.text(16).into()));
                }
                if names_threads {
                    emit(EventKind::ThreadNamed { tid: self.u32(12), name: self.text(16).into() });
                }
            }
            abi::PERF_RECORD_FORK => {
                let tid = self.u32(16);
                emit(if tid == pid {
                    EventKind::Forked { parent: self.u32(12) }
                } else {
                    EventKind::ThreadStarted(tid)
                });
                if names_threads {
                    emit(EventKind::NameTaken { tid, from: self.u32(20) });
                }
            }
            abi::PERF_RECORD_CGROUP => {
                emit(EventKind::CgroupMade { id: self.u64(8), path: self.text(16).into() })
            }
            abi::PERF_RECORD_EXIT => {
                emit(EventKind::ThreadEnded { tid: self.u32(16), parent: self.u32(12) })
            }
            _ => {}
        }
    }

    fn mapping(self) -> Mapping {
        let device = nix::sys::stat::makedev(self.u32(40).into(), self.u32(44).into());
        let id = FileId { device, inode: self.u64(48), generation: self.u64(56) };
        Mapping {
            addresses: self.u64(16)..self.u64(16).saturating_add(self.u64(24)),
            offset: self.u64(32),
            protection: self.u32(64) as u8 & 7,
            backing: Backing::named(self.text(72), id),
        }
    }
}
