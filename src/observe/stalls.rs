//! Pairing each fault's entry with its completion, which gives the time that it took.

use rustc_hash::FxHashMap;

use crate::types::{Event, EventKind, Nanos, Pid};

struct OpenFault {
    pid: Pid,
    time: Nanos,
    address: u64,
    has_slept: bool,
}

#[derive(Default)]
pub(crate) struct FaultTimer {
    /// The fault that each thread is in.
    open: FxHashMap<Pid, OpenFault>,
    /// The address of each thread's latest fault, if that slept.
    slept_at: FxHashMap<Pid, u64>,
}

impl FaultTimer {
    /// Takes all events in time order, and fills in each fault's time. Returns false for an event
    /// that is of no further use.
    pub fn pair(&mut self, Event { time, pid, kind }: &mut Event) -> bool {
        match kind {
            // A signal can send a thread that has waited back to the instruction, to fault again.
            EventKind::Entered { tid, address }
                if self
                    .open
                    .get(tid)
                    .is_some_and(|old| old.has_slept && old.address == *address) => {}
            EventKind::Entered { tid, address } => {
                self.slept_at.remove(tid);
                self.open.insert(
                    *tid,
                    OpenFault { pid: *pid, time: *time, address: *address, has_slept: false },
                );
            }
            EventKind::Slept(tid) => {
                if let Some(entry) = self.open.get_mut(tid) {
                    entry.has_slept = true;
                    self.slept_at.insert(*tid, entry.address);
                }
            }
            EventKind::Unpaired => self.open.clear(),
            EventKind::Fault(fault) => {
                if let Some(entry) =
                    self.open.remove(&fault.tid).filter(|entry| entry.address == fault.address)
                {
                    (fault.took, fault.has_slept) =
                        (time.saturating_sub(entry.time).into(), entry.has_slept);
                }
                return true;
            }
            // A fault that ended in `SIGSEGV` has no completion, and its handler's time is no stall.
            EventKind::Area(area) if area.backing != crate::types::Backing::Stack => {
                self.open.retain(|_, entry| {
                    entry.pid != *pid || !area.addresses.contains(&entry.address)
                });
                return true;
            }
            EventKind::Stack(stack) if stack.is_for_stall => {
                return self.slept_at.get(&stack.tid) == Some(&stack.address);
            }
            EventKind::ThreadEnded { tid, .. } => {
                self.slept_at.remove(tid);
                self.open.remove(tid);
                return true;
            }
            _ => return true,
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Backing, Mapping, PageFault};

    fn stall_after(before: Vec<EventKind>) -> Option<Nanos> {
        let minor = EventKind::Fault(PageFault {
            address: 8,
            tid: 1,
            is_minor: true,
            ..PageFault::default()
        });
        let mut timer = FaultTimer::default();
        let mut events: Vec<_> = (0..)
            .zip(before.into_iter().chain([minor]))
            .map(|(time, kind)| Event { time, pid: 1, kind })
            .collect();
        events.retain_mut(|event| timer.pair(event));
        let Some(EventKind::Fault(fault)) = events.pop().map(|event| event.kind) else {
            panic!("the fault was dropped")
        };
        fault.stall()
    }

    #[test]
    fn a_minor_fault_is_a_stall_only_if_its_own_thread_slept_in_it() {
        let entered = |address| EventKind::Entered { tid: 1, address };
        let area =
            Mapping { addresses: 0..4096, offset: 0, protection: 1, backing: Backing::Anonymous };
        assert_eq!(stall_after(vec![entered(8), EventKind::Slept(1)]), Some(2));
        assert_eq!(stall_after(vec![entered(8), EventKind::Slept(1), entered(8)]), Some(3));
        assert_eq!(stall_after(vec![entered(8), EventKind::Slept(2)]), None);
        assert_eq!(stall_after(vec![entered(0), EventKind::Slept(1), entered(8)]), None);
        assert_eq!(stall_after(vec![entered(8), EventKind::Slept(1), EventKind::Unpaired]), None);
        assert_eq!(
            stall_after(vec![
                entered(8),
                EventKind::Slept(1),
                EventKind::Area(area.into()),
                entered(8)
            ]),
            None
        );
    }
}
