//! The host behind [`crate::Recorder`]: the engine on a thread, answering requests.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::inside_program::spawn_engine;
use crate::analysis::RunningSums;
use crate::engine::{
    Config, Engine, Error, HostOptions, OpenedRecording, Placement, Platform, RecordingFailure,
};
use crate::observe::perf::Reach;
use crate::types::Pid;

struct SummaryRequest {
    /// The recording is to end.
    is_last: bool,
    reply: Sender<Result<Option<RunningSums>, RecordingFailure>>,
}

#[derive(Debug)]
pub(crate) struct Handle {
    pid: Pid,
    /// For requests, and for waking the engine. `None` once it has finished.
    channels: Option<(Sender<SummaryRequest>, Sender<()>)>,
    has_printed_panic: AtomicBool,
}

pub(crate) fn start(config: Config) -> Result<Handle, Error> {
    let platform = Platform::check(Placement::InsideProgram)?;
    let pid = std::process::id();
    let (requests, inbox) = crossbeam_channel::unbounded();
    let (wake, wakeups) = crossbeam_channel::bounded(1);
    let api_wakeups = Some((wake.clone(), wakeups));
    let start = move || {
        let host = HostOptions { api_wakeups, ..HostOptions::new(pid, Reach::ThreadsOnly) };
        Ok((OpenedRecording::open(platform, &config, host)?.start()?.engine, ()))
    };
    spawn_engine(start, move |engine| serve(engine, &inbox))?;
    Ok(Handle { pid, channels: Some((requests, wake)), has_printed_panic: false.into() })
}

fn serve(engine: Engine, inbox: &Receiver<SummaryRequest>) {
    // Kept out here, so that a request is answered even if it ends in a panic.
    let mut unanswered = None;
    let outcome = engine.run(|engine| {
        loop {
            match inbox.try_recv() {
                Err(TryRecvError::Empty) => engine.step(&[]),
                Err(TryRecvError::Disconnected) => break,
                Ok(request) => {
                    let request = unanswered.insert(request);
                    if request.is_last {
                        break;
                    }
                    let _ = request.reply.send(Ok(engine.snapshot()));
                    unanswered = None;
                }
            }
        }
        engine.forget_unmapped_tags();
        "finished"
    });
    for request in unanswered.into_iter().chain(inbox) {
        let _ = request.reply.send(outcome.clone());
        if request.is_last {
            return;
        }
    }
}

impl Handle {
    pub fn snapshot(&self) -> Result<RunningSums, Error> {
        self.ask(false)
    }

    pub fn finish(&mut self) -> Result<RunningSums, Error> {
        let summary = self.ask(true);
        let channels = self.channels.take();
        if self.pid != std::process::id() {
            // A thread that is not in this child may have held their locks at the fork.
            std::mem::forget(channels);
        }
        summary
    }

    fn ask(&self, is_last: bool) -> Result<RunningSums, Error> {
        if self.pid != std::process::id() {
            return Err(Error::Stopped);
        }
        let (requests, wake) = self.channels.as_ref().ok_or(Error::Stopped)?;
        let (reply, answer) = crossbeam_channel::bounded(1);
        requests.send(SummaryRequest { is_last, reply }).map_err(|_| Error::Stopped)?;
        let _ = wake.try_send(());
        let answer = answer.recv().map_err(|_| Error::Stopped)?;
        // Only the program's threads have its standard error, and a dropped recorder returns nothing.
        if let Err(RecordingFailure::Panicked(line)) = &answer
            && !self.has_printed_panic.swap(true, Relaxed)
        {
            let _ = writeln!(std::io::stderr(), "faultmap: {line}");
        }
        answer?.ok_or(Error::Stopped)
    }
}
