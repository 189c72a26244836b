//! The recorded processes: who they are, whether they live, and their task accounting.

use rustc_hash::FxHashMap;

use crate::model::Tasks;
use crate::observe::procfs::{Procfs, Stat};
use crate::types::{Event, EventKind, Pid};

pub(crate) struct Census {
    pub procfs: Procfs,
    pub tasks: Tasks,
    pub first: Pid,
    /// How the first process ended, as `wait` would say.
    pub wait_status: Option<i32>,
    /// The first process is in its exit handler.
    pub first_is_leaving: bool,
    /// Set when only our own process is recorded: the folders of our threads, which do not count.
    own_threads: Option<Vec<Pid>>,
    namespace: u32,
    /// The pids that processes in other pid namespaces know themselves by.
    foreign: FxHashMap<(Pid, u32), Pid>,
    has_searched: bool,
    start_times: FxHashMap<Pid, u64>,
    first_started: u64,
}

impl Census {
    pub fn new(procfs: Procfs, first: Pid, own_threads: Option<Vec<Pid>>) -> Self {
        Self {
            procfs,
            tasks: Tasks::default(),
            first,
            wait_status: None,
            first_is_leaving: false,
            own_threads,
            namespace: procfs
                .own_identity(std::process::id())
                .map_or(0, |(_, namespace)| namespace),
            foreign: <_>::default(),
            has_searched: false,
            start_times: <_>::default(),
            first_started: procfs.stat(first).map_or(0, |stat| stat.start_time),
        }
    }

    pub fn namespace(&self) -> u32 {
        self.namespace
    }

    pub fn stat(&mut self, pid: Pid) -> Option<Stat> {
        let mut stat = self.procfs.stat(pid)?;
        if let Some(threads) = &self.own_threads {
            let ours: u64 =
                threads.iter().map(|thread| self.procfs.thread_misses(pid, *thread)).sum();
            stat.reading.misses = stat.reading.misses.saturating_sub(ours);
            stat.reading.reaped_misses = 0;
        }
        (*self.start_times.entry(pid).or_insert(stat.start_time) == stat.start_time).then_some(stat)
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
    /// `namespace` is that of a shim's record, or `None` for the kernel's.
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
        if is_birth && namespace.is_some() && !self.tasks.contains(pid) && self.is_stranger(pid) {
            return false;
        }
        match &mut event.kind {
            EventKind::Forked { .. } => drop(self.start_times.remove(&pid)),
            EventKind::Found { .. } => {}
            EventKind::Exiting(report) if pid == self.first => {
                self.first_is_leaving = true;
                self.wait_status = Some(i32::from(report.exit_code) << 8);
                // Those would count our own threads and the program's children.
                report.totals = report.totals.filter(|_| self.own_threads.is_none());
            }
            _ if self.tasks.contains(pid) => {}
            EventKind::Scanned(_) => return false,
            _ if namespace.is_some() => return false,
            // The record of its birth was lost.
            _ => self.tasks.observe(&Event {
                time: event.time,
                pid,
                kind: EventKind::Found { parent: 0 },
            }),
        }
        self.tasks.observe(event);
        true
    }

    /// Garbage can name any process. One that is older than the first is no descendant of it.
    fn is_stranger(&self, pid: Pid) -> bool {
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
    pub fn read(&mut self) -> (Vec<(Pid, Stat)>, Vec<Pid>) {
        let (mut present, mut reaped) = (Vec::new(), Vec::new());
        for pid in self.tasks.oldest_first() {
            let Some(stat) = self.stat(pid) else {
                reaped.push(pid);
                continue;
            };
            self.tasks.update(pid, stat.reading);
            if pid == self.first {
                self.wait_status = self.wait_status.or(stat.wait_status);
            }
            present.push((pid, stat));
        }
        (present, reaped)
    }

    /// For the processes that [`Self::read`] found reaped, once their last records have been admitted.
    pub fn bury(&mut self, reaped: &[Pid]) {
        for pid in reaped.iter().rev() {
            self.tasks.remove(*pid);
            self.start_times.remove(pid);
        }
        self.foreign.retain(|_, pid| self.tasks.contains(*pid));
    }

    /// The processes that still run, but for the first.
    pub fn others_running(&self) -> impl Iterator<Item = Pid> {
        self.tasks
            .oldest_first()
            .into_iter()
            .filter(|pid| *pid != self.first && self.procfs.is_running(*pid))
    }
}
