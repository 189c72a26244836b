//! Where a recording goes: the log, the trace, the metrics and the crate's summary.

use std::io;
use std::path::{Path, PathBuf};

use super::config::with_pid;
use super::schedule::Schedule;
use super::{Config, Error};
use crate::analysis::RunningSums;
use crate::log::file::LogFile;
use crate::observe::procfs::Procfs;
use crate::output::log_names::archive;
#[cfg(feature = "metrics")]
use crate::output::metrics::{Metrics, Port};
use crate::output::writer::Writer;
use crate::sys::sandbox;
use crate::trace::writer::{TraceFile, TraceOptions, Tracer};
use crate::types::{Interval, Note, NoteKey, Pid};

/// The outputs, opened but without their threads.
#[derive(Default)]
pub(crate) struct Opened {
    pub log: Option<LogFile>,
    trace: Option<TraceFile>,
    #[cfg(feature = "metrics")]
    port: Option<Port>,
}

impl Opened {
    /// The log comes last, so that no other mistake costs an earlier one.
    pub fn new(config: &Config, pid: Pid) -> Result<Self, Error> {
        #[cfg(feature = "metrics")]
        let port = config
            .metrics
            .as_ref()
            .map(|address| {
                Port::open(address)
                    .map_err(|cause| Error::Metrics { address: address.clone(), cause })
            })
            .transpose()?;
        let trace =
            |path: PathBuf| TraceFile::create(&path).map_err(|cause| Error::Trace { path, cause });
        let trace = config.trace.as_ref().map(|path| trace(with_pid(path, pid))).transpose()?;
        let log =
            |path: PathBuf| create_log(&path, config).map_err(|cause| Error::Log { path, cause });
        Ok(Self {
            log: config.log.as_ref().map(|path| log(with_pid(path, pid))).transpose()?,
            trace,
            #[cfg(feature = "metrics")]
            port,
        })
    }

    /// `is_hurried` if a program waits for the outputs at its exit.
    pub fn start(
        self,
        config: &Config,
        schedule: &Schedule,
        procfs: Procfs,
        is_hurried: bool,
    ) -> io::Result<Outputs> {
        let writer =
            |log| Writer::start(log, config.limits(), schedule.step_millis, schedule.unix_millis);
        Ok(Outputs {
            writer: self.log.map(writer).transpose()?,
            tracer: self
                .trace
                .map(|file| {
                    Tracer::start(
                        file,
                        procfs,
                        TraceOptions { has_stacks: config.stacks, is_awaited: is_hurried },
                    )
                })
                .transpose()?,
            #[cfg(feature = "metrics")]
            metrics: self.port.map(Metrics::start).transpose()?,
            summary: None,
        })
    }
}

/// Whoever asks for rotation runs a service, whose restart is not to cost the log before it.
fn create_log(path: &Path, config: &Config) -> io::Result<LogFile> {
    if config.rotate.is_some_and(|bytes| bytes != u64::MAX)
        && LogFile::is_closed_log(path)
        && sandbox::survives_rotating()
    {
        archive(&std::path::absolute(path)?, config.keep)?;
    }
    LogFile::create(path)
}

pub(crate) struct Outputs {
    writer: Option<Writer>,
    pub tracer: Option<Tracer>,
    #[cfg(feature = "metrics")]
    metrics: Option<Metrics>,
    /// Kept for a host that will be asked for it.
    pub summary: Option<RunningSums>,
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
    pub fn note(&self) -> Option<Note> {
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.metrics {
            return Some(Note::new(NoteKey::Metrics, metrics.address));
        }
        None
    }

    /// Never waits.
    pub fn send(&mut self, interval: Interval) {
        self.summary.iter_mut().for_each(|summary| summary.add(&interval));
        #[cfg(feature = "metrics")]
        self.metrics.iter_mut().for_each(|metrics| metrics.add(&interval));
        if let Some(writer) = &mut self.writer {
            writer.send(interval);
        }
    }

    /// Waits for the last interval to be written. Returns what went wrong with the log at any time.
    pub fn finish(mut self, last: Interval) -> Result<Option<RunningSums>, String> {
        self.summary.iter_mut().for_each(|summary| summary.add(&last));
        self.writer.map_or(Ok(()), |writer| writer.finish(last)).map(|()| self.summary)
    }
}
