//! The writer thread. Whatever happens to the disk, it holds up nobody and loses no total.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::appender::LogAppender;
use super::unwritten::Unwritten;
use crate::sys::thread;
use crate::types::{Interval, Pid};

/// What may wait for the writer. Past either limit, intervals are dropped.
const MAX_INTERVALS: usize = 1024;
const MAX_ROWS: usize = 65_536;

pub(crate) struct Writer {
    intervals: Sender<Interval>,
    /// Relaxed: it is only a measure of the queue.
    queued_rows: Arc<AtomicUsize>,
    unwritten: Unwritten,
    failure: Arc<OnceLock<String>>,
    /// Disconnects when the thread ends.
    ended: Receiver<()>,
    write_timeout: Duration,
    tid: Pid,
}

impl Writer {
    pub(super) fn start(mut appender: LogAppender) -> io::Result<Self> {
        let (intervals, inbox) = crossbeam_channel::bounded::<Interval>(MAX_INTERVALS);
        let (running, ended) = crossbeam_channel::bounded(0);
        let (queued_rows, failure) = (Arc::new(AtomicUsize::new(0)), Arc::new(OnceLock::new()));
        let write_timeout = appender.log().write_timeout();
        let shared = (queued_rows.clone(), failure.clone());
        let tid = thread::spawn("faultmap-write", move || {
            let (queued_rows, failure) = shared;
            for interval in inbox {
                queued_rows.fetch_sub(interval.rows.len(), Relaxed);
                if let Err(error) = appender.write(interval) {
                    let _ = failure.set(format!(
                        "could not write all of the log {:?}: {error}",
                        appender.log().path()
                    ));
                }
            }
            // The lock goes before anyone is told that the log is complete.
            drop((appender, running));
        })?;
        Ok(Self {
            intervals,
            queued_rows,
            unwritten: Unwritten::default(),
            failure,
            ended,
            write_timeout,
            tid,
        })
    }

    pub fn tid(&self) -> Pid {
        self.tid
    }

    /// Never waits.
    pub fn send(&mut self, mut interval: Interval) {
        self.unwritten.move_into(&mut interval);
        if self.intervals.is_full() || self.queued_rows.load(Relaxed) > MAX_ROWS {
            self.unwritten = Unwritten::of(interval);
            return;
        }
        self.queued_rows.fetch_add(interval.rows.len(), Relaxed);
        let _ = self.intervals.try_send(interval);
    }

    /// Waits for the last interval to be written. Returns what went wrong at any time.
    pub fn finish(mut self, mut last: Interval) -> Result<(), String> {
        self.unwritten.move_into(&mut last);
        self.queued_rows.fetch_add(last.rows.len(), Relaxed);
        let is_sent = self.intervals.send_timeout(last, self.write_timeout).is_ok();
        drop(self.intervals);
        if !is_sent
            || self.ended.recv_timeout(self.write_timeout).is_err_and(|error| error.is_timeout())
        {
            return Err(
                "the log is incomplete: whatever it is written to has stopped taking it".into()
            );
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}
