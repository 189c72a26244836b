//! The thread that unwinds copies of stacks, and the pairing of its answers with their faults.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use rustc_hash::FxHashMap;

use crate::observe::procfs::Procfs;
use crate::types::{
    Code, MILLISECOND, Nanos, PageFault, Pid, StackCopy, TraceEvent, TraceEventKind,
};

/// What may wait for the unwinder, and what each copy counts for beside its bytes.
const MAX_QUEUED_BYTES: usize = 32 << 20;
const COPY_WEIGHT: usize = 256;

/// How many answers may wait for the writer.
const MAX_ANSWERS: usize = 1024;

/// The kernel writes a fault and its stack in one go, so they are never further apart than this.
const PAIR_TIME: Nanos = 50 * MILLISECOND;
const PAIR_ITEMS: usize = 512;

/// Stacks whose fault was lost would add up.
const MAX_EARLY: usize = 4096;

/// An unwound stack: the instruction, and then return addresses.
pub(super) struct Calls {
    pub addresses: Vec<u64>,
    pub is_cut_short: bool,
}

/// The engine's end of the unwinder.
pub(super) struct Questions {
    copies: Sender<(Pid, Code, StackCopy)>,
    /// Relaxed: it is only a measure of the queue.
    queued_bytes: Arc<AtomicUsize>,
    pub tid: Pid,
}

/// The writer's end. There is one answer to each question, in their order.
pub(super) struct Answers {
    calls: Receiver<Calls>,
    /// How many were given up on, and are still to come.
    overdue: usize,
}

pub(super) fn start(procfs: Procfs) -> io::Result<(Questions, Answers)> {
    let (copies, inbox) = crossbeam_channel::unbounded::<(Pid, Code, StackCopy)>();
    let (answer, calls) = crossbeam_channel::bounded(MAX_ANSWERS);
    let queued_bytes = Arc::new(AtomicUsize::new(0));
    let queued = queued_bytes.clone();
    let tid = crate::sys::thread::spawn("faultmap-unwind", move || {
        let mut unwind = unwinder(procfs);
        for (pid, code, copy) in inbox {
            queued.fetch_sub(copy.bytes.len() + COPY_WEIGHT, Relaxed);
            if answer.send(unwind(pid, &code, &copy)).is_err() {
                break;
            }
        }
    })?;
    Ok((Questions { copies, queued_bytes, tid }, Answers { calls, overdue: 0 }))
}

#[cfg(feature = "stacks")]
fn unwinder(procfs: Procfs) -> impl FnMut(Pid, &Code, &StackCopy) -> Calls {
    let mut unwinder = super::unwind::Unwinder::new(procfs);
    move |pid, code, copy| unwinder.unwind(pid, code, copy)
}

/// Without the feature, settings that ask for stacks are refused before this is reached.
#[cfg(not(feature = "stacks"))]
fn unwinder(_: Procfs) -> impl FnMut(Pid, &Code, &StackCopy) -> Calls {
    |_, _, copy| Calls { addresses: vec![copy.ip], is_cut_short: true }
}

impl Questions {
    /// Takes the bytes out of `copy`, or returns false if the unwinder is too far behind.
    pub fn ask(&self, pid: Pid, code: &Code, copy: &mut StackCopy) -> bool {
        if self.queued_bytes.load(Relaxed) > MAX_QUEUED_BYTES {
            return false;
        }
        let bytes = std::mem::take(&mut copy.bytes);
        self.queued_bytes.fetch_add(bytes.len() + COPY_WEIGHT, Relaxed);
        self.copies.send((pid, code.clone(), StackCopy { bytes, ..*copy })).is_ok()
    }
}

impl Answers {
    /// The answer to the next question, if it comes while `can_wait` holds.
    pub fn next(&mut self, mut can_wait: impl FnMut() -> bool) -> Option<Calls> {
        loop {
            let answer = match self.calls.try_recv() {
                Ok(calls) => Ok(calls),
                Err(_) if can_wait() => self.calls.recv_timeout(Duration::from_millis(5)),
                Err(_) => break,
            };
            match answer {
                Ok(calls) if self.overdue == 0 => return Some(calls),
                Ok(_) => self.overdue -= 1,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.overdue += 1;
        None
    }
}

/// Holds the latest items back, in order, until their stacks can no longer come.
#[derive(Default)]
pub(super) struct Pairing {
    held: VecDeque<(TraceEvent, Option<Calls>)>,
    /// Each thread's stack that came before its fault.
    early: FxHashMap<Pid, (Nanos, StackCopy, Calls)>,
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

    pub fn add_stack(&mut self, time: Nanos, copy: StackCopy, calls: Calls) {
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
    pub fn release(&mut self, now: Nanos) -> Option<(TraceEvent, Option<Calls>)> {
        let (oldest, calls) = self.held.front()?;
        let is_due = calls.is_some()
            || self.held.len() > PAIR_ITEMS
            || now.saturating_sub(oldest.time) > PAIR_TIME;
        is_due.then(|| self.held.pop_front()).flatten()
    }
}
