//! Cutting a long log into files that are each a whole log, and whose counts each add up.
//!
//! A new file does not repeat earlier rows, so a small region that no longer changes has none in it.

use std::io;
use std::path::PathBuf;

use super::log_names::{archive, remove, rename};
use super::part_notes::FileSums;
use crate::log::file::LogFile;
use crate::log::home::sibling;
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
    /// How many intervals the live file has taken since it was full.
    waited: u32,
}

impl Rotation {
    /// `None` for a log that has no plain name of its own, such as a pipe or `/dev/fd/3`.
    pub fn new(log: &LogFile, limits: Limits) -> Option<Self> {
        let path = log.absolute_path().to_path_buf();
        let is_possible =
            limits.bytes != u64::MAX && log.is_at(&path) && sandbox::survives_rotating();
        is_possible.then_some(Self { limits, path, waited: 0 })
    }

    /// Takes note that the log goes on in this file, since the one before was taken away.
    pub fn follow(&mut self, log: &LogFile) {
        self.path = log.absolute_path().into();
    }

    /// Makes this interval the last of a file that is full, unless a later one may suit better.
    pub fn end_file_if_full(
        &mut self,
        log: &LogFile,
        written: FileSums,
        interval: &mut Interval,
    ) -> Option<NextFile> {
        if log.length() < self.limits.bytes
            || interval.notes.iter().any(|note| note.key == NoteKey::End)
            || !log.is_at(&self.path)
        {
            return None;
        }
        // Only this interval's counts can be held back, so what is written must not be ahead already.
        let sums = written.plus(interval);
        let can_agree = interval.check.task_misses.get().is_some()
            && written.task <= sums.rows
            && written.counter <= sums.rows;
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
        interval.notes.extend(written.plus(interval).closing_notes());
        Some(NextFile { log, held_back })
    }

    /// Gives the full file a number, and the next one its name. If that fails, the recording goes on
    /// in the next file under the name that it has.
    pub fn rename_files(&self, next: &mut LogFile) -> io::Result<()> {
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
