//! The table of `--by time`.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::order::LineOrder;
use crate::analysis::{Analysis, Ranking, Sums};
use crate::cli::logs::columns::{Columns, size};
use crate::cli::table::Grid;
use crate::cli::text::{count, seconds};

/// So many idle intervals in a row, or more, share one line.
const MANY_IDLE: usize = 3;

/// Spells times as the clocks of this host's zone show them.
struct WallClock {
    zone: TimeZone,
    decimals: usize,
    /// The intervals are not all on one day.
    needs_date: bool,
}

impl WallClock {
    fn new(analysis: &Analysis) -> Self {
        let mut clock =
            Self { zone: TimeZone::system(), decimals: analysis.decimals, needs_date: false };
        let ends = [analysis.intervals.keys().next(), analysis.intervals.keys().next_back()];
        let [first, last] = ends.map(|time| clock.format(*time?, "%F"));
        clock.needs_date = first != last;
        clock
    }

    fn format(&self, time: Duration, format: &str) -> Option<String> {
        let time = Timestamp::UNIX_EPOCH.checked_add(time).ok()?;
        Some(time.to_zoned(self.zone.clone()).strftime(format).to_string())
    }

    fn title(&self, start: Duration) -> String {
        let format = if self.needs_date { "time (%Z)" } else { "%F %Z" };
        self.format(start, format).unwrap_or("time".into())
    }

    /// A time that no calendar has stays a number.
    fn cell(&self, time: Duration) -> String {
        let number = seconds(time, self.decimals);
        let fraction = number.find('.').map_or("", |at| &number[at..]);
        let clock = self.format(time, if self.needs_date { "%F %T" } else { "%T" });
        clock.map(|clock| clock + fraction).unwrap_or(number)
    }
}

pub(super) fn write(
    out: &mut impl Write,
    analysis: &Analysis,
    order: LineOrder,
    width: Option<usize>,
    columns: &mut Columns,
) -> io::Result<()> {
    let (clock, start) = (WallClock::new(analysis), analysis.span.unwrap_or_default().0);
    let time_title = clock.title(start);
    let titles = [&[&time_title, "elapsed"], &columns.titles(false)[..], &["read"]].concat();
    let mut cells = |time, sums: &Sums| {
        let mut cells = vec![clock.cell(time), seconds(time - start, analysis.decimals)];
        cells.extend(columns.cells(sums, None));
        cells.push(size(sums.read_bytes));
        cells
    };
    let intervals = order.intervals(analysis, Ranking::Cost);
    // Spelling each line twice spares keeping them all.
    let mut grid = Grid::new(&titles);
    for &(time, sums) in &intervals {
        grid.fit(&cells(time, sums));
    }
    let room = width.unwrap_or(80).saturating_sub(grid.width()).min(40);
    let is_timed = analysis.total.is_timed();
    let height = |sums: &Sums| if is_timed { sums.lost_us().unwrap_or(0) } else { sums.misses };
    let peak = intervals.iter().map(|(_, sums)| height(sums)).fold(1, u64::max);
    grid.write(out, &titles, "")?;
    for run in intervals.chunk_by(|(_, one), (_, next)| one.is_idle() && next.is_idle()) {
        if run.len() >= MANY_IDLE {
            writeln!(out, "({} intervals in which nothing happened)", count(run.len() as u64))?;
            continue;
        }
        for &(time, sums) in run {
            let bar = (height(sums) as f64 / peak as f64 * room as f64).ceil() as usize;
            grid.write(out, &cells(time, sums), &"█".repeat(bar))?;
        }
    }
    Ok(())
}
