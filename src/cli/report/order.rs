//! Which lines of a report come first, and how many there are.

use std::time::Duration;

use crate::analysis::{Analysis, Ranking, Sums};

#[derive(Clone, Copy, Default, clap::Args)]
pub struct LineOrder {
    /// What comes first [default: in a table, time lost where it was measured, and else misses]
    #[arg(long, value_enum, value_name = "BY")]
    pub sort: Option<Ranking>,
    /// Show so many lines [default: what fits a screen; in CSV and JSON, all]
    #[arg(long, value_name = "N", value_parser = line_count)]
    pub top: Option<usize>,
}

fn line_count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("give a number of lines, from 1 up")
}

impl LineOrder {
    /// In order of time, unless they are to be ranked. Then `usual` does so, if nothing else is asked for.
    pub fn intervals(self, analysis: &Analysis, usual: Ranking) -> Vec<(Duration, &Sums)> {
        let mut intervals =
            Vec::from_iter(analysis.intervals.iter().map(|(time, sums)| (*time, sums)));
        if self.is_asked() {
            intervals.sort_by_key(|(_, sums)| self.sort.unwrap_or(usual).key(sums, None));
            intervals.truncate(self.top.unwrap_or(usize::MAX));
        }
        intervals
    }

    pub fn is_asked(self) -> bool {
        self.sort.is_some() || self.top.is_some()
    }

    /// What to say if the logs lack what the lines are to be ranked by.
    pub fn doubt(self, analysis: &Analysis) -> Option<&'static str> {
        (self.sort == Some(Ranking::Time) && analysis.total.stall.is_none()).then_some(
            "misses were not timed, so --sort time leaves them out; record with --stalls",
        )
    }
}
