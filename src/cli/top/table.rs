//! The table of files or tags: its lines, their order, and the columns that fit.

use std::cmp::Reverse;

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::controls::{Controls, Sort};
use super::counts::{HISTORY, LineCounts, RecentCounts, Window};
use super::live_log::LiveLog;
use crate::analysis::Level;
use crate::cli::logs::columns::{NOT_MEASURED, resident_share};
use crate::cli::logs::layout::{UNPLACED, UNTAGGED};
use crate::cli::text::{self, micros, printable};
use crate::log::Method;

const GUTTER: usize = 2;
/// Columns are left out until a name has this much room.
const MIN_NAME: usize = 22;

pub(super) fn marked(method: Method, number: String) -> String {
    match method {
        Method::Exact => number,
        Method::LowerBound => format!("≥{number}"),
        Method::UpperBound | Method::Estimated => format!("~{number}"),
    }
}

/// Only no miss at all is `0`.
pub(super) fn rate(live: &LiveLog, misses: u64) -> String {
    match live.per_second(misses) {
        ..0.05 if misses > 0 => "<0.1".into(),
        rate @ ..9.95 if rate.fract() != 0.0 => format!("{rate:.1}"),
        rate => text::count(rate.round() as u64),
    }
}

struct TableLine<'a> {
    name: &'a str,
    entry: &'a LineCounts,
    /// In the latest second.
    now: RecentCounts,
    /// And whether it is no longer mapped.
    level: Option<(Level, bool)>,
}

#[derive(Clone, Copy, PartialEq)]
enum TopColumn {
    Rate,
    Peak,
    Misses,
    StallRate,
    Stall,
    Resident,
    Mapped,
}

impl TopColumn {
    /// Its title, its least width, and the order that it shows.
    fn describe(self) -> (&'static str, usize, Option<Sort>) {
        match self {
            Self::Rate => ("miss/s", 7, Some(Sort::Rate)),
            Self::Peak => ("peak/s", 7, Some(Sort::Rate)),
            Self::Misses => ("misses", 8, Some(Sort::Misses)),
            Self::StallRate => ("stall/s", 8, Some(Sort::Stall)),
            Self::Stall => ("stall", 7, Some(Sort::Stall)),
            Self::Resident => ("resident", 9, Some(Sort::Resident)),
            Self::Mapped => ("mapped", 9, None),
        }
    }

    fn cell(self, live: &LiveLog, TableLine { entry, now, level, .. }: &TableLine) -> String {
        let methods = live.methods(false);
        let since_start = |method| {
            if entry.has_returned && method == Method::Exact { Method::LowerBound } else { method }
        };
        match (self, *level) {
            (Self::Rate, _) => marked(methods.rate, rate(live, now.misses)),
            (Self::Peak, _) if entry.peak == 0 && entry.total.misses > 0 => NOT_MEASURED.into(),
            (Self::Peak, _) => marked(since_start(methods.peak), rate(live, entry.peak)),
            (Self::Misses, _) => {
                marked(since_start(methods.total), text::count(entry.total.misses))
            }
            (Self::StallRate, _) => {
                marked(methods.rate, micros(live.per_second(now.lost_us) as u64))
            }
            (Self::Stall, _) => {
                marked(since_start(methods.total), micros(entry.total.lost_us().unwrap_or(0)))
            }
            (_, None) => NOT_MEASURED.into(),
            (Self::Resident, Some((level, true))) => {
                format!("({})", marked(level.method, resident_share(level)))
            }
            (Self::Resident, Some((level, false))) => marked(level.method, resident_share(level)),
            (Self::Mapped, Some((level, _))) => text::bytes(level.mapped),
        }
    }
}

fn items<'a>(live: &'a LiveLog, controls: &Controls) -> Vec<TableLine<'a>> {
    let counted = &live.sums();
    let counts = if controls.by_tag { &counted.tags } else { &counted.files };
    let rest = [
        ("[others]", &counts.others),
        (UNPLACED, &counted.unplaced),
        (UNTAGGED, &counted.untagged),
    ];
    let rest = rest
        .into_iter()
        .take(2 + usize::from(controls.by_tag))
        .filter(|(_, entry)| !entry.is_idle());
    let (filter, window) = (controls.filter.to_lowercase(), live.window());
    let mut items: Vec<_> =
        (counts.entries.iter().map(|(name, entry)| (name.as_str(), entry)).chain(rest))
            .filter(|(name, _)| filter.is_empty() || name.to_lowercase().contains(&filter))
            .map(|(name, entry)| TableLine {
                name,
                entry,
                now: entry.within(window),
                level: live.level(entry),
            })
            .collect();
    let has_ended = live.has_ended();
    items.sort_by_cached_key(|&TableLine { name, entry, now, level }| {
        let share =
            level.map(|(level, _)| (level.resident as f64 / level.mapped as f64 * 1e9) as u64);
        let key = match controls.sort {
            Sort::Rate if has_ended => (entry.peak, entry.total.misses),
            Sort::Rate => (now.misses, entry.total.misses),
            Sort::Misses => (entry.total.misses, now.misses),
            Sort::Stall => {
                (if has_ended { 0 } else { now.lost_us }, entry.total.lost_us().unwrap_or(0))
            }
            Sort::Resident => {
                (share.map_or(0, |share| share.saturating_add(1)), entry.total.misses)
            }
            Sort::Name => (0, 0),
        };
        (Reverse(key), name)
    });
    if controls.is_reversed {
        items.reverse();
    }
    items
}

/// The titles, and at most `room` lines below them.
pub(super) fn lines(
    live: &LiveLog,
    controls: &mut Controls,
    width: usize,
    room: usize,
) -> Vec<Line<'static>> {
    use TopColumn::*;
    controls.follow(live.sums().all.total.is_timed());
    let all = items(live, controls);
    let range = controls.visible(all.len(), room);
    let items = &all[range.clone()];
    // A rate means nothing once the recording is over.
    let (speed, stall) = if live.has_ended() { (Peak, Stall) } else { (Rate, StallRate) };
    let mut columns: Vec<_> = [speed, Misses, stall, Resident, Mapped]
        .into_iter()
        .filter(|&column| column != stall || live.has_times())
        .map(|column| {
            let cells: Vec<_> = items.iter().map(|item| column.cell(live, item)).collect();
            (
                column,
                cells.iter().map(|cell| cell.width()).fold(column.describe().1, usize::max),
                cells,
            )
        })
        .collect();
    let used = |columns: &[(TopColumn, usize, Vec<String>)]| {
        columns.iter().map(|(_, width, _)| width + GUTTER).sum::<usize>()
    };
    let mut chart = width / 6;
    for spare in [Some(Mapped), None, Some(stall), Some(Resident), Some(Misses)] {
        if used(&columns) + chart + GUTTER + MIN_NAME > width {
            chart = spare.map_or(0, |_| chart);
            columns.retain(|(column, ..)| {
                Some(*column) != spare || column.describe().2 == Some(controls.sort)
            });
        }
    }
    let longest = all.iter().map(|item| item.name.width()).fold(MIN_NAME, usize::max);
    if chart > 0 {
        let unused = width.saturating_sub(used(&columns) + GUTTER + longest);
        chart = unused.clamp(chart, chart * 2).min(HISTORY as usize);
    }
    let chart_room = if chart > 0 { chart + GUTTER } else { 0 };
    let name_room = width.saturating_sub(used(&columns) + chart_room);

    let arrow = |sort| match (
        sort == Some(controls.sort),
        controls.is_reversed ^ (sort == Some(Sort::Name)),
    ) {
        (false, _) => "",
        (_, false) => "▼",
        (_, true) => "▲",
    };
    let mut titles = String::new();
    for (column, width, _) in &columns {
        let (title, _, sort) = column.describe();
        titles += &format!("{:>width$}{:GUTTER$}", format!("{}{title}", arrow(sort)), "");
    }
    let past = format!("last {}", text::duration(live.interval().saturating_mul(chart as u32)));
    let past = if past.len() <= chart { &past } else { "history" };
    titles += &format!(
        "{past:chart_room$.chart$}{}{}",
        arrow(Some(Sort::Name)),
        if controls.by_tag { "tag" } else { "path" }
    );
    if items.len() < all.len() {
        titles +=
            &format!(" ({}-{} of {})", range.start + 1, range.end, text::count(all.len() as u64));
    }

    let mut lines = vec![Line::from(format!("{titles:width$}")).reversed()];
    let window = Window { length: chart as u64, ..live.window() };
    // Time before the first interval is blank, not idle.
    let known = chart.min(window.tick.saturating_add(1) as usize);
    let names = Vec::from_iter(items.iter().map(|item| printable(item.name)));
    for (place, (item, name)) in
        items.iter().zip(text::keep_distinct(&names, name_room)).enumerate()
    {
        let numbers: String = columns
            .iter()
            .map(|(_, width, cells)| format!("{:>width$}{:GUTTER$}", cells[place], ""))
            .collect();
        let bars =
            format!("{:>chart$}", text::sparkline(&item.entry.series(window)[chart - known..]));
        let is_missing = item.now.misses > 0 && !live.has_ended();
        let style = if is_missing { Style::new().bold() } else { Style::new() };
        lines.push(Line::from(vec![
            Span::styled(numbers, style),
            format!("{bars:chart_room$}").cyan(),
            Span::styled(name, style),
        ]));
    }
    if all.is_empty() {
        lines.push(
            Line::from(match (controls.filter.is_empty(), controls.by_tag) {
                (false, _) => "Nothing matches the filter. Esc clears it.",
                (_, true) => "No tags so far. They come from the program, or from --labels.",
                (_, false) => "No misses, and no mapped files so far.",
            })
            .dim(),
        );
    }
    lines
}
