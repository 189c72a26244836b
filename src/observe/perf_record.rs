//! Turning perf's records into events.

use crate::sys::perf::abi;
use crate::types::{Backing, Event, Fault, FileId, Mapping, Nanos, Pid, What};

/// What each sample holds, in the kernel's order. Other records end in the thread, time and id.
pub(super) const SAMPLE_TYPE: u64 =
    (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_ADDR | abi::PERF_SAMPLE_ID)
        as u64;
const TRAILER: usize = 24;

/// A mapping's record with the longest path.
pub(super) const LONGEST: usize = 72 + libc::PATH_MAX as usize + TRAILER;

/// A record, with its header. Reading past its end gives 0.
#[derive(Clone, Copy)]
pub(super) struct Record<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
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
        self.u64(if self.is_sample() { 16 } else { self.0.len().saturating_sub(16) })
    }

    /// The event that wrote it.
    pub fn id(self) -> u64 {
        self.u64(if self.is_sample() { 32 } else { self.0.len().saturating_sub(8) })
    }

    /// Equal for the records that two events write about one happening.
    pub fn subject(self) -> [u64; 3] {
        [self.u64(0), self.u64(8), self.u64(if self.is_sample() { 24 } else { 16 })]
    }

    /// How many records the ring dropped before this one.
    pub fn lost(self) -> u64 {
        if self.u32(0) == abi::PERF_RECORD_LOST { self.u64(16) } else { 0 }
    }

    pub fn events(self, time: Nanos, mut emit: impl FnMut(Event)) {
        let pid: Pid = self.u32(8);
        let mut emit = |what| emit(Event { time, pid, what });
        match self.u32(0) {
            abi::PERF_RECORD_SAMPLE => emit(What::Fault(Fault { address: self.u64(24) })),
            abi::PERF_RECORD_MMAP2 => emit(What::Area(self.mapping().into())),
            abi::PERF_RECORD_COMM => {
                if u32::from(u16::from_ne_bytes(self.bytes(4))) & abi::PERF_RECORD_MISC_COMM_EXEC
                    != 0
                {
                    emit(What::Execed);
                }
                if self.u32(12) == pid {
                    emit(What::Named(self.text(16).into()));
                }
            }
            abi::PERF_RECORD_FORK if self.u32(16) == pid => {
                emit(What::Forked { parent: self.u32(12) })
            }
            abi::PERF_RECORD_FORK => emit(What::ThreadStarted(self.u32(16))),
            abi::PERF_RECORD_EXIT => {
                emit(What::ThreadEnded { tid: self.u32(16), parent: self.u32(12) })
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
