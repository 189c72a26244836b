//! What makes each file of a recording a whole log: its opening notes, its number and its own total.

use crate::types::{Interval, Note, NoteKey};

/// The three counts of misses that have to agree within a file.
#[derive(Clone, Copy, Default)]
pub(super) struct FileSums {
    pub rows: u64,
    pub counter: u64,
    pub task: u64,
    /// So there is no task accounting, and perf's counter has the say.
    is_scoped: bool,
    /// A cgroup's counter counts samples, so it lacks the lost ones too.
    has_lost_records: bool,
}

impl FileSums {
    pub fn plus(self, interval: &Interval) -> Self {
        Self {
            rows: self.rows + interval.misses(),
            counter: self.counter + interval.check.counter_misses.get().unwrap_or(0),
            task: self.task + interval.check.task_misses.get().unwrap_or(0),
            is_scoped: interval.detail.is_scoped,
            has_lost_records: self.has_lost_records || interval.check.lost > 0,
        }
    }

    fn is_exact(self) -> bool {
        match self.is_scoped {
            true => self.rows == self.counter && !self.has_lost_records,
            false => self.rows == self.task,
        }
    }

    /// The last notes of a file that has these sums, and that another follows.
    pub fn closing_notes(self) -> [Note; 2] {
        let total = if self.is_exact() { "exact" } else { "partial" };
        [Note::new(NoteKey::Total, total), Note::new(NoteKey::End, "rotated")]
    }
}

#[derive(Default)]
pub(super) struct PartNotes {
    /// What each later file begins with.
    opening: Option<Vec<Note>>,
    /// The latest curve, for a file that ends before the next is due.
    curve_before: Vec<Note>,
    /// How many files came before the live one.
    earlier: u64,
    needs_opening: bool,
    /// `None` until the live file has an interval.
    written: Option<FileSums>,
}

impl PartNotes {
    /// Gives an interval the notes that its place in the live file calls for.
    pub fn add_to(&mut self, interval: &mut Interval) {
        let opening = self.opening.get_or_insert_with(|| {
            interval.notes.iter().filter(|note| note.key.is_repeated()).cloned().collect()
        });
        if std::mem::take(&mut self.needs_opening) {
            let part = Note::new(NoteKey::Part, self.earlier + 1);
            let curve = self.curve_before.iter().cloned();
            interval.notes.splice(..0, opening.iter().cloned().chain([part]).chain(curve));
        }
        if self.earlier > 0
            && !self.written().plus(interval).is_exact()
            && let Some(total) = interval.notes.iter_mut().find(|note| note.key == NoteKey::Total)
        {
            total.value = "partial".into();
        }
    }

    pub fn written(&self) -> FileSums {
        self.written.unwrap_or_default()
    }

    pub fn count_written(&mut self, interval: &Interval) {
        self.written = Some(self.written().plus(interval));
        let curve = interval.notes.iter().filter(|note| note.key == NoteKey::Curve);
        let curve =
            Vec::from_iter(curve.map(|note| Note { key: NoteKey::CurveBefore, ..note.clone() }));
        if !curve.is_empty() {
            self.curve_before = curve;
        }
    }

    /// Returns the sums of the file that is left. One without an interval was no part: its opening
    /// notes are still to come.
    pub fn begin_file(&mut self) -> Option<FileSums> {
        let written = self.written.take()?;
        self.earlier += 1;
        self.needs_opening = true;
        Some(written)
    }
}
