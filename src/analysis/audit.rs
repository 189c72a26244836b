//! Decides whether the logged misses agree with the kernel's two counters.
//!
//! The counters are read at slightly different moments, so only sums are compared. Each is blind to
//! something, so a healthy log matches the larger one. Where task accounting lacks a process's last
//! count, the log can exceed both: by the unplaced misses that only its earlier readings showed.

use std::collections::BTreeMap;

use super::log_status::LogStatus;
use super::parts::RecordingKey;
use super::sums::add_cell;

/// Several counts of the same misses.
#[derive(Clone, Copy, Default)]
pub struct AuditCounts {
    pub logged: u64,
    /// Those of them that are on check rows.
    pub unplaced: u64,
    pub counter: Option<u64>,
    pub task: Option<u64>,
    /// `pgmajfault`, which is only near the others, and so has no part in the verdict.
    pub kernel: Option<u64>,
}

impl AuditCounts {
    pub fn merge(&mut self, other: Self) {
        self.logged = self.logged.saturating_add(other.logged);
        self.unplaced = self.unplaced.saturating_add(other.unplaced);
        add_cell(&mut self.counter, other.counter);
        add_cell(&mut self.task, other.task);
        add_cell(&mut self.kernel, other.kernel);
    }

    fn is_off(self, is_partial: bool) -> bool {
        let Some(kernel) = self.counter.max(self.task) else { return false };
        let most = match self.counter {
            Some(counter) if is_partial => kernel.max(counter.saturating_add(self.unplaced)),
            Some(_) | None => kernel,
        };
        !(kernel..=most).contains(&self.logged)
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

/// What the files of one recording say together.
#[derive(Default)]
struct RecordingAudit {
    counts: AuditCounts,
    any_file_is_off: bool,
    is_partial: bool,
    is_settled: bool,
}

pub struct Audit {
    pub counts: AuditCounts,
    pub verdict: AuditVerdict,
}

impl Audit {
    pub fn of(logs: &[LogStatus]) -> Self {
        let mut counts = AuditCounts::default();
        // The files of a rotated log may balance only together.
        let mut recordings = BTreeMap::<_, RecordingAudit>::new();
        for log in logs {
            counts.merge(log.counts());
            let recording = recordings.entry(RecordingKey::of(log)).or_default();
            recording.counts.merge(log.counts());
            recording.any_file_is_off |= log.counts().is_off(log.notes.is_partial);
            recording.is_partial |= log.notes.is_partial;
            recording.is_settled |= log.is_settled();
        }
        let worst = recordings
            .into_values()
            .filter(|one| one.any_file_is_off && one.counts.is_off(one.is_partial))
            .map(|one| one.is_settled)
            .max();
        let verdict = match worst {
            Some(true) => AuditVerdict::Disagree,
            Some(false) => AuditVerdict::Unsettled,
            None if logs.iter().all(LogStatus::is_checked) => AuditVerdict::Agree,
            None => AuditVerdict::Unchecked,
        };
        Self { counts, verdict }
    }
}
