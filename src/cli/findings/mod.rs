//! What a log says is wrong, in plain sentences. `docs/commands.md` gives the rules.

mod next;
mod rules;
mod unmapped;

use std::cmp::Reverse;
use std::path::Path;

use serde_json::{Value, json};

use self::next::NextCommands;
use self::rules::{FileCase, FindingRule};
use crate::analysis::Analysis;
use crate::cli::text::{count, share};

/// Fewer misses than this show no pattern.
const MIN_MISSES: u64 = 100;

/// Less than this is read in a moment.
const MIN_BYTES: u64 = 4 << 20;

/// One problem. Its texts hold paths as the log spells them, so escape them before showing them.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Such as `cold_start`.
    pub kind: &'static str,
    /// Whether the log shows it, rather than only suggests it.
    pub is_certain: bool,
    /// The files or groups that have the problem, the worst first. The texts are about that one.
    pub paths: Vec<String>,
    /// What is wrong.
    pub sentence: String,
    /// The numbers that say so, as a sentence.
    pub evidence: String,
    /// The command to run next, quoted for a shell.
    pub next: String,
}

impl Finding {
    pub fn json(&self) -> Value {
        json!({
            "kind": self.kind,
            "certain": self.is_certain,
            "paths": self.paths,
            "sentence": self.sentence,
            "evidence": self.evidence,
            "next": self.next,
        })
    }
}

/// At most one finding of each kind, the gravest kind first. `trace` was recorded with the logs.
pub fn find(analysis: &Analysis, trace: Option<&Path>) -> Vec<Finding> {
    const RULES: [FindingRule; 5] = [
        rules::working_set,
        rules::page_at_a_time,
        rules::populate,
        rules::readahead,
        rules::cold_start,
    ];
    let next = NextCommands::new(analysis, trace);
    let file_sets = analysis.files.file_sets();
    let mut cases: Vec<_> =
        file_sets.iter().map(|one| FileCase::new(one, analysis, &next)).collect();
    cases.sort_by_key(|case| Reverse(case.weight()));
    let mut findings = Vec::new();
    for rule in RULES {
        let mut found = cases.iter().filter_map(rule);
        let Some(mut worst) = found.next() else { continue };
        worst.paths.extend(found.flat_map(|other| other.paths));
        if let others @ 1.. = worst.paths.len() as u64 - 1 {
            worst.evidence += &format!(" The same holds for {} more.", count(others));
        }
        findings.push(worst);
    }
    // They are most of the bytes, so only data that does not fit is graver.
    let after_working_set = findings.iter().take_while(|one| one.kind == "working_set").count();
    findings.splice(after_working_set..after_working_set, unmapped::finding(analysis, &next));
    findings.extend(unplaced_finding(analysis, &next));
    findings
}

fn unplaced_finding(analysis: &Analysis, next: &NextCommands) -> Option<Finding> {
    let (unplaced, all) = (analysis.unplaced.sums.misses, analysis.total.misses);
    if unplaced < MIN_MISSES || unplaced < all / 10 {
        return None;
    }
    let (cause, next) = if analysis.has_holes() {
        ("the recorder fell behind, and lost records or intervals", next.by_time())
    } else if analysis.logs.iter().any(|log| log.counts().counter.is_none()) {
        ("without perf, only misses that change residency can be placed", next.doctor())
    } else if analysis.logs.iter().any(|log| log.notes.user_faults_only) {
        ("unprivileged, perf is blind to faults inside system calls", next.doctor())
    } else {
        (
            "perf does not see some, such as those of MADV_POPULATE_READ without the library",
            next.by_time(),
        )
    };
    let part = share(unplaced, all);
    Some(Finding {
        kind: "unplaced",
        is_certain: true,
        paths: Vec::new(),
        sentence: "Some misses could not be placed in a file, so any file may have had more."
            .into(),
        evidence: format!("{} of {} ({part}); {cause}.", count(unplaced), count(all)),
        next,
    })
}
