//! Decides whether the logged misses agree with the kernel's two counters.
//!
//! The counters are read at slightly different moments, so only sums are compared. Each is blind to
//! something, so a healthy log matches the larger one.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::totals::add_cell;
use crate::cli::text::count;

/// Three counts of the same misses.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub logged: u64,
    pub counter: Option<u64>,
    pub task: Option<u64>,
}

impl Counts {
    pub fn merge(&mut self, other: Self) {
        self.logged = self.logged.saturating_add(other.logged);
        add_cell(&mut self.counter, other.counter);
        add_cell(&mut self.task, other.task);
    }

    fn is_off(self) -> bool {
        self.counter.max(self.task).is_some_and(|kernel| kernel != self.logged)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Agree,
    Disagree,
    /// They differ, but the log stops before the last reading, and a remainder may come late.
    Unsettled,
    /// There is nothing independent to compare with: without perf, misses come from task accounting.
    Unchecked,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agree => "agree",
            Self::Disagree => "disagree",
            Self::Unsettled => "unsettled",
            Self::Unchecked => "unchecked",
        }
    }
}

pub(super) struct Audit {
    pub counts: Counts,
    pub verdict: Verdict,
}

impl Audit {
    pub fn of(logs: &[Facts]) -> Self {
        let mut counts = Counts::default();
        // The files of a rotated log share a first process, and may balance only together.
        let mut recordings = BTreeMap::<_, (Counts, bool, bool)>::new();
        for log in logs {
            counts.merge(log.counts);
            let (together, any_off, settled) = recordings.entry(log.first_pid).or_default();
            together.merge(log.counts);
            *any_off |= log.counts.is_off();
            *settled |= log.has_total;
        }
        let worst = recordings
            .into_values()
            .filter(|&(together, any_off, _)| any_off && together.is_off())
            .map(|(_, _, settled)| settled)
            .max();
        let verdict = match worst {
            Some(true) => Verdict::Disagree,
            Some(false) => Verdict::Unsettled,
            None if logs.iter().all(|log| log.counts.counter.is_some()) => Verdict::Agree,
            None => Verdict::Unchecked,
        };
        Self { counts, verdict }
    }

    /// Why the two counters differ, if they do in a healthy log.
    pub fn explanation(&self, logs: &[Facts]) -> Option<String> {
        let (counter, task) = self.counts.counter.zip(self.counts.task)?;
        if self.verdict != Verdict::Agree || counter == task {
            return None;
        }
        let by = count(counter.abs_diff(task));
        Some(if counter > task {
            format!("task accounting saw {by} fewer, as when a process ends before it is read")
        } else if logs.iter().any(|log| log.user_faults_only) {
            format!("perf saw {by} fewer: unprivileged, it is blind to faults inside system calls")
        } else {
            format!("perf saw {by} fewer: it is blind to some faults inside system calls")
        })
    }

    pub fn sentence(&self) -> String {
        let Counts { logged, counter, task } = self.counts;
        let lead = match self.verdict {
            Verdict::Agree => "Counters agree",
            Verdict::Disagree => "Counters DISAGREE",
            Verdict::Unsettled => "Counters not settled yet",
            Verdict::Unchecked if task.is_some() => "No cross-check without perf",
            Verdict::Unchecked => "No cross-check",
        };
        let mut sentence = format!("{lead}: {} logged", count(logged));
        for (misses, source) in [(counter, "perf"), (task, "task accounting")] {
            if let Some(misses) = misses {
                sentence += &format!(", {} by {source}", count(misses));
            }
        }
        sentence + "."
    }
}
