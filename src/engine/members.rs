//! In a recording of a cgroup or the host: which of the host's events the model gets.
//!
//! perf reports every process. One is *followed* from its first miss in the scope on, and so are, at
//! first, the children that it forks. All others are dormant, and cost the model nothing.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{DormantProcesses, Model};
use crate::observe::cgroup_tree::CgroupTree;
use crate::observe::procfs::Procfs;
use crate::sys::perf::cpu_count;
use crate::types::{Detail, Event, EventKind, Nanos, PageFault, Pid, SECOND, Text};

/// A process that has not faulted for so long is dormant again, and its files are closed.
const FOLLOWED_FOR: Nanos = 600 * SECOND;
/// The same for a child that has never faulted. Nothing would tell that it has unmapped a file.
const CHILD_FOLLOWED_FOR: Nanos = SECOND / 2;

/// Each CPU holds back up to 64 of a cgroup's events, at the first reading as at the last.
const HELD_BACK_PER_CPU: u64 = 128;

#[derive(Default)]
struct FollowedProcess {
    name: Text,
    /// That of its latest fault. `None` if it has had none.
    cgroup: Option<u64>,
    misses: u64,
    active_at: Nanos,
    /// Those that the trace knows the names of.
    named_threads: FxHashSet<Pid>,
}

/// Of a process that was seen to start a thread.
#[derive(Default)]
struct ThreadCount {
    others: u32,
    has_lost_main: bool,
}

/// The scope's `pgmajfault` and its bytes read, since the recording began.
type ScopeTotals = (Option<u64>, Option<u64>);

pub(super) struct ScopeMembers {
    procfs: Procfs,
    detail: Detail,
    cgroups: CgroupTree,
    followed: FxHashMap<Pid, FollowedProcess>,
    dormant: DormantProcesses,
    threads: FxHashMap<Pid, ThreadCount>,
    /// Samples of misses in the scope.
    misses: u64,
    /// Some miss was in a cgroup that could not be found.
    has_unknown_cgroup: bool,
    read_bytes_before: Option<u64>,
    last_totals: Option<ScopeTotals>,
    tidied_at: Nanos,
}

impl ScopeMembers {
    pub fn new(procfs: Procfs, cgroups: CgroupTree, detail: Detail) -> Self {
        Self {
            procfs,
            detail,
            followed: FxHashMap::default(),
            dormant: DormantProcesses::new(cgroups.processes()),
            threads: FxHashMap::default(),
            misses: 0,
            has_unknown_cgroup: false,
            read_bytes_before: cgroups.read_bytes(),
            last_totals: None,
            tidied_at: 0,
            cgroups,
        }
    }

    pub fn dormant(&mut self) -> &mut DormantProcesses {
        &mut self.dormant
    }

    /// Takes all events in time order, and adds to `out` those that the model needs. Returns whether
    /// this one is among them.
    pub fn admit(&mut self, event: Event, out: &mut VecDeque<Event>) -> bool {
        let (time, pid) = (event.time, event.pid);
        let is_passed = match &event.kind {
            EventKind::Fault(fault) => self.admit_fault(pid, time, fault, out),
            EventKind::CgroupMade { id, path } => {
                self.cgroups.add(*id, path.clone(), time);
                false
            }
            EventKind::RecordsLost { .. } => {
                self.dormant.forget_all();
                self.threads.clear();
                true
            }
            EventKind::Forked { parent } => self.admit_fork(pid, *parent, time, out),
            EventKind::Execed => {
                self.threads.remove(&pid);
                if self.followed.get(&pid).is_some_and(|process| process.cgroup.is_none()) {
                    self.let_go(pid, time, out);
                }
                self.followed.contains_key(&pid)
            }
            EventKind::ThreadStarted(_) => {
                self.threads.entry(pid).or_default().others += 1;
                false
            }
            EventKind::ThreadEnded { tid, .. } => return self.end_thread(*tid, event, out),
            EventKind::Named(name) => {
                self.followed.get_mut(&pid).map(|process| process.name = name.clone()).is_some()
            }
            // A thread is named when it first faults.
            EventKind::NameTaken { .. } => false,
            EventKind::ThreadNamed { tid, .. } => self.is_named(pid, *tid),
            EventKind::Stack(stack) => self.is_named(pid, stack.tid),
            _ => self.followed.contains_key(&pid),
        };
        if is_passed {
            out.push_back(event);
        } else {
            self.dormant.observe(event);
        }
        is_passed
    }

    fn is_named(&self, pid: Pid, tid: Pid) -> bool {
        self.followed.get(&pid).is_some_and(|process| process.named_threads.contains(&tid))
    }

    fn admit_fault(
        &mut self,
        pid: Pid,
        time: Nanos,
        fault: &PageFault,
        out: &mut VecDeque<Event>,
    ) -> bool {
        // Every process has minor faults, so those that are no stall would have them all followed.
        if fault.is_minor && !fault.has_slept && !self.detail.minor_faults {
            return false;
        }
        let is_whole_host = self.cgroups.is_whole_host();
        let cgroup = match self.cgroups.get(fault.cgroup, time) {
            Some(cgroup) if cgroup.is_in_scope => cgroup.path.clone(),
            None if is_whole_host => b"[unknown]".as_slice().into(),
            other => {
                self.has_unknown_cgroup |= other.is_none();
                self.let_go(pid, time, out);
                return false;
            }
        };
        self.misses += u64::from(!fault.is_minor);
        if !self.followed.contains_key(&pid) {
            self.follow(pid, time, out);
        }
        let process = self.followed.entry(pid).or_default();
        (process.misses, process.active_at) = (process.misses + u64::from(!fault.is_minor), time);
        if process.cgroup.replace(fault.cgroup) != Some(fault.cgroup) {
            out.push_back(Event { time, pid, kind: EventKind::InCgroup(cgroup) });
        }
        if self.detail.thread_names && process.named_threads.insert(fault.tid) {
            let name = self.procfs.thread_name(pid, fault.tid).unwrap_or(process.name.clone());
            out.push_back(Event {
                time,
                pid,
                kind: EventKind::ThreadNamed { tid: fault.tid, name },
            });
        }
        true
    }

    fn follow(&mut self, pid: Pid, time: Nanos, out: &mut VecDeque<Event>) {
        let (name, mappings) = self.dormant.take(pid);
        let name = name.or_else(|| self.procfs.thread_name(pid, pid)).unwrap_or_default();
        out.push_back(Event { time, pid, kind: EventKind::Named(name.clone()) });
        out.extend(mappings);
        self.followed.insert(pid, FollowedProcess { name, ..FollowedProcess::default() });
    }

    fn admit_fork(
        &mut self,
        pid: Pid,
        parent: Pid,
        time: Nanos,
        out: &mut VecDeque<Event>,
    ) -> bool {
        self.let_go(pid, time, out);
        let Some(name) = self.followed.get(&parent).map(|parent| parent.name.clone()) else {
            return false;
        };
        self.dormant.forget(pid);
        self.followed.insert(pid, FollowedProcess { name, active_at: time, ..<_>::default() });
        true
    }

    /// The model does not know the threads from before a process was followed, so it is told when the
    /// last one ends, and not when the first does.
    fn end_thread(&mut self, tid: Pid, event: Event, out: &mut VecDeque<Event>) -> bool {
        let (time, pid) = (event.time, event.pid);
        let is_last = self.threads.get_mut(&pid).map_or(tid == pid, |threads| {
            threads.has_lost_main |= tid == pid;
            threads.others = threads.others.saturating_sub((tid != pid).into());
            threads.has_lost_main && threads.others == 0
        });
        let is_passed = (is_last || tid != pid)
            && self.followed.get_mut(&pid).is_some_and(|it| it.named_threads.remove(&tid));
        out.extend(is_passed.then_some(event));
        if is_last {
            self.threads.remove(&pid);
            self.dormant.forget(pid);
            self.let_go(pid, time, out);
        }
        is_passed
    }

    fn let_go(&mut self, pid: Pid, time: Nanos, out: &mut VecDeque<Event>) {
        let Some(process) = self.followed.remove(&pid) else { return };
        for tid in process.named_threads {
            out.push_back(Event { time, pid, kind: EventKind::ThreadEnded { tid, parent: 0 } });
        }
        out.push_back(Event { time, pid, kind: EventKind::Gone });
    }

    /// About once a second, tells the model the size of each process that has rows, and lets go of
    /// those that are idle. `/proc/PID/stat` would wait for an `exec` on a stuck mount.
    pub fn tidy(&mut self, now: Nanos, model: &mut Model, out: &mut VecDeque<Event>) {
        if now < self.tidied_at + SECOND * 9 / 10 {
            return;
        }
        self.tidied_at = now;
        self.dormant.trim();
        let mut idle = Vec::new();
        for (&pid, process) in &self.followed {
            let patience = if process.cgroup.is_some() { FOLLOWED_FOR } else { CHILD_FOLLOWED_FOR };
            if now > process.active_at + patience {
                idle.push(pid);
            } else if process.cgroup.is_some()
                && let Some(bytes @ 1..) = self.procfs.mapped_bytes(pid)
            {
                model.note_process(pid, &process.name, bytes);
            }
        }
        for pid in idle {
            self.let_go(pid, now, out);
            self.dormant.want_scan(pid);
        }
    }

    /// Each followed process, and its misses in the scope.
    pub fn misses_by_process(&self) -> FxHashMap<Pid, u64> {
        self.followed.iter().map(|(pid, process)| (*pid, process.misses)).collect()
    }

    /// perf's counter is of the whole host, so for a cgroup the samples are counted instead.
    pub fn counter_misses(&self, of_host: Option<u64>) -> Option<u64> {
        if self.cgroups.is_whole_host() { of_host } else { Some(self.misses) }
    }

    pub fn read_totals(&mut self) -> ScopeTotals {
        self.last_totals.unwrap_or_else(|| {
            let read = self.cgroups.read_bytes().zip(self.read_bytes_before);
            (
                self.cgroups.read_kernel_misses(),
                read.map(|(now, before)| now.saturating_sub(before)),
            )
        })
    }

    /// For when perf has stopped counting.
    pub fn stop(&mut self) {
        self.last_totals = Some(self.read_totals());
    }

    /// Whether the log's `logged` misses are all that there were, as far as can be told.
    pub fn is_complete(&self, logged: u64, has_lost_records: bool) -> bool {
        let counted = self.last_totals.and_then(|(misses, _)| misses).unwrap_or(0);
        let slack = logged / 100 + HELD_BACK_PER_CPU * u64::from(cpu_count());
        let has_every_sample = !has_lost_records && !self.has_unknown_cgroup;
        counted <= logged + slack && (has_every_sample || self.cgroups.is_whole_host())
    }
}
