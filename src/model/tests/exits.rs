//! When the totals that a process reports at its exit count as its last.

use crate::model::Tasks;
use crate::types::{Event, EventKind, ExitReport, TaskReading};

/// Whether the totals are whole after an orphan has reported those of one thread.
fn is_complete_after(between: Option<EventKind>) -> bool {
    let totals = Some(TaskReading { misses: 7, is_final: true, ..TaskReading::default() });
    let report = ExitReport { exit_code: Some(0), totals, is_of_one_thread: true };
    let birth = [EventKind::Forked { parent: 0 }].into_iter();
    let kinds = birth.chain(between).chain([EventKind::Exiting(report.into())]);
    let mut tasks = Tasks::default();
    for (time, kind) in (1..).zip(kinds) {
        tasks.observe(&Event { time, pid: 9, kind });
    }
    tasks.remove(9);
    assert_eq!(tasks.totals().0, 7);
    tasks.is_complete()
}

#[test]
fn one_threads_totals_are_the_last_only_if_there_can_have_been_no_other() {
    assert!(is_complete_after(None));
    assert!(!is_complete_after(Some(EventKind::ThreadStarted(10))));
    assert!(!is_complete_after(Some(EventKind::RecordsLost { until: 2 })));
}
