//! What the observers tell the model.

use std::ops::Range;

use super::{Advice, Nanos, PageFault, Pid, Spans, StackCopy, Text, TouchScan};

/// Something that happened in one process.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub time: Nanos,
    pub pid: Pid,
    pub kind: EventKind,
}

/// Ranges here are addresses, in whole pages unless they are a tag's.
#[derive(Clone, Debug)]
pub(crate) enum EventKind {
    Fault(PageFault),
    /// A fault has begun.
    Entered {
        tid: Pid,
        address: u64,
    },
    /// A thread has given up its CPU to wait.
    Slept(Pid),
    /// Some of the two above may be missing.
    Unpaired,
    Stack(Box<StackCopy>),
    ThreadNamed {
        tid: Pid,
        name: Text,
    },
    /// A new thread or process has taken the name of the thread that started it.
    NameTaken {
        tid: Pid,
        from: Pid,
    },
    /// The kernel's report of an area. It may be a new mapping, one merged with its neighbours, or
    /// an old one after `mprotect`.
    Area(Box<Mapping>),
    /// A hook's report of one successful `mmap`, made only where perf gives no [`EventKind::Area`].
    Mapped(Box<Mapping>),
    /// Stamped before the call: afterwards another thread may already have reused the addresses.
    Unmapped(Range<u64>),
    /// The first half of an `mremap`, stamped before the call. `stays` if the old range stays mapped.
    MovedFrom {
        range: Range<u64>,
        stays: bool,
    },
    /// The second half, stamped after the call.
    MovedTo {
        range: Range<u64>,
        from_address: u64,
    },
    Advised {
        range: Range<u64>,
        set: Advice,
        clear: Advice,
    },
    /// A call has begun whose misses perf does not see.
    Populating(Box<PopulateCall>),
    /// A call that loads pages has ended, or has taken more misses.
    Populated(Box<PopulateCall>),
    Baseline(Box<Baseline>),
    Tagged(Box<NewTag>),
    Untagged(u64),
    Touched(Box<TouchScan>),
    /// The contents of `/proc/PID/maps`, stamped when the reading ended.
    Scanned(Box<Scan>),
    /// The same for `/proc/PID/smaps`.
    Inspected(Box<Inspection>),
    /// This process is new, with a copy of its parent's mappings.
    Forked {
        parent: Pid,
    },
    /// This process was found running. Its mappings are unknown.
    Found {
        parent: Pid,
    },
    Execed,
    Named(Text),
    ThreadStarted(Pid),
    ThreadEnded {
        tid: Pid,
        parent: Pid,
    },
    Exiting(Box<ExitReport>),
    /// The process no longer runs.
    Gone,
    /// Of no process. `id` is the number that faults will name it by.
    CgroupMade {
        id: u64,
        path: Text,
    },
    /// The faults that follow are of this cgroup.
    InCgroup(Text),
    /// Records of any process may be missing from this moment on, up to `until`.
    RecordsLost {
        until: Nanos,
    },
}

impl EventKind {
    pub fn is_miss(&self) -> bool {
        matches!(self, Self::Fault(fault) if !fault.is_minor)
    }

    /// The addresses that it concerns, if it names any.
    pub fn addresses(&self) -> Option<Range<u64>> {
        match self {
            Self::Fault(fault) => Some(fault.address..fault.address.saturating_add(1)),
            Self::Area(mapping) | Self::Mapped(mapping) => Some(mapping.addresses.clone()),
            Self::Unmapped(range)
            | Self::MovedFrom { range, .. }
            | Self::MovedTo { range, .. }
            | Self::Advised { range, .. } => Some(range.clone()),
            Self::Populated(call) => Some(call.addresses.clone()),
            Self::Tagged(tag) => Some(tag.addresses.clone()),
            Self::Touched(scan) => Some(scan.range.clone()),
            _ => None,
        }
    }

    pub fn tagged(id: u64, addresses: Range<u64>, name: Text) -> Self {
        Self::Tagged(NewTag { id, addresses, name }.into())
    }
}

/// A call that loads pages ahead of their use, such as `mlock`.
#[derive(Clone, Debug)]
pub(crate) struct PopulateCall {
    pub addresses: Range<u64>,
    pub tid: Pid,
    /// 0 until it has ended.
    pub took: Nanos,
    /// A hook gives all of the thread's so far. The model gets those that are new and the call's own.
    pub misses: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct NewTag {
    /// Unique in its process, and larger for a newer tag.
    pub id: u64,
    pub addresses: Range<u64>,
    pub name: Text,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    /// `PROT_` bits.
    pub protection: u8,
    pub backing: Backing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    File { id: FileId, path: Text },
    Heap,
    Stack,
    Anonymous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    pub device: u64,
    pub inode: u64,
    /// Tells apart files that had one inode number in turn. Only perf reports it; 0 if unknown.
    pub generation: u64,
}

impl FileId {
    /// Whether its device has the major number 0, as file systems do that are not simply one disk.
    pub fn has_virtual_device(&self) -> bool {
        libc::major(self.device) == 0
    }
}

impl Mapping {
    pub const WRITABLE: u8 = 2;
    pub const EXECUTABLE: u8 = 4;
}

impl Backing {
    /// Interprets the name that the kernel gives an area, in a perf record or in `/proc/PID/maps`.
    pub fn named(name: &[u8], id: FileId) -> Self {
        match name {
            b"[heap]" => Self::Heap,
            b"[stack]" => Self::Stack,
            b"" | b"//anon" => Self::Anonymous,
            [b'[', ..] if id.inode == 0 => Self::Anonymous,
            _ => Self::File { id, path: name.into() },
        }
    }
}

/// Which pages of a file were in memory just before the process mapped it.
#[derive(Clone, Debug)]
pub(crate) struct Baseline {
    pub inode: u64,
    pub pages: Range<u64>,
    /// A bit for each of the first 128 pages. A longer run is all zeros or all ones.
    pub resident: u128,
}

#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub began: Nanos,
    pub mappings: Vec<Mapping>,
}

#[derive(Clone, Debug)]
pub(crate) struct Inspection {
    pub began: Nanos,
    /// Those that map a file.
    pub areas: Vec<InspectedArea>,
    /// So some areas, or all, are missing.
    pub is_too_large: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct InspectedArea {
    pub addresses: Range<u64>,
    pub advice: Advice,
    /// The addresses at which a private mapping has its own copy of a page, if any copy is in swap.
    pub copied: Spans,
}

/// What a process says as it exits.
#[derive(Clone, Debug)]
pub(crate) struct ExitReport {
    /// musl does not tell it.
    pub exit_code: Option<u8>,
    /// Missing when a sandbox might have killed the process for asking.
    pub totals: Option<super::TaskReading>,
    /// The totals leave out any other thread that the process has ever had.
    pub is_of_one_thread: bool,
}
