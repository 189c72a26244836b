//! The commands that findings suggest.

use std::cmp::Reverse;
use std::os::unix::ffi::OsStrExt;

use crate::cli::hint::{self, command, operand};
use crate::cli::report::Summary;
use crate::cli::report::files::Subject;
use crate::log::format::unescape;

pub(super) struct Next<'a> {
    summary: &'a Summary,
    /// What was recorded, if the logs have it whole and agree on it.
    command: Option<String>,
}

impl<'a> Next<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        let note = summary.logs.first().and_then(|log| log.command.as_deref());
        let note = note.filter(|_| summary.logs.iter().all(|log| log.command.as_deref() == note));
        Self { summary, command: note.and_then(command) }
    }

    pub fn by_time(&self) -> String {
        let logs = self.summary.paths.iter().map(|path| {
            // A pipe cannot be read a second time.
            if path.is_file() { operand(path.as_os_str().as_bytes()) } else { "LOG".into() }
        });
        format!("faultmap report --by time {}", logs.collect::<Vec<_>>().join(" "))
    }

    /// What shows the time that misses cost.
    pub fn cost(&self) -> String {
        match &self.command {
            Some(command) if self.summary.total.stall_us.is_none() => {
                format!("faultmap run --stalls -- {command}")
            }
            _ => self.by_time(),
        }
    }

    pub fn advise(&self, subject: &Subject, advice: &str) -> String {
        let glob = match subject.is_group {
            true => subject.name.into(),
            false => glob::Pattern::escape(subject.name),
        };
        let advice = hint::advise(&glob, advice);
        format!("faultmap try {advice} -- {}", self.command.as_deref().unwrap_or("CMD"))
    }

    pub fn warm(&self, subject: &Subject) -> String {
        if let Some(traced) = &self.summary.traced {
            return format!("faultmap warm --from {}", operand(traced.path.as_os_str().as_bytes()));
        }
        let files = in_one_folder(subject).unwrap_or_else(|| {
            let members = subject.members.iter();
            let worst = members.min_by_key(|(path, signs)| (Reverse(signs.totals.misses), *path));
            operand(&unescape(worst.map_or(subject.name, |(path, _)| path)))
        });
        format!("faultmap warm {files}")
    }
}

/// A group as a pattern for the shell, if its files share a folder and its glob needs no quotes.
fn in_one_folder(subject: &Subject) -> Option<String> {
    let mut folders = subject.members.iter().map(|(path, _)| Some(path.rsplit_once('/')?.0));
    let folder = folders.next()??;
    let pattern = subject.name.rsplit('/').next()?;
    let is_bare = pattern.chars().all(|c| c.is_ascii_alphanumeric() || "*?._-".contains(c));
    (subject.members.len() > 1 && is_bare && folders.all(|other| other == Some(folder)))
        .then(|| operand(&unescape(&format!("{folder}/"))) + pattern)
}
