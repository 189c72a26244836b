//! Cutting a long log into files that are each a whole log, and whose counts each add up.
//!
//! A new file does not repeat earlier rows, so a small region that no longer changes has none in it.

use std::io;
use std::path::PathBuf;

use super::log_names::{archive, remove, rename, sibling};
use crate::log::file::LogFile;
use crate::sys::sandbox;
use crate::types::{CheckRow, Interval, Measure, Note, NoteKey};

/// How many intervals a full file may wait for one after which its counters and its misses agree.
const MAX_WAIT: u32 = 100;

/// When a log is rotated.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A file that has reached this size is closed with its next interval.
    pub bytes: u64,
    /// How many closed files are kept.
    pub keep: usize,
}

/// The three counts of misses that have to agree within a file.
#[derive(Clone, Copy, Default)]
struct FileSums {
    rows: u64,
    counter: u64,
    task: u64,
}

impl FileSums {
    fn plus(self, interval: &Interval) -> Self {
        Self {
            rows: self.rows + interval.misses(),
            counter: self.counter + interval.check.counter_misses.get().unwrap_or(0),
            task: self.task + interval.check.task_misses.get().unwrap_or(0),
        }
    }

    fn is_exact(self) -> bool {
        self.task == self.rows
    }
}

/// The file that follows a full one.
pub(super) struct NextFile {
    pub log: LogFile,
    /// Counts of the full file's last interval that belong in this one: the counters are read a
    /// moment after an interval's end.
    pub held_back: CheckRow,
}

impl NextFile {
    /// Takes back [`Rotation::end_file_if_full`], for an interval that could not be written.
    pub fn discard(self, interval: &mut Interval) {
        interval.notes.retain(|note| ![NoteKey::Total, NoteKey::End].contains(&note.key));
        remove(self.log.path());
    }
}

pub(super) struct Rotation {
    limits: Limits,
    /// The live file. It is absolute, since a recorder changes its folder.
    path: PathBuf,
    /// What each later file begins with.
    opening: Option<Vec<Note>>,
    /// The live file's place in this recording.
    part: u64,
    needs_opening: bool,
    /// How many intervals the live file has taken since it was full.
    waited: u32,
    written: FileSums,
}

impl Rotation {
    /// `None` for a log that has no plain name of its own, such as a pipe or `/dev/fd/3`.
    pub fn new(log: &LogFile, limits: Limits) -> Option<Self> {
        let path = log.absolute_path().to_path_buf();
        let is_possible =
            limits.bytes != u64::MAX && log.is_at(&path) && sandbox::survives_rotating();
        is_possible.then_some(Self {
            limits,
            path,
            opening: None,
            part: 1,
            needs_opening: false,
            waited: 0,
            written: FileSums::default(),
        })
    }

    /// Gives an interval the notes that its place in the live file calls for.
    pub fn add_notes(&mut self, interval: &mut Interval) {
        let opening = self.opening.get_or_insert_with(|| {
            interval.notes.iter().filter(|note| note.key.is_repeated()).cloned().collect()
        });
        if self.needs_opening {
            self.needs_opening = false;
            let part = Note::new(NoteKey::Part, self.part);
            interval.notes.splice(..0, opening.iter().cloned().chain([part]));
        }
        if self.part > 1
            && !self.written.plus(interval).is_exact()
            && let Some(total) = interval.notes.iter_mut().find(|note| note.key == NoteKey::Total)
        {
            total.value = "partial".into();
        }
    }

    /// Makes this interval the last of a file that is full, unless a later one may suit better.
    pub fn end_file_if_full(&mut self, log: &LogFile, interval: &mut Interval) -> Option<NextFile> {
        if log.length() < self.limits.bytes
            || interval.notes.iter().any(|note| note.key == NoteKey::End)
            || !log.is_at(&self.path)
        {
            return None;
        }
        // Only this interval's counts can be held back, so what is written must not be ahead already.
        let sums = self.written.plus(interval);
        let can_agree = interval.check.task_misses.get().is_some()
            && self.written.task <= sums.rows
            && self.written.counter <= sums.rows;
        if !can_agree && self.waited < MAX_WAIT {
            self.waited += 1;
            return None;
        }
        self.waited = 0;
        let log = match LogFile::create(&sibling(&self.path, "next")) {
            Ok(log) => log,
            Err(error) => {
                self.limits.bytes = self.limits.bytes.saturating_mul(2);
                let text = format!("the log could not be rotated, and grows on: {error}");
                interval.notes.push(Note::warning(text));
                return None;
            }
        };
        let CheckRow { counter_misses, task_misses, .. } = &mut interval.check;
        let held_back = CheckRow {
            counter_misses: take_up_to(counter_misses, sums.counter.saturating_sub(sums.rows)),
            task_misses: take_up_to(task_misses, sums.task.saturating_sub(sums.rows)),
            ..CheckRow::default()
        };
        let total = if self.written.plus(interval).is_exact() { "exact" } else { "partial" };
        interval.notes.push(Note::new(NoteKey::Total, total));
        interval.notes.push(Note::new(NoteKey::End, "rotated"));
        Some(NextFile { log, held_back })
    }

    pub fn count_written(&mut self, interval: &Interval) {
        self.written = self.written.plus(interval);
    }

    /// Gives the full file a number, and the next one its name. If that fails, the recording goes on
    /// in the next file under the name that it has.
    pub fn rename_files(&mut self, next: &mut LogFile) -> io::Result<()> {
        self.part += 1;
        self.needs_opening = true;
        self.written = FileSums::default();
        archive(&self.path, self.limits.keep)?;
        rename(next.path(), &self.path)?;
        next.moved_to(&self.path);
        Ok(())
    }
}

/// Takes at most `most` out of a count, and returns what it took.
fn take_up_to(cell: &mut Measure, most: u64) -> Measure {
    let Some(count) = cell.get() else { return None.into() };
    let taken = count.min(most);
    *cell = Some(count - taken).into();
    Some(taken).into()
}
