//! Task accounting, summed over a tree of processes that come and go.
//!
//! When a parent waits for a child, the kernel adds the child's totals to the parent's figures for
//! reaped children. So a dead child is known in two ways, and either may fall short: by our last
//! reading of it, and through its parent. The larger of the two counts, which is never too much.

use rustc_hash::FxHashMap;

use crate::types::{Event, EventKind, Nanos, Pid, ProcessReads, TaskReading, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct TaskTotals {
    misses: u64,
    read_bytes: u64,
}

impl std::ops::AddAssign for TaskTotals {
    fn add_assign(&mut self, other: Self) {
        // A report comes through memory that the program can overwrite.
        self.misses = self.misses.saturating_add(other.misses);
        self.read_bytes = self.read_bytes.saturating_add(other.read_bytes);
    }
}

#[derive(Debug, Default)]
struct Task {
    /// Parents are older than their children.
    birth_order: u64,
    reading: TaskReading,
    has_ended: bool,
    /// False while only `/proc` has shown it, since the record of its birth may be on its way.
    is_announced: bool,
    /// When it was born, for as long as no record has told of a second thread.
    single_threaded_since: Option<Nanos>,
    dead_children: TaskTotals,
    /// Its own misses by perf's samples, and with those from before the recording.
    sampled: u64,
    /// The least that `reading.reaped_misses` is, once it has waited for all its dead children.
    due_from_children: u64,
    removed_children: u64,
    /// When it called `exec`, if the new program has mapped nothing yet.
    execing_since: Option<Nanos>,
    /// perf has let go of it, or of the ancestor that started it.
    is_unfollowed: bool,
    /// A child died without a last reading, so only waiting for it made the total whole.
    has_unread_child: bool,
    reaped_minor_faults_before: u64,
    /// `reading.misses` when the interval began.
    misses_before: u64,
    name: Text,
    /// Its own bytes read, as far as they have been taken.
    read_before: u64,
}

impl Task {
    fn totals(&self) -> TaskTotals {
        let reaped = self.reading.reaped_misses.max(self.dead_children.misses);
        TaskTotals {
            misses: self.reading.misses.saturating_add(reaped),
            read_bytes: self.reading.read_bytes.unwrap_or(0).max(self.dead_children.read_bytes),
        }
    }

    /// What it has read since the last call. A child's last bytes, which nobody read, count as its own.
    fn take_reads(&mut self, pid: Pid) -> Option<ProcessReads> {
        let own = self.reading.read_bytes?.saturating_sub(self.dead_children.read_bytes);
        let bytes = own.checked_sub(self.read_before).filter(|bytes| *bytes > 0)?;
        self.read_before = own;
        Some(ProcessReads { pid, name: self.name.clone(), bytes })
    }

    /// Whether it may not have waited for each child, when we lack the total of one.
    ///
    /// Its figures show only that it waited for some child. With several, the samples have to match
    /// them: a surplus, of misses that perf cannot see, could be hiding a child that is missing.
    fn has_lost_a_child(&self, has_samples: bool) -> bool {
        let (reaped, due) = (self.reading.reaped_misses, self.due_from_children);
        let is_proven = self.removed_children == 1 || (has_samples && reaped == due);
        let has_waited = self.reading.reaped_minor_faults > self.reaped_minor_faults_before;
        self.has_unread_child && !(has_waited && reaped >= due && is_proven)
    }
}

/// What task accounting has shown in one interval.
#[derive(Clone, Debug, Default)]
pub(crate) struct TaskGrowth {
    /// Each process's own misses. A pid that was used twice comes twice.
    pub misses: Vec<(Pid, u64)>,
    /// The processes that died without a last reading, whose last misses only a parent's totals show.
    pub unread_at_exit: Vec<Pid>,
    /// By all together. It is 0 where the kernel hides it.
    pub read_bytes: u64,
}

impl TaskGrowth {
    pub fn add(&mut self, later: Self) {
        self.misses.extend(later.misses);
        self.unread_at_exit.extend(later.unread_at_exit);
        self.read_bytes = self.read_bytes.saturating_add(later.read_bytes);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    tasks: FxHashMap<Pid, Task>,
    births: u64,
    /// From before the recording began.
    before: TaskTotals,
    /// Of processes whose parent was not one of ours.
    without_parent: TaskTotals,
    /// Each dead process's own misses in this interval.
    last_growth: Vec<(Pid, u64)>,
    /// Those of them that died without a last reading.
    unread_at_exit: Vec<Pid>,
    last_reads: Vec<ProcessReads>,
    is_partial: bool,
    hides_reads: bool,
    /// When growth was last taken.
    read_bytes_before: u64,
    /// perf follows the processes.
    has_samples: bool,
    /// The processes that perf has let go of, until they are taken.
    newly_unfollowed: Vec<Pid>,
    /// How many more intervals such a process, which has been removed, may have run in.
    intervals_in_doubt: u8,
    records_lost_until: Nanos,
}

impl Tasks {
    /// Adds a process that was running before the recording began. Parents come first.
    pub fn adopt(&mut self, pid: Pid, reading: TaskReading) {
        let task = self.add(pid, reading.parent);
        task.reading = reading;
        task.misses_before = reading.misses;
        task.read_before = reading.read_bytes.unwrap_or(0);
        task.reaped_minor_faults_before = reading.reaped_minor_faults;
        task.is_announced = true;
        task.sampled = reading.misses;
        // Or children from before the recording would stand in for later ones that nobody waits for.
        task.dead_children.misses = reading.reaped_misses;
        task.due_from_children = reading.reaped_misses;
        let totals = task.totals();
        self.before += totals;
        self.hides_reads |= reading.read_bytes.is_none();
    }

    fn add(&mut self, pid: Pid, parent: Pid) -> &mut Task {
        self.births += u64::from(!self.contains(pid));
        let reading = TaskReading { parent, ..TaskReading::default() };
        let parent = self.tasks.get(&parent).map(|it| (it.is_unfollowed, it.name.clone()));
        let (is_unfollowed, name) = parent.unwrap_or_default();
        self.tasks.entry(pid).or_insert(Task {
            is_unfollowed,
            name,
            birth_order: self.births,
            reading,
            ..Task::default()
        })
    }

    pub fn observe(&mut self, event: &Event) {
        let pid = event.pid;
        match event.kind {
            EventKind::Forked { parent } | EventKind::Found { parent } => {
                let is_born = matches!(event.kind, EventKind::Forked { .. });
                let is_reused = is_born
                    && self.tasks.get(&pid).is_some_and(|task| task.has_ended && task.is_announced);
                if is_reused {
                    self.remove(pid);
                }
                let task = self.add(pid, parent);
                if is_born && !task.is_announced {
                    task.single_threaded_since = Some(event.time);
                }
                task.is_announced |= event.time > 0;
            }
            EventKind::ThreadStarted(_) => {
                if let Some(task) = self.tasks.get_mut(&pid) {
                    task.single_threaded_since = None;
                }
            }
            EventKind::ThreadEnded { tid, parent } => {
                if let Some(task) = self.tasks.get_mut(&pid) {
                    // For a setuid or unreadable program, perf reports an exit in the middle of `exec`.
                    if task
                        .execing_since
                        .take()
                        .is_some_and(|since| since > self.records_lost_until)
                    {
                        task.is_unfollowed = true;
                        self.newly_unfollowed.push(pid);
                        // Nothing will tell of the processes that it starts and leaves behind.
                        self.is_partial = true;
                        return;
                    }
                    task.has_ended |= tid == pid;
                    // Before Linux 5.8 the record names the process itself as its parent.
                    if parent != pid {
                        task.reading.parent = parent;
                    }
                }
            }
            EventKind::Exiting(ref report) => {
                let since = self.tasks.get(&pid).and_then(|task| task.single_threaded_since);
                let had_one_thread = since.is_some_and(|since| since > self.records_lost_until);
                if let Some(reading) = report.totals {
                    let is_final = had_one_thread || !report.is_of_one_thread;
                    self.update(pid, TaskReading { is_final, ..reading });
                }
            }
            EventKind::Fault(_) | EventKind::Area(_) | EventKind::Execed => {
                if let Some(task) = self.tasks.get_mut(&pid) {
                    task.sampled += u64::from(event.kind.is_miss());
                    task.execing_since =
                        matches!(event.kind, EventKind::Execed).then_some(event.time);
                }
            }
            // The records of a new program's mappings may be among those lost.
            EventKind::RecordsLost { until } => {
                self.records_lost_until = self.records_lost_until.max(until)
            }
            EventKind::Named(ref name) => self.set_name(pid, name),
            EventKind::Entered { .. }
            | EventKind::Populating(_)
            | EventKind::Populated(_)
            | EventKind::Slept(_)
            | EventKind::Unpaired
            | EventKind::Stack(_)
            | EventKind::ThreadNamed { .. }
            | EventKind::NameTaken { .. }
            | EventKind::Mapped(_)
            | EventKind::Unmapped(_)
            | EventKind::MovedFrom { .. }
            | EventKind::MovedTo { .. }
            | EventKind::Advised { .. }
            | EventKind::Baseline(_)
            | EventKind::Tagged(_)
            | EventKind::Untagged(_)
            | EventKind::Touched(_)
            | EventKind::Scanned(_)
            | EventKind::Inspected(_)
            | EventKind::CgroupMade { .. }
            | EventKind::InCgroup(_)
            | EventKind::Gone => {}
        }
    }

    pub fn set_name(&mut self, pid: Pid, name: &Text) {
        if let Some(task) = self.tasks.get_mut(&pid) {
            task.name = name.clone();
        }
    }

    /// Says that perf reports each miss, which shows when a dead child's were not handed on.
    pub fn expect_samples(&mut self) {
        self.has_samples = true;
    }

    /// Whether any process runs that perf does not follow.
    pub fn has_unfollowed(&self) -> bool {
        self.tasks.values().any(|task| task.is_unfollowed)
    }

    /// The processes that perf has let go of since the last call, and whether any ran unfollowed.
    pub fn take_unfollowed(&mut self) -> (Vec<Pid>, bool) {
        let any = self.intervals_in_doubt > 0 || self.has_unfollowed();
        self.intervals_in_doubt = self.intervals_in_doubt.saturating_sub(1);
        (std::mem::take(&mut self.newly_unfollowed), any)
    }

    /// How many processes there have been.
    pub fn births(&self) -> u64 {
        self.births
    }

    pub fn contains(&self, pid: Pid) -> bool {
        self.tasks.contains_key(&pid)
    }

    pub fn parent_of(&self, pid: Pid) -> Option<Pid> {
        self.tasks.get(&pid).map(|task| task.reading.parent)
    }

    /// The order in which to read them. A child that is read after its parent cannot also be in
    /// that reading of the parent.
    pub fn oldest_first(&self) -> Vec<Pid> {
        let mut pids: Vec<Pid> = self.tasks.keys().copied().collect();
        pids.sort_unstable_by_key(|pid| self.tasks[pid].birth_order);
        pids
    }

    pub fn update(&mut self, pid: Pid, new: TaskReading) {
        let Some(task) = self.tasks.get_mut(&pid) else { return };
        let old = task.reading;
        task.has_ended |= new.is_final;
        task.reading = TaskReading {
            parent: new.parent,
            misses: old.misses.max(new.misses),
            reaped_misses: old.reaped_misses.max(new.reaped_misses),
            reaped_minor_faults: old.reaped_minor_faults.max(new.reaped_minor_faults),
            read_bytes: old.read_bytes.max(new.read_bytes),
            ignores_children: new.ignores_children || (old.ignores_children && new.is_final),
            is_final: old.is_final || new.is_final,
        };
    }

    /// For a process that is gone from `/proc`. Children come before their parents.
    pub fn remove(&mut self, pid: Pid) {
        let Some(mut task) = self.tasks.remove(&pid) else { return };
        self.last_reads.extend(task.take_reads(pid));
        self.last_growth.push((pid, task.reading.misses - task.misses_before));
        let is_final = task.reading.is_final;
        self.is_partial |= match is_final {
            true => task.has_lost_a_child(self.has_samples),
            false => !self.has_samples && task.removed_children > 0,
        };
        if task.is_unfollowed {
            // Its end is noticed while one interval is being closed, and so within the next.
            self.intervals_in_doubt = 2;
        }
        let least = (task.reading.misses.max(task.sampled))
            .saturating_add(task.reading.reaped_misses.max(task.due_from_children));
        if !is_final {
            self.unread_at_exit.push(pid);
        }
        match self.tasks.get_mut(&task.reading.parent) {
            Some(parent) => {
                parent.dead_children += task.totals();
                parent.due_from_children = parent.due_from_children.saturating_add(least);
                parent.removed_children += 1;
                parent.has_unread_child |= !is_final;
                self.is_partial |= !is_final && parent.reading.ignores_children;
            }
            None => {
                self.without_parent += task.totals();
                self.is_partial |= !is_final;
            }
        }
    }

    /// Major faults since the recording began, and bytes read unless the kernel hides them.
    pub fn totals(&self) -> (u64, Option<u64>) {
        let mut sum = self.without_parent;
        for task in self.tasks.values() {
            sum += task.totals();
        }
        let read_bytes = sum.read_bytes.saturating_sub(self.before.read_bytes);
        (sum.misses.saturating_sub(self.before.misses), (!self.hides_reads).then_some(read_bytes))
    }

    /// Whether every process that has died is in the totals in full.
    pub fn is_complete(&self) -> bool {
        !self.is_partial && !self.tasks.values().any(|task| task.has_lost_a_child(self.has_samples))
    }

    /// Each process that runs, and the misses that it has ever had.
    pub fn misses(&self) -> impl Iterator<Item = (Pid, u64)> {
        let running = self.tasks.iter().filter(|(_, task)| !task.has_ended);
        running.map(|(pid, task)| (*pid, task.reading.misses.max(task.sampled)))
    }

    /// Each process, and the bytes that it and the children that it has waited for have read.
    pub fn read_bytes(&self) -> impl Iterator<Item = (Pid, u64)> {
        self.tasks.iter().filter_map(|(pid, task)| Some((*pid, task.reading.read_bytes?)))
    }

    /// What each process has read since the last call.
    pub fn take_reads(&mut self) -> Vec<ProcessReads> {
        let mut reads = std::mem::take(&mut self.last_reads);
        reads.extend(self.tasks.iter_mut().filter_map(|(pid, task)| task.take_reads(*pid)));
        reads
    }

    /// Since the last call.
    pub fn take_growth(&mut self) -> TaskGrowth {
        let mut growth = std::mem::take(&mut self.last_growth);
        for (&pid, task) in &mut self.tasks {
            let before = std::mem::replace(&mut task.misses_before, task.reading.misses);
            growth.push((pid, task.reading.misses - before));
        }
        growth.retain(|(_, misses)| *misses > 0);
        let read_bytes = self.totals().1.unwrap_or(0).saturating_sub(self.read_bytes_before);
        self.read_bytes_before += read_bytes;
        TaskGrowth {
            misses: growth,
            unread_at_exit: std::mem::take(&mut self.unread_at_exit),
            read_bytes,
        }
    }
}
