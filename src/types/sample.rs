//! What the model asks to have sampled, and the answers.

use std::ops::Range;

use super::{FileId, Nanos, Pages, Pid, Spans, Text};

/// Names a file for as long as the model remembers it. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileKey(pub u64);

impl FileKey {
    /// Keys from here on are those of files that are held open, and not of mapped ones.
    pub const FIRST_HELD: u64 = 1 << 63;

    pub fn is_held(self) -> bool {
        self.0 >= Self::FIRST_HELD
    }
}

/// A file to sample, and the ways to find it.
#[derive(Clone, Debug)]
pub(crate) struct FileTarget {
    pub key: FileKey,
    pub id: FileId,
    pub path: Text,
    /// A process that maps it, and where.
    pub pid: Pid,
    pub addresses: Range<u64>,
    pub pages: Spans,
    pub look: Look,
}

/// How a file's pages are looked at. All but the first are surveys, which stand in for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Look {
    /// In the page cache, over as many rounds as it takes.
    #[default]
    Whole,
    /// In the page cache, at once. The pages stand for so many of a large file.
    Stripes { of_pages: u64 },
    /// In the page tables of these mappings, for a file whose cache cannot be seen.
    PageTables(Vec<MappedPart>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MappedPart {
    pub pid: Pid,
    pub addresses: Range<u64>,
    pub offset: u64,
}

/// Anonymous memory to sample, by its addresses.
#[derive(Clone, Debug)]
pub(crate) struct MemoryTarget {
    /// Comes back with the answer.
    pub index: usize,
    pub pid: Pid,
    pub whole: Spans,
    pub parts: Vec<Spans>,
}

/// The answer for a [`MemoryTarget`].
#[derive(Clone, Debug)]
pub(crate) struct MemorySample {
    pub index: usize,
    /// Of the whole, and then of each part in order.
    pub resident_bytes: Vec<u64>,
}

/// One complete pass over the wanted pages of a file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Residency {
    pub look: Look,
    /// When the pass began, and when it ended.
    pub began: Nanos,
    pub time: Nanos,
    pub pages: Spans,
    pub resident: Pages,
    pub file_size: u64,
    /// By `stat`, which tells the subvolumes of btrfs apart.
    pub device: u64,
    pub in_memory_only: bool,
    /// How much the kernel reads around a miss.
    pub readahead_bytes: u64,
    pub is_deleted: bool,
    /// When the file was last written, in seconds and nanoseconds.
    pub modified: (i64, i64),
}

/// A regular file that a process has open for reading.
#[derive(Clone, Debug)]
pub(crate) struct HeldFile {
    pub id: FileId,
    pub path: Text,
    pub size: u64,
}

/// What one process has read from storage, without its children.
#[derive(Clone, Debug)]
pub(crate) struct ProcessReads {
    pub pid: Pid,
    pub name: Text,
    pub bytes: u64,
}

/// A process's task accounting.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TaskReading {
    pub parent: Pid,
    pub misses: u64,
    /// Of the children that it has waited for, and theirs.
    pub reaped_misses: u64,
    pub reaped_minor_faults: u64,
    /// Its own and its reaped children's. The kernel hides it for a process that is not dumpable.
    pub read_bytes: Option<u64>,
    /// With `SIGCHLD` ignored, the kernel throws its children's totals away.
    pub ignores_children: bool,
    /// It has ended, so these figures are its last.
    pub is_final: bool,
}
