//! Reading `/proc` between the intervals' ends, where no event tells of a new mapping or an open file.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::observers::Observers;
use super::sampling::Sampling;
use crate::model::{Model, Tasks};
use crate::sys::clock;
use crate::types::{MILLISECOND, Nanos, Pid, SECOND};

/// The pause after a reading is so many times what it took, and at least so long: while the program
/// misses or reads, and while it does not.
const BUSY_PAUSE: (Nanos, Nanos) = (50, 2 * MILLISECOND);
const IDLE_PAUSE: (Nanos, Nanos) = (200, 10 * MILLISECOND);

/// Listings are paced by what they cost, so a long one would leave the next reader unseen for long.
const LISTED_AT_ONCE: usize = 4;

pub(super) struct ProcessPoller {
    next_at: Nanos,
    until: Nanos,
    /// The misses and the bytes read so far.
    totals: (u64, Option<u64>),
    listings: Option<ListingOrder>,
}

impl ProcessPoller {
    pub fn new(observers: &Observers, began: Nanos, lists_files: bool) -> Self {
        let until = match observers.hook_server() {
            _ if lists_files => Nanos::MAX,
            _ if observers.rules().reports_processes => 0,
            // The hooks may not be in every process, and programs map most files as they start.
            Some(_) => began + SECOND,
            None => Nanos::MAX,
        };
        let listings = lists_files.then(ListingOrder::default);
        Self { next_at: began, until, totals: (0, None), listings }
    }

    pub fn due_at(&self) -> Option<Nanos> {
        (self.next_at < self.until).then_some(self.next_at)
    }

    /// If it is time, has the model learn of each process whose size has changed, and of its open files.
    pub fn poll(&mut self, observers: &mut Observers, sampling: &mut Sampling, model: &mut Model) {
        if self.due_at().is_none_or(|at| clock::now() < at) {
            return;
        }
        let before = clock::thread_cpu_time();
        let counters = observers.read_counters(model);
        if let Some(listings) = self.listings.as_mut().filter(|_| sampling.may_list()) {
            let pids = listings.take_due(observers.tree().tasks(), clock::now());
            if !pids.is_empty() {
                sampling.list(pids);
            }
        }
        let totals = (counters.misses, counters.read_bytes);
        let is_busy = std::mem::replace(&mut self.totals, totals) != totals;
        let (times, least) = if is_busy { BUSY_PAUSE } else { IDLE_PAUSE };
        self.next_at = clock::now() + least.max(times * (clock::thread_cpu_time() - before));
    }
}

/// Whose open files are listed: those of a process that has read anything since its last listing, or
/// is new, and once a second everybody's.
#[derive(Default)]
struct ListingOrder(FxHashMap<Pid, Listed>);

struct Listed {
    read_bytes: u64,
    first_at: Nanos,
    latest_at: Nanos,
}

impl ListingOrder {
    /// Those that have read most come first, and then those that have waited longest.
    fn take_due(&mut self, tasks: &Tasks, now: Nanos) -> Vec<Pid> {
        self.0.retain(|pid, _| tasks.contains(*pid));
        let mut due = Vec::new();
        for (pid, read_bytes) in tasks.read_bytes() {
            let listed = self.0.entry(pid).or_insert(Listed {
                read_bytes: 0,
                first_at: now,
                latest_at: now,
            });
            let growth = read_bytes.saturating_sub(listed.read_bytes);
            let pause = ((now - listed.first_at) / 4).min(SECOND);
            if growth > 0 || now >= listed.latest_at + pause {
                due.push((Reverse(growth), listed.latest_at, pid, read_bytes));
            }
        }
        due.sort_unstable();
        let mut pids = Vec::new();
        for (_, _, pid, read_bytes) in due.into_iter().take(LISTED_AT_ONCE) {
            self.0.entry(pid).and_modify(|it| (it.read_bytes, it.latest_at) = (read_bytes, now));
            pids.push(pid);
        }
        pids
    }
}
