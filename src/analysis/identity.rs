//! Tells from its first rows whether a log is a copy of another.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use rustc_hash::FxHasher;

use super::notes::LogNote;
use crate::log::{Kind, Row};

/// Which file of which recording a log is.
#[derive(Clone, Default)]
pub(super) struct LogIdentity {
    /// It begins with the notes that every file gets.
    pub has_opening: bool,
    /// The note `recording`, which version 0.1.0 does not write.
    recording: Option<String>,
    part: u64,
    /// Of the first rows. Their times, addresses and counts are not the same in any two recordings.
    fingerprint: u64,
    /// The process and the time of the first check row.
    first_check: Option<(u32, Duration)>,
}

impl LogIdentity {
    pub fn of(first_rows: &[Row]) -> Self {
        let (mut identity, mut hasher) = (Self::default(), FxHasher::default());
        for row in first_rows {
            (row_key(row), row.address, row.misses).hash(&mut hasher);
            (row.counter_misses, row.task_misses).hash(&mut hasher);
            match LogNote::parse(row) {
                Some(LogNote::Format) => identity.has_opening = true,
                Some(LogNote::Recording(text)) => identity.recording = Some(text.into()),
                Some(LogNote::Part(part)) => identity.part = part,
                None if row.kind == Kind::Check => {
                    identity.first_check = row.pid.map(|pid| (pid, row.time));
                }
                _ => {}
            }
        }
        Self { fingerprint: hasher.finish(), ..identity }
    }

    /// Whether `other` has rows of the same file as this log, whose last interval is at `last`.
    pub fn is_shared_by(&self, other: &Self, last: Duration) -> bool {
        if self.recording.is_some() && other.recording.is_some() {
            return (&self.recording, self.part) == (&other.recording, other.part);
        }
        if self.has_opening == other.has_opening {
            return self.fingerprint == other.fingerprint;
        }
        // A copy that lacks its start has only its process and its times to be known by.
        let Some(((pid, first), (other_pid, other_first))) =
            self.first_check.zip(other.first_check)
        else {
            return false;
        };
        pid == other_pid && other_first <= last && (other.has_opening || first <= other_first)
    }
}

/// What tells a row from the others of its log.
pub(super) fn row_key(row: &Row) -> u64 {
    let mut hasher = FxHasher::default();
    (row.time, row.kind, row.pid, row.region, &row.path, &row.tag, &row.note, &row.cgroup)
        .hash(&mut hasher);
    hasher.finish()
}
