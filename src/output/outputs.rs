//! Where a recording goes: the log, the trace, the metrics and the crate's summary.

use std::io;
use std::path::{Path, PathBuf};

use super::appender::LogAppender;
use super::log_names::archive;
#[cfg(feature = "metrics")]
use super::metrics::{Metrics, Port};
use super::rotation::Limits;
use super::whereabouts::SharedWhereabouts;
use super::writer::Writer;
use crate::analysis::RunningSums;
use crate::log::file::LogFile;
use crate::log::home::is_same_file;
use crate::observe::procfs::Procfs;
use crate::sys::sandbox;
use crate::trace::writer::{Origin, TraceFile, TraceOptions, Tracer};
use crate::types::{Detail, Error, Interval, Nanos, Note, NoteKey, Pid, TraceEvent};

pub(crate) struct OutputOptions {
    pub log: Option<PathBuf>,
    pub limits: Limits,
    /// Whoever asks for rotation runs a service, whose restart is not to cost the log before it.
    pub archives_old_log: bool,
    pub trace: Option<PathBuf>,
    pub has_stacks: bool,
    #[cfg(feature = "metrics")]
    pub metrics: Option<String>,
    pub keeps_summary: bool,
    /// A program waits for the outputs at its exit.
    pub is_awaited: bool,
    /// Paths of the descriptors that others print to, whose files no output may share.
    pub streams: Vec<PathBuf>,
}

/// The outputs, opened but without their threads.
pub(crate) struct OpenedOutputs {
    options: OutputOptions,
    log: Option<LogFile>,
    whereabouts: SharedWhereabouts,
    trace: Option<TraceFile>,
    #[cfg(feature = "metrics")]
    port: Option<Port>,
}

impl OpenedOutputs {
    /// The log comes last, so that no other mistake costs an earlier one.
    pub fn open(options: OutputOptions) -> Result<Self, Error> {
        #[cfg(feature = "metrics")]
        let open_port = |address: &String| {
            Port::open(address).map_err(|cause| Error::Metrics { address: address.clone(), cause })
        };
        let open_trace = |path: &PathBuf| {
            check_not_printed_to(path, &options)
                .and_then(|()| TraceFile::create(path))
                .map_err(|cause| Error::Trace { path: path.clone(), cause })
        };
        let open_log = |path: &PathBuf| {
            create_log(path, &options).map_err(|cause| Error::Log { path: path.clone(), cause })
        };
        #[cfg(feature = "metrics")]
        let port = options.metrics.as_ref().map(open_port).transpose()?;
        let trace = options.trace.as_ref().map(open_trace).transpose()?;
        let log = options.log.as_ref().map(open_log).transpose()?;
        Ok(Self {
            whereabouts: SharedWhereabouts::new(options.log.clone().unwrap_or_default()),
            options,
            log,
            trace,
            #[cfg(feature = "metrics")]
            port,
        })
    }

    pub fn log_whereabouts(&self) -> SharedWhereabouts {
        self.whereabouts.clone()
    }

    /// `first_millis` is the time of the first interval.
    pub fn start(self, procfs: Procfs, step_millis: u64, first_millis: u64) -> io::Result<Outputs> {
        let OutputOptions { limits, has_stacks, is_awaited, keeps_summary, .. } = self.options;
        let writer = |log| {
            Writer::start(LogAppender::new(
                log,
                limits,
                self.whereabouts,
                step_millis,
                first_millis,
            ))
        };
        let tracer = |file| Tracer::start(file, procfs, TraceOptions { has_stacks, is_awaited });
        Ok(Outputs {
            writer: self.log.map(writer).transpose()?,
            tracer: self.trace.map(tracer).transpose()?,
            #[cfg(feature = "metrics")]
            metrics: self.port.map(Metrics::start).transpose()?,
            summary: keeps_summary.then(RunningSums::new),
        })
    }
}

/// Two writers of one regular file write over each other. A pipe or a terminal takes both in turn.
fn check_not_printed_to(path: &Path, options: &OutputOptions) -> io::Result<()> {
    let Some(file) = path.metadata().ok().filter(|found| found.is_file()) else { return Ok(()) };
    let is_it = |stream: &PathBuf| stream.metadata().is_ok_and(|found| is_same_file(&found, &file));
    if options.streams.iter().any(is_it) {
        return Err(io::Error::other("standard output or standard error goes to that file too"));
    }
    Ok(())
}

fn create_log(path: &Path, options: &OutputOptions) -> io::Result<LogFile> {
    check_not_printed_to(path, options)?;
    if options.archives_old_log && LogFile::is_closed_log(path) && sandbox::survives_rotating() {
        archive(&std::path::absolute(path)?, options.limits.keep)?;
    }
    LogFile::create(path)
}

pub(crate) struct Outputs {
    writer: Option<Writer>,
    tracer: Option<Tracer>,
    #[cfg(feature = "metrics")]
    metrics: Option<Metrics>,
    /// Kept for a host that will be asked for it.
    summary: Option<RunningSums>,
}

impl Outputs {
    pub fn threads(&self) -> Vec<Pid> {
        let threads = self
            .writer
            .iter()
            .map(|writer| writer.tid())
            .chain(self.tracer.iter().flat_map(|tracer| tracer.tids().iter().copied()));
        #[cfg(feature = "metrics")]
        let threads = threads.chain(self.metrics.iter().map(Metrics::tid));
        threads.collect()
    }

    /// What the log's opening says about them.
    pub fn opening_note(&self) -> Option<Note> {
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.metrics {
            return Some(Note::new(NoteKey::Metrics, metrics.address));
        }
        None
    }

    pub fn summary(&self) -> Option<&RunningSums> {
        self.summary.as_ref()
    }

    /// Comes before any fault. `monotonic` and `unix` are one moment, on the two clocks.
    pub fn begin_trace(&mut self, monotonic: Nanos, unix: Nanos, detail: Detail, notes: &[Note]) {
        if let Some(tracer) = &mut self.tracer {
            tracer.begin(Origin { monotonic, unix }, detail, notes);
        }
    }

    /// Never waits. `lost` is how many records the rings have dropped so far.
    pub fn send_to_trace(&mut self, events: Vec<TraceEvent>, lost: u64) {
        if let Some(tracer) = &mut self.tracer {
            tracer.send(events, lost);
        }
    }

    /// Waits for the trace to be written, and adds to `notes` what it lacks or why it failed.
    pub fn finish_trace(&mut self, notes: &mut Vec<Note>) -> Result<(), String> {
        let Some(tracer) = self.tracer.take() else { return Ok(()) };
        let warnings = tracer.finish().inspect_err(|why| notes.push(Note::warning(why)))?;
        notes.extend(warnings.iter().map(Note::warning));
        Ok(())
    }

    /// Never waits.
    pub fn send(&mut self, interval: Interval) {
        if let Some(summary) = &mut self.summary {
            summary.add(&interval);
        }
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &mut self.metrics {
            metrics.add(&interval);
        }
        if let Some(writer) = &mut self.writer {
            writer.send(interval);
        }
    }

    /// Waits for the last interval to be written. Returns what went wrong with the log at any time.
    pub fn finish(mut self, last: Interval) -> Result<Option<RunningSums>, String> {
        if let Some(summary) = &mut self.summary {
            summary.add(&last);
        }
        self.writer.map_or(Ok(()), |writer| writer.finish(last)).map(|()| self.summary)
    }
}
