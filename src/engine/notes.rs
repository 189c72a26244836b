//! The log's notes: those that open and close it, and those that wait for the interval's end.

use super::counting::Counting;
use super::process_tree::ProcessTree;
use super::schedule::Schedule;
use crate::log::format::VERSION;
use crate::log::render::seconds;
use crate::log::shell::command_line;
use crate::model::{MAX_HELD_FILES, MAX_TAGS};
use crate::observe::kernel;
use crate::observe::procfs::Procfs;
use crate::observe::smaps::{MAX_AREAS, MAX_RESIDENT_BYTES};
use crate::sys::memory::page_size;
use crate::types::{Note, NoteKey, Pid, Scope, Text, Unseen, WarningCause};

/// How many files are named as lacking residency.
const MAX_UNSEEN: u32 = 20;

/// How many processes are named as not followed by perf.
const MAX_UNFOLLOWED: u32 = 20;

#[derive(Default)]
pub(super) struct PendingNotes {
    waiting: Vec<Note>,
    unseen: u32,
    unfollowed: u32,
    has_uninspected: bool,
}

impl PendingNotes {
    /// Begins with the notes that describe the recording.
    pub fn opening(
        command: Note,
        schedule: &Schedule,
        counting: &Counting,
        misses_before: Option<u64>,
    ) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let mut waiting = vec![
            Note::new(NoteKey::Format, VERSION),
            Note::new(NoteKey::Version, env!("CARGO_PKG_VERSION")),
            Note::new(NoteKey::Recording, identity(schedule)),
            command,
            Note::new(NoteKey::Interval, seconds(schedule.step_millis(), schedule.step_millis())),
            Note::new(NoteKey::Host, host.trim_end()),
            Note::new(NoteKey::Kernel, kernel::release()),
            Note::new(NoteKey::PageSize, page_size()),
            Note::new(NoteKey::Perf, counting.perf_note),
        ];
        waiting.extend(misses_before.map(|misses| Note::new(NoteKey::MissesBefore, misses)));
        let detail = counting.detail;
        waiting.extend(detail.stalls.then(|| Note::new(NoteKey::Stalls, "on")));
        waiting.extend(detail.minor_faults.then(|| Note::new(NoteKey::Faults, "all")));
        Self { waiting, ..Self::default() }
    }

    pub fn waiting(&self) -> &[Note] {
        &self.waiting
    }

    pub fn add_all(&mut self, notes: impl IntoIterator<Item = Note>) {
        self.waiting.extend(notes);
    }

    pub fn warn_all(&mut self, texts: impl IntoIterator<Item = impl ToString>) {
        self.add_all(texts.into_iter().map(Note::warning));
    }

    pub fn unseen(&mut self, path: &[u8], why: Unseen) {
        self.unseen = self.unseen.saturating_add(1);
        let why = match why {
            Unseen::Withheld => {
                "the kernel shows it only to a user who owns the file or may write it"
            }
            Unseen::Denied => {
                "a sandbox or seccomp filter denies mincore; `faultmap doctor` there prints the fix"
            }
            Unseen::Leased => "it has a write lease, which opening it would break",
            Unseen::OnFuse => "it is on FUSE, where opening it can empty its cache",
            Unseen::NotLocal => {
                "its file system may not answer; `faultmap attach PID` asks it anyway"
            }
            Unseen::NotOpened | Unseen::NotRegular => {
                "the recorder could not open it, as it was deleted, renamed or out of reach"
            }
        };
        if self.unseen <= MAX_UNSEEN {
            self.waiting.push(WarningCause::NoResidency.note());
            self.waiting.push(Note {
                key: NoteKey::Warning,
                value: [b"no residency for ", path, b": ", why.as_bytes()].concat(),
            });
        } else if self.unseen == MAX_UNSEEN + 1 {
            self.waiting.push(WarningCause::NoResidency.note());
            self.waiting.push(Note::warning("more files have no residency, and are not named"));
        }
    }

    pub fn unfollowed(&mut self, pid: Pid) {
        if self.unfollowed < MAX_UNFOLLOWED {
            self.unfollowed += 1;
            self.waiting.push(Note::warning(format!(
                "process {pid} ran a setuid or unreadable program, which perf may not follow, so its misses are unplaced"
            )));
        }
    }

    pub fn too_large_to_inspect(&mut self, pid: Pid) {
        if !std::mem::replace(&mut self.has_uninspected, true) {
            self.waiting.push(Note::warning(format!(
                "advice that bypassed the library may be missing for process {pid}: asking the kernel \
                 would hold up one with over {} GiB in memory or {MAX_AREAS} mappings",
                MAX_RESIDENT_BYTES >> 30
            )));
        }
    }

    pub fn too_many_held_files(&mut self) {
        self.waiting.push(Note::warning(format!(
            "--reads follows {MAX_HELD_FILES} open files at once, so what is read of the others has no name"
        )));
    }

    pub fn take(&mut self) -> Vec<Note> {
        std::mem::take(&mut self.waiting)
    }
}

/// What no other recording has. The file needs no call that a seccomp filter could kill for.
fn identity(schedule: &Schedule) -> String {
    match std::fs::read_to_string("/proc/sys/kernel/random/uuid") {
        Ok(uuid) if !uuid.trim().is_empty() => uuid.trim().into(),
        _ => format!("{:x}-{:x}", schedule.began_unix(), schedule.began()),
    }
}

/// The command line as a shell would take it: the one given, or else the process's own.
pub(super) fn command(procfs: Procfs, pid: Pid, given: Option<&[Vec<u8>]>) -> Note {
    let value = match given {
        Some(arguments) => command_line(arguments.iter().map(Vec::as_slice)),
        None => {
            let line = procfs.read(pid, "cmdline").unwrap_or_default();
            command_line(line.strip_suffix(&[0]).unwrap_or(&line).split(|byte| *byte == 0))
        }
    };
    Note { key: NoteKey::Command, value }
}

pub(super) fn scope(scope: &Scope) -> Note {
    Note { key: NoteKey::Scope, value: command_line(scope.arguments().iter().map(Vec::as_slice)) }
}

/// The warning about labels that named no part of any mapping, if there are any.
pub(super) fn unmatched_labels(labels: &[Text]) -> Option<String> {
    const NAMED: usize = 10;
    let names: Vec<_> = labels
        .iter()
        .take(NAMED)
        .map(|label| format!("{:?}", String::from_utf8_lossy(label)))
        .collect();
    let more = if labels.len() > NAMED {
        format!(", and {} more", labels.len() - NAMED)
    } else {
        String::new()
    };
    (!labels.is_empty())
        .then(|| format!("labels that matched no mapping: {}{more}", names.join(", ")))
}

pub(super) fn refused_tags(count: u64) -> Option<Note> {
    let text = || format!("{count} tags were lost: a process can have {MAX_TAGS} at once");
    (count > 0).then(|| Note::warning(text()))
}

/// The last notes of a log. `is_exact` if it has every miss.
pub(super) fn closing(tree: &ProcessTree, is_exact: bool, reason: &str) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(status) = tree.wait_status() {
        notes.push(match status & 0x7f {
            0 => Note::new(NoteKey::Exit, status >> 8 & 0xff),
            signal => Note::new(NoteKey::Signal, signal),
        });
    }
    let alive: Vec<_> = tree.others_running().take(1000).map(|pid| pid.to_string()).collect();
    if !alive.is_empty() {
        notes.push(Note::new(NoteKey::Alive, alive.join(" ")));
    }
    notes.push(Note::new(NoteKey::Total, if is_exact { "exact" } else { "partial" }));
    notes.push(Note::new(NoteKey::End, reason));
    notes
}
