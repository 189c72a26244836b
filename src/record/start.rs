//! Setting up a recording: its threads, its baselines and its perf events, in that order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustc_hash::FxHashSet;

use super::census::Census;
use super::config::with_pid;
use super::engine::Engine;
use super::error::failed_to;
use super::intake::Intake;
use super::notes::{self, Notes};
use super::sampling::Sampling;
use super::schedule::Schedule;
use super::{Config, Error};
use crate::log::file::LogFile;
use crate::log::format::VERSION;
use crate::log::writer::{Writer, seconds};
use crate::model::{Ledger, Model};
use crate::observe::denial::Denial;
use crate::observe::door::Door;
use crate::observe::perf::{Perf, Reach};
use crate::observe::procfs::Procfs;
use crate::observe::sampler::{Sampler, scan_now};
use crate::observe::shim::Shim;
use crate::preload::message::Sender;
use crate::preload::shared::flag;
use crate::sys::memory::{keep_heap_small, page_size};
use crate::sys::sandbox::Survivable;
use crate::sys::{clock, descriptors, thread};
use crate::types::{Note, Pid};

/// Threads that are born while their parent is being attached to need another look.
const ATTACH_PASSES: usize = 6;

/// What a host brings to a recording.
pub(super) struct Setup<'a> {
    pub config: &'a Config,
    pub procfs: Procfs,
    pub survivable: Survivable,
    pub pid: Pid,
    /// [`Reach::ThreadsOnly`] means that `pid` is our own process.
    pub reach: Reach,
    pub log: LogFile,
    pub door: Option<Door>,
    /// The first process is to wait at its exit until the door dismisses it.
    pub first_waits: bool,
    pub command: Option<Note>,
}

pub(super) fn procfs() -> Result<Procfs, Error> {
    Procfs::new().map_err(failed_to("read /proc, which has to be mounted"))
}

/// For a host whose process does nothing but record.
pub(super) fn claim_process() {
    descriptors::raise_limit();
    keep_heap_small();
}

pub(super) fn create_log(config: &Config, pid: Pid) -> Result<LogFile, Error> {
    let path = with_pid(&config.log, pid);
    LogFile::create(&path).map_err(|cause| Error::Log { path, cause })
}

pub(super) fn door(procfs: Procfs) -> Result<Door, Error> {
    Door::new(procfs).map_err(failed_to("make memory to share with the program"))
}

impl Setup<'_> {
    /// Also returns what the user should be told at once.
    pub fn start(self) -> Result<(Engine, Option<String>), Error> {
        let Self { config, procfs, survivable, pid, reach, log, door, first_waits, command } = self;
        let no_thread = || failed_to("start the recorder's threads");
        let schedule = Schedule::new(config.interval);
        let wake = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let wake = Arc::new(wake.map_err(failed_to("make an eventfd"))?);
        let writer =
            Writer::start(log, schedule.step_millis, schedule.unix_millis).map_err(no_thread())?;
        let sampler = Sampler::start(procfs, survivable, wake.clone()).map_err(no_thread())?;
        let bell =
            door.as_ref().map(|door| door.open(wake.clone())).transpose().map_err(no_thread())?;
        let ours: Vec<Pid> =
            [thread::id(), writer.tid, sampler.tid].into_iter().chain(bell).collect();

        let our_folders = || {
            procfs
                .threads(pid)
                .into_iter()
                .filter(|(tid, _)| ours.contains(tid))
                .map(|(_, at)| at)
                .collect()
        };
        let mut census = Census::new(procfs, pid, (reach == Reach::ThreadsOnly).then(our_folders));
        let misses_before = census
            .adopt_all()
            .ok_or(Errno::ESRCH)
            .map_err(failed_to(format!("record process {pid}")))?;

        let perf = match (config.perf, survivable.perf) {
            (false, _) => Err(None),
            (true, false) => Err(Some(Errno::EPERM)),
            (true, true) => open_perf(&mut census, reach, &ours).map_err(Some),
        };
        let warning = perf.as_ref().err().copied().flatten().map(explain_denial);
        let perf = perf.ok();

        let mut model = Model::new(page_size(), config.changes_only);
        if perf.is_none() {
            model.begin_estimating();
        }
        if reach != Reach::TreeFromExec {
            adopt_mappings(&mut model, &mut census, &ours);
        }
        let mut notes = Notes::default();
        let command = command.unwrap_or_else(|| {
            let line = procfs.read(pid, "cmdline").unwrap_or_default();
            notes::command(line.strip_suffix(&[0]).unwrap_or(&line).split(|byte| *byte == 0))
        });
        let opening = [
            Note::new("format", VERSION),
            Note::new("version", env!("CARGO_PKG_VERSION")),
            command,
            Note::new("interval", seconds(schedule.step_millis, schedule.step_millis)),
            Note::new(
                "host",
                std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim_end(),
            ),
            Note::new("page_size", page_size()),
            Note::new(
                "perf",
                perf.as_ref().map_or("off", |perf| if perf.sees_kernel() { "all" } else { "user" }),
            ),
            Note::new("misses_before", misses_before),
        ];
        opening
            .into_iter()
            .chain(warning.iter().map(Note::warning))
            .for_each(|note| notes.add(note));

        let shim = door.map(|door| {
            let flags = [
                (perf.is_none(), flag::NO_PERF),
                (survivable.mincore, flag::MINCORE),
                (survivable.cachestat, flag::CACHESTAT),
            ];
            door.header().flags.store(
                flags.iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum(),
                Relaxed,
            );
            if first_waits {
                door.header()
                    .first
                    .store(Sender { pid, namespace: census.namespace() }.bits(), Relaxed);
            }
            (door, Shim::new(page_size(), perf.is_some(), clock::now()))
        });
        let engine = Engine {
            first_name: model.name_of(pid).cloned().unwrap_or_default(),
            intake: Intake::new(perf, shim, census, wake),
            model,
            ledger: Ledger::default(),
            sampling: Sampling::new(sampler),
            writer,
            notes,
            probes_reset_at: schedule.began,
            schedule,
        };
        Ok((engine, warning))
    }
}

fn open_perf(census: &mut Census, reach: Reach, ours: &[Pid]) -> nix::Result<Perf> {
    let mut perf = Perf::new(reach)?;
    let mut followed: FxHashSet<Pid> = ours.iter().copied().collect();
    for _ in 0..ATTACH_PASSES {
        let threads =
            census.tasks.oldest_first().into_iter().flat_map(|pid| census.procfs.threads(pid));
        let new: Vec<Pid> =
            threads.map(|(tid, _)| tid).filter(|tid| followed.insert(*tid)).collect();
        if new.is_empty() {
            break;
        }
        for tid in new {
            match perf.follow(tid) {
                // A descendant that we may not look into still has its totals counted.
                Err(Errno::EACCES | Errno::EPERM) if perf.is_following() => {}
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => return Err(error),
            }
        }
        census.discover();
    }
    Ok(perf)
}

fn adopt_mappings(model: &mut Model, census: &mut Census, ours: &[Pid]) {
    for pid in census.tasks.oldest_first() {
        let threads: Vec<Pid> = census
            .procfs
            .threads(pid)
            .into_iter()
            .map(|(tid, _)| tid)
            .filter(|tid| !ours.contains(tid))
            .collect();
        if let (Some(stat), Ok(scan)) = (census.stat(pid), scan_now(census.procfs, pid)) {
            model.adopt(pid, stat.name, &threads, &scan);
        }
    }
}

fn explain_denial(error: Errno) -> String {
    let Denial { cause, .. } = Denial::of(error);
    format!(
        "{cause}, so totals are exact but misses per file are estimated; \
         `faultmap doctor` prints the fix"
    )
}
