//! Task accounting, summed over a tree of processes that come and go.
//!
//! When a parent waits for a child, the kernel adds the child's totals to the parent's figures for
//! reaped children. So a dead child is known in two ways, and either may fall short: by our last
//! reading of it, and through its parent. The larger of the two counts, which is never too much.

use rustc_hash::FxHashMap;

use crate::types::{Event, Pid, TaskReading, What};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub misses: u64,
    pub read_bytes: u64,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        // A farewell comes through memory that the program can scribble on.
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
    dead_children: Totals,
    /// A child died without a last reading, so only waiting for it made the total whole.
    owes_a_wait: bool,
    reaped_minor_faults_before: u64,
    /// `reading.misses` when the interval began.
    misses_before: u64,
}

impl Task {
    fn totals(&self) -> Totals {
        let reaped = self.reading.reaped_misses.max(self.dead_children.misses);
        Totals {
            misses: self.reading.misses.saturating_add(reaped),
            read_bytes: self.reading.read_bytes.unwrap_or(0).max(self.dead_children.read_bytes),
        }
    }

    /// Whether the figures show that it did not wait for a child whose total we lack.
    fn has_lost_a_child(&self) -> bool {
        self.owes_a_wait
            && (self.reading.reaped_minor_faults == self.reaped_minor_faults_before
                || self.reading.reaped_misses < self.dead_children.misses)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    tasks: FxHashMap<Pid, Task>,
    births: u64,
    /// From before the recording began.
    before: Totals,
    /// Of processes whose parent was not one of ours.
    departed: Totals,
    /// Each dead process's own misses in this interval.
    last_growth: Vec<(Pid, u64)>,
    is_partial: bool,
    hides_reads: bool,
}

impl Tasks {
    /// Adds a process that was running before the recording began. Parents come first.
    pub fn adopt(&mut self, pid: Pid, reading: TaskReading) {
        let task = self.add(pid, reading.parent);
        task.reading = reading;
        task.misses_before = reading.misses;
        task.reaped_minor_faults_before = reading.reaped_minor_faults;
        let totals = task.totals();
        self.before += totals;
        self.hides_reads |= reading.read_bytes.is_none();
    }

    fn add(&mut self, pid: Pid, parent: Pid) -> &mut Task {
        self.births += u64::from(!self.contains(pid));
        let reading = TaskReading { parent, ..TaskReading::default() };
        self.tasks.entry(pid).or_insert(Task {
            birth_order: self.births,
            reading,
            ..Task::default()
        })
    }

    pub fn observe(&mut self, event: &Event) {
        let pid = event.pid;
        match event.what {
            What::Forked { parent } | What::Found { parent } => {
                let is_reused = matches!(event.what, What::Forked { .. })
                    && self.tasks.get(&pid).is_some_and(|task| task.has_ended && task.is_announced);
                if is_reused {
                    self.remove(pid);
                }
                self.add(pid, parent).is_announced |= event.time > 0;
            }
            What::ThreadEnded { tid, parent } => {
                if let Some(task) = self.tasks.get_mut(&pid) {
                    task.has_ended |= tid == pid;
                    // Before Linux 5.8 the record names the process itself as its parent.
                    if parent != pid {
                        task.reading.parent = parent;
                    }
                }
            }
            What::Leaving(ref farewell) => {
                if let Some(reading) = farewell.totals {
                    self.update(pid, reading);
                }
            }
            _ => {}
        }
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
        let Some(task) = self.tasks.remove(&pid) else { return };
        self.last_growth.push((pid, task.reading.misses - task.misses_before));
        let is_final = task.reading.is_final;
        self.is_partial |= is_final && task.has_lost_a_child();
        match self.tasks.get_mut(&task.reading.parent) {
            Some(parent) => {
                parent.dead_children += task.totals();
                parent.owes_a_wait |= !is_final;
                self.is_partial |= !is_final && parent.reading.ignores_children;
            }
            None => {
                self.departed += task.totals();
                self.is_partial |= !is_final;
            }
        }
    }

    /// Major faults since the recording began, and bytes read unless the kernel hides them.
    pub fn totals(&self) -> (u64, Option<u64>) {
        let mut sum = self.departed;
        self.tasks.values().for_each(|task| sum += task.totals());
        let read_bytes = sum.read_bytes.saturating_sub(self.before.read_bytes);
        (sum.misses.saturating_sub(self.before.misses), (!self.hides_reads).then_some(read_bytes))
    }

    /// Whether every process that has died is in the totals in full.
    pub fn is_complete(&self) -> bool {
        !self.is_partial && !self.tasks.values().any(Task::has_lost_a_child)
    }

    /// Each process's own misses since the last call.
    pub fn take_growth(&mut self) -> Vec<(Pid, u64)> {
        let mut growth = std::mem::take(&mut self.last_growth);
        for (&pid, task) in &mut self.tasks {
            let before = std::mem::replace(&mut task.misses_before, task.reading.misses);
            growth.push((pid, task.reading.misses - before));
        }
        growth.retain(|(_, misses)| *misses > 0);
        growth
    }
}
