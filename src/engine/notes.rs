//! The notes that wait for the interval's end.

use nix::errno::Errno;

use crate::log::format::VERSION;
use crate::log::render::seconds;
use crate::observe::denial::Denial;
use crate::observe::perf::Perf;
use crate::sys::memory::page_size;
use crate::types::{Detail, Note, NoteKey, Pid, Text, Unseen, WarningCause};

/// How many files are named as lacking residency.
const MAX_UNSEEN: u32 = 20;

/// How many processes are named as out of perf's sight.
const MAX_ESCAPED: u32 = 20;

#[derive(Default)]
pub(crate) struct Notes {
    waiting: Vec<Note>,
    unseen: u32,
    escaped: u32,
}

impl Notes {
    /// Begins with the notes that describe the recording.
    pub fn opening(
        command: Note,
        step_millis: u64,
        perf: Option<&Perf>,
        misses_before: u64,
    ) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let mut waiting = vec![
            Note::new(NoteKey::Format, VERSION),
            Note::new(NoteKey::Version, env!("CARGO_PKG_VERSION")),
            command,
            Note::new(NoteKey::Interval, seconds(step_millis, step_millis)),
            Note::new(NoteKey::Host, host.trim_end()),
            Note::new(NoteKey::PageSize, page_size()),
            Note::new(
                NoteKey::Perf,
                perf.map_or("off", |perf| if perf.sees_kernel() { "all" } else { "user" }),
            ),
            Note::new(NoteKey::MissesBefore, misses_before),
        ];
        let detail = perf.map(|perf| perf.detail).unwrap_or_default();
        waiting.extend(detail.stalls.then(|| Note::new(NoteKey::Stalls, "on")));
        waiting.extend(detail.minor_faults.then(|| Note::new(NoteKey::Faults, "all")));
        Self { waiting, ..Self::default() }
    }

    pub fn waiting(&self) -> &[Note] {
        &self.waiting
    }

    pub fn add(&mut self, note: Note) {
        self.waiting.push(note);
    }

    pub fn unseen(&mut self, path: &[u8], why: Unseen) {
        self.unseen = self.unseen.saturating_add(1);
        let why = match why {
            Unseen::Withheld => {
                "the kernel shows it only to a user who owns the file or may write it, and only outside some sandboxes"
            }
            Unseen::NotOpened | Unseen::NotRegular => {
                "the recorder could not open it, as it was deleted, renamed or out of reach"
            }
        };
        if self.unseen <= MAX_UNSEEN {
            self.add(WarningCause::NoResidency.note());
            self.add(Note {
                key: NoteKey::Warning,
                value: [b"no residency for ", path, b": ", why.as_bytes()].concat(),
            });
        } else if self.unseen == MAX_UNSEEN + 1 {
            self.add(WarningCause::NoResidency.note());
            self.add(Note::warning("more files have no residency, and are not named"));
        }
    }

    pub fn escaped(&mut self, pid: Pid) {
        if self.escaped < MAX_ESCAPED {
            self.escaped += 1;
            self.add(Note::warning(format!(
                "process {pid} ran a setuid or unreadable program, which perf may not follow, so its misses are unplaced"
            )));
        }
    }

    pub fn take(&mut self) -> Vec<Note> {
        std::mem::take(&mut self.waiting)
    }
}

/// A command line as a shell would take it.
pub(crate) fn command<'a>(arguments: impl Iterator<Item = &'a [u8]>) -> Note {
    Note { key: NoteKey::Command, value: crate::log::shell::command_line(arguments) }
}

/// The warning about labels that named no part of any mapping, if there are any.
pub(crate) fn unmatched_labels(labels: &[Text]) -> Option<String> {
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

pub(crate) fn explain_denial(error: Errno) -> String {
    let Denial { cause, .. } = Denial::of(error);
    format!(
        "{cause}, so totals are exact but misses per file are estimated; \
         `faultmap doctor` prints the fix"
    )
}

/// Names what was asked for and cannot be recorded. `got` is `None` without perf.
pub(crate) fn explain_missing(wanted: Detail, got: Option<Detail>) -> Option<String> {
    let why = if got.is_some() {
        "this user's memory for perf is spent (raise `ulimit -l`)"
    } else {
        "there is no perf"
    };
    let parts = |detail: Detail| {
        [
            ("stalls", detail.stalls),
            ("minor faults", detail.minor_faults),
            ("faults in the trace", detail.thread_names),
            ("stacks", detail.stacks),
        ]
    };
    let missing = parts(wanted)
        .into_iter()
        .zip(parts(got.unwrap_or_default()))
        .filter(|(wanted, got)| wanted.1 && !got.1);
    let names: Vec<_> = missing.map(|((name, _), _)| name).collect();
    (!names.is_empty()).then(|| format!("no {} are recorded, since {why}", names.join(" or ")))
}
