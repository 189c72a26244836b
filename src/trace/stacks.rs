//! The thread that unwinds copies of stacks.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::observe::procfs::Procfs;
use crate::types::{Code, Pid, StackCopy};

/// What may wait for the unwinder, and what each copy counts for beside its bytes.
const MAX_QUEUED_BYTES: usize = 32 << 20;
const COPY_WEIGHT: usize = 256;

/// How many unwound stacks may wait for the writer.
const MAX_RESULTS: usize = 1024;

/// An unwound stack: the instruction, and then return addresses.
pub(super) struct UnwoundStack {
    pub addresses: Vec<u64>,
    pub is_cut_short: bool,
}

/// The engine's end of the unwinder.
pub(super) struct UnwindQueue {
    copies: Sender<(Pid, Code, StackCopy)>,
    /// Relaxed: it is only a measure of the queue.
    queued_bytes: Arc<AtomicUsize>,
    pub tid: Pid,
}

/// The writer's end. There is one result for each copy, in their order.
pub(super) struct UnwindResults {
    calls: Receiver<UnwoundStack>,
    /// How many were given up on, and are still to come.
    overdue: usize,
}

pub(super) fn start(procfs: Procfs) -> io::Result<(UnwindQueue, UnwindResults)> {
    let (copies, inbox) = crossbeam_channel::unbounded::<(Pid, Code, StackCopy)>();
    let (results, calls) = crossbeam_channel::bounded(MAX_RESULTS);
    let queued_bytes = Arc::new(AtomicUsize::new(0));
    let queued = queued_bytes.clone();
    let tid = crate::sys::thread::spawn("faultmap-unwind", move || {
        let mut unwind = unwinder(procfs);
        for (pid, code, copy) in inbox {
            queued.fetch_sub(copy.bytes.len() + COPY_WEIGHT, Relaxed);
            if results.send(unwind(pid, &code, &copy)).is_err() {
                break;
            }
        }
    })?;
    Ok((UnwindQueue { copies, queued_bytes, tid }, UnwindResults { calls, overdue: 0 }))
}

#[cfg(feature = "stacks")]
fn unwinder(procfs: Procfs) -> impl FnMut(Pid, &Code, &StackCopy) -> UnwoundStack {
    let mut unwinder = super::unwind::Unwinder::new(procfs);
    move |pid, code, copy| unwinder.unwind(pid, code, copy)
}

/// Without the feature, settings that ask for stacks are refused before this is reached.
#[cfg(not(feature = "stacks"))]
fn unwinder(_: Procfs) -> impl FnMut(Pid, &Code, &StackCopy) -> UnwoundStack {
    |_, _, copy| UnwoundStack { addresses: vec![copy.ip], is_cut_short: true }
}

impl UnwindQueue {
    /// Takes the bytes out of `copy`, or returns false if the unwinder is too far behind.
    pub fn push(&self, pid: Pid, code: &Code, copy: &mut StackCopy) -> bool {
        if self.queued_bytes.load(Relaxed) > MAX_QUEUED_BYTES {
            return false;
        }
        let bytes = std::mem::take(&mut copy.bytes);
        self.queued_bytes.fetch_add(bytes.len() + COPY_WEIGHT, Relaxed);
        self.copies.send((pid, code.clone(), StackCopy { bytes, ..*copy })).is_ok()
    }
}

impl UnwindResults {
    /// The result for the next copy, if it comes while `can_wait` holds.
    pub fn next(&mut self, mut can_wait: impl FnMut() -> bool) -> Option<UnwoundStack> {
        loop {
            let result = match self.calls.try_recv() {
                Ok(calls) => Ok(calls),
                Err(_) if can_wait() => self.calls.recv_timeout(Duration::from_millis(5)),
                Err(_) => break,
            };
            match result {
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
