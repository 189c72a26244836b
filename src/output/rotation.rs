//! Cutting a long log into files that are each a whole log, and keeping only the latest.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use nix::unistd::{UnlinkatFlags, unlinkat};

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

pub(crate) struct Rotation {
    limits: Limits,
    /// The live file. It is absolute, since a recorder changes its folder.
    path: PathBuf,
    /// What each later file begins with.
    opening: Option<Vec<Note>>,
    /// The live file's place in this recording, and whether it has any interval yet.
    part: u64,
    is_fresh: bool,
    waited: u32,
    /// The live file's sums.
    misses: u64,
    counter_misses: u64,
    task_misses: u64,
}

impl Rotation {
    /// `None` for a log that has no plain name of its own, such as a pipe or `/dev/fd/3`.
    pub fn new(log: &LogFile, limits: Limits) -> Option<Self> {
        let path = std::path::absolute(log.path()).ok()?;
        let is_possible =
            limits.bytes != u64::MAX && log.is_at(&path) && sandbox::survives_rotating();
        is_possible.then_some(Self {
            limits,
            path,
            opening: None,
            part: 1,
            is_fresh: false,
            waited: 0,
            misses: 0,
            counter_misses: 0,
            task_misses: 0,
        })
    }

    /// Gives an interval the notes that its place in the live file calls for.
    pub fn prepare(&mut self, interval: &mut Interval) {
        let is_lasting = |note: &&Note| note.key.is_repeated();
        let opening = self
            .opening
            .get_or_insert_with(|| interval.notes.iter().filter(is_lasting).cloned().collect());
        if std::mem::take(&mut self.is_fresh) {
            interval
                .notes
                .splice(..0, opening.iter().cloned().chain([Note::new(NoteKey::Part, self.part)]));
        }
        let is_balanced = self.excess(interval).1 == 0;
        for note in interval
            .notes
            .iter_mut()
            .filter(|note| note.key == NoteKey::Total && self.part > 1 && !is_balanced)
        {
            note.value = "partial".into();
        }
    }

    /// By how much perf's counter and task accounting would be ahead of the live file's misses.
    fn excess(&self, interval: &Interval) -> (i64, i64) {
        let ahead = |sum: u64, cell: Measure| {
            (sum + cell.get().unwrap_or(0)) as i64 - (self.misses + interval.misses()) as i64
        };
        (
            ahead(self.counter_misses, interval.check.counter_misses),
            ahead(self.task_misses, interval.check.task_misses),
        )
    }

    /// If the file is full, makes this interval its last. Returns the next
    /// file, and the counts that belong there: the counters are read a moment after an interval's end.
    pub fn close(&mut self, log: &LogFile, interval: &mut Interval) -> Option<(LogFile, CheckRow)> {
        if log.length() < self.limits.bytes
            || interval.notes.iter().any(|note| note.key == NoteKey::End)
            || !log.is_at(&self.path)
        {
            return None;
        }
        let (counter, task) = self.excess(interval);
        let covers = |cell: Measure, excess: i64| cell.get().unwrap_or(0) as i64 >= excess;
        let CheckRow { counter_misses, task_misses, .. } = interval.check;
        if self.waited < MAX_WAIT
            && !(task_misses.get().is_some()
                && covers(task_misses, task)
                && covers(counter_misses, counter))
        {
            self.waited += 1;
            return None;
        }
        self.waited = 0;
        let next = LogFile::create(&self.sibling("next"))
            .inspect_err(|error| self.give_up(error, interval))
            .ok()?;
        let hold_back = |cell: &mut Measure, excess: i64| {
            let held = cell.get().map(|count| count.min(excess.max(0) as u64));
            *cell = cell.get().zip(held).map(|(count, held)| count - held).into();
            Measure::from(held)
        };
        let counter_misses = hold_back(&mut interval.check.counter_misses, counter);
        let task_misses = hold_back(&mut interval.check.task_misses, task);
        let total = if self.excess(interval).1 == 0 { "exact" } else { "partial" };
        interval
            .notes
            .extend([Note::new(NoteKey::Total, total), Note::new(NoteKey::End, "rotated")]);
        Some((next, CheckRow { counter_misses, task_misses, ..CheckRow::default() }))
    }

    fn give_up(&mut self, error: &io::Error, interval: &mut Interval) {
        self.limits.bytes = self.limits.bytes.saturating_mul(2);
        interval
            .notes
            .push(Note::warning(format!("the log could not be rotated, and grows on: {error}")));
    }

    pub fn written(&mut self, interval: &Interval) {
        self.misses += interval.misses();
        self.counter_misses += interval.check.counter_misses.get().unwrap_or(0);
        self.task_misses += interval.check.task_misses.get().unwrap_or(0);
    }

    /// Gives the closed file a number, and the next one its name. If that fails, the recording goes on
    /// in the next file under the name that it has.
    pub fn turn(&mut self, next: &mut LogFile) -> io::Result<()> {
        (self.part, self.is_fresh) = (self.part + 1, true);
        (self.misses, self.counter_misses, self.task_misses) = (0, 0, 0);
        archive(&self.path, self.limits.keep)?;
        rename(next.path(), &self.path)?;
        next.moved_to(&self.path);
        Ok(())
    }

    /// Takes back [`Self::close`], for an interval that could not be written.
    pub fn abandon(next: LogFile, interval: &mut Interval) {
        interval.notes.retain(|note| ![NoteKey::Total, NoteKey::End].contains(&note.key));
        let _ = unlinkat(AT_FDCWD, next.path(), UnlinkatFlags::NoRemoveDir);
    }

    fn sibling(&self, word: &str) -> PathBuf {
        sibling(&self.path, word)
    }
}

/// `misses.csv` and `part000001` give `misses.part000001.csv`.
fn sibling(path: &Path, word: &str) -> PathBuf {
    let parts = [path.file_stem(), Some(OsStr::new(word)), path.extension()];
    path.with_file_name(parts.into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(".")))
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    match renameat2(AT_FDCWD, from, AT_FDCWD, to, RenameFlags::RENAME_NOREPLACE) {
        // NFS lacks the flag.
        Err(nix::Error::EINVAL) if to.symlink_metadata().is_err() => {
            renameat2(AT_FDCWD, from, AT_FDCWD, to, RenameFlags::empty())
        }
        result => result,
    }
    .map_err(Into::into)
}

/// Gives a closed log the next number, and deletes the oldest numbered logs beyond `keep`.
pub(crate) fn archive(path: &Path, keep: usize) -> io::Result<()> {
    let numbered = |number: u64| sibling(path, &format!("part{number:06}"));
    let prefix = OsString::from_iter([path.file_stem().unwrap_or_default(), OsStr::new(".part")]);
    let number_of = |entry: std::fs::DirEntry| {
        let name = entry.file_name();
        let digits =
            name.as_bytes().strip_prefix(prefix.as_bytes())?.split(|byte| *byte == b'.').next()?;
        str::from_utf8(digits)
            .ok()?
            .parse::<u32>()
            .ok()
            .map(u64::from)
            .filter(|number| numbered(*number) == entry.path())
    };
    let mut numbers: Vec<u64> =
        path.parent().unwrap_or(path).read_dir()?.flatten().filter_map(number_of).collect();
    numbers.sort_unstable();
    numbers.push(numbers.last().map_or(1, |last| last + 1));
    rename(path, &numbered(numbers[numbers.len() - 1]))?;
    let logs = numbers.into_iter().rev().map(numbered).filter(|path| LogFile::is_closed_log(path));
    logs.skip(keep).for_each(|path| _ = unlinkat(AT_FDCWD, &path, UnlinkatFlags::NoRemoveDir));
    Ok(())
}
