//! The totals and notes that could not be written, until a later interval takes them along.

use crate::types::{CheckRow, Interval, Note, NoteKey, Pressure};

#[derive(Default)]
pub(super) struct Unwritten(Option<(CheckRow, Pressure, Vec<Note>)>);

impl Unwritten {
    /// All of the interval's misses become unplaced ones.
    pub fn of(dropped: Interval) -> Self {
        let check = CheckRow { misses: dropped.misses(), ..dropped.check };
        Self(Some((check, dropped.pressure, dropped.notes)))
    }

    pub fn counts(check: CheckRow) -> Self {
        Self(Some((check, Pressure::default(), Vec::new())))
    }

    /// Comes before each interval is written or dropped, so that a run of dropped ones adds up.
    pub fn move_into(&mut self, interval: &mut Interval) {
        let Some((earlier, pressure, notes)) = self.0.take() else { return };
        let check = &mut interval.check;
        check.misses += earlier.misses;
        check.counter_misses = check.counter_misses.plus(earlier.counter_misses);
        check.task_misses = check.task_misses.plus(earlier.task_misses);
        check.kernel_misses = check.kernel_misses.plus(earlier.kernel_misses);
        check.read_bytes = check.read_bytes.plus(earlier.read_bytes);
        check.lost += earlier.lost;
        interval.pressure.add_earlier(pressure);
        interval.notes.splice(..0, notes.into_iter().filter(|note| note.key != NoteKey::Gap));
    }
}
