//! The commands that findings suggest. Each has to work for this program, and on this host.
//!
//! They are meant for the folder in which the recording was made. `CMD` stands for a command that the
//! logs have cut or disagree on, or that was attached to and may still run, and `LOG` for a log that came through a pipe.

use std::cmp::Reverse;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::case::FileCase;
use crate::analysis::{Analysis, By, FileSet, NoCurve, container_of};
use crate::cli::hint::{self, command, operand};
use crate::log::format::unescape;

/// A command names no more files or rules than this.
const MAX_NAMED: usize = 10;

/// What a rule would have the user do about its files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Advise(&'static str),
    Warm,
    TryWarm,
    MemoryCurve,
    Cost,
    ByTime,
    Doctor,
}

/// A command, and a sentence that it needs.
type Suggestion = (String, Option<String>);

pub(super) struct NextCommands<'a> {
    analysis: &'a Analysis,
    trace: Option<&'a Path>,
    /// What was recorded, if the logs have it whole and agree on it.
    command: Option<String>,
    /// If the recording was made by `attach`: the process, or the flags for its cgroup or the host.
    attached: Option<String>,
    /// Files of which little is used, so that none is to be loaded whole.
    sparse: FxHashSet<String>,
}

impl<'a> NextCommands<'a> {
    pub fn new(analysis: &'a Analysis, trace: Option<&'a Path>) -> Self {
        let note = analysis.common_note(|notes| notes.command.as_deref());
        let attached = analysis.logs.iter().find(|log| log.notes.is_attached());
        let command = note.filter(|_| attached.is_none()).and_then(command);
        let attached = attached.and_then(|log| match &log.notes.scope {
            Some(flags) => hint::command(flags),
            None => log.first_pid.map(|pid| pid.to_string()),
        });
        Self { analysis, trace, command, attached, sparse: FxHashSet::default() }
    }

    pub fn sparing(self, sparse: FxHashSet<String>) -> Self {
        Self { sparse, ..self }
    }

    /// `cases` come with the heaviest first.
    pub fn spell(&self, next: Next, cases: &[&FileCase]) -> Suggestion {
        match next {
            Next::Advise(advice) => self.advise(cases, advice),
            Next::Warm => self.warm(cases),
            Next::TryWarm => match &self.command {
                Some(command) if self.fits(cases, |case| case.history.mapped) => {
                    (format!("faultmap try --warm -- {command}"), None)
                }
                _ => self.warm(cases),
            },
            Next::MemoryCurve => self.memory_curve(),
            Next::Cost => (self.cost(), None),
            Next::ByTime => (self.by_time(), None),
            Next::Doctor => (self.doctor(), None),
        }
    }

    /// Under that very report, the one that shows where.
    pub fn by_time(&self) -> String {
        self.report(if self.analysis.by == By::Time { "--by region" } else { "--by time" })
    }

    fn report(&self, flags: &str) -> String {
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
        self.record_for("10s", flags)
    }

    fn record_for(&self, duration: &str, flags: &str) -> String {
        match &self.attached {
            Some(target) => format!("faultmap attach {flags} --duration {duration} {target}"),
            None => format!("faultmap run {flags} -- {}", self.command.as_deref().unwrap_or("CMD")),
        }
    }

    /// What shows the time that misses cost.
    pub fn cost(&self) -> String {
        let can_record = self.command.is_some() || self.attached.is_some();
        match self.analysis.total.stall {
            None if can_record && self.analysis.has_perf() => self.record("--stalls"),
            _ => self.by_time(),
        }
    }

    /// What tells how to have misses counted exactly.
    pub fn doctor(&self) -> String {
        "faultmap doctor".into()
    }

    fn memory_curve(&self) -> Suggestion {
        match self.analysis.memory() {
            Ok(_) => (self.report("--memory"), None),
            Err(NoCurve::NotRecorded) if self.analysis.has_perf() => {
                let remark = "--memory tells how much more memory would stop it.";
                (self.record_for("60s", "--memory --stalls"), Some(remark.into()))
            }
            Err(NoCurve::NotRecorded) => {
                let remark = "With perf, --memory would tell how much more memory stops it.";
                (self.doctor(), Some(remark.into()))
            }
            Err(NoCurve::NoPerf) => (self.doctor(), None),
            Err(_) => (self.cost(), None),
        }
    }

    fn advise(&self, cases: &[&FileCase], advice: &str) -> Suggestion {
        if self.analysis.logs.iter().any(|log| log.notes.bypasses_hooks) {
            let call = format!("madvise(MADV_{})", advice.to_uppercase());
            let remark = format!("The program bypasses --advise, so try {call} in its own code.");
            return (self.cost(), Some(remark));
        }
        if advice == "willneed" && !self.fits(cases, |case| case.history.mapped) {
            return (self.cost(), Some("Check the device's read_ahead_kb.".into()));
        }
        let globs = cases.iter().flat_map(|case| &case.files).map(|files| match files.is_group {
            true => files.name.into(),
            false => glob::Pattern::escape(files.name),
        });
        let (globs, remark) = first_of(globs.collect());
        // A trial would start a second copy of a server, again and again.
        let verb = if self.attached.is_some() { "run" } else { "try" };
        let (flag, command) = (hint::advise(&globs, advice), self.command.as_deref());
        (format!("faultmap {verb} {flag} -- {}", command.unwrap_or("CMD")), remark)
    }

    fn fits(&self, cases: &[&FileCase], bytes: impl Fn(&FileCase) -> u64) -> bool {
        let all = cases.iter().map(|case| bytes(case)).fold(0, u64::saturating_add);
        self.analysis.pressure.has_room_for(all)
    }

    fn warm(&self, cases: &[&FileCase]) -> Suggestion {
        if !self.fits(cases, |case| case.weight()) {
            return (self.cost(), Some("It is too much to load in advance.".into()));
        }
        let is_contained = |case: &&FileCase| {
            case.history.cgroup.as_ref().is_some_and(|(_, path)| container_of(path).is_some())
        };
        if self.analysis.file_names.has_renamed || cases.iter().any(is_contained) {
            return (
                self.cost(),
                Some("To load it in advance, run faultmap warm where the program sees it.".into()),
            );
        }
        if let Some(trace) = self.trace {
            return (
                format!("faultmap warm --from {}", operand(trace.as_os_str().as_bytes())),
                None,
            );
        }
        let files = Vec::from_iter(cases.iter().flat_map(|case| &case.files));
        let is_sparse = files.iter().any(|files| self.sparse.contains(files.name));
        if is_sparse || !self.fits(cases, |case| case.history.mapped) {
            let remark = "From a trace, warm --from loads only the pages that are used.";
            let record = match (self.analysis.has_perf(), self.analysis.cgroups.has_names()) {
                (true, false) => self.record("--touches --trace pages.trace"),
                (true, true) => self.record("--faults all --trace pages.trace"),
                (false, _) => self.doctor(),
            };
            return (record, Some(remark.into()));
        }
        let (operands, remark) =
            first_of(files.into_iter().flat_map(|set| operands(set)).collect());
        (format!("faultmap warm {}", operands.join(" ")), remark)
    }
}

fn first_of(mut names: Vec<String>) -> (Vec<String>, Option<String>) {
    let is_cut = names.len() > MAX_NAMED;
    names.truncate(MAX_NAMED);
    (names, is_cut.then(|| format!("The command names the {MAX_NAMED} that loaded most.")))
}

/// The words for a shell that name these files, the heaviest first.
fn operands(files: &FileSet) -> Vec<String> {
    if let Some(word) = in_one_folder(files).or_else(|| below_one_folder(files)) {
        return vec![word];
    }
    let mut members = files.members.clone();
    members.sort_unstable_by_key(|(path, history)| (Reverse(history.sums.weight(1)), *path));
    members.into_iter().map(|(path, _)| operand(&unescape(path))).collect()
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
