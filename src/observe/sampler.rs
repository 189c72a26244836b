//! The thread for every reading that may wait for a disk or a lock, and its budget of CPU time.

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use nix::sys::eventfd::EventFd;
use rustc_hash::FxHashSet;

use super::file_cache::FileCache;
use super::held_files::FileLister;
use super::page_tables::PageTableSampler;
use super::pressure::PressureReader;
use super::procfs::Procfs;
use super::{maps, residency, smaps};
use crate::protocol::shared::SharedMemory;
use crate::sys::sandbox::Survivable;
use crate::sys::{clock, thread};
use crate::types::{
    Event, EventKind, FileKey, FileTarget, HeldFile, Inspection, Look, MILLISECOND, MemorySample,
    MemoryTarget, Nanos, Pid, Pressure, Residency, Text, Unseen,
};

/// The thread earns 1/30 of the time that passes, and can save up this much.
const SHARE: Nanos = 30;
const MAX_CREDIT: Nanos = 40 * MILLISECOND;

/// It can owe no more than this. A virtual machine's clock counts the time that its host takes away,
/// and one such step must not stop sampling for a minute.
const MAX_DEBT: Nanos = 5 * MILLISECOND;

/// The last round has no later one to leave work to.
pub(crate) const LAST_ROUND_CREDIT: Nanos = 200 * MILLISECOND;

pub(crate) enum SamplerJob {
    Watch(Vec<FileTarget>),
    Scan(Vec<Pid>),
    /// The same for processes that nothing waits for, at a pace of its own.
    ScanAhead(Vec<Pid>),
    /// The files that these processes hold open.
    List(Vec<Pid>),
    Inspect(Pid),
    /// Of this process's cgroup.
    Pressure(Pid),
    Round {
        files: Vec<FileTarget>,
        memory: Vec<MemoryTarget>,
        is_last: bool,
    },
    Release(Vec<FileKey>),
    /// A hook waits for all files to be closed.
    Close,
}

pub(crate) enum SamplerReply {
    File(FileKey, Result<Residency, Unseen>),
    Memory(MemorySample),
    Scanned(Event),
    ScansDone {
        cost: Nanos,
    },
    ScansAheadDone,
    Listed {
        listings: Vec<(Pid, Vec<HeldFile>)>,
        /// Files that are left out, each told once.
        on_fuse: Vec<Text>,
        cost: Nanos,
    },
    Inspected {
        pid: Pid,
        time: Nanos,
        inspection: Inspection,
        cost: Nanos,
    },
    Pressure(Pressure),
    RoundDone {
        /// Every file was sampled, or at least surveyed.
        is_complete: bool,
        /// After how long the budget allows for another such round, with room to spare.
        pause: Nanos,
    },
}

pub(crate) struct Sampler {
    jobs: Sender<SamplerJob>,
    replies: Receiver<SamplerReply>,
    tid: Pid,
}

impl Sampler {
    /// `wake` is raised after each job. The thread ends when this is dropped.
    pub fn start(
        procfs: Procfs,
        survivable: Survivable,
        shared: Option<Arc<SharedMemory>>,
        wake: Arc<EventFd>,
    ) -> std::io::Result<Self> {
        let (jobs, inbox) = crossbeam_channel::bounded(256);
        let (outbox, replies) = crossbeam_channel::unbounded();
        let tid = thread::spawn("faultmap-sample", move || {
            let mut worker = SamplerThread {
                procfs,
                residency: residency::FileSampler::new(FileCache::new(procfs, shared), survivable),
                page_tables: PageTableSampler { procfs, may_scan: survivable.ioctl },
                lister: FileLister::new(procfs),
                pressure: PressureReader::new(procfs),
                budget: CpuBudget::new(),
                outbox,
            };
            for job in inbox {
                worker.work(job);
                let _ = wake.write(1);
            }
        })?;
        Ok(Self { jobs, replies, tid })
    }

    pub fn tid(&self) -> Pid {
        self.tid
    }

    /// The next answer, if one has come. Never waits.
    pub fn reply(&self) -> Option<SamplerReply> {
        self.replies.try_recv().ok()
    }

    /// Never waits. Hands the job back if the thread is stuck.
    pub fn ask(&self, job: SamplerJob) -> Result<(), SamplerJob> {
        self.jobs.try_send(job).map_err(|error| error.into_inner())
    }
}

struct CpuBudget {
    /// The thread may work until its CPU clock shows this.
    until_cpu_time: Nanos,
    earned_at: Nanos,
    last_round_at: Nanos,
}

impl CpuBudget {
    fn new() -> Self {
        let (until_cpu_time, now) = (clock::thread_cpu_time() + MAX_CREDIT, clock::now());
        Self { until_cpu_time, earned_at: now, last_round_at: now }
    }

    fn earn(&mut self) {
        let now = clock::now();
        let earned = (now - std::mem::replace(&mut self.earned_at, now)) / SHARE;
        let used = clock::thread_cpu_time();
        let left = self.until_cpu_time.max(used.saturating_sub(MAX_DEBT));
        self.until_cpu_time = (left + earned).min(used + MAX_CREDIT);
    }

    /// A round keeps half of what the time since the last has earned. Otherwise a job that comes just
    /// before each round could spend it all, and no file would ever be sampled.
    fn begin_round(&mut self, is_last: bool) {
        let waited = self.earned_at - std::mem::replace(&mut self.last_round_at, self.earned_at);
        let credit = if is_last { LAST_ROUND_CREDIT } else { (waited / SHARE).min(MAX_CREDIT) / 2 };
        self.until_cpu_time = self.until_cpu_time.max(clock::thread_cpu_time() + credit);
    }

    /// Does work that has a pace of its own, and takes nothing from the rounds. Returns its cost too.
    fn leave_out<T>(&mut self, work: impl FnOnce() -> T) -> (T, Nanos) {
        let before = clock::thread_cpu_time();
        let result = work();
        let cost = clock::thread_cpu_time() - before;
        self.until_cpu_time += cost;
        (result, cost)
    }

    /// How long it takes until it has `credit`, or all that it can have.
    fn time_until(&self, credit: Nanos) -> Nanos {
        let wanted = clock::thread_cpu_time() + credit.min(MAX_CREDIT);
        wanted.saturating_sub(self.until_cpu_time) * SHARE
    }

    fn has(&self, reserve: Nanos) -> bool {
        clock::thread_cpu_time() + reserve < self.until_cpu_time
    }
}

fn scan(procfs: Procfs, pids: Vec<Pid>, outbox: &Sender<SamplerReply>) {
    for pid in pids {
        if let Ok(scan) = maps::scan(procfs, pid) {
            let kind = EventKind::Scanned(scan.into());
            let _ = outbox.send(SamplerReply::Scanned(Event { time: clock::now(), pid, kind }));
        }
    }
}

struct SamplerThread {
    procfs: Procfs,
    residency: residency::FileSampler,
    page_tables: PageTableSampler,
    lister: FileLister,
    pressure: PressureReader,
    budget: CpuBudget,
    outbox: Sender<SamplerReply>,
}

impl SamplerThread {
    fn reply(&self, reply: SamplerReply) {
        let _ = self.outbox.send(reply);
    }

    fn work(&mut self, job: SamplerJob) {
        self.budget.earn();
        match job {
            // A flood of new files must leave something for the interval's end.
            SamplerJob::Watch(targets) => {
                self.residency.begin_job(&targets, false);
                self.sample(targets, MAX_CREDIT / 2);
            }
            SamplerJob::Scan(pids) => {
                let before = clock::thread_cpu_time();
                scan(self.procfs, pids, &self.outbox);
                self.reply(SamplerReply::ScansDone { cost: clock::thread_cpu_time() - before });
            }
            SamplerJob::ScanAhead(pids) => {
                self.budget.leave_out(|| scan(self.procfs, pids, &self.outbox));
                self.reply(SamplerReply::ScansAheadDone);
            }
            SamplerJob::List(pids) => {
                let list = || pids.into_iter().map(|pid| (pid, self.lister.list(pid))).collect();
                let (listings, cost) = self.budget.leave_out(list);
                let on_fuse = self.lister.take_new_on_fuse();
                self.reply(SamplerReply::Listed { listings, on_fuse, cost });
            }
            SamplerJob::Inspect(pid) => {
                let (inspection, cost) = self.budget.leave_out(|| smaps::inspect(self.procfs, pid));
                self.reply(SamplerReply::Inspected { pid, time: clock::now(), inspection, cost });
            }
            SamplerJob::Pressure(pid) => {
                let (pressure, _) = self.budget.leave_out(|| self.pressure.read(pid));
                self.reply(SamplerReply::Pressure(pressure));
            }
            SamplerJob::Round { files, memory, is_last } => {
                let before = clock::thread_cpu_time();
                self.budget.begin_round(is_last);
                for target in memory {
                    if self.budget.has(MAX_CREDIT / 2)
                        && let Some(resident_bytes) = self.page_tables.memory(&target)
                    {
                        self.reply(SamplerReply::Memory(MemorySample {
                            index: target.index,
                            resident_bytes,
                        }));
                    }
                }
                self.residency.begin_job(&files, !is_last);
                let surveys = files.iter().filter(|file| file.look != Look::Whole);
                let surveyed: FxHashSet<_> = surveys.map(|file| file.key).collect();
                let left = self.sample(files, 0);
                let is_complete = left
                    .iter()
                    .all(|file| file.look == Look::Whole && surveyed.contains(&file.key));
                let cost =
                    if left.is_empty() { clock::thread_cpu_time() - before } else { MAX_CREDIT };
                self.reply(SamplerReply::RoundDone {
                    is_complete,
                    pause: self.budget.time_until(2 * cost),
                });
            }
            SamplerJob::Release(keys) => {
                for key in keys {
                    self.residency.release(key);
                }
            }
            SamplerJob::Close => {}
        }
        self.residency.files().end_job();
    }

    /// Takes the files in turn, until all are done or only `reserve` is left of the budget. Returns
    /// those that are not done.
    fn sample(&mut self, targets: Vec<FileTarget>, reserve: Nanos) -> VecDeque<FileTarget> {
        let (mut targets, began) = (VecDeque::from(targets), clock::now());
        while self.budget.has(reserve)
            && !targets.is_empty()
            && self.residency.files().may_open()
            && let Some(target) = targets.pop_front()
        {
            let outcome = match &target.look {
                Look::PageTables(parts) => self.page_tables.file(parts).map(Ok),
                // If a survey fails, the sample after it says why.
                Look::Stripes { .. } => self.residency.sample(&target).filter(Result::is_ok),
                Look::Whole => self.residency.sample(&target),
            };
            // A pass from an earlier job has not seen what has come since, so another follows.
            let is_done = outcome.as_ref().is_some_and(|outcome| {
                outcome.as_ref().ok().is_none_or(|sample| sample.began >= began)
            });
            if let Some(outcome) = outcome {
                self.reply(SamplerReply::File(target.key, outcome));
            }
            if !is_done && target.look == Look::Whole {
                targets.push_back(target);
            }
        }
        targets
    }
}
