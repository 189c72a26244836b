//! The commands that findings suggest.
//!
//! They are meant for the folder in which the recording was made. `CMD` stands for a command that the
//! logs have cut or disagree on, or that was attached to and may still run, and `LOG` for a log that came through a pipe.

use std::cmp::Reverse;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::analysis::{Analysis, FileSet};
use crate::cli::hint::{self, command, operand};
use crate::log::format::unescape;

pub(super) struct NextCommands<'a> {
    analysis: &'a Analysis,
    trace: Option<&'a Path>,
    /// What was recorded, if the logs have it whole and agree on it.
    command: Option<String>,
    /// The process, if the recording was made by `attach`.
    attached: Option<u32>,
}

impl<'a> NextCommands<'a> {
    pub fn new(analysis: &'a Analysis, trace: Option<&'a Path>) -> Self {
        let note = analysis.common_note(|notes| notes.command.as_deref());
        let attached = analysis.logs.iter().find(|log| log.notes.is_attached());
        let command = note.filter(|_| attached.is_none()).and_then(command);
        Self { analysis, trace, command, attached: attached.and_then(|log| log.first_pid) }
    }

    pub fn by_time(&self) -> String {
        self.report("--by time")
    }

    pub fn report(&self, flags: &str) -> String {
        let mut paths: Vec<_> = self.analysis.logs.iter().map(|log| &log.path).collect();
        // One file may hold several logs.
        paths.dedup();
        let logs = paths.into_iter().map(|path| {
            // A pipe cannot be read a second time.
            if path.is_file() { operand(path.as_os_str().as_bytes()) } else { "LOG".into() }
        });
        format!("faultmap report {flags} {}", logs.collect::<Vec<_>>().join(" "))
    }

    /// Another recording of the same, with more flags.
    pub fn record(&self, flags: &str) -> String {
        match self.attached {
            Some(pid) => format!("faultmap attach {flags} --duration 10s {pid}"),
            None => format!("faultmap run {flags} -- {}", self.command.as_deref().unwrap_or("CMD")),
        }
    }

    /// What shows the time that misses cost.
    pub fn cost(&self) -> String {
        let can_record = self.command.is_some() || self.attached.is_some();
        match self.analysis.total.stall {
            None if can_record => self.record("--stalls"),
            _ => self.by_time(),
        }
    }

    /// What shows how much sooner the program would be done if its files were in memory.
    pub fn try_warm(&self, files: &FileSet) -> String {
        match &self.command {
            Some(command) => format!("faultmap try --warm -- {command}"),
            None => self.warm(files),
        }
    }

    /// What tells how to have misses counted exactly.
    pub fn doctor(&self) -> String {
        "faultmap doctor".into()
    }

    pub fn advise(&self, files: &FileSet, advice: &str) -> String {
        let glob = match files.is_group {
            true => files.name.into(),
            false => glob::Pattern::escape(files.name),
        };
        let advice = hint::advise(&glob, advice);
        // A trial would start a second copy of a server, again and again.
        let verb = if self.attached.is_some() { "run" } else { "try" };
        format!("faultmap {verb} {advice} -- {}", self.command.as_deref().unwrap_or("CMD"))
    }

    pub fn warm(&self, files: &FileSet) -> String {
        if let Some(trace) = self.trace {
            return format!("faultmap warm --from {}", operand(trace.as_os_str().as_bytes()));
        }
        let files = in_one_folder(files).or_else(|| below_one_folder(files)).unwrap_or_else(|| {
            let members = files.members.iter();
            let worst = members.min_by_key(|(path, history)| (Reverse(history.sums.misses), *path));
            operand(&unescape(worst.map_or(files.name, |(path, _)| path)))
        });
        format!("faultmap warm {files}")
    }
}

/// A group as a pattern for the shell, if its files share a folder and its glob needs no quotes.
fn in_one_folder(files: &FileSet) -> Option<String> {
    let mut folders = files.members.iter().map(|(path, _)| Some(path.rsplit_once('/')?.0));
    let folder = folders.next()??;
    let pattern = files.name.rsplit('/').next()?;
    let is_bare = pattern.chars().all(|c| c.is_ascii_alphanumeric() || "*?._-".contains(c));
    (files.members.len() > 1 && is_bare && folders.all(|other| other == Some(folder)))
        .then(|| operand(&unescape(&format!("{folder}/"))) + pattern)
}

/// The folder of a group such as `/db/**/*.bin`.
fn below_one_folder(files: &FileSet) -> Option<String> {
    let folder = format!("{}/", files.name.split_once("/**/")?.0);
    let holds_all = files.members.iter().all(|(path, _)| path.starts_with(&folder));
    (holds_all && files.members.len() > 1 && folder.len() > 1).then(|| operand(&unescape(&folder)))
}
