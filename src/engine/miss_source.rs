//! Where misses come from: perf's events on every recorded thread, or nowhere.

use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use rustc_hash::FxHashSet;

use super::observers::PendingEvent;
use super::process_tree::ProcessTree;
use crate::observe::perf::{Perf, Reach};
use crate::sys::clock;
use crate::sys::perf::EVERY_THREAD;
use crate::types::{Detail, Event, EventKind, Nanos};

/// Threads that are born while their parent is being attached to need another pass.
const ATTACH_PASSES: usize = 6;

/// The kernel's rings of events, and its counter of misses. The defaults are for a source that has none.
pub(super) trait MissSource {
    /// They become readable when a ring is filling.
    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    /// Returns how many of the events are misses.
    fn drain(&mut self, _tree: &mut ProcessTree, _into: &mut Vec<PendingEvent>) -> u64 {
        0
    }

    fn count(&self) -> u64 {
        0
    }

    /// The misses in a [`Self::count`] from before the latest drain, if they can be told.
    fn without_repeats(&self, _count: u64) -> Option<u64> {
        None
    }

    fn lost(&self) -> u64 {
        0
    }

    /// Whether a CPU came online that it cannot follow.
    fn lacks_a_cpu(&self) -> bool {
        false
    }

    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }

    fn stop(&mut self) {}
}

/// Task accounting has no ring, and no counter apart from each process's own.
pub(super) struct TaskAccountingOnly;

impl MissSource for TaskAccountingOnly {}

pub(super) struct PerfSource {
    perf: Perf,
    /// Until then, every CPU that was online had events.
    covered_until: Nanos,
    lacks_a_cpu: bool,
    warnings: Vec<String>,
}

impl PerfSource {
    pub fn open(tree: &mut ProcessTree, reach: Reach, detail: Detail) -> nix::Result<Self> {
        let covered_until = clock::now();
        let mut perf = Perf::new(reach, detail)?;
        follow_all(&mut perf, tree)?;
        Ok(Self { perf, covered_until, lacks_a_cpu: false, warnings: Vec::new() })
    }

    pub fn detail(&self) -> Detail {
        self.perf.detail()
    }

    pub fn sees_kernel(&self) -> bool {
        self.perf.sees_kernel()
    }

    /// Returns false if, since the last call, the program may have run on a CPU without events.
    fn cover_new_cpus(&mut self, tree: &mut ProcessTree) -> bool {
        let outcome = match self.perf.add_new_cpus() {
            Ok(false) => return !self.lacks_a_cpu,
            Ok(true) => {
                tree.discover();
                follow_all(&mut self.perf, tree)
            }
            Err(error) => Err(error),
        };
        self.lacks_a_cpu |= outcome.is_err();
        self.warnings.push(match outcome {
            Ok(()) => "a CPU came online, and the misses of that moment are unplaced".into(),
            Err(error) => format!(
                "a CPU came online that perf cannot follow ({error}), so later misses are unplaced"
            ),
        });
        false
    }
}

fn follow_all(perf: &mut Perf, tree: &mut ProcessTree) -> nix::Result<()> {
    if perf.reach() == Reach::Host {
        return perf.follow(EVERY_THREAD);
    }
    let mut followed = FxHashSet::default();
    for _ in 0..ATTACH_PASSES {
        let mut new = tree.threads();
        new.retain(|tid| followed.insert(*tid));
        if new.is_empty() {
            break;
        }
        for tid in new {
            match perf.follow(tid) {
                // A descendant that we may not look into still has its totals counted.
                Err(Errno::EACCES | Errno::EPERM) if perf.is_following() => {}
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => return Err(error),
            }
        }
        tree.discover();
    }
    Ok(())
}

impl MissSource for PerfSource {
    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.perf.fds().collect()
    }

    fn drain(&mut self, tree: &mut ProcessTree, into: &mut Vec<PendingEvent>) -> u64 {
        let time = std::mem::replace(&mut self.covered_until, clock::now());
        if !self.cover_new_cpus(tree) {
            let kind = EventKind::RecordsLost { until: clock::now() };
            into.push((Event { time, pid: 0, kind }, None));
        }
        let mut misses = 0;
        self.perf.drain(|event| {
            misses += u64::from(event.kind.is_miss());
            into.push((event, None));
        });
        misses
    }

    fn count(&self) -> u64 {
        self.perf.count()
    }

    fn without_repeats(&self, count: u64) -> Option<u64> {
        self.perf.without_repeats(count)
    }

    fn lost(&self) -> u64 {
        self.perf.lost()
    }

    fn lacks_a_cpu(&self) -> bool {
        self.lacks_a_cpu
    }

    fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    fn stop(&mut self) {
        self.perf.stop();
    }
}
