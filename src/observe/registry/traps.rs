//! The traps of this process. A handler may take no lock, so each recorder reads their journals itself.

use std::ops::Range;
use std::sync::Arc;

use super::{CAPACITY, RecorderQueue, registry};
use crate::observe::maps;
use crate::observe::procfs::Procfs;
use crate::observe::registry::journal::Journal;
use crate::sys::clock;
use crate::types::{Error, failed_to};
use crate::types::{EventKind, Nanos, ScanReason, TouchScan};

/// A trap, and how much of it one recorder has been told.
#[derive(Clone)]
pub(super) struct TrapProgress {
    journal: Arc<Journal>,
    /// Pages that cannot fault.
    unseen: Arc<[Range<u64>]>,
    since: Nanos,
    sent: usize,
}

impl TrapProgress {
    fn event(&self, reason: ScanReason, doubtful: &[Range<u64>]) -> EventKind {
        let scan = TouchScan::new(self.journal.addresses.clone(), reason);
        EventKind::Touched(TouchScan { doubtful: doubtful.into(), ..scan }.into())
    }

    /// Returns false once the handler has failed. Any page may be touched from then on.
    fn pass_on(&mut self, events: &mut Vec<(Nanos, EventKind)>) -> bool {
        let failure = self.journal.failure.get();
        let entries = self.journal.after(self.sent);
        self.sent += entries.len();
        events.extend(entries.map(|entry| {
            let mut scan = TouchScan::new(entry.page.clone(), ScanReason::Other);
            scan.touched.push(entry.page);
            (entry.time.max(self.since), EventKind::Touched(scan.into()))
        }));
        let all = std::slice::from_ref(&self.journal.addresses);
        let end = |time: Nanos| (time.max(self.since), self.event(ScanReason::Disarmed, all));
        events.extend(failure.map(|(time, _)| end(*time)));
        failure.is_none()
    }
}

impl RecorderQueue {
    /// The recorder gets the entries from `trap.sent` on.
    fn follow(&mut self, trap: TrapProgress) {
        self.events.push((trap.since, trap.event(ScanReason::Armed, &trap.unseen)));
        self.traps.push(trap);
    }

    /// For a new recorder, which does not count the touches from before its start.
    pub(super) fn follow_from_now(&mut self, traps: &[TrapProgress]) {
        for trap in traps {
            self.follow(TrapProgress { sent: trap.journal.count(), ..trap.clone() });
        }
    }

    pub(super) fn read_traps(&mut self) {
        self.traps.retain_mut(|trap| trap.pass_on(&mut self.events));
    }
}

/// Keeps a trap known to this process's recorders.
pub(crate) struct Announcement(Arc<Journal>);

impl Announcement {
    pub fn new(journal: Arc<Journal>, unseen: Arc<[Range<u64>]>) -> Result<Self, Error> {
        // Without perf, nothing else tells a recorder of the mapping before its first touch.
        let scan = maps::scan(
            Procfs::new().map_err(failed_to("read /proc, which has to be mounted"))?,
            std::process::id(),
        );
        let scan = Box::new(scan.map_err(failed_to("read /proc"))?);
        let trap = TrapProgress { journal: journal.clone(), unseen, since: 0, sent: 0 };
        let mut registry = registry();
        for queue in &mut registry.queues {
            if queue.events.len() < CAPACITY {
                queue.post(EventKind::Scanned(scan.clone()));
                queue.follow(TrapProgress { since: clock::now(), ..trap.clone() });
                // A scan is large, so few should wait.
                let _ = queue.wake.try_send(());
            } else {
                queue.dropped += 1;
            }
        }
        registry.traps.push(trap);
        Ok(Self(journal))
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let is_ours = |trap: &TrapProgress| Arc::ptr_eq(&trap.journal, &self.0);
        let mut registry = registry();
        registry.traps.retain(|trap| !is_ours(trap));
        for queue in &mut registry.queues {
            if let Some(index) = queue.traps.iter().position(is_ours) {
                let mut trap = queue.traps.swap_remove(index);
                if trap.pass_on(&mut queue.events) {
                    queue.post(trap.event(ScanReason::Disarmed, &[]));
                }
            }
        }
    }
}
