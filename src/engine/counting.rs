//! How misses are counted: by perf, or by task accounting alone.
//!
//! [`Counting::open`] is the one place that asks whether there is perf. All that follows from the
//! answer is in the two sets of [`CountingRules`] and the two kinds of [`MissSource`].

use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use rustc_hash::FxHashSet;

use super::Config;
use super::observers::PendingEvent;
use super::process_tree::ProcessTree;
use crate::observe::denial::Denial;
use crate::observe::perf::{Perf, Reach};
use crate::sys::sandbox::Survivable;
use crate::types::{CountMethod, Detail, MILLISECOND, Nanos, Pid, SECOND};

/// Threads that are born while their parent is being attached to need another pass.
const ATTACH_PASSES: usize = 6;

/// What a way of counting can be relied on for.
#[derive(Clone, Copy)]
pub(super) struct CountingRules {
    /// The method of an interval in which nothing was lost.
    pub best_method: CountMethod,
    /// Each miss comes as an event. Otherwise each process's total is shared among its regions.
    pub reports_misses: bool,
    /// Each fork, `exec` and mapping comes as an event. Otherwise the hooks and `/proc` tell of them.
    pub reports_processes: bool,
    /// How long after a fork the child may still be unknown.
    pub fork_delay: Nanos,
    /// For how long after the start `/proc` is read at each step. Programs map most files then.
    pub poll_for: Nanos,
    /// After this long without an event, the engine may take long sleeps.
    pub quiet_after: Nanos,
}

const WITH_PERF: CountingRules = CountingRules {
    best_method: CountMethod::Exact,
    reports_misses: true,
    reports_processes: true,
    fork_delay: 0,
    poll_for: 0,
    quiet_after: SECOND,
};

const WITHOUT_PERF: CountingRules = CountingRules {
    best_method: CountMethod::Estimated,
    reports_misses: false,
    reports_processes: false,
    // A child tells of its fork only once it has run.
    fork_delay: 250 * MILLISECOND,
    poll_for: SECOND,
    quiet_after: Nanos::MAX,
};

impl CountingRules {
    /// `is_in_doubt` if some miss may be missing from its region.
    pub fn method(&self, is_in_doubt: bool) -> CountMethod {
        let method = if is_in_doubt { CountMethod::LowerBound } else { CountMethod::Exact };
        method.max(self.best_method)
    }
}

/// The kernel's rings of events, and its counter of misses.
pub(super) trait MissSource {
    /// They become readable when a ring is filling.
    fn fds(&self) -> Vec<BorrowedFd<'_>>;
    /// Returns how many of the events are misses.
    fn drain(&mut self, into: &mut Vec<PendingEvent>) -> u64;
    fn count(&self) -> u64;
    /// The misses in a [`Self::count`] from before the latest drain, if they can be told.
    fn without_repeats(&self, count: u64) -> Option<u64>;
    fn lost(&self) -> u64;
    fn stop(&mut self);
}

impl MissSource for Perf {
    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        Perf::fds(self).collect()
    }

    fn drain(&mut self, into: &mut Vec<PendingEvent>) -> u64 {
        let mut misses = 0;
        Perf::drain(self, |event| {
            misses += u64::from(event.kind.is_miss());
            into.push((event, None));
        });
        misses
    }

    fn count(&self) -> u64 {
        Perf::count(self)
    }

    fn without_repeats(&self, count: u64) -> Option<u64> {
        Perf::without_repeats(self, count)
    }

    fn lost(&self) -> u64 {
        Perf::lost(self)
    }

    fn stop(&mut self) {
        Perf::stop(self);
    }
}

/// Task accounting has no ring, and no counter apart from each process's own.
struct TaskAccountingOnly;

impl MissSource for TaskAccountingOnly {
    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn drain(&mut self, _: &mut Vec<PendingEvent>) -> u64 {
        0
    }

    fn count(&self) -> u64 {
        0
    }

    fn without_repeats(&self, _: u64) -> Option<u64> {
        None
    }

    fn lost(&self) -> u64 {
        0
    }

    fn stop(&mut self) {}
}

/// The way of counting that a recording got.
pub(super) struct Counting {
    pub source: Box<dyn MissSource>,
    pub rules: CountingRules,
    /// What is recorded beyond misses.
    pub detail: Detail,
    /// The value of the note `perf=`.
    pub perf_note: &'static str,
    /// About what was asked for and cannot be had.
    pub warnings: Vec<String>,
}

impl Counting {
    /// Counts the misses of all threads in `tree`, but for the recorder's own.
    pub fn open(
        config: &Config,
        survivable: Survivable,
        reach: Reach,
        tree: &mut ProcessTree,
        own_threads: &[Pid],
    ) -> Self {
        let wanted = config.detail();
        let perf = match (config.perf, survivable.perf) {
            (false, _) => Err(None),
            (true, false) => Err(Some(Errno::EPERM)),
            (true, true) => open_perf(tree, reach, wanted, own_threads).map_err(Some),
        };
        match perf {
            Ok(perf) => {
                let why = "this user's memory for perf is spent (raise `ulimit -l`)";
                Self {
                    rules: WITH_PERF,
                    detail: perf.detail(),
                    perf_note: if perf.sees_kernel() { "all" } else { "user" },
                    warnings: Vec::from_iter(explain_missing(wanted, perf.detail(), why)),
                    source: Box::new(perf),
                }
            }
            Err(denial) => {
                let missing = explain_missing(wanted, Detail::default(), "there is no perf");
                Self {
                    rules: WITHOUT_PERF,
                    detail: Detail::default(),
                    perf_note: "off",
                    warnings: denial.map(explain_denial).into_iter().chain(missing).collect(),
                    source: Box::new(TaskAccountingOnly),
                }
            }
        }
    }
}

fn open_perf(
    tree: &mut ProcessTree,
    reach: Reach,
    detail: Detail,
    own_threads: &[Pid],
) -> nix::Result<Perf> {
    let mut perf = Perf::new(reach, detail)?;
    let mut followed: FxHashSet<Pid> = own_threads.iter().copied().collect();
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
    Ok(perf)
}

fn explain_denial(error: Errno) -> String {
    let Denial { cause, .. } = Denial::of(error);
    format!(
        "{cause}, so totals are exact but misses per file are estimated; \
         `faultmap doctor` prints the fix"
    )
}

/// Names what was asked for and cannot be recorded.
fn explain_missing(wanted: Detail, got: Detail, why: &str) -> Option<String> {
    let parts = [
        ("stalls", wanted.stalls && !got.stalls),
        ("minor faults", wanted.minor_faults && !got.minor_faults),
        ("faults in the trace", wanted.thread_names && !got.thread_names),
        ("stacks", wanted.stacks && !got.stacks),
    ];
    let names: Vec<_> =
        parts.iter().filter(|(_, is_missing)| *is_missing).map(|(name, _)| *name).collect();
    (!names.is_empty()).then(|| format!("no {} are recorded, since {why}", names.join(" or ")))
}
