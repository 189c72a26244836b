//! `faultmap try`: cold runs with and without advice, in turn. `docs/commands.md` describes it.

pub mod command;
mod output;
mod runner;
mod verdict;

use std::collections::BTreeSet;
use std::ffi::OsString;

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
    /// Runs `command` once to find its files, and then `runs` times for each candidate and for none.
    pub fn run(
        advice: &[Rules],
        runs: usize,
        command: &[OsString],
        mut progress: impl FnMut(String),
    ) -> anyhow::Result<Self> {
        let choices: Vec<_> = [None].into_iter().chain(advice.iter().map(Some)).collect();
        let candidate = |rules: &Option<&Rules>| Candidate {
            name: rules.map_or("none".into(), Rules::to_string),
            runs: Vec::new(),
        };
        let candidates = choices.iter().map(candidate).collect();
        let mut trial =
            Self { candidates, files: BTreeSet::new(), has_early_end: false, warnings: Vec::new() };

        let first = runner::run(None, command).context("the first run, without advice")?;
        for rules in advice {
            if let Some(rule) = rules.unmatched_by(&first.files) {
                anyhow::bail!(
                    "{rule:?} matches no file that the command mapped; `faultmap run` lists them"
                );
            }
        }
        let mut mapped = first.files;
        for round in 0..runs {
            progress(format!("round {} of {runs}", round + 1));
            // Each round starts one further on, so that no candidate always has the same place.
            for at in (0..choices.len()).map(|place| (place + round) % choices.len()) {
                let is_named = |path: &String| advice.iter().any(|rules| rules.name(path));
                trial.files.extend(mapped.into_iter().filter(is_named));
                trial.evict()?;
                let name = &trial.candidates[at].name;
                let run = runner::run(choices[at], command)
                    .with_context(|| format!("round {}, with advice {name:?}", round + 1))?;
                ensure!(
                    choices[at].is_none() || run.is_advised,
                    "advice {name:?} never reached the program: {}",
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
        if !verdict::can_tell(runs, advice.len()) {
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

    fn evict(&mut self) -> anyhow::Result<()> {
        let paths = self.files.iter().map(|path| unescape_path(path));
        let paths: Vec<_> = paths.filter(|path| path.is_file()).collect();
        ensure!(
            !paths.is_empty(),
            "the matching files are gone once the command ends, so no run can start cold"
        );
        for remark in cache::evict(&paths).remarks() {
            self.warn(format!("runs may not have been cold: {remark}"));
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
