//! A trial's result, as a table, CSV or JSON.

use std::io::{self, Write};

use serde_json::json;

use super::runner::RunFigures;
use super::verdict::{Comparison, Spread, ratio};
use super::{Candidate, Trial, WARM};
use crate::cli::table::Grid;
use crate::cli::text::printable;
use crate::cli::text::{bytes, count, counted, nanos};
use crate::log::cells::csv_error;
use crate::log::format::guard;

const FIGURES: [&str; 3] = ["misses", "read_bytes", "time_ns"];

impl Candidate {
    /// In the order of [`FIGURES`].
    fn spreads(&self) -> [Option<Spread>; 3] {
        let figures: [fn(&RunFigures) -> Option<u64>; 3] =
            [|run| Some(run.misses), |run| run.read_bytes, |run| Some(run.time_ns)];
        figures.map(|figure| Spread::of(&self.runs.iter().map(figure).collect::<Option<Vec<_>>>()?))
    }
}

impl Trial {
    fn verdict(&self, at: usize) -> &'static str {
        match self.compare(&self.candidates[at], &self.candidates[0]) {
            _ if at == 0 => "baseline",
            Comparison::Faster => "faster",
            Comparison::Slower => "slower",
            Comparison::Unclear => "unclear",
        }
    }

    fn conclusion(&self) -> String {
        if self.has_early_end {
            return "Result: none, since the command ended before its work did. Have it wait for all that it starts.".into();
        }
        let Some(winner) = self.winner() else {
            return "Result: no clear difference in favour of any candidate. More --runs, or a quieter machine, may show one.".into();
        };
        if std::ptr::eq(winner, &self.candidates[0]) {
            return "Winner: none. The program is faster as it is.".into();
        }
        let gain = ratio(&self.candidates[0].times(), &winner.times());
        let mut text = format!("Winner: {}, {gain:.2} times as fast as no advice.", winner.name);
        if winner.name == WARM {
            let median = |one: &Candidate| Spread::of(&one.times()).map_or(0, |time| time.median);
            let saved = nanos(median(&self.candidates[0]) - median(winner));
            text = format!(
                "Winner: warm, {gain:.2} times as fast as a cold start, which takes {saved} more."
            );
        }
        for other in self
            .candidates_that_are(Comparison::Faster)
            .filter(|other| !std::ptr::eq(*other, winner))
        {
            if self.compare(winner, other) != Comparison::Faster {
                text += &format!(" There is no clear difference between it and {}.", other.name);
            }
        }
        printable(&text)
    }

    /// For people.
    pub fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let runs = counted(self.candidates[0].runs.len() as u64, "run", "runs");
        let files = counted(self.files.len() as u64, "file", "files");
        writeln!(
            out,
            "Median (least-most) of {runs} each, with {files} evicted before each run\n"
        )?;
        let cells = |at: usize| {
            let spell = self.candidates[at].spreads().into_iter().zip([count, bytes, nanos]);
            let spelled = spell.map(|(spread, unit)| match spread {
                Some(Spread { median, min, max }) if unit(min) == unit(max) => unit(median),
                Some(Spread { median, min, max }) => {
                    format!("{} ({}-{})", unit(median), unit(min), unit(max))
                }
                None => "-".into(),
            });
            spelled.chain([self.verdict(at).into()]).collect::<Vec<_>>()
        };
        let titles = ["misses", "read", "time", "verdict"];
        let mut grid = Grid::new(&titles);
        for at in 0..self.candidates.len() {
            grid.fit(&cells(at));
        }
        grid.write(out, &titles, "advice")?;
        for (at, candidate) in self.candidates.iter().enumerate() {
            grid.write(out, &cells(at), &printable(&candidate.name))?;
        }
        writeln!(out, "\n{}", self.conclusion())
    }

    /// A row for each candidate.
    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let mut titles = vec!["advice".to_string(), "runs".into()];
        titles.extend(
            FIGURES.iter().flat_map(|name| ["", "_min", "_max"].map(|end| format!("{name}{end}"))),
        );
        titles.extend(["verdict".into(), "winner".into()]);
        csv.write_record(titles).map_err(csv_error)?;
        for (at, one) in self.candidates.iter().enumerate() {
            let mut cells =
                vec![guard((&one.name).into()).into_owned(), one.runs.len().to_string()];
            for spread in one.spreads() {
                let numbers = spread.map(|it| [it.median, it.min, it.max].map(|n| n.to_string()));
                cells.extend(numbers.unwrap_or_default());
            }
            let has_won = self.winner().is_some_and(|winner| std::ptr::eq(winner, one));
            cells.extend([self.verdict(at).into(), u8::from(has_won).to_string()]);
            csv.write_record(cells).map_err(csv_error)?;
        }
        csv.flush()
    }

    /// Everything, with each run's figures.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let candidates = self.candidates.iter().enumerate().map(|(at, one)| {
            let mut object =
                json!({"advice": one.name, "verdict": self.verdict(at), "runs": one.runs});
            for (name, spread) in FIGURES.iter().zip(one.spreads()) {
                object[name] = json!(spread);
            }
            object
        });
        let all = json!({
            "candidates": candidates.collect::<Vec<_>>(),
            "winner": self.winner().map(|winner| &winner.name),
            "files": self.files,
            "warnings": self.warnings,
        });
        writeln!(out, "{all:#}")
    }
}
