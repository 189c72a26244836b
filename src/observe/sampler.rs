//! The thread for every look that may wait for a disk or a lock, and its budget of CPU time.

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use nix::sys::eventfd::EventFd;

use super::procfs::Procfs;
use super::{maps, residency};
use crate::sys::sandbox::Survivable;
use crate::sys::{clock, thread};
use crate::types::{
    Event, EventKind, FileKey, FileTarget, MILLISECOND, MemoryTarget, Nanos, Pid, Residency, Scan,
    Unseen,
};

/// The thread earns 1/30 of the time that passes, and can save up this much.
const SHARE: Nanos = 30;
const MAX_CREDIT: Nanos = 40 * MILLISECOND;

/// The last round has no later one to leave work to.
pub(crate) const LAST_ROUND_CREDIT: Nanos = 200 * MILLISECOND;

pub(crate) enum Job {
    Watch(Vec<FileTarget>),
    Scan(Vec<Pid>),
    Round { files: Vec<FileTarget>, memory: Vec<MemoryTarget>, is_last: bool },
    Release(Vec<FileKey>),
}

pub(crate) enum Reply {
    File(FileKey, Result<Residency, Unseen>),
    Memory { index: usize, resident_bytes: Vec<u64> },
    Scanned(Event),
    ScansDone { cost: Nanos },
    RoundDone,
}

pub(crate) struct Sampler {
    jobs: Sender<Job>,
    pub replies: Receiver<Reply>,
    pub tid: Pid,
}

impl Sampler {
    /// `wake` is raised after each job. The thread ends when this is dropped.
    pub fn start(
        procfs: Procfs,
        survivable: Survivable,
        wake: Arc<EventFd>,
    ) -> std::io::Result<Self> {
        let (jobs, inbox) = crossbeam_channel::bounded(256);
        let (outbox, replies) = crossbeam_channel::unbounded();
        let tid = thread::spawn("faultmap-sample", move || {
            let mut worker = Worker {
                procfs,
                files: residency::Files::new(procfs, survivable),
                budget: Budget::new(),
                outbox,
            };
            for job in inbox {
                worker.work(job);
                let _ = wake.write(1);
            }
        })?;
        Ok(Self { jobs, replies, tid })
    }

    /// Never waits. Hands the job back if the thread is stuck.
    pub fn ask(&self, job: Job) -> Result<(), Job> {
        self.jobs.try_send(job).map_err(|error| error.into_inner())
    }
}

/// For the start of a recording, before there is a ring to drain.
pub(crate) fn scan_now(procfs: Procfs, pid: Pid) -> std::io::Result<Scan> {
    maps::scan(procfs, pid)
}

struct Budget {
    /// The thread may work until its CPU clock shows this.
    until_cpu_time: Nanos,
    earned_at: Nanos,
}

impl Budget {
    fn new() -> Self {
        Self { until_cpu_time: clock::thread_cpu_time() + MAX_CREDIT, earned_at: clock::now() }
    }

    fn earn(&mut self) {
        let now = clock::now();
        let earned = (now - std::mem::replace(&mut self.earned_at, now)) / SHARE;
        self.until_cpu_time =
            (self.until_cpu_time + earned).min(clock::thread_cpu_time() + MAX_CREDIT);
    }

    fn has(&self, reserve: Nanos) -> bool {
        clock::thread_cpu_time() + reserve < self.until_cpu_time
    }
}

struct Worker {
    procfs: Procfs,
    files: residency::Files,
    budget: Budget,
    outbox: Sender<Reply>,
}

impl Worker {
    fn reply(&self, reply: Reply) {
        let _ = self.outbox.send(reply);
    }

    fn work(&mut self, job: Job) {
        self.budget.earn();
        match job {
            // A flood of new files must leave something for the interval's end.
            Job::Watch(targets) => self.sample(targets, MAX_CREDIT / 2),
            Job::Scan(pids) => {
                let before = clock::thread_cpu_time();
                for pid in pids {
                    if let Ok(scan) = maps::scan(self.procfs, pid) {
                        self.reply(Reply::Scanned(Event {
                            time: clock::now(),
                            pid,
                            kind: EventKind::Scanned(scan.into()),
                        }));
                    }
                }
                self.reply(Reply::ScansDone { cost: clock::thread_cpu_time() - before });
            }
            Job::Round { files, memory, is_last } => {
                if is_last {
                    self.budget.until_cpu_time = clock::thread_cpu_time() + LAST_ROUND_CREDIT;
                }
                for target in memory {
                    if self.budget.has(MAX_CREDIT / 2)
                        && let Some(resident_bytes) =
                            residency::memory_resident(self.procfs, &target)
                    {
                        self.reply(Reply::Memory { index: target.index, resident_bytes });
                    }
                }
                self.sample(files, 0);
                self.reply(Reply::RoundDone);
            }
            Job::Release(keys) => keys.into_iter().for_each(|key| self.files.release(key)),
        }
    }

    /// Takes the files in turn, until all are done or only `reserve` is left of the budget.
    fn sample(&mut self, targets: Vec<FileTarget>, reserve: Nanos) {
        let mut targets = VecDeque::from(targets);
        while self.budget.has(reserve)
            && let Some(target) = targets.pop_front()
        {
            match self.files.sample(&target) {
                Some(outcome) => self.reply(Reply::File(target.key, outcome)),
                None => targets.push_back(target),
            }
        }
    }
}
