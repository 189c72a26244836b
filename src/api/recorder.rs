//! Recording the program that links this crate.

use std::path::PathBuf;
use std::time::Duration;

use super::summary::Summary;
use crate::engine::{Config, Error, Faults, checked_interval};
use crate::hosts::embedded::{self, Handle};

/// Records this process's misses, on threads of its own, until it is finished or dropped.
///
/// It sees every thread and mapping, also those from before its start, but no child process. Its own
/// faults are not counted. Its threads have their own descriptor table, so the program's POSIX locks
/// are safe. Several can run at once.
///
/// It has no hooks, so it does not see calls of `munmap` or `mremap`. A tag does not move with its
/// mapping. Drop a tag before its memory, or it can pass to new anonymous memory at that address. If no
/// recorder ran when the memory was unmapped, the next one gives the tag to whatever is there.
///
/// Tags that come faster than it can read them count as `lost`. It then catches up with those that are
/// still alive.
///
/// ```
/// let recorder = faultmap::Recorder::builder().start()?;
/// let rows = vec![1u8; 1 << 20];
/// let _tag = faultmap::tag("rows", &rows);
/// let sum: u64 = rows.iter().map(|byte| u64::from(*byte)).sum();
/// let summary = recorder.finish()?;
/// println!("{sum} took {} misses", summary.tag("rows").map_or(0, |tag| tag.misses));
/// # Ok::<(), faultmap::Error>(())
/// ```
#[derive(Debug)]
pub struct Recorder(Handle);

impl Recorder {
    /// A recorder with no log, and intervals of a second. No `FAULTMAP_` variable is read.
    pub fn builder() -> Builder {
        Builder(Config { log: None, ..Config::default() })
    }

    /// The counts so far, with every miss from before this call.
    ///
    /// Where perf is denied, files and tags get their estimates only at the end of each interval.
    pub fn snapshot(&self) -> Result<Summary, Error> {
        self.0.snapshot().map(Summary::new)
    }

    /// Completes the log, and returns the counts. Dropping the recorder also completes the log.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.0.finish().map(Summary::new)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.0.finish();
    }
}

/// The settings of a [`Recorder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder(Config);

impl Builder {
    /// Writes a log. `%p` stands for the process's id.
    pub fn log(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.log = Some(path.into());
        self
    }

    /// The length of an interval: whole milliseconds, from 10 ms to a day.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.0.interval = interval;
        self
    }

    /// Leaves out the rows of regions in which nothing happened.
    pub fn changes_only(mut self, changes_only: bool) -> Self {
        self.0.changes_only = changes_only;
        self
    }

    /// With `false`, records as if perf were denied.
    pub fn perf(mut self, perf: bool) -> Self {
        self.0.perf = perf;
        self
    }

    /// Begins a new file when the log reaches `bytes`, and keeps that many full ones. The default is
    /// 1 GiB and 10. With `u64::MAX` the log is never rotated.
    pub fn rotate(mut self, bytes: u64, keep: std::num::NonZeroUsize) -> Self {
        (self.0.rotate, self.0.keep) = (Some(bytes), keep.get());
        self
    }

    /// Times each fault, for [`Totals::stall`](crate::Totals::stall) and the log.
    pub fn stalls(mut self, stalls: bool) -> Self {
        self.0.stalls = stalls;
        self
    }

    /// Also logs what is read of the files that the process holds open and does not map.
    pub fn reads(mut self, reads: bool) -> Self {
        self.0.reads = reads;
        self
    }

    /// Also logs how many misses more memory would remove, for `faultmap report --memory`.
    pub fn memory(mut self, memory: bool) -> Self {
        self.0.memory = memory;
        self
    }

    /// Names ranges of files, from a labels file.
    pub fn labels(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.labels = Some(path.into());
        self
    }

    /// Writes a trace of each fault, for `faultmap export`. `%p` stands for the process's id.
    pub fn trace(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.trace = Some(path.into());
        self
    }

    /// Gives each fault in the trace its call stack. Without a [trace](Self::trace), or without the
    /// cargo feature `stacks`, [`start`](Self::start) fails with [`Error::Setting`].
    pub fn stacks(mut self, stacks: bool) -> Self {
        self.0.stacks = stacks;
        self
    }

    /// Whether minor faults are recorded too, in the log and in the trace.
    pub fn faults(mut self, faults: Faults) -> Self {
        self.0.faults = faults;
        self
    }

    /// Returns once the recording is under way. Where perf is denied that is no error:
    /// [`Summary::method`] and [`Summary::warnings`] say so.
    pub fn start(self) -> Result<Recorder, Error> {
        let interval = self.0.interval;
        checked_interval(interval).map_err(|why| Error::Setting {
            name: "interval",
            value: format!("{interval:?}"),
            why,
        })?;
        embedded::start(self.0).map(Recorder)
    }
}
