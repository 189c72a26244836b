//! Decides whether the logged misses agree with the kernel's two counters.
//!
//! The counters are read at slightly different moments, so only sums are compared. Each is blind to
//! something, so a healthy log matches the larger one.

use std::collections::BTreeMap;

use super::log_status::LogStatus;
use super::sums::add_cell;

/// Three counts of the same misses.
#[derive(Clone, Copy, Default)]
pub struct AuditCounts {
    pub logged: u64,
    pub counter: Option<u64>,
    pub task: Option<u64>,
}

impl AuditCounts {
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
pub enum AuditVerdict {
    Agree,
    Disagree,
    /// They differ, but the log stops before the last reading, and a remainder may come late.
    Unsettled,
    /// There is nothing independent to compare with: without perf, misses come from task accounting.
    Unchecked,
}

impl AuditVerdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agree => "agree",
            Self::Disagree => "disagree",
            Self::Unsettled => "unsettled",
            Self::Unchecked => "unchecked",
        }
    }
}

pub struct Audit {
    pub counts: AuditCounts,
    pub verdict: AuditVerdict,
}

impl Audit {
    pub fn of(logs: &[LogStatus]) -> Self {
        let mut counts = AuditCounts::default();
        // The files of a rotated log share a first process, and may balance only together.
        let mut recordings = BTreeMap::<_, (AuditCounts, bool, bool)>::new();
        for log in logs {
            counts.merge(log.counts);
            let (together, any_off, settled) = recordings.entry(log.first_pid).or_default();
            together.merge(log.counts);
            *any_off |= log.counts.is_off();
            *settled |= log.is_settled();
        }
        let worst = recordings
            .into_values()
            .filter(|&(together, any_off, _)| any_off && together.is_off())
            .map(|(_, _, settled)| settled)
            .max();
        let verdict = match worst {
            Some(true) => AuditVerdict::Disagree,
            Some(false) => AuditVerdict::Unsettled,
            None if logs.iter().all(|log| log.counts.counter.is_some()) => AuditVerdict::Agree,
            None => AuditVerdict::Unchecked,
        };
        Self { counts, verdict }
    }
}
