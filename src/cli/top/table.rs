//! The table of files, tags or cgroups: its lines, their order, and the columns that fit.

use std::cmp::Reverse;

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;

use super::controls::{Controls, Sort, TableKind};
use super::counts::{CountsByName, HISTORY, LineCounts, RecentCounts, Window};
use super::live_log::{LiveLog, LiveSums};
use super::owners::OwnerKey;
use crate::analysis::Level;
use crate::cli::logs::columns::{NOT_MEASURED, resident_share};
use crate::cli::logs::layout::{UNPLACED, UNTAGGED};
use crate::cli::text::{self, micros, printable};
use crate::log::Method;

const OTHERS: &str = "[others]";
const PROCESSES_PER_CGROUP: usize = 5;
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

/// The keys and the counts of a table's lines, in no order.
fn entries<'a>(sums: &'a LiveSums, table: &TableKind) -> Vec<(&'a str, &'a LineCounts)> {
    let named =
        |counts: &'a CountsByName| counts.entries.iter().map(|(key, it)| (key.as_str(), it));
    let (unplaced, untagged) = ((UNPLACED, &sums.unplaced), (UNTAGGED, &sums.untagged));
    let (mut entries, rest): (Vec<_>, _) = match table {
        TableKind::Files => {
            (named(&sums.files).collect(), vec![(OTHERS, &sums.files.others), unplaced])
        }
        TableKind::Tags => {
            (named(&sums.tags).collect(), vec![(OTHERS, &sums.tags.others), unplaced, untagged])
        }
        TableKind::Owners => (Vec::new(), named(&sums.owners).chain([unplaced]).collect()),
        TableKind::FilesOf(owner) => {
            let start = OwnerKey(owner).key_of_file("");
            let files = named(&sums.owned_files);
            (
                files.filter_map(|(key, it)| Some((key.strip_prefix(&start)?, it))).collect(),
                Vec::new(),
            )
        }
    };
    entries.extend(rest.into_iter().filter(|(_, entry)| !entry.is_idle()));
    entries
}

/// Puts each cgroup's first processes under it. A cgroup that lacks the filter's text is kept for them.
fn under_their_cgroups<'a>(sorted: Vec<TableLine<'a>>, filter: &str) -> Vec<TableLine<'a>> {
    let (processes, cgroups): (Vec<_>, Vec<_>) =
        sorted.into_iter().partition(|line| OwnerKey(line.name).process().is_some());
    let mut members = FxHashMap::<_, Vec<_>>::default();
    for line in processes.into_iter().filter(|line| has_text(line.name, filter)) {
        members.entry(OwnerKey(line.name).cgroup()).or_default().push(line);
    }
    let mut lines = Vec::new();
    for cgroup in cgroups {
        let members = members.remove(cgroup.name).unwrap_or_default();
        if !members.is_empty() || has_text(cgroup.name, filter) {
            lines.push(cgroup);
            lines.extend(members.into_iter().take(PROCESSES_PER_CGROUP));
        }
    }
    lines
}

fn has_text(name: &str, lower_case: &str) -> bool {
    lower_case.is_empty() || name.to_lowercase().contains(lower_case)
}

fn items<'a>(live: &'a LiveLog, controls: &Controls) -> Vec<TableLine<'a>> {
    let (filter, window) = (controls.filter.to_lowercase(), live.window());
    let is_of_owners = controls.table == TableKind::Owners;
    let mut items = Vec::new();
    for (name, entry) in entries(live.sums(), &controls.table) {
        if is_of_owners || has_text(name, &filter) {
            items.push(TableLine {
                name,
                entry,
                now: entry.within(window),
                level: live.level(entry),
            });
        }
    }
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
    if is_of_owners { under_their_cgroups(items, &filter) } else { items }
}

/// As it is shown.
fn name_of(key: &str, table: &TableKind) -> String {
    match (table, OwnerKey(key).process()) {
        (TableKind::Owners, Some(process)) => format!("  {}", printable(process)),
        (TableKind::Owners, None) => printable(&OwnerKey(key).name()),
        _ => printable(key),
    }
}

fn name_title(table: &TableKind) -> String {
    match table {
        TableKind::Files => "path".into(),
        TableKind::Tags => "tag".into(),
        TableKind::Owners => "cgroup and process".into(),
        TableKind::FilesOf(owner) => format!("path, in {}", printable(&OwnerKey(owner).name())),
    }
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
    if live.notes().scope.is_some() || controls.attaches {
        controls.offer_owners();
    }
    let (all, is_of_owners) = (items(live, controls), controls.table == TableKind::Owners);
    let keys = || all.iter().map(|item| item.name.into()).collect();
    let selected = is_of_owners.then(|| controls.select_among(keys(), room));
    let range = controls.visible(all.len(), room);
    let items = &all[range.clone()];
    // A rate means nothing once the recording is over.
    let (speed, stall) = if live.has_ended() { (Peak, Stall) } else { (Rate, StallRate) };
    let mut columns: Vec<_> = [speed, Misses, stall, Resident, Mapped]
        .into_iter()
        .filter(|&column| column != stall || live.has_times())
        .filter(|&column| !is_of_owners || !matches!(column, Resident | Mapped))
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
        name_title(&controls.table)
    );
    if items.len() < all.len() {
        titles +=
            &format!(" ({}-{} of {})", range.start + 1, range.end, text::count(all.len() as u64));
    }

    let mut lines = vec![Line::from(format!("{titles:width$}")).reversed()];
    let window = Window { length: chart as u64, ..live.window() };
    // Time before the first interval is blank, not idle.
    let known = chart.min(window.tick.saturating_add(1) as usize);
    let names = Vec::from_iter(items.iter().map(|item| name_of(item.name, &controls.table)));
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
        let name_style =
            if selected == Some(range.start + place) { style.reversed() } else { style };
        lines.push(Line::from(vec![
            Span::styled(numbers, style),
            format!("{bars:chart_room$}").cyan(),
            Span::styled(name, name_style),
        ]));
    }
    if all.is_empty() {
        lines.push(
            Line::from(match (controls.filter.is_empty(), &controls.table) {
                (false, _) => "Nothing matches the filter. Esc clears it.",
                (_, TableKind::Tags) => {
                    "No tags so far. They come from the program, or from --labels."
                }
                _ if controls.has_owners => "No misses so far.",
                _ => "No misses, and no mapped files so far.",
            })
            .dim(),
        );
    }
    lines
}
