//! Finds which files belong to one recording, and which of its files are missing.

use std::collections::BTreeMap;

use super::log_status::LogStatus;

/// What the files of one recording share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RecordingKey<'a> {
    Identity(&'a str),
    /// For a log of version 0.1.0. A restart in a container has the same.
    Likeness {
        pid: Option<u32>,
        host: Option<&'a str>,
        command: Option<&'a str>,
    },
}

impl<'a> RecordingKey<'a> {
    pub fn of(log: &'a LogStatus) -> Self {
        match &log.notes.recording {
            Some(identity) => Self::Identity(identity),
            None => Self::Likeness {
                pid: log.first_pid,
                host: log.notes.host.as_deref(),
                command: log.notes.command.as_deref(),
            },
        }
    }
}

/// How a file of a rotated log stands to the others that were read.
#[derive(Clone, Copy, Default)]
pub struct PartLinks {
    /// The one before or after it is not among them.
    pub lacks_neighbour: bool,
    /// The one after it begins with the very next interval.
    pub(super) is_continued: bool,
    /// The one after it begins later than that.
    pub has_hole_after: bool,
}

pub(super) fn link(logs: &mut [LogStatus]) {
    let mut parts = BTreeMap::<_, Vec<&LogStatus>>::new();
    for log in &*logs {
        parts.entry((RecordingKey::of(log), log.notes.part)).or_default().push(log);
    }
    let mut all_links = Vec::new();
    for log in &*logs {
        let (key, part) = (RecordingKey::of(log), log.notes.part);
        let numbered = |part| parts.get(&(key, part)).into_iter().flatten();
        let next = numbered(part + 1).find(|next| is_followed(log, next));
        let has_previous = part == 0 || numbered(part - 1).any(|other| is_followed(other, log));
        let is_seamless = next.and_then(|next| is_seamless(log, next));
        all_links.push(PartLinks {
            lacks_neighbour: !has_previous || log.notes.is_rotated() && next.is_none(),
            is_continued: is_seamless == Some(true),
            has_hole_after: is_seamless == Some(false),
        });
    }
    for (log, links) in logs.iter_mut().zip(all_links) {
        log.links = links;
    }
}

/// Of two files with one key and numbers in a row. Without an identity, their times have to meet.
fn is_followed(log: &LogStatus, next: &LogStatus) -> bool {
    log.notes.recording.is_some() || is_seamless(log, next) != Some(false)
}

/// `None` if their times do not tell.
fn is_seamless(log: &LogStatus, next: &LogStatus) -> Option<bool> {
    Some(log.extent()?.1 == next.extent()?.0)
}
