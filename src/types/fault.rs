//! Single faults: as perf reports them, and as the trace gets them.

use std::sync::Arc;

use super::{CachedMisses, FileId, Mapping, Nanos, Pid, Text};

/// What is recorded beyond misses. Each costs the program something, so each is asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Detail {
    pub minor_faults: bool,
    pub stalls: bool,
    pub stacks: bool,
    pub touches: bool,
    pub thread_names: bool,
    /// The files that the program holds open are sampled too.
    pub held_files: bool,
    /// The hooks time the calls that load pages. Nobody has to ask for that.
    pub populate_calls: bool,
    /// Those that are told from other misses. Nobody has to ask for that.
    pub cached_misses: CachedMisses,
    /// A cgroup or the host is recorded. Only regions that fault have rows then.
    pub is_scoped: bool,
}

impl Detail {
    /// Whether each minor fault is counted. On a whole host, `--stalls` keeps only those that slept.
    pub fn has_minor_faults(self) -> bool {
        self.minor_faults || (self.stalls && !self.is_scoped)
    }
}

/// A fault that has been resolved.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PageFault {
    pub address: u64,
    /// The faulting instruction.
    pub ip: u64,
    pub tid: Pid,
    pub is_minor: bool,
    pub is_in_kernel: bool,
    pub has_slept: bool,
    /// From its entry, if that was seen.
    pub took: super::Measure,
    /// The number of its thread's cgroup, where a cgroup or the host is recorded.
    pub cgroup: u64,
}

impl PageFault {
    /// How long it took, if it was a miss or slept.
    pub fn stall(&self) -> Option<Nanos> {
        if !self.is_minor || self.has_slept { self.took.get() } else { None }
    }

    #[cfg(test)]
    pub fn miss(address: u64) -> Self {
        Self { address, ..Self::default() }
    }
}

/// A thread's user-mode state at a fault.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "stacks"), allow(dead_code))]
pub(crate) struct StackCopy {
    pub tid: Pid,
    /// The address that faulted.
    pub address: u64,
    pub ip: u64,
    pub sp: u64,
    pub frame_pointer: u64,
    /// 0 on x86-64.
    #[allow(dead_code, reason = "only the unwinder for aarch64 reads it")]
    pub link_register: u64,
    /// Its fault is a minor one, which is traced only if it slept.
    pub is_for_stall: bool,
    /// The stack from `sp` upwards.
    pub bytes: Vec<u8>,
}

/// A process's executable mappings at one moment, in order. It is shared until they change.
pub(crate) type Code = Arc<[Mapping]>;

/// Where a fault's address lay.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    /// As in the log.
    pub path: Text,
    /// The file, and the offset in it. `None` for anonymous memory.
    pub file: Option<(FileId, u64)>,
    /// `PROT_` bits.
    pub protection: u8,
    /// It has the advice `random`, so a miss reads one page.
    pub is_random: bool,
    /// It is armed for touches, so a fault maps one page.
    pub is_armed: bool,
    pub tag: Option<Text>,
}

/// What the trace is told. It comes in time order, but for faults that had to wait for a scan.
#[derive(Clone, Debug)]
pub(crate) struct TraceEvent {
    pub time: Nanos,
    pub pid: Pid,
    pub code: Code,
    pub kind: TraceEventKind,
}

#[derive(Clone, Debug)]
pub(crate) enum TraceEventKind {
    /// Only a minor fault can lack a place: the log's unplaced misses are not in the trace.
    Fault {
        fault: PageFault,
        place: Option<Place>,
    },
    /// Comes just before or just after its fault, with the same thread and address.
    Stack(Box<StackCopy>),
    /// From now on the thread has this name.
    Named {
        tid: Pid,
        name: Text,
    },
    /// A new thread or process, which has the name of the thread that started it.
    Born {
        tid: Pid,
        from: Pid,
    },
    Ended {
        tid: Pid,
    },
}
