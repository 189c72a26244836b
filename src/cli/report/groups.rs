//! The table of files, regions, tags, processes or cgroups.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::analysis::{Analysis, By, Group, GroupKey, Groups, Ranking, cgroup_name};
use crate::cli::logs::columns::{Columns, NOT_MEASURED, size};
use crate::cli::logs::layout::{MIN_NAME_WIDTH, TableRoom, UNPLACED, UNTAGGED};
use crate::cli::table::Grid;
use crate::cli::text::{self, count, keep_distinct, printable};

const CHART_TITLE: &str = "over time";

/// Of a unit or a container, beside its cgroup.
const NAME_WIDTH: usize = 24;

/// That nothing happened in a file is worth a line if it is this large.
const LARGE_FILE: u64 = 8 << 20;

fn chart_width(layout: TableRoom) -> usize {
    layout.width.map_or(20, |width| (width / 5).clamp(4, 40))
}

/// A tag was named on purpose, so its zeros are an answer.
fn has_line(by: By, ranking: Ranking, key: &GroupKey, group: &Group) -> bool {
    let size = group.level().map_or(0, |level| level.mapped).max(group.most_mapped);
    match by {
        _ if !group.sums.is_idle() || ranking == Ranking::Resident => true,
        By::Tag => !key.name.is_empty(),
        By::File | By::Region => size >= LARGE_FILE,
        By::Pid | By::Cgroup | By::Time => false,
    }
}

pub(super) fn write(
    out: &mut impl Write,
    analysis: &Analysis,
    groups: &Groups,
    ranking: Ranking,
    layout: TableRoom,
    columns: &mut Columns,
) -> io::Result<()> {
    let (details_titles, name_title, plural): (&[_], _, _) = match groups.by {
        By::Region => (&["resident", "region", "pid"], "path", "regions"),
        By::Tag => (&["resident", "size"], "tag", "tags"),
        By::Pid => (&["pid"], "process", "processes"),
        By::Cgroup => (&["name"], "cgroup", "cgroups"),
        By::File | By::Time => (&["resident"], "path", "files"),
    };
    let chart = |group: &Group| {
        let rates = analysis.axis.map(|axis| group.series.rates(&axis, chart_width(layout)));
        format!("{:1$}", text::sparkline(&rates.unwrap_or_default()), CHART_TITLE.len())
    };
    // All charts are equally wide, so this starts the title where they start.
    let chart_title = format!("{CHART_TITLE:0$}", chart(&analysis.unplaced).width());
    let titles = [&columns.titles(true)[..], details_titles, &[&chart_title]].concat();
    let mut line = |group: &Group, details: Vec<String>, chart: String, name: String, has_level| {
        let mut cells = columns.cells(&group.sums, Some(&group.stalls));
        if details_titles.contains(&"resident") && has_level {
            cells.push(columns.resident(group.level()));
        }
        cells.extend(details);
        cells.resize(titles.len() - 1, String::new());
        cells.push(chart);
        (cells, name)
    };

    let mut ranked = groups.ranked(ranking);
    ranked.retain(|(key, group)| has_line(groups.by, ranking, key, group));
    // A line that counts the rest is no shorter than one more of them.
    let is_one_over = ranked.len().saturating_sub(1) == layout.lines && !layout.is_asked;
    let shown = if is_one_over { ranked.len() } else { layout.lines };
    let (top, rest) = ranked.split_at(shown.min(ranked.len()));
    let mut lines = Vec::new();
    for (key, group) in top {
        let (details, name) = describe(groups.by, key, group);
        lines.push(line(group, details, chart(group), printable(name), true));
    }
    if !rest.is_empty() {
        let others = Group::merged(rest.iter().map(|&(_, group)| group));
        let name = format!("({} more {plural})", count(rest.len() as u64));
        lines.push(line(&others, Vec::new(), String::new(), name, false));
    }
    let unplaced = &analysis.unplaced;
    if (unplaced.sums.misses > 0 || unplaced.sums.populate_us() > Some(0))
        && groups.by == analysis.by
    {
        lines.push(line(unplaced, Vec::new(), chart(unplaced), UNPLACED.into(), false));
    }

    if lines.is_empty() {
        return writeln!(out, "No {plural} missed, and nothing was loaded.");
    }
    let mut grid = Grid::new(&titles);
    for (cells, _) in &lines {
        grid.fit(cells);
    }
    // On a narrow terminal the name matters more than the chart.
    if layout.width.is_some_and(|width| width < grid.width() + MIN_NAME_WIDTH) {
        grid.remove_column();
    }
    let room = layout.width.unwrap_or(usize::MAX).saturating_sub(grid.width()).max(MIN_NAME_WIDTH);
    grid.write(out, &titles, name_title)?;
    let (cells, names): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
    for (cells, name) in cells.iter().zip(keep_distinct(&names, room)) {
        grid.write(out, cells, &name)?;
    }
    Ok(())
}

/// A group's cells after its sums and its residency, and its name.
fn describe<'a>(by: By, key: &'a GroupKey, group: &'a Group) -> (Vec<String>, &'a str) {
    let pid = key.pid.map_or(NOT_MEASURED.into(), |pid| pid.to_string());
    let region = key.region.map_or("folded".into(), |region| region.to_string());
    match by {
        By::Region => (vec![region, pid], &key.name),
        By::Tag => {
            let name = if key.name.is_empty() { UNTAGGED } else { &key.name };
            (vec![size(group.level().map(|level| level.mapped))], name)
        }
        By::Pid => (vec![pid], group.process.as_deref().unwrap_or_default()),
        By::Cgroup => {
            let name =
                cgroup_name(&key.name).map(|name| text::keep_start(&printable(&name), NAME_WIDTH));
            (
                vec![name.unwrap_or(NOT_MEASURED.into())],
                if key.name.is_empty() { "[unknown]" } else { &key.name },
            )
        }
        By::File | By::Time => (Vec::new(), &key.name),
    }
}
