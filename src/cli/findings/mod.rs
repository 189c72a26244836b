//! What a log says is wrong, in plain sentences. `docs/commands.md` gives the rules.

mod case;
mod cause;
mod next;
mod rules;
mod swap;
mod unmapped;
mod working_set;

use std::cmp::Reverse;
use std::path::Path;

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use self::case::FileCase;
use self::next::{Next, NextCommands};
use self::rules::FindingRule;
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
    /// Why pages left memory, such as `cgroup_limit`.
    pub cause: Option<&'static str>,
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

/// What a rule says of one case.
struct Verdict {
    is_certain: bool,
    sentence: String,
    evidence: String,
    next: Next,
}

impl Finding {
    /// The verdict is that of the first of `all`. Its command is for those that are `alike`.
    fn of_files(
        kind: &'static str,
        Verdict { is_certain, sentence, mut evidence, next }: Verdict,
        all: &[&FileCase],
        alike: &[&FileCase],
        commands: &NextCommands,
    ) -> Self {
        let paths = Vec::from_iter(all.iter().flat_map(|it| &it.files).map(|set| set.name.into()));
        evidence[..1].make_ascii_uppercase();
        if let others @ 1.. = paths.len() - all[0].files.len() {
            evidence += &format!(" The same holds for {} more.", count(others as u64));
        }
        let (next, remark) = commands.spell(next, alike);
        if let Some(remark) = remark {
            evidence += &format!(" {remark}");
        }
        Self { kind, cause: None, is_certain, paths, sentence, evidence, next }
    }

    fn is_of_shortage(&self) -> bool {
        matches!(self.cause, Some("cgroup_limit" | "host_pressure"))
    }

    pub fn json(&self) -> Value {
        let mut object = json!({
            "kind": self.kind,
            "certain": self.is_certain,
            "paths": self.paths,
            "sentence": self.sentence,
            "evidence": self.evidence,
            "next": self.next,
        });
        if let Some(cause) = self.cause {
            object["cause"] = cause.into();
        }
        object
    }
}

/// At most one finding of each kind, the gravest kind first. `trace` was recorded with the logs.
pub fn find(analysis: &Analysis, trace: Option<&Path>) -> Vec<Finding> {
    let next = NextCommands::new(analysis, trace);
    let file_sets = analysis.files.file_sets();
    let mut all = Vec::from_iter(file_sets.iter().map(|one| FileCase::new(vec![one], analysis)));
    all.sort_by_key(|case| Reverse(case.weight()));
    let all = Vec::from_iter(&all);
    // What comes from swap has no readahead, and nothing to warm it from.
    let stored = Vec::from_iter(all.iter().copied().filter(|it| it.is_read_from_its_file()));

    let working_set = working_set::finding(&stored, analysis, &next);
    let swap = swap::finding(analysis, &next);
    let paged = by_rule("page_at_a_time", rules::page_at_a_time, &stored, &next);
    let populate = by_rule("populate", rules::populate, &all, &next);
    let readahead = by_rule("readahead", rules::readahead, &stored, &next);

    // Where memory is short, a first miss is no sign of a cold start, and warming pushes out more.
    let is_short = [&working_set, &swap].into_iter().flatten().any(Finding::is_of_shortage);
    let explained = paths_of([&working_set, &populate]);
    let mut cold = stored;
    cold.retain(|case| !(explained.contains(case.files[0].name) || is_short && case.has_readings));
    let next = next.sparing(paths_of([&readahead]));
    let cold_start = by_rule("cold_start", rules::cold_start, &cold, &next);

    let (unmapped, unplaced) =
        (unmapped::finding(analysis, &next), unplaced_finding(analysis, &next));
    let findings = [working_set, swap, unmapped, paged, populate, readahead, cold_start, unplaced];
    findings.into_iter().flatten().collect()
}

fn by_rule(
    kind: &'static str,
    rule: FindingRule,
    cases: &[&FileCase],
    next: &NextCommands,
) -> Option<Finding> {
    let mut found = cases.iter().filter_map(|case| Some((*case, rule(case)?)));
    let (worst, verdict) = found.next()?;
    let (mut all, mut alike) = (vec![worst], vec![worst]);
    for (case, other) in found {
        all.push(case);
        alike.extend((other.next == verdict.next).then_some(case));
    }
    Some(Finding::of_files(kind, verdict, &all, &alike, next))
}

fn paths_of<const N: usize>(findings: [&Option<Finding>; N]) -> FxHashSet<String> {
    findings.into_iter().flatten().flat_map(|finding| finding.paths.clone()).collect()
}

fn unplaced_finding(analysis: &Analysis, next: &NextCommands) -> Option<Finding> {
    let (unplaced, all) = (analysis.unplaced.sums.misses, analysis.total.misses);
    if unplaced < MIN_MISSES || unplaced < all / 10 || swap::unplaced_swap_ins(analysis) > 0 {
        return None;
    }
    let (cause, next) = if analysis.has_holes() {
        ("the recorder fell behind, and lost records or intervals", next.by_time())
    } else if analysis.logs.iter().any(|log| log.notes.scope.is_some()) {
        (
            "their processes ran before the recording, and ended before they could be read",
            next.by_time(),
        )
    } else if !analysis.has_perf() {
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
        cause: None,
        is_certain: true,
        paths: Vec::new(),
        sentence: "Some misses could not be placed in a file, so any file may have had more."
            .into(),
        evidence: format!("{} of {} ({part}); {cause}.", count(unplaced), count(all)),
        next,
    })
}
