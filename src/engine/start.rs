//! Setting up a recording: its files, its threads, its baselines and its perf events, in that order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Sender};
use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::adopt::{adopt_mappings, name_threads, open_perf};
use super::census::Census;
use super::engine::Engine;
use super::intake::Intake;
use super::notes::{self, Notes};
use super::outputs::Opened;
use super::sampling::Sampling;
use super::schedule::Schedule;
use super::touching::{READAHEAD_WARNING, Touching};
use super::{Config, Error};
use crate::model::{Ledger, Model};
use crate::observe::hook_reader::HookReader;
use crate::observe::hook_server::HookServer;
use crate::observe::perf::Reach;
use crate::observe::procfs::Procfs;
use crate::observe::registry::Mailbox;
use crate::observe::sampler::Sampler;
use crate::observe::touches::TouchScanner;
use crate::protocol::message;
use crate::protocol::shared::flag;
use crate::sys::memory::{keep_heap_small, page_size};
use crate::sys::sandbox::{self, Survivable};
use crate::sys::{clock, descriptors, thread};
use crate::trace::writer::Origin;
use crate::types::failed_to;
use crate::types::{Labels, Note, NoteKey, Pid};

/// Whom to record, and what this host allows.
#[derive(Clone, Copy)]
pub(crate) struct Subject {
    pub procfs: Procfs,
    pub survivable: Survivable,
    pub pid: Pid,
    /// [`Reach::ThreadsOnly`] means that `pid` is our own process.
    pub reach: Reach,
}

/// A recording whose files are open. Its host adds what it has, and starts it.
pub(crate) struct Setup {
    config: Config,
    subject: Subject,
    labels: Option<Labels>,
    opened: Opened,
    pub door: Option<HookServer>,
    /// The first process is to wait at its exit until the door dismisses it.
    first_waits: bool,
    pub command: Option<Note>,
    /// For a host that takes tags and requests from other threads: a bell that wakes the engine.
    pub bell: Option<(Sender<()>, Receiver<()>)>,
    warnings: Vec<String>,
}

pub(crate) fn procfs() -> Result<Procfs, Error> {
    Procfs::new().map_err(failed_to("read /proc, which has to be mounted"))
}

/// For a host whose process does nothing but record.
pub(crate) fn claim_process() {
    descriptors::raise_limit();
    keep_heap_small();
}

pub(crate) fn door(procfs: Procfs) -> Result<HookServer, Error> {
    HookServer::new(procfs).map_err(failed_to("make memory to share with the program"))
}

impl Setup {
    pub fn new(config: &Config, subject: Subject) -> Result<Self, Error> {
        config.check()?;
        // The labels come first, so that a mistake in them does not cost an earlier log.
        let labels = config.labels.as_deref().map(crate::labels::read).transpose();
        let labels = labels.map_err(|error| Error::Labels(error.to_string()))?;
        let opened = Opened::new(config, subject.pid)?;
        let (door, command, bell, warnings) = <_>::default();
        Ok(Self {
            config: config.clone(),
            subject,
            labels,
            opened,
            door,
            first_waits: false,
            command,
            bell,
            warnings,
        })
    }

    /// For the preloaded library, whose program has started already: it does without what it can.
    pub fn for_shim(config: &Config, subject: Subject) -> Result<Self, Error> {
        let (mut config, mut warnings) = (config.clone(), Vec::new());
        loop {
            match Self::new(&config, subject) {
                Err(why @ Error::Labels(_)) if config.labels.take().is_some() => {
                    warnings.push(format!("{why}; recording without labels"))
                }
                Err(why @ Error::Metrics { .. }) if config.metrics.take().is_some() => {
                    warnings.push(format!("{why}; recording without them"))
                }
                setup => return Ok(Self { first_waits: true, warnings, ..setup? }),
            }
        }
    }

    pub fn log_path(&self) -> std::path::PathBuf {
        self.opened.log.as_ref().map(|log| log.path().to_path_buf()).unwrap_or_default()
    }

    /// Also returns what the user should be told at once.
    pub fn start(mut self) -> Result<(Engine, Option<String>), Error> {
        let Subject { procfs, survivable, pid, reach } = self.subject;
        let schedule = Schedule::new(self.config.interval);
        let wake = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let wake = Arc::new(wake.map_err(failed_to("make an eventfd"))?);
        let mailbox = self.bell.as_ref().map(|(bell, _)| Mailbox::open(bell.clone()));
        let (sampler, mut ours) =
            self.start_threads(&wake).map_err(failed_to("start the recorder's threads"))?;
        let outputs = std::mem::take(&mut self.opened).start(
            &self.config,
            &schedule,
            procfs,
            self.first_waits,
        );
        let mut outputs = outputs.map_err(failed_to("start the recorder's threads"))?;
        // From the first, since an interval can end while the baselines are taken.
        outputs.summary = mailbox.is_some().then(crate::analysis::RunningSums::new);
        ours.extend(outputs.threads());
        let (toucher, touch_flags) = self.start_toucher(&wake)?.unzip();
        ours.extend(toucher.as_ref().map(|toucher| toucher.tid));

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
        let perf = match (self.config.perf, survivable.perf) {
            (false, _) => Err(None),
            (true, false) => Err(Some(Errno::EPERM)),
            (true, true) => {
                open_perf(&mut census, reach, self.config.detail(), &ours).map_err(Some)
            }
        };
        self.warnings.extend(perf.as_ref().err().copied().flatten().map(notes::explain_denial));
        let perf = perf.ok();
        let detail = perf.as_ref().map(|perf| perf.detail);
        self.warnings.extend(notes::explain_missing(self.config.detail(), detail));
        let detail = detail.unwrap_or_default();
        let advice = self.post_advice();

        let mut model = Model::new(page_size(), self.config.changes_only);
        if perf.is_none() {
            model.begin_estimating();
        }
        if toucher.is_some() {
            model.follow_touches(detail);
        }
        if let Some(labels) = self.labels.take() {
            model.use_labels(labels);
        }
        if reach != Reach::TreeFromExec {
            adopt_mappings(&mut model, &mut census, &ours);
        }
        let command = self.command.take().unwrap_or_else(|| {
            let line = procfs.read(pid, "cmdline").unwrap_or_default();
            notes::command(line.strip_suffix(&[0]).unwrap_or(&line).split(|byte| *byte == 0))
        });
        let mut notes = Notes::opening(command, schedule.step_millis, perf.as_ref(), misses_before);
        advice.into_iter().for_each(|note| notes.add(note));
        self.warnings.iter().for_each(|warning| notes.add(Note::warning(warning)));

        if let Some(toucher) = &toucher {
            notes.add(Note::new(NoteKey::Touches, "on"));
            notes.add(Note::warning(if toucher.takes_requests() {
                READAHEAD_WARNING
            } else {
                "the library is not in the program, so touched is an upper bound"
            }));
        }
        outputs.note().into_iter().for_each(|note| notes.add(note));
        if let Some(tracer) = &mut outputs.tracer {
            let origin = Origin { monotonic: schedule.began, unix: schedule.began_unix };
            tracer.begin(origin, detail, notes.waiting());
            model.begin_tracing(detail.minor_faults);
            name_threads(&mut model, &census, schedule.began);
        }

        self.brief_shim(perf.is_some(), census.namespace(), touch_flags.unwrap_or(0));
        let shim = self
            .door
            .map(|door| (door, HookReader::new(page_size(), perf.is_some(), clock::now())));
        let mut engine = Engine {
            thread_count: ours.len(),
            first_name: model.name_of(pid).cloned().unwrap_or_default(),
            intake: Intake::new(perf, shim, mailbox, census, wake),
            model,
            ledger: Ledger::default(),
            sampling: Sampling::new(sampler),
            outputs,
            detail,
            notes,
            probes_reset_at: schedule.began,
            schedule,
        };
        engine.intake.touching = toucher.map(Touching::new);
        engine.take_baselines();
        Ok((engine, (!self.warnings.is_empty()).then(|| self.warnings.join("; "))))
    }

    /// They start before the events are opened, so none inherits one. Also returns all their ids.
    fn start_threads(&mut self, wake: &Arc<EventFd>) -> std::io::Result<(Sampler, Vec<Pid>)> {
        let sampler = Sampler::start(self.subject.procfs, self.subject.survivable, wake.clone())?;
        let mut ours = vec![thread::id(), sampler.tid];

        ours.extend(self.door.as_ref().map(|door| door.open(wake.clone())).transpose()?);
        if let Some((_, rung)) = self.bell.take() {
            // Other threads cannot write the eventfd, which is in our own descriptor table.
            let wake = wake.clone();
            ours.push(thread::spawn("faultmap-bell", move || {
                rung.iter().for_each(|()| _ = wake.write(1))
            })?);
        }
        Ok((sampler, ours))
    }

    /// Also returns the flags for the shim.
    fn start_toucher(&mut self, wake: &Arc<EventFd>) -> Result<Option<(TouchScanner, u32)>, Error> {
        let Some((may_scan, may_watch)) = self.config.touches.then(sandbox::survives_touches)
        else {
            return Ok(None);
        };
        if !may_scan {
            self.warnings
                .push("no touches are recorded, since a seccomp filter kills for ioctl".into());
            return Ok(None);
        }
        let toucher = TouchScanner::start(
            self.subject.procfs,
            self.door.as_ref().map(|door| &door.shared),
            wake.clone(),
        );
        let toucher = toucher.map_err(failed_to("start the recorder's threads"))?;
        let flags = (u32::from(toucher.takes_requests()) * flag::TOUCHES)
            | (u32::from(may_watch) * flag::USERFAULT);
        Ok(Some((toucher, flags)))
    }

    /// Returns the note that says which rules are in force.
    fn post_advice(&mut self) -> Option<Note> {
        let rules = self.config.advise.as_ref()?;
        let Some(door) = &self.door else {
            self.warnings
                .push("no advice is given, since the library is not in the program".into());
            return None;
        };
        door.header().advice.post(rules, crate::observe::headroom::bytes().unwrap_or(0) / 2);
        Some(Note::new(NoteKey::Advise, rules))
    }

    fn brief_shim(&self, has_perf: bool, namespace: u32, touch_flags: u32) {
        let Some(header) = self.door.as_ref().map(HookServer::header) else { return };
        let Subject { survivable, pid, .. } = self.subject;
        let flags = [
            (true, touch_flags),
            (self.subject.reach != Reach::ThreadsOnly, flag::CHILDREN),
            (self.config.advise.is_some(), flag::ADVISE),
            (!has_perf, flag::NO_PERF),
            (survivable.mincore, flag::MINCORE),
            (survivable.cachestat, flag::CACHESTAT),
        ];
        header
            .flags
            .store(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum(), Relaxed);
        if self.first_waits {
            header.first.store(message::Sender { pid, namespace }.bits(), Relaxed);
        }
    }
}
