//! The recorded processes: who they are, whether they live, and their task accounting.

use rustc_hash::FxHashMap;

use crate::model::{TaskGrowth, Tasks};
use crate::observe::procfs::{ProcessStat, Procfs};
use crate::types::{Event, EventKind, Pid, ProcessReads};

pub(super) struct ProcessTree {
    procfs: Procfs,
    tasks: Tasks,
    first: Pid,
    /// How the first process ended, as `wait` would say.
    wait_status: Option<i32>,
    /// The first process is in its exit handler.
    first_is_exiting: bool,
    /// Set when only our own process is recorded: the folders of our threads, which do not count.
    own_threads: Option<Vec<Pid>>,
    namespace: u32,
    /// The pids that processes in other pid namespaces know themselves by.
    foreign: FxHashMap<(Pid, u32), Pid>,
    has_searched: bool,
    start_times: FxHashMap<Pid, u64>,
    first_started: u64,
    /// The latest reading could not look at some process.
    has_unread: bool,
}

impl ProcessTree {
    /// `own_threads` are the recorder's, if it runs inside `first`. No other process is recorded then.
    pub fn new(procfs: Procfs, first: Pid, own_threads: Option<&[Pid]>) -> Self {
        let own_threads = own_threads.map(|tids| {
            let threads = procfs.threads(first).into_iter();
            threads.filter(|(tid, _)| tids.contains(tid)).map(|(_, folder)| folder).collect()
        });
        Self {
            procfs,
            tasks: Tasks::default(),
            first,
            wait_status: None,
            first_is_exiting: false,
            own_threads,
            namespace: procfs
                .own_identity(std::process::id())
                .map_or(0, |(_, namespace)| namespace),
            foreign: <_>::default(),
            has_searched: false,
            start_times: <_>::default(),
            first_started: procfs.stat(first).map_or(0, |stat| stat.start_time),
            has_unread: false,
        }
    }

    pub fn namespace(&self) -> u32 {
        self.namespace
    }

    pub fn first(&self) -> Pid {
        self.first
    }

    pub fn first_is_exiting(&self) -> bool {
        self.first_is_exiting
    }

    pub fn wait_status(&self) -> Option<i32> {
        self.wait_status
    }

    pub fn set_wait_status(&mut self, status: i32) {
        self.wait_status = Some(status);
    }

    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    pub fn expect_samples(&mut self) {
        self.tasks.expect_samples();
    }

    pub fn take_growth(&mut self) -> TaskGrowth {
        self.tasks.take_growth()
    }

    pub fn take_reads(&mut self) -> Vec<ProcessReads> {
        self.tasks.take_reads()
    }

    pub fn procfs(&self) -> Procfs {
        self.procfs
    }

    pub fn take_unfollowed(&mut self) -> (Vec<Pid>, bool) {
        self.tasks.take_unfollowed()
    }

    /// Whether every process is in the totals in full.
    pub fn is_complete(&self) -> bool {
        self.tasks.is_complete() && !self.has_unread
    }

    /// The threads of every process but for the recorder's own, the oldest process's first.
    pub fn threads(&self) -> Vec<Pid> {
        let own = self.own_threads.as_deref().unwrap_or_default();
        let threads =
            self.tasks.oldest_first().into_iter().flat_map(|pid| self.procfs.threads(pid));
        threads.filter(|(_, folder)| !own.contains(folder)).map(|(tid, _)| tid).collect()
    }

    /// `/proc` hides a zombie's `read_bytes` from all but root, so its parent has to supply them.
    pub fn read_ended(&mut self, pid: Pid, read_bytes: u64) {
        if self.tasks.contains(pid)
            && let Some(mut stat) = self.stat(pid)
        {
            stat.reading.read_bytes = Some(read_bytes);
            self.tasks.update(pid, stat.reading);
        }
    }

    pub fn stat(&mut self, pid: Pid) -> Option<ProcessStat> {
        self.try_stat(pid).ok()?
    }

    fn try_stat(&mut self, pid: Pid) -> std::io::Result<Option<ProcessStat>> {
        let Some(mut stat) = self.procfs.try_stat(pid)? else { return Ok(None) };
        if let Some(threads) = &self.own_threads {
            let ours: u64 =
                threads.iter().map(|thread| self.procfs.thread_misses(pid, *thread)).sum();
            stat.reading.misses = stat.reading.misses.saturating_sub(ours);
            stat.reading.reaped_misses = 0;
        }
        let is_same = *self.start_times.entry(pid).or_insert(stat.start_time) == stat.start_time;
        Ok(is_same.then_some(stat))
    }

    /// Takes the baselines of the first process and its descendants. Returns their misses so far, or
    /// `None` if there is no such process.
    pub fn adopt_all(&mut self) -> Option<u64> {
        let first = self.stat(self.first)?.reading;
        self.tasks.adopt(self.first, first);
        self.discover();
        let mut misses = first.misses;
        for pid in self.tasks.oldest_first().into_iter().skip(1) {
            if let Some(stat) = self.stat(pid) {
                self.tasks.adopt(pid, stat.reading);
                misses += stat.reading.misses;
            }
        }
        Some(misses)
    }

    /// Takes note of an event. Returns false for one that is not about a recorded process.
    ///
    /// `namespace` is that of a hook's record, or `None` for the kernel's.
    pub fn admit(&mut self, event: &mut Event, namespace: Option<u32>) -> bool {
        if matches!(event.kind, EventKind::RecordsLost { .. }) {
            self.tasks.observe(event);
            return true;
        }
        if let Some(namespace) =
            namespace.filter(|namespace| ![0, self.namespace].contains(namespace))
            && !self.translate(event, namespace)
        {
            return false;
        }
        let pid = event.pid;
        if self.own_threads.is_some() && pid != self.first {
            return false;
        }
        let is_birth = matches!(event.kind, EventKind::Forked { .. } | EventKind::Found { .. });
        if is_birth && namespace.is_some() && !self.tasks.contains(pid) && self.is_outsider(pid) {
            return false;
        }
        if matches!(event.kind, EventKind::Forked { .. }) {
            self.start_times.remove(&pid);
        } else if let EventKind::Exiting(report) = &mut event.kind
            && pid == self.first
        {
            self.first_is_exiting = true;
            self.wait_status = report.exit_code.map(|code| i32::from(code) << 8);
            if self.own_threads.is_some() {
                // They would count our own threads and the program's children.
                report.totals = None;
            }
        } else if !is_birth && !self.tasks.contains(pid) {
            let is_reading = matches!(event.kind, EventKind::Scanned(_) | EventKind::Inspected(_));
            if namespace.is_some() || is_reading {
                return false;
            }
            // The record of its birth was lost.
            let kind = EventKind::Found { parent: 0 };
            self.tasks.observe(&Event { time: event.time, pid, kind });
        }
        self.tasks.observe(event);
        true
    }

    /// Garbage can name any process. One that is older than the first is no descendant of it.
    fn is_outsider(&self, pid: Pid) -> bool {
        pid == 0 || self.procfs.stat(pid).is_some_and(|stat| stat.start_time < self.first_started)
    }

    fn translate(&mut self, event: &mut Event, namespace: u32) -> bool {
        if !self.foreign.contains_key(&(event.pid, namespace))
            && !std::mem::replace(&mut self.has_searched, true)
        {
            self.discover();
            for pid in self.tasks.oldest_first() {
                self.foreign.extend(self.procfs.own_identity(pid).map(|identity| (identity, pid)));
            }
        }
        let ours = |pid: Pid| self.foreign.get(&(pid, namespace)).copied();
        let Some(pid) = ours(event.pid) else { return false };
        event.pid = pid;
        let parent = match &mut event.kind {
            EventKind::Forked { parent } | EventKind::Found { parent } => Some(parent),
            EventKind::Exiting(report) => report.totals.as_mut().map(|totals| &mut totals.parent),
            _ => None,
        };
        if let Some(parent) = parent {
            *parent = ours(*parent).or(self.tasks.parent_of(pid)).unwrap_or(0);
        }
        true
    }

    /// Allows one more search for processes in other namespaces.
    pub fn begin_round(&mut self) {
        self.has_searched = false;
    }

    /// Adds descendants that no record has told of.
    pub fn discover(&mut self) {
        if self.own_threads.is_some() {
            return;
        }
        let mut parents = self.tasks.oldest_first();
        while let Some(parent) = parents.pop() {
            for pid in self.procfs.children(parent) {
                // Under PID 1, the recorder is a descendant too.
                let is_recorder =
                    || pid == std::process::id() || pid == std::os::unix::process::parent_id();
                if !self.tasks.contains(pid) && !is_recorder() {
                    self.tasks.observe(&Event { time: 0, pid, kind: EventKind::Found { parent } });
                    parents.push(pid);
                }
            }
        }
    }

    /// Reads every process. Returns those that are there, and those that have been reaped.
    pub fn read(&mut self) -> (Vec<(Pid, ProcessStat)>, Vec<Pid>) {
        let (mut present, mut reaped) = (Vec::new(), Vec::new());
        self.has_unread = false;
        for pid in self.tasks.oldest_first() {
            let Ok(stat) = self.try_stat(pid) else {
                self.has_unread = true;
                continue;
            };
            let Some(stat) = stat else {
                reaped.push(pid);
                continue;
            };
            self.tasks.update(pid, stat.reading);
            self.tasks.set_name(pid, &stat.name);
            if pid == self.first {
                self.wait_status = self.wait_status.or(stat.wait_status);
            }
            present.push((pid, stat));
        }
        (present, reaped)
    }

    /// For the processes that [`Self::read`] found reaped, once their last records have been admitted.
    pub fn remove_reaped(&mut self, reaped: &[Pid]) {
        for pid in reaped.iter().rev() {
            self.tasks.remove(*pid);
            self.start_times.remove(pid);
        }
        self.foreign.retain(|_, pid| self.tasks.contains(*pid));
    }

    /// The processes that still run, but for the first.
    pub fn others_running(&self) -> impl Iterator<Item = Pid> {
        self.running().filter(|pid| *pid != self.first)
    }

    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.tasks.oldest_first().into_iter().filter(|pid| self.procfs.is_running(*pid))
    }
}
