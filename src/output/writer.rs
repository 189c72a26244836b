//! The writer thread. Whatever happens to the disk, it holds up nobody and loses no total.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::rotation::{Limits, Rotation};
use crate::log::file::LogFile;
use crate::log::render::{self, seconds};
use crate::sys::thread;
use crate::types::{CheckRow, Interval, Note, NoteKey, Pid};

/// What may wait for the writer. Past either limit, intervals are dropped.
const MAX_INTERVALS: usize = 1024;
const MAX_ROWS: usize = 65_536;

/// What must outlive the intervals that were dropped: their totals and notes.
#[derive(Default)]
struct Arrears(Option<(CheckRow, Vec<Note>)>);

impl Arrears {
    fn owe(&mut self, dropped: Interval) {
        self.0 = Some((CheckRow { misses: dropped.misses(), ..dropped.check }, dropped.notes));
    }

    /// Comes before [`Self::owe`] for each interval, so debts add up.
    fn repay(&mut self, interval: &mut Interval) {
        let Some((owed, notes)) = self.0.take() else { return };
        let check = &mut interval.check;
        check.misses += owed.misses;
        check.counter_misses = check.counter_misses.plus(owed.counter_misses);
        check.task_misses = check.task_misses.plus(owed.task_misses);
        check.read_bytes = check.read_bytes.plus(owed.read_bytes);
        check.lost += owed.lost;
        interval.notes.splice(..0, notes.into_iter().filter(|note| note.key != NoteKey::Gap));
    }
}

/// The thread's side.
struct Sink {
    log: LogFile,
    rotation: Option<Rotation>,
    arrears: Arrears,
    step_millis: u64,
    /// The time of the interval that follows the last one written.
    expected: u64,
}

impl Sink {
    fn write(&mut self, mut interval: Interval) -> io::Result<()> {
        self.arrears.repay(&mut interval);
        if interval.unix_millis > self.expected {
            // First, since `end` has to be the last row.
            interval.notes.insert(
                0,
                Note::new(
                    NoteKey::Gap,
                    seconds(interval.unix_millis - self.expected, self.step_millis),
                ),
            );
        }
        self.rotation.iter_mut().for_each(|rotation| rotation.prepare(&mut interval));
        let check = interval.check;
        let next =
            self.rotation.as_mut().and_then(|rotation| rotation.close(&self.log, &mut interval));
        if let Err(error) =
            self.log.append_with(|out| render::interval(&interval, self.step_millis, out))
        {
            next.into_iter().for_each(|(next, _)| Rotation::abandon(next, &mut interval));
            self.arrears.owe(Interval { check, ..interval });
            return Err(error);
        }
        self.expected = interval.unix_millis + self.step_millis;
        let Some(rotation) = &mut self.rotation else { return Ok(()) };
        rotation.written(&interval);
        let Some((next, held_back)) = next else { return Ok(()) };
        (self.log, self.arrears.0) = (next, Some((held_back, Vec::new())));
        rotation.turn(&mut self.log)
    }
}

pub(crate) struct Writer {
    intervals: Sender<Interval>,
    /// Relaxed: it is only a measure of the queue.
    queued_rows: Arc<AtomicUsize>,
    arrears: Arrears,
    failure: Arc<OnceLock<String>>,
    /// Disconnects when the thread ends.
    ended: Receiver<()>,
    patience: Duration,
    tid: Pid,
}

impl Writer {
    pub fn start(
        log: LogFile,
        limits: Limits,
        step_millis: u64,
        first_millis: u64,
    ) -> io::Result<Self> {
        let (intervals, inbox) = crossbeam_channel::bounded::<Interval>(MAX_INTERVALS);
        let (running, ended) = crossbeam_channel::bounded(0);
        let (queued_rows, failure) = (Arc::new(AtomicUsize::new(0)), Arc::new(OnceLock::new()));
        let patience = log.patience();
        let shared = (queued_rows.clone(), failure.clone());
        let rotation = Rotation::new(&log, limits);
        let tid = thread::spawn("faultmap-write", move || {
            let (queued_rows, failure) = shared;
            let mut sink = Sink {
                log,
                rotation,
                arrears: Arrears::default(),
                step_millis,
                expected: first_millis,
            };
            for interval in inbox {
                queued_rows.fetch_sub(interval.rows.len(), Relaxed);
                if let Err(error) = sink.write(interval) {
                    let _ = failure.set(format!(
                        "could not write all of the log {:?}: {error}",
                        sink.log.path()
                    ));
                }
            }
            // The lock goes before anyone is told that the log is complete.
            drop((sink, running));
        })?;
        Ok(Self {
            intervals,
            queued_rows,
            arrears: Arrears::default(),
            failure,
            ended,
            patience,
            tid,
        })
    }

    pub fn tid(&self) -> Pid {
        self.tid
    }

    /// Never waits.
    pub fn send(&mut self, mut interval: Interval) {
        self.arrears.repay(&mut interval);
        if self.intervals.is_full() || self.queued_rows.load(Relaxed) > MAX_ROWS {
            return self.arrears.owe(interval);
        }
        self.queued_rows.fetch_add(interval.rows.len(), Relaxed);
        let _ = self.intervals.try_send(interval);
    }

    /// Waits for the last interval to be written. Returns what went wrong at any time.
    pub fn finish(mut self, mut last: Interval) -> Result<(), String> {
        self.arrears.repay(&mut last);
        self.queued_rows.fetch_add(last.rows.len(), Relaxed);
        let is_sent = self.intervals.send_timeout(last, self.patience).is_ok();
        drop(self.intervals);
        if !is_sent || self.ended.recv_timeout(self.patience).is_err_and(|error| error.is_timeout())
        {
            return Err(
                "the log is incomplete: whatever it is written to has stopped taking it".into()
            );
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}
