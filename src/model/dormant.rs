//! The processes of a host that have not missed. All that is kept of one is a journal of its mappings,
//! from which the model can learn it at its first miss, even if it has ended by then.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::types::{Event, EventKind, Mapping, Nanos, Pid, SECOND, Scan, Text};

/// How many mappings are kept of one process, and of all. `/proc` tells the rest at a first miss.
const MAX_JOURNAL: usize = 4096;
const MAX_KEPT: usize = 1 << 16;

/// A process's mappings are read in advance no more often than this.
const READING_PAUSE: Nanos = 10 * SECOND;

#[derive(Clone, Debug, Default)]
struct DormantProcess {
    name: Option<Text>,
    /// In order of time. Nothing tells of an unmapping, but a later entry covers an earlier one.
    /// Shared with the parent until either maps more.
    journal: Arc<Vec<(Nanos, Mapping)>>,
    /// The journal goes back to an `exec` or a scan.
    is_whole: bool,
    /// A scan that began earlier shows another address space.
    image_since: Nanos,
    changed_at: Nanos,
    asked_at: Option<Nanos>,
}

impl DormantProcess {
    /// Returns how many more mappings that keeps.
    fn add(&mut self, time: Nanos, mapping: Mapping) -> usize {
        let copied = if Arc::strong_count(&self.journal) > 1 { self.journal.len() } else { 0 };
        let journal = Arc::make_mut(&mut self.journal);
        if journal.len() >= MAX_JOURNAL {
            journal.drain(..MAX_JOURNAL / 2);
            self.is_whole = false;
        }
        journal.push((time, mapping));
        self.changed_at = time;
        copied + 1
    }

    fn take_scan(&mut self, Scan { began, mappings }: Scan) {
        if began >= self.image_since && (1..MAX_JOURNAL).contains(&mappings.len()) {
            let newer = self.journal.iter().filter(|(time, _)| *time >= began).cloned();
            let found = mappings.into_iter().map(|mapping| (began, mapping));
            (self.journal, self.is_whole) = (Arc::new(found.chain(newer).collect()), true);
        }
    }

    fn weight(&self) -> usize {
        1 + self.journal.len() / Arc::strong_count(&self.journal)
    }
}

#[derive(Debug, Default)]
pub(crate) struct DormantProcesses {
    processes: FxHashMap<Pid, DormantProcess>,
    /// Those that ran as the recording began or were followed, and have not been read. The last comes first.
    unread: Vec<Pid>,
    /// Those whose children lack what they have inherited.
    parents: Vec<Pid>,
    /// How many mappings have been added or copied since the last [`Self::trim`].
    growth: usize,
}

impl DormantProcesses {
    /// `running` has the youngest last, since that is the likeliest to end soon after a miss.
    pub fn new(running: Vec<Pid>) -> Self {
        Self { unread: running, ..Self::default() }
    }

    pub fn observe(&mut self, Event { time, pid, kind }: Event) {
        match kind {
            EventKind::Forked { parent } => self.fork(pid, parent, time),
            EventKind::Execed => {
                let process = DormantProcess { is_whole: true, ..DormantProcess::default() };
                self.processes
                    .insert(pid, DormantProcess { image_since: time, changed_at: time, ..process });
            }
            EventKind::Named(name) => self.processes.entry(pid).or_default().name = Some(name),
            EventKind::Area(mapping) => {
                self.growth += self.processes.entry(pid).or_default().add(time, *mapping);
                if self.growth > MAX_KEPT / 2 {
                    self.trim();
                }
            }
            EventKind::Scanned(scan) => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.take_scan(*scan);
                }
            }
            _ => {}
        }
    }

    fn fork(&mut self, pid: Pid, parent_pid: Pid, time: Nanos) {
        let parent = self.processes.entry(parent_pid).or_default();
        if !parent.is_whole && parent.asked_at.is_none_or(|at| time > at + READING_PAUSE) {
            parent.asked_at = Some(time);
            self.parents.push(parent_pid);
        }
        parent.changed_at = time;
        let child = DormantProcess { image_since: time, asked_at: None, ..parent.clone() };
        self.processes.insert(pid, child);
    }

    /// Forgets a process. Returns its name, if known, and the events that give the model its mappings.
    pub fn take(&mut self, pid: Pid) -> (Option<Text>, impl Iterator<Item = Event> + use<>) {
        let DormantProcess { name, journal, .. } = self.processes.remove(&pid).unwrap_or_default();
        let event = move |(time, mapping): (_, Mapping)| Event {
            time,
            pid,
            kind: EventKind::Area(mapping.into()),
        };
        (name, Arc::unwrap_or_clone(journal).into_iter().map(event))
    }

    pub fn forget(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    /// For when records were lost, of which any may have replaced a mapping.
    pub fn forget_all(&mut self) {
        self.processes = FxHashMap::default();
    }

    pub fn want_scan(&mut self, pid: Pid) {
        self.unread.push(pid);
    }

    pub fn wants_scans(&self) -> bool {
        !self.parents.is_empty() || !self.unread.is_empty()
    }

    /// Up to `count` processes whose mappings are worth reading before they miss.
    pub fn take_wanted_scans(&mut self, count: usize) -> Vec<Pid> {
        if self.weight() >= MAX_KEPT {
            self.unread = Vec::new();
        }
        let mut pids = Vec::new();
        while pids.len() < count
            && let Some(pid) = self.parents.pop().or_else(|| self.unread.pop())
        {
            self.processes.entry(pid).or_default();
            pids.push(pid);
        }
        pids
    }

    fn weight(&self) -> usize {
        self.processes.values().map(DormantProcess::weight).sum()
    }

    /// Where far too much is kept, forgets those that have been still for longest.
    pub fn trim(&mut self) {
        self.growth = 0;
        let mut weight = self.weight();
        if weight < MAX_KEPT * 3 / 2 {
            return;
        }
        let mut order =
            Vec::from_iter(self.processes.iter().map(|(pid, it)| (it.changed_at, *pid)));
        order.sort_unstable();
        for (_, pid) in order {
            if weight > MAX_KEPT {
                weight =
                    weight.saturating_sub(self.processes.remove(&pid).map_or(0, |it| it.weight()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Backing;

    fn mapping(start: u64) -> Mapping {
        Mapping { addresses: start..start + 1, offset: 0, protection: 1, backing: Backing::Heap }
    }

    fn starts(dormant: &mut DormantProcesses, pid: Pid) -> Vec<u64> {
        dormant.take(pid).1.map(|event| event.kind.addresses().unwrap().start).collect()
    }

    #[test]
    fn a_journal_has_what_was_inherited_and_what_a_slow_scan_missed_but_nothing_from_before_exec() {
        let mut dormant = DormantProcesses::new(vec![1]);
        assert_eq!(dormant.take_wanted_scans(9), [1]);
        let scan = |began| EventKind::Scanned(Scan { began, mappings: vec![mapping(30)] }.into());
        let area = |start| EventKind::Area(mapping(start).into());
        for (time, pid, kind) in [
            (1, 1, area(10)),
            (3, 1, area(20)),
            (4, 1, scan(2)),
            (5, 2, EventKind::Forked { parent: 1 }),
            (6, 3, EventKind::Forked { parent: 1 }),
            (7, 2, area(40)),
            (8, 3, EventKind::Execed),
            (9, 3, area(50)),
            (10, 3, scan(7)),
        ] {
            dormant.observe(Event { time, pid, kind });
        }
        let journals = [1, 2, 3].map(|pid| starts(&mut dormant, pid));
        assert_eq!(journals, [vec![30, 20], vec![30, 20, 40], vec![50]]);
    }

    #[test]
    fn however_much_is_mapped_the_latest_is_kept_in_bounded_memory() {
        let mut dormant = DormantProcesses::default();
        for time in 0..200_000 {
            let kind = EventKind::Area(mapping(time).into());
            dormant.observe(Event { time, pid: (time / 5000) as Pid, kind });
        }
        // Each child's first mapping copies its parent's journal.
        for (time, pid) in (200_000..).zip(100..500) {
            dormant.observe(Event { time, pid, kind: EventKind::Forked { parent: 39 } });
            dormant.observe(Event { time, pid, kind: EventKind::Area(mapping(time).into()) });
            assert!(dormant.weight() <= 2 * MAX_KEPT + MAX_JOURNAL);
        }
        assert!(starts(&mut dormant, 499).ends_with(&[199_999, 200_399]));
    }
}
