//! Merging the observers' rings into one stream of events in time order, and reading the counters
//! beside it.
//!
//! Rings are read one after another, so a fault may be read before its mapping. But the mapping's
//! record was complete before the fault began. So once every ring has been drained, all that an event
//! from before the round depends on has been read, and it can be released. Newer events wait a round.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::EventFd;
use rustc_hash::FxHashMap;

use super::counting::{Counting, CountingRules};
use super::engine::BUSY_SLEEP;
use super::members::ScopeMembers;
use super::miss_source::MissSource;
use super::process_tree::ProcessTree;
use super::sweeps::TouchSweeps;
use crate::model::{Counters, DormantProcesses, Ledger, Model};
use crate::observe::hook_reader::HookReader;
use crate::observe::hook_server::HookServer;
use crate::observe::populate_calls::PopulateCalls;
use crate::observe::registry::TagSubscription;
use crate::observe::stalls::FaultTimer;
use crate::sys::memory::page_size;
use crate::sys::{clock, thread};
use crate::types::{Event, EventKind, Nanos, Pid, SECOND, Text};

/// An event, and the pid namespace of the hook that sent it. The kernel's events have none.
pub(super) type PendingEvent = (Event, Option<u32>);

/// With more events than this in one drain, the program is busy and its ring is drained often.
const BUSY_EVENTS: usize = 256;

/// More events than this take long enough to apply that a ring could fill.
const MANY_EVENTS: usize = 8192;

/// The observers that only some recordings have.
pub(super) struct OptionalObservers {
    pub hooks: Option<HookServer>,
    pub tags: Option<TagSubscription>,
    pub sweeps: Option<TouchSweeps>,
    /// For a cgroup or the host, in place of a tree of processes.
    pub members: Option<ScopeMembers>,
}

pub(super) struct Observers {
    misses: Box<dyn MissSource>,
    rules: CountingRules,
    hooks: Option<(HookServer, HookReader)>,
    tags: Option<TagSubscription>,
    sweeps: Option<TouchSweeps>,
    fault_timer: Option<FaultTimer>,
    populate_calls: PopulateCalls,
    tree: ProcessTree,
    members: Option<ScopeMembers>,
    /// The first process's name, as of the events that the model has taken.
    first_name: Text,
    wake: Arc<EventFd>,
    unsorted: Vec<PendingEvent>,
    released: VecDeque<Event>,
    /// Misses that have been read and that the model has not taken.
    samples_waiting: u64,
    complete_until: Nanos,
    is_busy: bool,
    last_event_at: Nanos,
    tidied_at: Nanos,
    /// So there may be processes that we know nothing of.
    has_lost_records: bool,
}

impl Observers {
    /// The recorder's other threads raise `wake` when they have something.
    pub fn new(
        Counting { source, rules, detail, .. }: Counting,
        OptionalObservers { hooks, tags, sweeps, members }: OptionalObservers,
        mut tree: ProcessTree,
        first_name: Text,
        wake: Arc<EventFd>,
    ) -> Self {
        if rules.reports_misses {
            tree.expect_samples();
        }
        let now = clock::now();
        let reader = || HookReader::new(page_size(), rules.reports_processes, now);
        Self {
            misses: source,
            rules,
            hooks: hooks.map(|server| (server, reader())),
            tags,
            sweeps,
            fault_timer: detail.stalls.then(FaultTimer::default),
            populate_calls: PopulateCalls::default(),
            tree,
            members,
            first_name,
            wake,
            unsorted: Vec::new(),
            released: VecDeque::new(),
            samples_waiting: 0,
            complete_until: 0,
            is_busy: false,
            last_event_at: now,
            tidied_at: now,
            has_lost_records: false,
        }
    }

    pub fn rules(&self) -> CountingRules {
        self.rules
    }

    pub fn hook_server(&self) -> Option<&HookServer> {
        self.hooks.as_ref().map(|(server, _)| server)
    }

    pub fn tree(&self) -> &ProcessTree {
        &self.tree
    }

    pub fn tree_mut(&mut self) -> &mut ProcessTree {
        &mut self.tree
    }

    pub fn dormant(&mut self) -> Option<&mut DormantProcesses> {
        self.members.as_mut().map(ScopeMembers::dormant)
    }

    /// Of the recorded processes that run.
    pub fn misses_by_process(&self) -> FxHashMap<Pid, u64> {
        match &self.members {
            Some(members) => members.misses_by_process(),
            None => self.tree.tasks().misses().collect(),
        }
    }

    /// Whether the log, once its last interval is in the ledger, has all misses that there were.
    pub fn has_every_miss(&self, ledger: &Ledger) -> bool {
        match &self.members {
            Some(_) if self.misses.lacks_a_cpu() => false,
            Some(members) => members.is_complete(ledger.total(), self.lost() > 0),
            None => self.tree.is_complete() && ledger.matches_task_accounting(),
        }
    }

    /// Whether misses happen that nothing counts: a cgroup and the host have no task accounting.
    pub fn is_blind(&self) -> bool {
        self.members.is_some() && self.misses.lacks_a_cpu()
    }

    pub fn sweeps(&mut self) -> Option<&mut TouchSweeps> {
        self.sweeps.as_mut()
    }

    pub fn first_name(&self) -> &Text {
        &self.first_name
    }

    /// Every tag of this process up to this one has been read.
    pub fn newest_tag(&self) -> u64 {
        self.tags.as_ref().map_or(0, TagSubscription::newest_id)
    }

    /// Everything from before this moment has been released.
    pub fn complete_until(&self) -> Nanos {
        self.complete_until
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub fn is_quiet(&self, now: Nanos) -> bool {
        now.saturating_sub(self.last_event_at) > self.rules.quiet_after
    }

    /// How many records the rings have dropped so far.
    pub fn lost(&self) -> u64 {
        self.misses.lost()
            + self.tags.as_ref().map_or(0, TagSubscription::lost)
            + self.hooks.as_ref().map_or(0, |(_, reader)| reader.lost)
    }

    /// Whether records were lost at a moment that the model has not reached. The counters may have.
    pub fn has_loss_ahead(&self) -> bool {
        let mut waiting = self.released.iter().chain(self.unsorted.iter().map(|(event, _)| event));
        waiting.any(|event| matches!(event.kind, EventKind::RecordsLost { .. }))
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        let of_sweeps = self.sweeps.iter_mut().flat_map(TouchSweeps::take_warnings);
        self.misses
            .take_warnings()
            .into_iter()
            .chain(of_sweeps.map(|text| text.to_string()))
            .collect()
    }

    pub fn stop_counting(&mut self) {
        self.misses.stop();
        if let Some(members) = &mut self.members {
            members.stop();
        }
    }

    /// Sleeps until there is something to read, here or on one of `others`.
    pub fn wait(&self, timeout: Nanos, others: &[BorrowedFd]) {
        let socket = self.hook_server().and_then(HookServer::fd);
        let mut fds: Vec<_> = [self.wake.as_fd()]
            .into_iter()
            .chain(socket)
            .chain(self.misses.fds())
            .chain(others.iter().copied())
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let _ = ppoll(&mut fds, Some(std::time::Duration::from_nanos(timeout).into()), None);
        if fds[0].any() == Some(true) {
            let _ = self.wake.read();
        }
        if let Some(server) = self.hook_server()
            && socket.is_some()
            && fds[1].any() == Some(true)
        {
            server.serve();
        }
    }

    /// Adds an event of the recorder's own making.
    pub fn push(&mut self, event: Event) {
        self.unsorted.push((event, None));
    }

    /// One round: reads every ring, and releases the events from before the round began.
    pub fn drain(&mut self) {
        let now = clock::now();
        let began = self.untold_fork(now).map_or(now, |since| since.max(self.complete_until));
        self.read_rings();
        if !self.unsorted.is_empty() {
            self.last_event_at = now;
        }
        self.release_before(began);
    }

    /// Since when a child has been due to tell of its fork, which it can do only once it runs.
    fn untold_fork(&self, now: Nanos) -> Option<Nanos> {
        if self.rules.reports_processes {
            return None;
        }
        self.hook_server()?.header().open_fork(now)
    }

    fn read_rings(&mut self) {
        self.samples_waiting += self.misses.drain(&mut self.tree, &mut self.unsorted);
        if let Some((server, reader)) = &mut self.hooks {
            let emit = |event, namespace| self.unsorted.push((event, Some(namespace)));
            let count =
                reader.drain(&server.header().cursor, server.shared.slots(), clock::now, emit);
            self.is_busy = count > BUSY_EVENTS;
        }
        if let Some(tags) = &mut self.tags {
            self.is_busy = tags.drain(|event| self.unsorted.push((event, None))) > BUSY_EVENTS;
        }
        if let Some(sweeps) = &mut self.sweeps {
            // Its pids are in our own namespace, but it may know of processes that are not recorded.
            sweeps.drain(|event| self.unsorted.push((event, Some(0))));
        }
    }

    fn release_before(&mut self, time: Nanos) {
        // Stable, and quick on the sorted runs that the rings give.
        self.unsorted.sort_by_key(|(event, _)| event.time);
        let count = self.unsorted.partition_point(|(event, _)| event.time < time);
        self.tree.begin_round();
        for (mut event, namespace) in self.unsorted.drain(..count) {
            let is_of_use = match &mut self.fault_timer {
                Some(timer) => timer.pair(&mut event),
                None => !matches!(event.kind, EventKind::Unpaired),
            };
            if !is_of_use {
                continue;
            }
            self.has_lost_records |= matches!(event.kind, EventKind::RecordsLost { .. });
            let is_miss = event.kind.is_miss();
            let is_released = if let Some(members) = &mut self.members {
                members.admit(event, &mut self.released)
            } else if self.tree.admit(&mut event, namespace) {
                self.populate_calls.pair(&mut event);
                self.released.push_back(event);
                true
            } else {
                false
            };
            self.samples_waiting -= u64::from(is_miss && !is_released);
        }
        self.complete_until = time;
    }

    /// Does work on the model. If that `is_long`, a thread of its own does, and this one keeps the
    /// rings drained meanwhile.
    pub fn drain_during<T: Send>(&mut self, is_long: bool, work: impl FnOnce() -> T + Send) -> T {
        if !is_long {
            return work();
        }
        let wake = self.wake.clone();
        let done = || {
            let _ = wake.write(1);
        };
        thread::run_beside("faultmap-model", work, done, || {
            self.wait(BUSY_SLEEP, &[]);
            self.drain();
        })
    }

    /// Gives the model the released events from before `time`.
    pub fn apply_before(&mut self, time: Nanos, model: &mut Model) {
        let (mut events, until) = (Vec::new(), time.min(self.complete_until));
        // Each of these may go through all of a process's mappings.
        let (mut has_sweeping, mut scanned) = (false, 0);
        while let Some(event) = self.released.pop_front_if(|event| event.time < time) {
            self.samples_waiting -= u64::from(event.kind.is_miss());
            match &event.kind {
                EventKind::Named(name) if event.pid == self.tree.first() => {
                    self.first_name = name.clone();
                }
                EventKind::Scanned(scan) => scanned += scan.mappings.len(),
                EventKind::Forked { .. }
                | EventKind::Execed
                | EventKind::ThreadEnded { .. }
                | EventKind::Gone => has_sweeping = true,
                _ => {}
            }
            events.push(event);
        }
        let is_long = events.len() + scanned > MANY_EVENTS || (has_sweeping && model.is_large());
        self.drain_during(is_long, || {
            for event in events {
                model.apply(event);
            }
        });
        model.set_applied_until(until);
    }

    /// Looks for descendants, where records may not have told of all.
    pub fn discover(&mut self) {
        let has_lost_records = std::mem::take(&mut self.has_lost_records);
        if !self.rules.reports_processes || has_lost_records || self.tree.tasks().has_unfollowed() {
            self.tree.discover();
        }
    }

    /// Gives the model the misses so far of the calls that were loading pages at `time`, and still are.
    pub fn read_populate_calls(&mut self, time: Nanos, model: &mut Model) {
        for event in self.populate_calls.read(self.tree.procfs(), time) {
            model.apply(event);
        }
    }

    /// The misses of such calls that the model has not taken, up to this moment.
    fn claims_ahead(&mut self) -> u64 {
        self.released.extend(self.populate_calls.read(self.tree.procfs(), self.complete_until));
        let claimed = self.released.iter().map(|event| match &event.kind {
            EventKind::Populated(call) => call.misses,
            _ => 0,
        });
        claimed.fold(0, u64::saturating_add)
    }

    /// Reads the counters, and then drains the rings. So the counters less the samples is never more
    /// than what went unplaced. The model learns the name and size of each process that runs.
    pub fn read_counters(&mut self, model: &mut Model) -> Counters {
        self.discover();
        let count = self.misses.count();
        let (present, reaped) = self.tree.read();
        self.drain();
        let claims_ahead = self.claims_ahead();
        self.tree.remove_reaped(&reaped);
        for (pid, stat) in present {
            if stat.reading.is_final {
                self.release_end(pid);
                continue;
            }
            model.note_process(pid, &stat.name, stat.mapped_bytes);
            if pid == self.tree.first() && !self.rules.reports_processes {
                self.first_name = stat.name;
            }
        }
        for pid in reaped {
            self.release_end(pid);
        }
        let (task_misses, read_bytes) = self.tree.tasks().totals();
        let mut counters = Counters {
            counter_misses: self.misses.without_repeats(count),
            task_misses: self.rules.has_totals.then_some(task_misses),
            read_bytes: if self.rules.has_totals { read_bytes } else { None },
            samples_ahead: self.samples_waiting,
            claims_ahead,
            ..Counters::default()
        };
        if let Some(members) = &mut self.members {
            members.tidy(self.complete_until, model, &mut self.released);
            counters.counter_misses = members.counter_misses(counters.counter_misses);
            (counters.kernel_misses, counters.read_bytes) = members.read_totals();
        }
        Counters { misses: task_misses.max(counters.counter_misses.unwrap_or(0)), ..counters }
    }

    fn release_end(&mut self, pid: Pid) {
        self.released.push_back(Event { time: self.complete_until, pid, kind: EventKind::Gone });
    }

    /// About once a second, gives back the memory of a burst, and has the hooks take baselines anew.
    pub fn tidy(&mut self) {
        let now = clock::now();
        if now < self.tidied_at + SECOND * 9 / 10 {
            return;
        }
        self.tidied_at = now;
        self.unsorted.shrink_to(4096);
        self.released.shrink_to(4096);
        if let Some(server) = self.hook_server() {
            for hash in &server.header().probed {
                hash.store(0, Relaxed);
            }
        }
    }
}
