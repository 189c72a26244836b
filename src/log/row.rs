//! One row of the log, as the reader gives it.

use std::time::Duration;

use crate::types::CountMethod;

/// What a [`Row`] is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A region that maps a file.
    File,
    /// A region of shared memory.
    Shm,
    /// An anonymous region.
    Anon,
    /// An interval's audit, which also holds the misses that no region got.
    Check,
    /// A `key=value` fact about the recording.
    #[default]
    Note,
    /// A file that the program holds open and does not map.
    Read,
}

impl Kind {
    pub(super) const ALL: [Self; 6] =
        [Self::File, Self::Shm, Self::Anon, Self::Check, Self::Note, Self::Read];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Shm => "shm",
            Self::Anon => "anon",
            Self::Check => "check",
            Self::Note => "note",
            Self::Read => "read",
        }
    }
}

/// How far a count can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// Every event was seen.
    #[default]
    Exact,
    /// The true count may be higher.
    LowerBound,
    /// The true count may be lower.
    UpperBound,
    /// The true count may be higher or lower. A method that this version does not know reads as this.
    Estimated,
}

impl Method {
    /// The word that the log uses, such as `lower_bound`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::LowerBound => "lower_bound",
            Self::UpperBound => "upper_bound",
            Self::Estimated => "estimated",
        }
    }
}

pub(crate) fn method_of(method: CountMethod) -> Method {
    match method {
        CountMethod::Exact => Method::Exact,
        CountMethod::LowerBound => Method::LowerBound,
        CountMethod::Estimated => Method::Estimated,
    }
}

/// One row of a log. Each field is the column of the same name.
///
/// `None` is an empty cell or an absent column: not measured, never zero. Sizes are bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// Start of the interval, since the Unix epoch.
    pub time: Duration,
    /// What the row is about.
    pub kind: Kind,
    /// The process. On check rows and most notes, the first process.
    pub pid: Option<u32>,
    /// The process's name.
    pub process: Option<String>,
    /// In a recording of a cgroup or the host: the process's cgroup, as a path from the root.
    pub cgroup: Option<String>,
    /// In such a recording: the file's device, inode and any generation, such as `8:1:1507.93`.
    pub file_id: Option<String>,
    /// The mapping's number, unique in the log. `None` where rows were folded.
    pub region: Option<u64>,
    /// A full path, or a name such as `[heap]`. Backslashes and invalid UTF-8 stay spelled `\xNN`.
    pub path: Option<String>,
    /// The tag or label that this part of the region carries.
    pub tag: Option<String>,
    /// Major faults in this interval. No miss is on two rows.
    pub misses: Option<u64>,
    /// How `misses` was obtained.
    pub method: Option<Method>,
    /// Bytes of this part in memory at the latest sample. A level: do not add it up.
    pub resident: Option<u64>,
    /// Bytes that came into memory since the last sample.
    pub loaded: Option<u64>,
    /// How `loaded` was obtained. Logs of version 0.1.0 do not say.
    pub loaded_method: Option<Method>,
    /// Bytes that left memory since the last sample.
    pub evicted: Option<u64>,
    /// Where the part starts in the process.
    pub address: Option<u64>,
    /// Where the part starts in the file.
    pub offset: Option<u64>,
    /// Bytes that the row covers.
    pub size: Option<u64>,
    /// Bytes of the file that any recorded process maps.
    pub file_mapped: Option<u64>,
    /// How many of `file_mapped` are in memory.
    pub file_resident: Option<u64>,
    /// Words such as `random` and `locked`, joined by `+`.
    pub advice: Option<String>,
    /// Whether this is the region's last row.
    pub ended: bool,
    /// A lower bound of the `misses` whose page had missed before or been seen resident.
    pub repeat_misses: Option<u64>,
    /// An estimate of the `misses` that started no read, which only kernels before 6.6 count.
    pub cached_misses: Option<u64>,
    /// The `misses` on the page after their thread's last miss in the file.
    pub ordered_misses: Option<u64>,
    /// A lower bound of the `misses` on a private mapping's copied pages, which came from swap.
    pub swap_misses: Option<u64>,
    /// Minor faults in this interval.
    pub minor_faults: Option<u64>,
    /// Microseconds that threads spent in faults here, CPU time included.
    pub fault_us: Option<u64>,
    /// The part of `fault_us` in misses and in minor faults that slept.
    pub stall_us: Option<u64>,
    /// Those faults' durations in nanoseconds, as a base64 HdrHistogram.
    pub stall_histogram: Option<String>,
    /// Microseconds that threads spent in calls that load this part, such as `mlock`.
    pub populate_us: Option<u64>,
    /// This part's share of the bytes that the program read, beyond those in `loaded`.
    pub read_loaded: Option<u64>,
    /// How `read_loaded` was obtained.
    pub read_method: Option<Method>,
    /// On read rows: the file's size.
    pub read_size: Option<u64>,
    /// On read rows: how much of the file is in memory.
    pub read_resident: Option<u64>,
    /// A lower bound of `resident`, where that cannot be seen.
    pub least_resident: Option<u64>,
    /// A lower bound of `file_resident`, where that cannot be seen.
    pub least_file_resident: Option<u64>,
    /// Bytes first touched in this interval.
    pub touched: Option<u64>,
    /// Bytes written in this interval.
    pub written: Option<u64>,
    /// Bytes that were loaded during the recording, and first touched in this interval by any process.
    pub loaded_touched: Option<u64>,
    /// How `touched` was obtained.
    pub touch_method: Option<Method>,
    /// On check rows: growth of the perf major-fault counter.
    pub counter_misses: Option<u64>,
    /// On check rows: growth of major faults by task accounting.
    pub task_misses: Option<u64>,
    /// On check rows of a cgroup or the host: growth of the kernel's `pgmajfault`.
    pub kernel_misses: Option<u64>,
    /// On check rows: growth of bytes read from storage.
    pub read_bytes: Option<u64>,
    /// On check rows: records that a full ring dropped.
    pub lost: Option<u64>,
    /// On check rows: the limit that binds the program's cgroup, or else the host's memory.
    pub memory_limit: Option<u64>,
    /// On check rows: the cgroup's file that holds that limit, such as `/db.slice/memory.max`.
    pub limit_file: Option<String>,
    /// On check rows: how often the program's cgroup, or one above it, reached a limit.
    pub limit_hits: Option<u64>,
    /// On check rows: bytes that the program's cgroup uses. A level: do not add it up.
    pub memory_used: Option<u64>,
    /// On check rows: bytes that were reclaimed from the program's cgroup.
    pub reclaimed: Option<u64>,
    /// On check rows: bytes that were reclaimed from anybody because the host was short.
    pub host_reclaimed: Option<u64>,
    /// On check rows: bytes of files that the program's cgroup read again after they were reclaimed.
    pub refaulted: Option<u64>,
    /// On check rows: bytes that came back from swap for the program's cgroup.
    pub swapped_in: Option<u64>,
    /// On note rows: `key=value`.
    pub note: Option<String>,
}

impl Row {
    /// The key and the value of [`note`](Self::note).
    pub fn split_note(&self) -> Option<(&str, &str)> {
        self.note.as_deref()?.split_once('=')
    }
}
