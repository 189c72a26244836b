//! Processes as `/proc` shows them: task accounting, threads and children.
//!
//! Names and paths here can be any bytes, which is why this does not use the `procfs` crate.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::sys::memory::page_size;
use crate::sys::pidfd;
use crate::types::{Pid, TaskReading, Text};

/// `/proc/PID/stat` and `/proc/PID/io`.
#[derive(Clone, Debug)]
pub(crate) struct ProcessStat {
    pub name: Text,
    pub reading: TaskReading,
    /// Tells a process from a later one with its pid.
    pub start_time: u64,
    pub mapped_bytes: u64,
    pub minor_faults: u64,
    pub threads: u64,
    pub has_lost_main_thread: bool,
    /// For a zombie that we may look into.
    pub wait_status: Option<i32>,
}

/// After `unshare --pid --fork`, `/proc` still numbers processes as an outer namespace does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Procfs {
    /// How many pid namespaces ours lies below that of `/proc`.
    depth: usize,
    /// We are privileged and the processes are not, so their paths may be traps.
    is_wary: bool,
}

impl Procfs {
    pub fn new() -> io::Result<Self> {
        let pids = numbers::<Pid>(&fs::read("/proc/self/status")?, "NSpid:");
        Ok(Self { depth: pids.len().saturating_sub(1), is_wary: false })
    }

    pub fn wary(self) -> Self {
        Self { is_wary: true, ..self }
    }

    pub fn is_wary(self) -> bool {
        self.is_wary
    }

    pub fn processes(self) -> Vec<Pid> {
        numbered_entries("/proc").into_iter().filter_map(|outer| self.inner(outer)).collect()
    }

    /// `folder` is the number of the thread's folder.
    pub fn thread_name(self, pid: Pid, folder: Pid) -> Option<Text> {
        let line = self.read(pid, &format!("task/{folder}/comm")).ok()?;
        Some(line.strip_suffix(b"\n").unwrap_or(&line).into())
    }

    /// The number of a process's folder.
    pub fn outer(self, pid: Pid) -> Option<Pid> {
        if self.depth == 0 {
            return Some(pid);
        }
        let fd = pidfd::open(pid).ok()?;
        let info = fs::read(format!("/proc/thread-self/fdinfo/{}", fd.as_raw_fd())).ok()?;
        numbers(&info, "Pid:").first().copied()
    }

    fn inner(self, outer: Pid) -> Option<Pid> {
        if self.depth == 0 {
            return Some(outer);
        }
        numbers(&fs::read(format!("/proc/{outer}/status")).ok()?, "NSpid:").get(self.depth).copied()
    }

    pub fn path(self, pid: Pid, name: &str) -> String {
        format!("/proc/{}/{name}", self.outer(pid).unwrap_or(0))
    }

    pub fn read(self, pid: Pid, name: &str) -> io::Result<Vec<u8>> {
        read_whole(self.path(pid, name).as_ref())
    }

    /// 0 for a process that has begun to exit.
    pub fn resident_bytes(self, pid: Pid) -> Option<u64> {
        self.memory_field(pid, 1)
    }

    pub fn mapped_bytes(self, pid: Pid) -> Option<u64> {
        self.memory_field(pid, 0)
    }

    /// Unlike `stat`, `statm` waits for no lock.
    fn memory_field(self, pid: Pid, index: usize) -> Option<u64> {
        Some(numbers::<u64>(&self.read(pid, "statm").ok()?, "").get(index)? * page_size())
    }

    /// `None` once the process has been reaped, and when it cannot be read.
    pub fn stat(self, pid: Pid) -> Option<ProcessStat> {
        self.try_stat(pid).ok()?
    }

    /// `None` once the process has been reaped. An error says nothing about the process.
    pub fn try_stat(self, pid: Pid) -> io::Result<Option<ProcessStat>> {
        let Some(mut stat) = self.bare_stat(pid)? else { return Ok(None) };
        stat.reading.parent = self.inner(stat.reading.parent).unwrap_or(0);
        let io = self.read(pid, "io").unwrap_or_default();
        stat.reading.read_bytes = numbers(&io, "read_bytes:").first().copied();
        stat.wait_status = stat.wait_status.filter(|status| *status != 0 || !io.is_empty());
        Ok(Some(stat))
    }

    fn bare_stat(self, pid: Pid) -> io::Result<Option<ProcessStat>> {
        const SHORTAGES: [Option<i32>; 3] =
            [Some(libc::EMFILE), Some(libc::ENFILE), Some(libc::ENOMEM)];
        match self.read(pid, "stat") {
            Ok(text) => Ok(parse_stat(&text)),
            Err(error) if SHORTAGES.contains(&error.raw_os_error()) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// True if that cannot be told.
    pub fn is_running(self, pid: Pid) -> bool {
        self.bare_stat(pid).map_or(true, |stat| stat.is_some_and(|stat| !stat.reading.is_final))
    }

    /// False on a kernel that is only imitated, such as gVisor. No process starts without a minor fault.
    pub fn counts_faults(self) -> bool {
        !matches!(self.bare_stat(std::process::id()), Ok(Some(ProcessStat { minor_faults: 0, .. })))
    }

    /// The process that a thread belongs to.
    pub fn process_of(self, tid: Pid) -> Option<Pid> {
        self.inner(*numbers(&self.read(tid, "status").ok()?, "Tgid:").first()?)
    }

    /// Each thread's id, and the number of its folder.
    pub fn threads(self, pid: Pid) -> Vec<(Pid, Pid)> {
        let outer = numbered_entries(&self.path(pid, "task"));
        outer.into_iter().filter_map(|outer| Some((self.inner(outer)?, outer))).collect()
    }

    pub fn thread_folder(self, pid: Pid, tid: Pid) -> Option<Pid> {
        if self.depth == 0 {
            return Some(tid);
        }
        self.threads(pid).into_iter().find_map(|(own, folder)| (own == tid).then_some(folder))
    }

    /// The major faults of one thread, given the number of its folder.
    pub fn thread_misses(self, pid: Pid, outer: Pid) -> u64 {
        let text = self.read(pid, &format!("task/{outer}/stat")).unwrap_or_default();
        parse_stat(&text).map_or(0, |stat| stat.reading.misses)
    }

    pub fn children(self, pid: Pid) -> Vec<Pid> {
        let Some(outer) = self.outer(pid) else { return Vec::new() };
        let children: Vec<Pid> = if fs::exists("/proc/thread-self/children").unwrap_or(false) {
            let list =
                |tid| fs::read(format!("/proc/{outer}/task/{tid}/children")).unwrap_or_default();
            numbered_entries(&format!("/proc/{outer}/task"))
                .into_iter()
                .flat_map(|tid| numbers(&list(tid), ""))
                .collect()
        } else {
            let parent = |pid: &Pid| {
                Some(parse_stat(&fs::read(format!("/proc/{pid}/stat")).ok()?)?.reading.parent)
            };
            numbered_entries("/proc").into_iter().filter(|pid| parent(pid) == Some(outer)).collect()
        };
        children.into_iter().filter_map(|child| self.inner(child)).collect()
    }

    /// A process's pid in its own namespace, and that namespace's inode.
    pub fn own_identity(self, pid: Pid) -> Option<(Pid, u32)> {
        let namespace = fs::metadata(self.path(pid, "ns/pid")).ok()?.ino() as u32;
        let pids = numbers(&self.read(pid, "status").ok()?, "NSpid:");
        Some((pids.last().copied().unwrap_or(pid), namespace))
    }
}

/// `fs::read` would ask for a size that the kernel's own files do not have, and then read in small steps.
pub(super) fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut text, mut buffer) = (fs::File::open(path)?, Vec::new(), [0; 4096]);
    while let count @ 1.. = io::Read::read(&mut file, &mut buffer)? {
        text.extend(&buffer[..count]);
    }
    Ok(text)
}

/// The bytes on a line of `/proc/meminfo`.
pub(super) fn host_memory(label: &str) -> Option<u64> {
    Some(numbers::<u64>(&read_whole("/proc/meminfo".as_ref()).ok()?, label).first()? << 10)
}

/// What a time namespace adds to our `CLOCK_MONOTONIC`. perf's time stamps lack it.
pub(super) fn monotonic_offset() -> i64 {
    match numbers::<i64>(&fs::read("/proc/self/timens_offsets").unwrap_or_default(), "monotonic")[..]
    {
        [seconds, nanos] => seconds.saturating_mul(1_000_000_000).saturating_add(nanos),
        _ => 0,
    }
}

pub(super) fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The numbers on the first line that starts with `label`.
pub(crate) fn numbers<T: std::str::FromStr>(text: &[u8], label: &str) -> Vec<T> {
    let line =
        text.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(label.as_bytes()));
    let line = String::from_utf8_lossy(line.unwrap_or_default());
    line.split_ascii_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn parse_stat(text: &[u8]) -> Option<ProcessStat> {
    // The name may hold spaces and brackets of its own.
    let (open, close) =
        (text.iter().position(|b| *b == b'(')?, text.iter().rposition(|b| *b == b')')?);
    let fields: Vec<&str> =
        str::from_utf8(&text[close + 1..]).ok()?.split_ascii_whitespace().collect();
    // Numbered as in proc_pid_stat(5).
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let threads = field(20)?;
    // A process that is being reaped has no threads, and its totals read as 0.
    if threads == 0 || fields[0] == "X" {
        return None;
    }
    let is_final = fields[0] == "Z" && threads == 1;
    Some(ProcessStat {
        name: text.get(open + 1..close)?.into(),
        reading: TaskReading {
            parent: field(4)? as Pid,
            misses: field(12)?,
            reaped_misses: field(13)?,
            reaped_minor_faults: field(11)?,
            read_bytes: None,
            ignores_children: field(33)? >> (libc::SIGCHLD - 1) & 1 == 1,
            is_final,
        },
        start_time: field(22)?,
        mapped_bytes: field(23)?,
        minor_faults: field(10)?,
        threads,
        has_lost_main_thread: fields[0] == "Z",
        wait_status: if is_final { field(52).map(|status| status as i32) } else { None },
    })
}
