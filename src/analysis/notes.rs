//! The values of a log's notes, and what they say about the recording so far.

use std::collections::BTreeMap;
use std::time::Duration;

use super::memory::NotedCurves;
use super::sums::add_cell;
use crate::log::{Kind, Row, cells};
use crate::types::{KernelVersion, NoteKey, WarningCause};

/// Assumed of a log that lacks the note `interval=`.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

/// Bounds the memory for a log whose processes take ever new names.
const MAX_READERS: usize = 1024;

/// A note that some reader needs. A value that cannot be read is `None`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogNote<'a> {
    /// The first note of each file.
    Format,
    /// What all files of one recording share, and no other has.
    Recording(&'a str),
    Command(&'a str),
    /// The flags of `attach` that name a cgroup or the host.
    Scope(&'a str),
    Started {
        is_attached: bool,
    },
    /// Files that are held open were sampled too.
    Reads,
    /// Processes of this name have read so many bytes that no mapping explains, and this one most.
    Reader {
        name: &'a str,
        bytes: u64,
        pid: u32,
    },
    /// The recorder keeps a memory curve.
    Memory,
    /// A part of it, and one that is repeated from the file before.
    Curve(&'a str),
    CurveBefore(&'a str),
    Host(&'a str),
    /// How long the recording was to last.
    Duration(Option<Duration>),
    Interval(Option<Duration>),
    Kernel(Option<KernelVersion>),
    PageSize(Option<u64>),
    Perf {
        user_faults_only: bool,
        is_off: bool,
    },
    MissesBefore(Option<u64>),
    /// How many files of a rotated log came before this one.
    Part(u64),
    Gap(Duration),
    /// Rules of `--advise` were in force.
    Advise,
    /// The program maps or advises its files past the hooks.
    Unhooked,
    /// Of the warning that follows.
    Cause(Option<WarningCause>),
    Warning(&'a str),
    /// How the first process ended: `exit` or `signal`, and the number.
    Outcome(NoteKey, &'a str),
    /// The ids of processes that outlived the recording.
    Alive(&'a str),
    Total {
        is_exact: bool,
    },
    End(LogEnd),
}

/// Why a log's file has no more rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogEnd {
    /// Another file follows.
    Rotated,
    ExecFailed,
    /// The recorder got one.
    Signal,
    Sandbox,
    Duration,
    Finished,
}

impl<'a> LogNote<'a> {
    pub fn parse(row: &'a Row) -> Option<Self> {
        if row.kind != Kind::Note {
            return None;
        }
        let (key, value) = row.split_note()?;
        let (key, number) = (NoteKey::parse(key)?, value.parse::<u64>().ok());
        let seconds = || cells::seconds(value.as_bytes());
        Some(match key {
            NoteKey::Format => Self::Format,
            NoteKey::Recording => Self::Recording(value),
            NoteKey::Started => Self::Started { is_attached: value == "attach" },
            NoteKey::Reads => Self::Reads,
            NoteKey::Reader => {
                let (bytes, rest) = value.split_once(' ')?;
                let (pid, name) = rest.split_once(' ').unwrap_or((rest, ""));
                Self::Reader { name, bytes: bytes.parse().ok()?, pid: pid.parse().ok()? }
            }
            NoteKey::Memory => Self::Memory,
            NoteKey::Curve => Self::Curve(value),
            NoteKey::CurveBefore => Self::CurveBefore(value),
            NoteKey::Host => Self::Host(value),
            NoteKey::Duration => Self::Duration(seconds()),
            NoteKey::Command => Self::Command(value),
            NoteKey::Scope => Self::Scope(value),
            NoteKey::Interval => Self::Interval(seconds().filter(|time| !time.is_zero())),
            NoteKey::Kernel => Self::Kernel(KernelVersion::parse(value)),
            NoteKey::PageSize => Self::PageSize(number.filter(|&size| size > 0)),
            NoteKey::Perf => {
                Self::Perf { user_faults_only: value == "user", is_off: value == "off" }
            }
            NoteKey::MissesBefore => Self::MissesBefore(number),
            NoteKey::Part => Self::Part(number.map_or(0, |part| part.saturating_sub(1))),
            NoteKey::Gap => Self::Gap(seconds().unwrap_or_default()),
            NoteKey::Advise => Self::Advise,
            NoteKey::Unhooked => Self::Unhooked,
            NoteKey::Cause => Self::Cause(WarningCause::parse(value)),
            NoteKey::Warning => Self::Warning(value),
            NoteKey::Exit | NoteKey::Signal => Self::Outcome(key, value),
            NoteKey::Alive => Self::Alive(value),
            NoteKey::Total => Self::Total { is_exact: value == "exact" },
            NoteKey::End => Self::End(match value {
                "rotated" => LogEnd::Rotated,
                "exec_failed" => LogEnd::ExecFailed,
                "signal" => LogEnd::Signal,
                "sandbox" => LogEnd::Sandbox,
                "duration" => LogEnd::Duration,
                _ => LogEnd::Finished,
            }),
            NoteKey::Version
            | NoteKey::Stalls
            | NoteKey::Faults
            | NoteKey::Touches
            | NoteKey::Metrics => return None,
        })
    }
}

/// All notes so far but the warnings, of which a report keeps the first and `top` the latest.
#[derive(Clone, Default)]
pub struct LogNotes {
    pub recording: Option<String>,
    pub command: Option<String>,
    pub scope: Option<String>,
    /// `None` in a log of version 0.1.0.
    is_attached: Option<bool>,
    pub has_reads: bool,
    /// By name: the bytes that no mapping explains, and a process.
    pub readers: BTreeMap<String, (u64, u32)>,
    pub has_memory: bool,
    pub curves: NotedCurves,
    pub curves_before: NotedCurves,
    pub host: Option<String>,
    pub duration: Option<Duration>,
    pub interval: Option<Duration>,
    pub kernel: Option<KernelVersion>,
    pub page_size: Option<u64>,
    pub user_faults_only: bool,
    pub lacks_perf: bool,
    pub misses_before: Option<u64>,
    /// How many files of a rotated log came before this one.
    pub part: u64,
    /// The sum of all gaps.
    pub gap: Option<Duration>,
    /// So `--advise` would not hold.
    pub bypasses_hooks: bool,
    /// How the first process ended, such as `exit 0`.
    pub outcome: Option<String>,
    pub alive: Option<String>,
    pub has_total: bool,
    /// The total is a lower bound.
    pub is_partial: bool,
    pub end: Option<LogEnd>,
}

impl LogNotes {
    pub fn add(&mut self, note: LogNote) {
        match note {
            LogNote::Format => self.end = None,
            LogNote::Recording(identity) => self.recording = Some(identity.into()),
            LogNote::Started { is_attached } => self.is_attached = Some(is_attached),
            LogNote::Reads => self.has_reads = true,
            LogNote::Reader { name, bytes, pid } => {
                if self.readers.len() < MAX_READERS || self.readers.contains_key(name) {
                    let (sum, _) = self.readers.entry(name.into()).or_insert((0, pid));
                    *sum = sum.saturating_add(bytes);
                }
            }
            LogNote::Memory => self.has_memory = true,
            LogNote::Curve(value) => self.curves.add(value),
            LogNote::CurveBefore(value) => self.curves_before.add(value),
            LogNote::Host(host) => self.host = Some(host.into()),
            LogNote::Duration(duration) => self.duration = duration,
            LogNote::Command(command) => self.command = Some(command.into()),
            LogNote::Scope(flags) => self.scope = Some(flags.into()),
            LogNote::Interval(interval) => self.interval = interval,
            LogNote::Kernel(version) => self.kernel = version,
            LogNote::PageSize(size) => self.page_size = size,
            LogNote::Perf { user_faults_only, is_off } => {
                (self.user_faults_only, self.lacks_perf) = (user_faults_only, is_off);
            }
            LogNote::MissesBefore(misses) => add_cell(&mut self.misses_before, misses),
            LogNote::Part(part) => self.part = part,
            LogNote::Gap(gap) => self.gap = Some(self.gap.unwrap_or_default().saturating_add(gap)),
            LogNote::Unhooked => self.bypasses_hooks = true,
            LogNote::Advise | LogNote::Cause(_) | LogNote::Warning(_) => {}
            LogNote::Outcome(key, value) => {
                self.outcome = Some(format!("{} {value}", key.as_str()));
            }
            LogNote::Alive(pids) => self.alive = Some(pids.into()),
            LogNote::Total { is_exact } => {
                self.has_total = true;
                self.is_partial |= !is_exact;
            }
            LogNote::End(end) => self.end = Some(end),
        }
    }

    pub fn interval_or_default(&self) -> Duration {
        self.interval.unwrap_or(DEFAULT_INTERVAL)
    }

    /// Whether the program ran before the recording did, and may well run still.
    pub fn is_attached(&self) -> bool {
        self.is_attached.unwrap_or(matches!(self.end, Some(LogEnd::Duration | LogEnd::Signal)))
    }

    pub fn is_rotated(&self) -> bool {
        self.end == Some(LogEnd::Rotated)
    }

    /// Why the recording ended before the work did, if so.
    pub fn early_end(&self) -> Option<&'static str> {
        match self.end? {
            // A host has no end of its work.
            LogEnd::Signal if self.scope.is_some() => None,
            LogEnd::Signal => Some("its recorder got a signal"),
            LogEnd::Sandbox => Some("the program sandboxed itself"),
            LogEnd::Duration => Some("its --duration was over"),
            LogEnd::Finished if self.alive.is_some() => Some("the program left processes running"),
            LogEnd::Finished | LogEnd::Rotated | LogEnd::ExecFailed => None,
        }
    }

    /// Whether the recording is over, and not only this file of its log.
    pub fn has_ended(&self) -> bool {
        self.end.is_some() && !self.is_rotated()
    }
}
