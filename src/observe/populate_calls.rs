//! The misses inside `MADV_POPULATE_READ` and its kin, which only a thread's own accounting shows.
//!
//! A call can last for many intervals. Its thread is read at the end of each, so that its misses are
//! not taken for unplaced ones meanwhile.

use rustc_hash::FxHashMap;

use super::procfs::Procfs;
use crate::types::{Event, EventKind, Nanos, Pid, PopulateCall};

/// The program can write any record, and each open call costs a reading of `/proc`.
const MAX_OPEN: usize = 1024;

/// By process and thread: when each call began, and the thread's misses that have been passed on.
#[derive(Default)]
pub(crate) struct PopulateCalls(FxHashMap<(Pid, Pid), (Nanos, PopulateCall)>);

impl PopulateCalls {
    /// Takes all events in time order, and leaves each call's end with the misses that are new.
    pub fn pair(&mut self, Event { time, pid, kind }: &mut Event) {
        match kind {
            EventKind::Populating(call) if self.0.len() < MAX_OPEN => {
                self.0.insert((*pid, call.tid), (*time, (**call).clone()));
            }
            EventKind::Populated(call) => {
                let open = self.0.remove(&(*pid, call.tid));
                call.misses = open.map_or(0, |(_, open)| call.misses.saturating_sub(open.misses));
            }
            // Its end may be among those lost.
            EventKind::RecordsLost { .. } => self.0.clear(),
            EventKind::Execed => self.0.retain(|(owner, _), _| owner != pid),
            EventKind::ThreadEnded { tid, .. } => drop(self.0.remove(&(*pid, *tid))),
            _ => {}
        }
    }

    /// An event at `time` for each call that has missed since it was last read, and had begun by then.
    pub fn read(&mut self, procfs: Procfs, time: Nanos) -> Vec<Event> {
        let mut events = Vec::new();
        for (&(pid, tid), (began, call)) in &mut self.0 {
            let folder = procfs.thread_folder(pid, tid).filter(|_| *began <= time);
            let now = folder.map_or(0, |folder| procfs.thread_misses(pid, folder));
            if let misses @ 1.. = now.saturating_sub(call.misses) {
                call.misses = now;
                let kind = EventKind::Populated(PopulateCall { misses, ..call.clone() }.into());
                events.push(Event { time, pid, kind });
            }
        }
        events
    }
}
