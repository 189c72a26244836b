//! Pairs each fault with its stack, which comes in a record of its own, before or after it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::stacks::UnwoundStack;
use crate::types::{MILLISECOND, Nanos, PageFault, Pid, StackCopy, TraceEvent, TraceEventKind};

/// The kernel writes a fault and its stack in one go, so they are never further apart than this.
const PAIR_TIME: Nanos = 50 * MILLISECOND;
const PAIR_ITEMS: usize = 512;

/// Stacks whose fault was lost would add up.
const MAX_EARLY: usize = 4096;

/// Holds the latest items back, in order, until their stacks can no longer come.
#[derive(Default)]
pub(super) struct Pairing {
    held: VecDeque<(TraceEvent, Option<UnwoundStack>)>,
    /// Each thread's stack that came before its fault.
    early: FxHashMap<Pid, (Nanos, StackCopy, UnwoundStack)>,
}

fn belong_together((time, fault): (Nanos, &PageFault), (other, copy): (Nanos, &StackCopy)) -> bool {
    (fault.tid, fault.address) == (copy.tid, copy.address)
        && (fault.is_in_kernel || fault.ip == copy.ip)
        && time.abs_diff(other) <= PAIR_TIME
}

impl Pairing {
    pub fn add(&mut self, traced: TraceEvent) {
        let calls = match &traced.kind {
            TraceEventKind::Fault { fault, .. } => self
                .early
                .remove(&fault.tid)
                .filter(|(time, copy, _)| belong_together((traced.time, fault), (*time, copy)))
                .map(|(.., calls)| calls),
            _ => None,
        };
        self.held.push_back((traced, calls));
    }

    pub fn add_stack(&mut self, time: Nanos, copy: StackCopy, calls: UnwoundStack) {
        let latest = self.held.iter_mut().rev().find_map(|(traced, calls)| match &traced.kind {
            TraceEventKind::Fault { fault, .. } if fault.tid == copy.tid => {
                Some((belong_together((traced.time, fault), (time, &copy)), calls))
            }
            _ => None,
        });
        if let Some((true, slot @ None)) = latest {
            *slot = Some(calls);
            return;
        }
        if self.early.len() >= MAX_EARLY {
            self.early.clear();
        }
        self.early.insert(copy.tid, (time, copy, calls));
    }

    /// The oldest item, if it need wait no longer once everything up to `now` has been added.
    pub fn release(&mut self, now: Nanos) -> Option<(TraceEvent, Option<UnwoundStack>)> {
        let (oldest, calls) = self.held.front()?;
        let is_due = calls.is_some()
            || self.held.len() > PAIR_ITEMS
            || now.saturating_sub(oldest.time) > PAIR_TIME;
        is_due.then(|| self.held.pop_front()).flatten()
    }
}
