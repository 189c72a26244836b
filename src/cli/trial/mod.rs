//! `faultmap try`: cold runs, and runs with advice or from warm, in turn. `docs/commands.md` describes it.

pub mod command;
mod files;
mod output;
mod runner;
mod verdict;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use self::runner::RunFigures;
use self::verdict::{Comparison, Spread};
use crate::cli::cache;
use crate::cli::text::printable;
use crate::engine::Rules;
use crate::log::format::unescape_path;

/// What the runs measured.
pub struct Trial {
    /// The first has no advice.
    candidates: Vec<Candidate>,
    /// Spelled as in the log.
    files: BTreeSet<String>,
    /// Some run ended while its work went on, so times do not compare.
    has_early_end: bool,
    /// What makes the figures less sure. Each is safe for a terminal.
    pub warnings: Vec<String>,
}

/// What sets a candidate apart.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    None,
    Advice(&'a Rules),
    /// The files are loaded before the clock starts.
    Warm,
}

impl<'a> Change<'a> {
    fn advice(self) -> Option<&'a Rules> {
        if let Self::Advice(rules) = self { Some(rules) } else { None }
    }

    fn name(self) -> String {
        match self {
            Self::None => "none".into(),
            Self::Advice(rules) => rules.to_string(),
            Self::Warm => WARM.into(),
        }
    }
}

/// No advice has this name, since each has an `=`.
const WARM: &str = "warm";

struct Candidate {
    name: String,
    runs: Vec<RunFigures>,
}

impl Candidate {
    fn times(&self) -> Vec<u64> {
        self.runs.iter().map(|figures| figures.time_ns).collect()
    }
}

impl Trial {
    /// Runs `command` once to find its files, and then `runs` times for each change. The first is none.
    pub fn run(
        changes: &[Change],
        runs: usize,
        command: &[OsString],
        mut progress: impl FnMut(String),
    ) -> anyhow::Result<Self> {
        let advice = Vec::from_iter(changes.iter().filter_map(|change| change.advice()));
        let candidates =
            changes.iter().map(|it| Candidate { name: it.name(), runs: Vec::new() }).collect();
        let mut trial =
            Self { candidates, files: BTreeSet::new(), has_early_end: false, warnings: Vec::new() };

        let reads = advice.is_empty().then(|| "--reads".into());
        let first = runner::run(reads, command).context("the first run, without advice")?;
        for rules in &advice {
            if let Some(rule) = rules.unmatched_by(&first.files) {
                anyhow::bail!(
                    "{rule:?} matches no file that the command mapped; `faultmap run` lists them"
                );
            }
        }
        let mut mapped = first.files;
        if advice.is_empty() {
            mapped.extend(files::named_by(command));
        }
        for round in 0..runs {
            progress(format!("round {} of {runs}", round + 1));
            // Each round starts one further on, so that no candidate always has the same place.
            for at in (0..changes.len()).map(|place| (place + round) % changes.len()) {
                let is_named = |path: &String| match advice.is_empty() {
                    true => !files::is_the_systems(path),
                    false => advice.iter().any(|rules| rules.name(path)),
                };
                trial.files.extend(mapped.into_iter().filter(is_named));
                trial.prepare(changes[at])?;
                let name = &trial.candidates[at].name;
                let flag = changes[at].advice().map(|rules| format!("--advise={rules}"));
                let run = runner::run(flag, command)
                    .with_context(|| format!("round {}, with advice {name:?}", round + 1))?;
                ensure!(
                    changes[at].advice().is_none() || run.is_advised,
                    "advice {name:?} never reached the program, or did not hold: {}",
                    printable(&run.warnings.join("; "))
                );
                for warning in &run.warnings {
                    trial.warn(printable(warning));
                }
                trial.has_early_end |= run.has_ended_early;
                trial.candidates[at].runs.push(run.figures);
                mapped = run.files;
            }
        }
        if !verdict::can_tell(runs, changes.len() - 1) {
            trial.warn(format!("--runs {runs} is too few to tell any difference from chance"));
        }
        Ok(trial)
    }

    fn compare(&self, one: &Candidate, other: &Candidate) -> Comparison {
        if self.has_early_end {
            return Comparison::Unclear;
        }
        verdict::compare(&one.times(), &other.times(), self.candidates.len() - 1)
    }

    /// The candidates that have this verdict against no advice.
    fn candidates_that_are(&self, verdict: Comparison) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(move |one| self.compare(one, &self.candidates[0]) == verdict)
    }

    /// The quickest of those that are faster than no advice, or no advice if all are slower.
    fn winner(&self) -> Option<&Candidate> {
        let quickest = self
            .candidates_that_are(Comparison::Faster)
            .min_by_key(|one| Spread::of(&one.times()).map(|time| time.median));
        let all_lose =
            self.candidates_that_are(Comparison::Slower).count() == self.candidates.len() - 1;
        if all_lose { self.candidates.first() } else { quickest }
    }

    /// A warm run too begins with an eviction, so that its pages are as `faultmap warm` leaves them.
    fn prepare(&mut self, change: Change) -> anyhow::Result<()> {
        let paths = self.files.iter().map(|path| unescape_path(path));
        let paths: Vec<PathBuf> = paths.filter(|path| path.is_file()).collect();
        ensure!(
            !paths.is_empty(),
            "the matching files are gone once the command ends, so no run can start cold"
        );
        for remark in cache::evict(&paths).remarks() {
            self.warn(format!("runs may not have been cold: {remark}"));
        }
        if let Change::Warm = change {
            for remark in cache::warm(&paths).remarks() {
                self.warn(format!("runs may not have been warm: {remark}"));
            }
        }
        Ok(())
    }

    fn warn(&mut self, text: String) {
        const MAX_WARNINGS: usize = 20;
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }
}
