//! Merging the rings into one stream of events in time order, and reading the counters beside it.
//!
//! Rings are read one after another, so a fault may be read before its mapping. But the mapping's
//! record was complete before the fault began. So once every ring has been drained, all that an event
//! from before the round depends on has been read, and it can be released. Newer events wait a round.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::EventFd;

use super::census::Census;
use super::touching::Touching;
use crate::model::Counters;
use crate::observe::hook_reader::HookReader;
use crate::observe::hook_server::HookServer;
use crate::observe::perf::Perf;
use crate::observe::procfs::Stat;
use crate::observe::registry::Mailbox;
use crate::observe::stalls::Stalls;
use crate::sys::clock;
use crate::types::{Event, EventKind, Nanos, Pid};

pub(crate) struct Intake {
    pub perf: Option<Perf>,
    pub shim: Option<(HookServer, HookReader)>,
    pub mailbox: Option<Mailbox>,
    pub touching: Option<Touching>,
    pub census: Census,
    stalls: Option<Stalls>,
    wake: Arc<EventFd>,
    /// Each with the pid namespace of the shim that sent it.
    unsorted: Vec<(Event, Option<u32>)>,
    released: VecDeque<Event>,
    /// Samples that have been read and not yet taken.
    samples_waiting: u64,
    /// Everything from before this moment has been released.
    pub complete_until: Nanos,
    pub is_shim_busy: bool,
    /// When there last was any event.
    pub last_news: Nanos,
    /// Records may have been lost, so there may be processes that we know nothing of.
    was_blind: bool,
}

impl Intake {
    pub fn new(
        perf: Option<Perf>,
        shim: Option<(HookServer, HookReader)>,
        mailbox: Option<Mailbox>,
        mut census: Census,
        wake: Arc<EventFd>,
    ) -> Self {
        if perf.is_some() {
            census.tasks.expect_samples();
        }
        Self {
            stalls: perf.as_ref().filter(|perf| perf.detail.stalls).map(|_| Stalls::default()),
            perf,
            shim,
            mailbox,
            census,
            wake,
            touching: None,
            unsorted: Vec::new(),
            released: VecDeque::new(),
            samples_waiting: 0,
            complete_until: 0,
            is_shim_busy: false,
            last_news: clock::now(),
            was_blind: false,
        }
    }

    pub fn door(&self) -> Option<&HookServer> {
        self.shim.as_ref().map(|(door, _)| door)
    }

    /// Sleeps until there is something to read, here or on one of `others`.
    pub fn wait(&self, timeout: Nanos, others: &[BorrowedFd]) {
        let socket = self.door().and_then(HookServer::fd);
        let fds = [self.wake.as_fd()]
            .into_iter()
            .chain(socket)
            .chain(self.perf.iter().flat_map(Perf::fds));
        let mut fds: Vec<_> = fds
            .chain(others.iter().copied())
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let _ = ppoll(&mut fds, Some(std::time::Duration::from_nanos(timeout).into()), None);
        if fds[0].any() == Some(true) {
            let _ = self.wake.read();
        }
        if let Some(door) = self.door().filter(|_| socket.is_some() && fds[1].any() == Some(true)) {
            door.serve();
        }
    }

    /// Adds an event of the recorder's own making.
    pub fn push(&mut self, event: Event) {
        self.unsorted.push((event, None));
    }

    pub fn drain(&mut self) {
        let now = clock::now();
        // Without perf, a child tells of its fork only when it first runs.
        let fork = self
            .door()
            .filter(|_| self.perf.is_none())
            .and_then(|door| door.header().open_fork(now));
        let began = fork.map_or(now, |since| since.max(self.complete_until));
        if let Some(perf) = &mut self.perf {
            perf.drain(|event| {
                self.samples_waiting += u64::from(event.kind.is_miss());
                self.unsorted.push((event, None));
            });
        }
        if let Some((door, shim)) = &mut self.shim {
            let emit = |event, namespace| self.unsorted.push((event, Some(namespace)));
            self.is_shim_busy =
                shim.drain(&door.header().cursor, door.shared.slots(), clock::now, emit) > 256;
        }
        if let Some(mailbox) = &mut self.mailbox {
            self.is_shim_busy = mailbox.drain(|event| self.unsorted.push((event, None))) > 256;
        }
        if let Some(touching) = &mut self.touching {
            // Its pids are in our own namespace, but it may know of processes that are not recorded.
            touching.drain(|event| self.unsorted.push((event, Some(0))));
        }
        if !self.unsorted.is_empty() {
            self.last_news = now;
        }
        // Stable, and quick on the sorted runs that the rings give.
        self.unsorted.sort_by_key(|(event, _)| event.time);
        let count = self.unsorted.partition_point(|(event, _)| event.time < began);
        self.census.begin_round();
        for (mut event, namespace) in self.unsorted.drain(..count) {
            if self.stalls.as_mut().map_or(matches!(event.kind, EventKind::Unpaired), |stalls| {
                !stalls.pair(&mut event)
            }) {
                continue;
            }
            self.was_blind |= matches!(event.kind, EventKind::RecordsLost { .. });
            if self.census.admit(&mut event, namespace) {
                self.released.push_back(event);
            } else {
                self.samples_waiting -= u64::from(event.kind.is_miss());
            }
        }
        self.complete_until = began;
    }

    pub fn next_before(&mut self, time: Nanos) -> Option<Event> {
        let event = self.released.pop_front_if(|event| event.time < time)?;
        self.samples_waiting -= u64::from(event.kind.is_miss());
        Some(event)
    }

    /// Gives back the memory of a burst.
    pub fn shrink(&mut self) {
        self.unsorted.shrink_to(4096);
        self.released.shrink_to(4096);
    }

    /// Looks for descendants, where records may not have told of all.
    pub fn discover(&mut self) {
        let was_blind = std::mem::take(&mut self.was_blind);
        if self.perf.is_none() || was_blind || self.census.tasks.has_unfollowed() {
            self.census.discover();
        }
    }

    /// Reads the counters, and then drains the rings. So the counters less the samples is never more
    /// than what went unplaced. Also returns the processes that run.
    pub fn audit(&mut self) -> (Counters, Vec<(Pid, Stat)>) {
        self.discover();
        let count = self.perf.as_ref().map(Perf::count);
        let (mut present, reaped) = self.census.read();
        self.drain();
        self.census.bury(&reaped);
        let zombies = present.extract_if(.., |(_, stat)| stat.reading.is_final).map(|(pid, _)| pid);
        for pid in zombies.chain(reaped) {
            self.released.push_back(Event {
                time: self.complete_until,
                pid,
                kind: EventKind::Gone,
            });
        }
        let counter_misses =
            self.perf.as_ref().zip(count).and_then(|(perf, count)| perf.without_repeats(count));
        let (task_misses, read_bytes) = self.census.tasks.totals();
        let misses = task_misses.max(counter_misses.unwrap_or(0));
        (
            Counters {
                counter_misses,
                task_misses,
                read_bytes,
                misses,
                samples_ahead: self.samples_waiting,
            },
            present,
        )
    }

    pub fn lost(&self) -> u64 {
        self.perf.as_ref().map_or(0, Perf::lost)
            + self.mailbox.as_ref().map_or(0, |mailbox| mailbox.lost)
            + self.shim.as_ref().map_or(0, |(_, shim)| shim.lost)
    }
}
