//! The thread that writes the trace. It holds up nobody, and counts what it has to leave out.
//!
//! Only the last interval waits for it, up to a timeout, so that the log can say what the trace lacks.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use rustc_hash::FxHashSet;

use super::Losses;
pub(crate) use super::encoder::Origin;
use super::encoder::{Encoder, Opening};
use super::format::{SIGNATURE, VERSION};
use super::pairing::Pairing;
use super::stacks::{self, UnwindQueue, UnwindResults, UnwoundStack};
use crate::log::file::{Disturbance, FileHeader, LogFile};
use crate::log::recovery::{Recovery, recover};
use crate::observe::procfs::Procfs;
use crate::sys::{clock, thread};
use crate::types::{Detail, MILLISECOND, Nanos, Note, Pid, SECOND, TraceEvent, TraceEventKind};

/// How many items may wait for the writer before each of these gives way.
const ROOM_FOR_STACKS: usize = 1 << 16;
const ROOM_FOR_FAULTS: usize = 1 << 18;
const ROOM_FOR_NAMES: usize = ROOM_FOR_FAULTS + (1 << 16);

/// Longer than the engine's sleep: after this much silence, no fault's stack is still to come.
const SILENCE: Duration = Duration::from_millis(400);

pub(crate) struct TraceFile(LogFile);

impl TraceFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let bytes = [SIGNATURE, &[VERSION]].concat();
        let header = FileHeader { noun: "trace", bytes, signature_length: SIGNATURE.len() };
        let file = LogFile::create_as(path, header)?;
        if file.is_terminal() {
            return Err(io::Error::other("it is a terminal, and a trace is binary"));
        }
        Ok(Self(file))
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct TraceOptions {
    pub has_stacks: bool,
    /// Whether a program will wait at its exit for [`Tracer::finish`].
    pub is_awaited: bool,
}

enum TraceMessage {
    Begin(Opening),
    Batch {
        items: Vec<TraceEvent>,
        weight: usize,
        /// Whether a change of some thread's name was dropped before these.
        names_are_stale: bool,
    },
}

/// Relaxed: these are measures, and the channel's end orders their last values.
#[derive(Default)]
struct TraceCounters {
    queued: AtomicUsize,
    lost_records: AtomicU64,
    dropped_faults: AtomicU64,
    /// Once the recording has ended, how long stacks are still waited for. Before that, 0.
    deadline: AtomicU64,
}

pub(crate) struct Tracer {
    messages: Sender<TraceMessage>,
    unwind_queue: Option<UnwindQueue>,
    counters: Arc<TraceCounters>,
    names_are_stale: bool,
    outcome: Receiver<Result<Losses, String>>,
    write_timeout: Duration,
    stack_timeout: Nanos,
    tids: Vec<Pid>,
}

impl Tracer {
    pub fn start(
        TraceFile(file): TraceFile,
        procfs: Procfs,
        TraceOptions { has_stacks, is_awaited }: TraceOptions,
    ) -> io::Result<Self> {
        let (unwind_queue, unwound) =
            has_stacks.then(|| stacks::start(procfs)).transpose()?.unzip();
        let (messages, inbox) = crossbeam_channel::unbounded();
        let (send_outcome, outcome) = crossbeam_channel::bounded(1);
        let (counters, write_timeout) = (Arc::<TraceCounters>::default(), file.write_timeout());
        let thread_counters = counters.clone();
        let tid = thread::spawn("faultmap-trace", move || {
            let encoder = Encoder::new(procfs, Opening::default());
            let appender = TraceAppender {
                file,
                encoder,
                counters: thread_counters,
                flushed_at: 0,
                failure: None,
            };
            // By now the file is closed, and its lock is gone.
            let _ = send_outcome.send(appender.run(&inbox, unwound));
        })?;
        let tids = unwind_queue.iter().map(|unwind_queue| unwind_queue.tid).chain([tid]).collect();
        let stack_timeout = if is_awaited { 400 * MILLISECOND } else { 10 * SECOND };
        let names_are_stale = false;
        Ok(Self {
            messages,
            unwind_queue,
            counters,
            names_are_stale,
            outcome,
            write_timeout,
            stack_timeout,
            tids,
        })
    }

    pub fn tids(&self) -> &[Pid] {
        &self.tids
    }

    /// Comes before any fault.
    pub fn begin(&mut self, origin: Origin, detail: Detail, notes: &[Note]) {
        let _ = self.messages.send(TraceMessage::Begin(Opening {
            origin,
            detail,
            notes: notes.into(),
        }));
    }

    /// Never waits. `lost` is how many records the recording's rings have dropped so far.
    pub fn send(&mut self, mut items: Vec<TraceEvent>, lost: u64) {
        self.counters.lost_records.store(lost, Relaxed);
        let (queued, names_are_stale) = (self.counters.queued.load(Relaxed), self.names_are_stale);
        let (mut weight, mut dropped, mut has_lost_name) = (0, 0, false);
        let (mut codes, mut last_code) = (FxHashSet::default(), std::ptr::null());
        items.retain_mut(|TraceEvent { pid, code, kind, .. }| {
            let has_room = |room| queued + weight < room;
            let is_kept = match kind {
                TraceEventKind::Stack(copy) => {
                    has_room(ROOM_FOR_STACKS)
                        && self.unwind_queue.as_ref().is_some_and(|to| to.push(*pid, code, copy))
                }
                TraceEventKind::Fault { .. } => {
                    dropped += u64::from(!has_room(ROOM_FOR_FAULTS));
                    has_room(ROOM_FOR_FAULTS)
                }
                _ => {
                    has_lost_name |= !has_room(ROOM_FOR_NAMES);
                    has_room(ROOM_FOR_NAMES)
                }
            };
            if is_kept {
                // An item keeps its process's mappings alive, which a JIT changes all the time.
                let is_new = std::mem::replace(&mut last_code, code.as_ptr()) != code.as_ptr()
                    && codes.insert(code.as_ptr());
                weight += 1 + if is_new { code.len() / 2 } else { 0 };
            }
            is_kept
        });
        self.counters.dropped_faults.fetch_add(dropped, Relaxed);
        self.names_are_stale = has_lost_name || (names_are_stale && items.is_empty());
        if !items.is_empty() {
            items.shrink_to_fit();
            self.counters.queued.fetch_add(weight, Relaxed);
            let _ = self.messages.send(TraceMessage::Batch { items, weight, names_are_stale });
        }
    }

    /// Returns warnings for the log, or what went wrong.
    pub fn finish(self) -> Result<Vec<String>, String> {
        self.counters.deadline.store(clock::now() + self.stack_timeout, Relaxed);
        drop((self.messages, self.unwind_queue));
        let losses = self
            .outcome
            .recv_timeout(self.write_timeout + Duration::from_nanos(self.stack_timeout));
        let losses = losses.map_err(
            |_| "the trace is incomplete: whatever it is written to has stopped taking it",
        )??;
        let warnings = [
            (losses.faults, "faults are not in the trace, which could not be written as fast"),
            (losses.stacks, "faults in the trace have no stack, since they came too fast"),
        ];
        let warnings = warnings.into_iter().filter(|(count, _)| *count > 0);
        Ok(warnings.map(|(count, what)| format!("{count} {what}")).collect())
    }
}

/// The thread's own state.
struct TraceAppender {
    file: LogFile,
    encoder: Encoder,
    counters: Arc<TraceCounters>,
    flushed_at: Nanos,
    failure: Option<String>,
}

impl TraceAppender {
    fn run(
        mut self,
        inbox: &Receiver<TraceMessage>,
        mut unwound: Option<UnwindResults>,
    ) -> Result<Losses, String> {
        let mut pairing = Pairing::default();
        loop {
            match inbox.recv_timeout(SILENCE) {
                Ok(TraceMessage::Begin(opening)) => {
                    self.encoder.opening = opening;
                    self.flush(false);
                }
                Ok(TraceMessage::Batch { items, weight, names_are_stale }) => {
                    if names_are_stale {
                        self.release(&mut pairing, Nanos::MAX);
                        self.encoder.forget_names();
                    }
                    for traced in items {
                        match &mut unwound {
                            Some(unwound) => self.pair(traced, &mut pairing, unwound),
                            None => self.add(traced, None),
                        }
                    }
                    self.counters.queued.fetch_sub(weight, Relaxed);
                }
                Err(RecvTimeoutError::Timeout) => self.release(&mut pairing, Nanos::MAX),
                Err(RecvTimeoutError::Disconnected) => break,
            }
            self.flush_if_due();
        }
        self.release(&mut pairing, Nanos::MAX);
        // A recording that never began leaves no trace that looks whole.
        if self.flushed_at != 0 {
            self.flush(true);
        }
        self.failure.map_or(Ok(self.encoder.losses), Err)
    }

    fn pair(&mut self, traced: TraceEvent, pairing: &mut Pairing, unwound: &mut UnwindResults) {
        let time = traced.time;
        match traced.kind {
            TraceEventKind::Stack(copy) => {
                if let Some(calls) = unwound.next(|| self.can_wait()) {
                    pairing.add_stack(time, *copy, calls);
                }
            }
            _ => pairing.add(traced),
        }
        self.release(pairing, time);
    }

    /// The unwinder is waited for only while that can cost no fault.
    fn can_wait(&mut self) -> bool {
        self.flush_if_due();
        let deadline = self.counters.deadline.load(Relaxed);
        self.counters.queued.load(Relaxed) < ROOM_FOR_STACKS
            && (deadline == 0 || clock::now() < deadline)
    }

    fn release(&mut self, pairing: &mut Pairing, now: Nanos) {
        while let Some((traced, calls)) = pairing.release(now) {
            self.add(traced, calls.as_ref());
        }
    }

    fn add(&mut self, traced: TraceEvent, calls: Option<&UnwoundStack>) {
        self.encoder.add(traced, calls);
        if self.encoder.is_full() {
            self.flush(false);
        }
    }

    fn note_losses(&mut self) {
        self.encoder.losses.records = self.counters.lost_records.load(Relaxed);
        self.encoder.losses.faults += self.counters.dropped_faults.swap(0, Relaxed);
    }

    fn flush_if_due(&mut self) {
        self.note_losses();
        if self.encoder.has_unwritten() && clock::now() >= self.flushed_at + SECOND {
            self.flush(false);
        }
    }

    /// Begins a whole trace again if its file was taken away.
    fn recover_file(&mut self) -> io::Result<()> {
        if self.file.disturbance() == Some(Disturbance::Renamed) {
            // It is whole under any name, and is not rotated.
            self.file.forget_home();
        }
        let Some(disturbance) = self.file.disturbance() else { return Ok(()) };
        let what = format!("the trace {:?} was {}", self.file.path(), disturbance.as_str());
        if let Recovery::Unchanged = recover(&mut self.file, disturbance)? {
            self.failure.get_or_insert(what);
            return Ok(());
        }
        let text = format!("{what}; {:?} has only the later faults", self.file.path());
        self.encoder.begin_again(Note::warning(&text));
        self.failure = Some(text);
        Ok(())
    }

    fn flush(&mut self, is_last: bool) {
        self.note_losses();
        let recovered = self.recover_file();
        let write = |block: &[u8]| recovered.and_then(|()| self.file.append(block));
        if let Err(error) = self.encoder.flush(is_last, write) {
            let path = self.file.path();
            let failure = || format!("could not write all of the trace {path:?}: {error}");
            self.failure.get_or_insert_with(failure);
        }
        self.flushed_at = clock::now();
    }
}
