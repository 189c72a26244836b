//! The one way to start a recording: its files, its threads, its perf events and its baselines.
//!
//! A host checks the [`Platform`], says what differs in a [`HostOptions`], and has
//! [`OpenedRecording`] do the rest.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::adopt::{adopt_mappings, name_threads};
use super::config::with_pid;
use super::counting::{Counting, CountingRules};
use super::engine::Engine;
use super::failure::catch_panic;
use super::members::ScopeMembers;
use super::notes::{self, PendingNotes};
use super::observers::{Observers, OptionalObservers};
use super::platform::Platform;
use super::privilege::{check_host_access, drop_capabilities};
use super::process_tree::ProcessTree;
use super::sampling::Sampling;
use super::schedule::Schedule;
use super::sweeps::TouchSweeps;
use super::{Config, Error};
use crate::model::{Model, ModelOptions};
use crate::observe::cgroup_tree::CgroupTree;
use crate::observe::hook_server::HookServer;
use crate::observe::kernel;
use crate::observe::perf::Reach;
use crate::observe::registry::TagSubscription;
use crate::observe::sampler::Sampler;
use crate::observe::touches::TouchScanner;
use crate::output::outputs::{OpenedOutputs, OutputOptions, Outputs};
use crate::output::whereabouts::SharedWhereabouts;
use crate::protocol::message::SenderId;
use crate::protocol::shared::HookFlags;
use crate::sys::memory::page_size;
use crate::sys::{clock, sandbox, thread};
use crate::types::{Detail, Labels, Note, NoteKey, Pid, Scope, failed_to};

/// How long labels may take to come through a pipe. The library gives up on a recorder after 10 s.
const LIBRARY_PATIENCE: Duration = Duration::from_secs(5);
const COMMAND_PATIENCE: Duration = Duration::from_secs(30);

/// All that differs between the ways to start a recording.
pub(crate) struct HostOptions {
    /// The first process.
    pub pid: Pid,
    /// [`Reach::ThreadsOnly`] means that `pid` is our own process.
    pub reach: Reach,
    /// With [`Reach::Host`]: what to keep of all that it sees. `pid` is our own then.
    pub scope: Option<Scope>,
    /// For a program that has the library in it.
    pub hooks: Option<HookServer>,
    /// The library starts the recording. Its program runs already, so the recording does without
    /// what it can; and the program waits at its exit for the log.
    pub is_started_by_library: bool,
    /// The command line, where `/proc` does not show it yet.
    pub command: Option<Vec<Vec<u8>>>,
    /// How long the host will record at most.
    pub duration: Option<Duration>,
    /// What the host has to tell the user.
    pub warnings: Vec<String>,
    /// For a host that serves the crate's API, which takes this process's tags and keeps a summary.
    /// Other threads wake the engine through this channel.
    pub api_wakeups: Option<(Sender<()>, Receiver<()>)>,
}

impl HostOptions {
    pub fn new(pid: Pid, reach: Reach) -> Self {
        Self {
            pid,
            reach,
            scope: None,
            hooks: None,
            is_started_by_library: false,
            command: None,
            duration: None,
            warnings: Vec::new(),
            api_wakeups: None,
        }
    }

    /// The value of the note `started=`.
    fn started(&self) -> &'static str {
        match self.reach {
            _ if self.is_started_by_library => "preload",
            Reach::TreeFromExec => "run",
            Reach::Tree | Reach::Host => "attach",
            Reach::ThreadsOnly => "recorder",
        }
    }
}

pub(crate) struct StartedRecording {
    pub engine: Engine,
    /// Empty if there is no log.
    pub log_path: PathBuf,
    /// For the end, by when the log may have had to move.
    pub log: SharedWhereabouts,
    /// What the user should be told at once.
    pub warning: Option<String>,
    /// How many threads the recorder has.
    pub thread_count: usize,
}

/// A recording whose files are open, and that has no thread yet.
pub(crate) struct OpenedRecording {
    platform: Platform,
    config: Config,
    host: HostOptions,
    labels: Option<Labels>,
    outputs: OpenedOutputs,
    warnings: Vec<String>,
}

/// The recorder's threads. They start before the perf events are opened, so that none inherits one.
struct RecorderThreads {
    sampler: Sampler,
    outputs: Outputs,
    sweeps: Option<TouchSweeps>,
    tids: Vec<Pid>,
}

impl OpenedRecording {
    pub fn open(platform: Platform, config: &Config, mut host: HostOptions) -> Result<Self, Error> {
        config.check()?;
        let (mut config, mut warnings) = (config.clone(), std::mem::take(&mut host.warnings));
        // The labels come first, so that a mistake in them does not cost an earlier log.
        let patience = if host.is_started_by_library { LIBRARY_PATIENCE } else { COMMAND_PATIENCE };
        let read_labels = |path| crate::labels::read(path, patience);
        let labels = match config.labels.as_deref().map(read_labels).transpose() {
            Ok(labels) => labels,
            Err(why) if host.is_started_by_library => {
                warnings.push(format!("{why}; recording without labels"));
                None
            }
            Err(why) => return Err(Error::Labels(why.to_string())),
        };
        let outputs = match OpenedOutputs::open(output_options(platform, &config, &host)) {
            Err(why @ Error::Metrics { .. }) if host.is_started_by_library => {
                warnings.push(format!("{why}; recording without them"));
                config.metrics = None;
                OpenedOutputs::open(output_options(platform, &config, &host))?
            }
            outputs => outputs?,
        };
        Ok(Self { platform, config, host, labels, outputs, warnings })
    }

    pub fn start(self) -> Result<StartedRecording, Error> {
        catch_panic(|| self.start_engine()).map_err(Error::Incomplete)?
    }

    fn start_engine(self) -> Result<StartedRecording, Error> {
        let Self { platform, config, mut host, labels, outputs, mut warnings } = self;
        let (procfs, pid, log) = (platform.procfs(), host.pid, outputs.log_whereabouts());
        let schedule = Schedule::new(config.interval);
        let wake = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let wake = Arc::new(wake.map_err(failed_to("make an eventfd"))?);
        let tags = host.api_wakeups.as_ref().map(|(wake, _)| TagSubscription::open(wake.clone()));

        let of_scope = |scope| open_scope(platform, &config, scope, &mut warnings);
        let (of_host, members) = host.scope.clone().map(of_scope).transpose()?.unzip();
        let (may_scan, may_watch) =
            if config.touches { sandbox::survives_touches() } else { (false, false) };
        if config.touches && !may_scan {
            warnings.push("no touches are recorded, since a seccomp filter kills for ioctl".into());
        }
        let RecorderThreads { sampler, mut outputs, sweeps, tids } =
            start_threads(platform, &mut host, outputs, &schedule, may_scan, &wake)
                .map_err(failed_to("start the recorder's threads"))?;

        let own_threads = (host.reach == Reach::ThreadsOnly).then_some(tids.as_slice());
        let mut tree = ProcessTree::new(procfs, pid, own_threads);
        let (mut counting, misses_before) = match of_host {
            Some(counting) => (counting, None),
            None => {
                let before = tree.adopt_all().ok_or(Errno::ESRCH);
                let before = before.map_err(failed_to(format!("record process {pid}")))?;
                (Counting::open(&config, platform, host.reach, &mut tree), Some(before))
            }
        };
        warnings.append(&mut counting.warnings);
        let (held_files, populate_calls) = (config.reads, host.hooks.is_some());
        let (detail, rules) =
            (Detail { held_files, populate_calls, ..counting.detail }, counting.rules);

        if config.memory && !rules.reports_misses {
            warnings.push("there is no memory curve, since without perf no miss has a page".into());
        }

        let mut model = Model::new(ModelOptions {
            page_size: page_size(),
            changes_only: config.changes_only || detail.is_scoped,
            is_estimating: !rules.reports_misses,
            follows_touches: sweeps.is_some(),
            has_trace: config.trace.is_some(),
            has_memory_curve: config.memory && rules.reports_misses,
            kernel: kernel::version(),
            detail,
            labels,
        });
        if host.reach != Reach::TreeFromExec {
            adopt_mappings(&mut model, procfs, &mut tree, &tids);
        }

        let command = notes::command(procfs, pid, host.command.as_deref());
        let mut notes = PendingNotes::opening(command, &schedule, &counting, misses_before);
        notes.add_all([Note::new(NoteKey::Started, host.started())]);
        notes.add_all(host.scope.as_ref().map(notes::scope));
        notes.add_all(config.reads.then(|| Note::new(NoteKey::Reads, "on")));
        notes.add_all(config.memory.then(|| Note::new(NoteKey::Memory, "on")));
        notes.add_all(host.duration.map(|time| Note::new(NoteKey::Duration, time.as_secs_f64())));
        match (&config.advise, &mut host.hooks) {
            (Some(advice), Some(hooks)) => {
                let room = crate::observe::headroom::bytes().unwrap_or(0) / 2;
                hooks.post_advice(advice, room);
                notes.add_all([Note::new(NoteKey::Advise, advice)]);
            }
            (Some(_), None) => {
                warnings.push("no advice is given, since the library is not in the program".into())
            }
            (None, _) => {}
        }
        notes.warn_all(&warnings);
        notes.add_all(sweeps.iter().flat_map(TouchSweeps::opening_notes));
        notes.add_all(outputs.opening_note());
        if config.trace.is_some() {
            outputs.begin_trace(schedule.began(), schedule.began_unix(), detail, notes.waiting());
            name_threads(&mut model, procfs, &tree, schedule.began());
        }

        let mut touch_flags = HookFlags::empty();
        touch_flags
            .set(HookFlags::TOUCHES, sweeps.as_ref().is_some_and(TouchSweeps::takes_requests));
        touch_flags.set(HookFlags::USERFAULT, may_watch);
        configure_hooks(platform, &config, &host, rules, touch_flags, tree.namespace());

        let first_name = model.name_of(pid).cloned().unwrap_or_default();
        let optional = OptionalObservers { hooks: host.hooks, tags, sweeps, members };
        let observers = Observers::new(counting, optional, tree, first_name, wake);
        let sampling = Sampling::new(sampler);
        Ok(StartedRecording {
            engine: Engine::start(observers, sampling, model, notes, schedule, detail, outputs)?,
            log_path: log.get().path,
            log,
            warning: (!warnings.is_empty()).then(|| warnings.join("; ")),
            thread_count: tids.len(),
        })
    }
}

/// Opens perf for the whole host, and then gives up the privilege for that, before any thread has it.
fn open_scope(
    platform: Platform,
    config: &Config,
    scope: Scope,
    warnings: &mut Vec<String>,
) -> Result<(Counting, ScopeMembers), Error> {
    let ((mount, _), procfs) = (check_host_access(platform)?, platform.procfs());
    let counting =
        Counting::of_host(config, &mut ProcessTree::new(procfs, std::process::id(), None));
    let counting = counting.map_err(failed_to("open perf's events for the host"))?;
    warnings.extend(drop_capabilities(config.log.as_deref())?);
    // From here on, perf tells of each cgroup that is made.
    let mut cgroups = CgroupTree::new(scope, mount, clock::now());
    if !cgroups.has_scope() {
        warnings.push("the unit was not running; it is recorded whenever it starts".into());
    } else if cgroups.read_kernel_misses().is_none() {
        warnings
            .push("no memory controller counts this cgroup's misses, so there is no audit".into());
    }
    let members = ScopeMembers::new(procfs, cgroups, counting.detail);
    Ok((counting, members))
}

fn output_options(platform: Platform, config: &Config, host: &HostOptions) -> OutputOptions {
    let of_program = ["fd/1", "fd/2"].map(|name| platform.procfs().path(host.pid, name).into());
    let mut streams = Vec::<PathBuf>::from(of_program);
    streams.push("/proc/self/fd/2".into());
    // A child that has not called `exec` has our streams, and may not let us look at its own.
    streams.extend((host.reach == Reach::TreeFromExec).then(|| "/proc/self/fd/1".into()));
    OutputOptions {
        log: config.log.as_ref().map(|path| with_pid(path, host.pid)),
        limits: config.limits(),
        archives_old_log: config.rotate.is_some_and(|bytes| bytes != u64::MAX),
        trace: config.trace.as_ref().map(|path| with_pid(path, host.pid)),
        has_stacks: config.stacks,
        #[cfg(feature = "metrics")]
        metrics: config.metrics.clone(),
        keeps_summary: host.api_wakeups.is_some(),
        is_awaited: host.is_started_by_library,
        streams,
    }
}

fn start_threads(
    platform: Platform,
    host: &mut HostOptions,
    outputs: OpenedOutputs,
    schedule: &Schedule,
    follows_touches: bool,
    wake: &Arc<EventFd>,
) -> io::Result<RecorderThreads> {
    let procfs = platform.procfs();
    let shared = host.hooks.as_ref().map(|hooks| hooks.shared.clone());
    let sampler = Sampler::start(procfs, platform.survivable(), shared.clone(), wake.clone())?;
    let mut tids = vec![thread::id(), sampler.tid()];
    if let Some(hooks) = &host.hooks {
        tids.push(hooks.open(wake.clone())?);
    }
    if let Some((_, wakeups)) = host.api_wakeups.take() {
        // The program's threads cannot write the eventfd, which is in our own descriptor table.
        let wake = wake.clone();
        tids.push(thread::spawn("faultmap-wake", move || {
            for () in wakeups {
                let _ = wake.write(1);
            }
        })?);
    }
    let outputs = outputs.start(procfs, schedule.step_millis(), schedule.unix_millis())?;
    tids.extend(outputs.threads());
    let mut sweeps = None;
    if follows_touches {
        let scanner = TouchScanner::start(procfs, shared.as_ref(), wake.clone())?;
        tids.push(scanner.tid);
        sweeps = Some(TouchSweeps::new(scanner));
    }
    Ok(RecorderThreads { sampler, outputs, sweeps, tids })
}

/// Tells the hooks what to report, and which process is to wait at its exit.
fn configure_hooks(
    platform: Platform,
    config: &Config,
    host: &HostOptions,
    rules: CountingRules,
    mut flags: HookFlags,
    namespace: u32,
) {
    let Some(header) = host.hooks.as_ref().map(HookServer::header) else { return };
    flags.set(HookFlags::CHILDREN, host.reach != Reach::ThreadsOnly);
    flags.set(HookFlags::ADVISE, config.advise.is_some());
    flags.set(HookFlags::NO_PERF, !rules.reports_processes);
    flags.set(HookFlags::MINCORE, platform.survivable().mincore);
    flags.set(HookFlags::CACHESTAT, platform.survivable().cachestat);
    header.set_flags(flags);
    if host.is_started_by_library {
        header.first.store(SenderId { pid: host.pid, namespace }.bits(), Relaxed);
    }
}
