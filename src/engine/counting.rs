//! How misses are counted: by perf, or by task accounting alone.
//!
//! [`Counting::open`] is the one place that asks whether there is perf. All that follows from the
//! answer is in the [`CountingRules`] and the two kinds of [`MissSource`].

use nix::errno::Errno;

use super::Config;
use super::miss_source::{MissSource, PerfSource, TaskAccountingOnly};
use super::platform::Platform;
use super::process_tree::ProcessTree;
use crate::observe::denial::Obstacle;
use crate::observe::kernel;
use crate::observe::perf::Reach;
use crate::types::{CountMethod, Detail, MILLISECOND, Nanos, SECOND};

/// What a way of counting can be relied on for.
#[derive(Clone, Copy)]
pub(super) struct CountingRules {
    /// The method of an interval in which nothing was lost.
    pub best_method: CountMethod,
    /// Task accounting counts misses.
    pub has_totals: bool,
    /// Each miss comes as an event. Otherwise each process's total is shared among its regions.
    pub reports_misses: bool,
    /// Each fork, `exec` and mapping comes as an event. Otherwise the hooks and `/proc` tell of them.
    pub reports_processes: bool,
    /// How long after a fork the child may still be unknown.
    pub fork_delay: Nanos,
    /// After this long without an event, the engine may take long sleeps.
    pub quiet_after: Nanos,
    pub longest_sleep: Nanos,
}

const WITH_PERF: CountingRules = CountingRules {
    best_method: CountMethod::Exact,
    has_totals: true,
    reports_misses: true,
    reports_processes: true,
    fork_delay: 0,
    quiet_after: SECOND,
    longest_sleep: Nanos::MAX,
};

const WITHOUT_PERF: CountingRules = CountingRules {
    best_method: CountMethod::Estimated,
    has_totals: true,
    reports_misses: false,
    reports_processes: false,
    // A child tells of its fork only once it has run.
    fork_delay: 250 * MILLISECOND,
    quiet_after: Nanos::MAX,
    longest_sleep: Nanos::MAX,
};

/// A process whose mappings are unknown has to be read soon after its first miss.
const OF_HOST: CountingRules =
    CountingRules { has_totals: false, longest_sleep: 100 * MILLISECOND, ..WITH_PERF };

const UNCOUNTED: CountingRules =
    CountingRules { best_method: CountMethod::LowerBound, has_totals: false, ..WITHOUT_PERF };

impl CountingRules {
    /// `is_in_doubt` if some miss may be missing from its region.
    pub fn method(&self, is_in_doubt: bool) -> CountMethod {
        let method = if is_in_doubt { CountMethod::LowerBound } else { CountMethod::Exact };
        method.max(self.best_method)
    }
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
    pub fn open(config: &Config, platform: Platform, reach: Reach, tree: &mut ProcessTree) -> Self {
        let wanted = config.detail();
        let without_perf = |rules, warning: Option<String>| {
            let missing = explain_missing(wanted, Detail::default(), "there is no perf");
            Self {
                rules,
                detail: Detail::default(),
                perf_note: "off",
                warnings: warning.into_iter().chain(missing).collect(),
                source: Box::new(TaskAccountingOnly),
            }
        };
        if !platform.counts_faults() {
            let warning =
                "this kernel counts no page faults, as under gVisor, so no miss can be seen";
            return without_perf(UNCOUNTED, Some(warning.into()));
        }
        if !config.perf {
            return without_perf(WITHOUT_PERF, None);
        }
        let is_safe = if platform.survivable().perf { Ok(()) } else { Err(Errno::EPERM) };
        match is_safe.and_then(|()| PerfSource::open(tree, reach, wanted)) {
            Ok(source) => Self::with_perf(source, WITH_PERF, wanted),
            Err(error) => without_perf(WITHOUT_PERF, Some(explain_denial(error))),
        }
    }

    /// Counts the misses of every process, which nothing but perf can. `tree` stays empty.
    pub fn of_host(config: &Config, tree: &mut ProcessTree) -> nix::Result<Self> {
        let wanted = Detail { is_scoped: true, ..config.detail() };
        Ok(Self::with_perf(PerfSource::open(tree, Reach::Host, wanted)?, OF_HOST, wanted))
    }

    fn with_perf(source: PerfSource, rules: CountingRules, wanted: Detail) -> Self {
        let cached_misses = kernel::version().map(|version| version.cached_misses());
        let detail = Detail { cached_misses: cached_misses.unwrap_or_default(), ..source.detail() };
        let why = "this user's memory for perf is spent (raise `ulimit -l`)";
        Self {
            rules,
            detail,
            perf_note: if source.sees_kernel() { "all" } else { "user" },
            warnings: Vec::from_iter(explain_missing(wanted, detail, why)),
            source: Box::new(source),
        }
    }
}

fn explain_denial(error: Errno) -> String {
    format!(
        "{}, so totals are exact but misses per file are estimated; `faultmap doctor` prints the fix",
        Obstacle::explain(&Obstacle::find(error))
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
