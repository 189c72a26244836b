//! An analysis for people: a heading, a table, and remarks.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::analysis::{Analysis, By, Group, GroupKey, Groups, Sums};
use crate::cli::logs::columns::{Columns, NOT_MEASURED, qualifier, size};
use crate::cli::logs::layout::{MIN_NAME_WIDTH, TableRoom, UNPLACED, UNTAGGED, title};
use crate::cli::logs::remarks::remarks;
use crate::cli::table::Grid;
use crate::cli::text::{self, bytes, count, counted, keep_end, printable};

const MAX_WARNINGS: usize = 3;
const CHART_TITLE: &str = "over time";
/// Where files and tags share the screen, each get so many lines.
const SHARED_LINES: usize = 5;

fn chart_width(layout: TableRoom) -> usize {
    layout.width.map_or(20, |width| (width / 5).clamp(4, 40))
}

/// Writes the heading, the table, the lines of `findings`, and the remarks.
pub(super) fn write(
    out: &mut impl Write,
    analysis: &Analysis,
    layout: TableRoom,
    findings: &str,
) -> io::Result<()> {
    write_heading(out, analysis, layout)?;
    writeln!(out)?;
    let mut columns = Columns::new(&analysis.total);
    if analysis.by == By::Time {
        write_intervals(out, analysis, layout, &mut columns)?;
    } else if analysis.tags.has_names() {
        let layout = TableRoom { lines: layout.lines.min(SHARED_LINES), ..layout };
        write_groups(out, analysis, &analysis.groups, layout, &mut columns)?;
        writeln!(out)?;
        write_groups(out, analysis, &analysis.tags, layout, &mut columns)?;
    } else {
        write_groups(out, analysis, &analysis.groups, layout, &mut columns)?;
    }
    writeln!(out)?;
    let legend = columns.legend();
    if !legend.is_empty() {
        writeln!(out, "{legend}")?;
    }
    write!(out, "{findings}")?;
    for remark in remarks(analysis, MAX_WARNINGS) {
        writeln!(out, "{remark}")?;
    }
    Ok(())
}

fn write_heading(out: &mut impl Write, analysis: &Analysis, layout: TableRoom) -> io::Result<()> {
    writeln!(out, "{}", title(analysis, layout.width))?;
    let Some((start, end)) = analysis.span else {
        return writeln!(out, "No interval was recorded.");
    };
    let total = &analysis.total;
    let misses = counted(total.misses, "miss", "misses");
    let length = text::duration(end - start);
    write!(out, "{}{misses} in {length}", qualifier(total.method))?;
    if let Some(micros) = total.stall_us() {
        write!(out, ", {} stalled", text::nanos(micros.saturating_mul(1000)))?;
    }
    if let Some((loaded, method)) = total.loaded.sum.zip(total.loaded.method()) {
        write!(out, ", {}{} loaded", qualifier(method), bytes(loaded))?;
    }
    if let Some(read) = total.read_bytes {
        write!(out, ", {} read from storage", bytes(read))?;
    }
    writeln!(out)
}

fn write_intervals(
    out: &mut impl Write,
    analysis: &Analysis,
    layout: TableRoom,
    columns: &mut Columns,
) -> io::Result<()> {
    let titles = [&["time", "elapsed"], &columns.titles(false)[..], &["read"]].concat();
    let start = analysis.span.unwrap_or_default().0;
    let mut cells = |time, sums: &Sums| {
        let mut cells: Vec<_> =
            [time, time - start].map(|time| text::seconds(time, analysis.decimals)).into();
        cells.extend(columns.cells(sums, None));
        cells.push(size(sums.read_bytes));
        cells
    };
    // Spelling each line twice spares keeping them all.
    let mut grid = Grid::new(&titles);
    for (&time, sums) in &analysis.intervals {
        grid.fit(&cells(time, sums));
    }
    let room = layout.width.unwrap_or(80).saturating_sub(grid.width()).min(40);
    let peak = analysis.intervals.values().map(|sums| sums.misses).fold(1, u64::max);
    grid.write(out, &titles, "")?;
    for (&time, sums) in &analysis.intervals {
        let bar = (sums.misses as f64 / peak as f64 * room as f64).ceil() as usize;
        grid.write(out, &cells(time, sums), &"█".repeat(bar))?;
    }
    Ok(())
}

fn write_groups(
    out: &mut impl Write,
    analysis: &Analysis,
    groups: &Groups,
    layout: TableRoom,
    columns: &mut Columns,
) -> io::Result<()> {
    let (details, name_title, plural): (&[_], _, _) = match groups.by {
        By::Region => (&["resident", "region", "pid"], "path", "regions"),
        By::Tag => (&["resident", "size"], "tag", "tags"),
        By::Pid => (&["pid"], "process", "processes"),
        By::File | By::Time => (&["resident"], "path", "files"),
    };
    let chart = |group: &Group| {
        let rates = analysis.axis.map(|axis| group.series.rates(&axis, chart_width(layout)));
        format!("{:1$}", text::sparkline(&rates.unwrap_or_default()), CHART_TITLE.len())
    };
    // All charts are equally wide, so this starts the title where they start.
    let chart_title = format!("{CHART_TITLE:0$}", chart(&analysis.unplaced).width());
    let titles = [&columns.titles(true)[..], details, &[&chart_title]].concat();
    let mut line = |group: &Group, details: Vec<String>, chart: String, name: String| {
        let mut cells = columns.cells(&group.sums, Some(&group.stalls));
        cells.extend(details);
        cells.resize(titles.len() - 1, String::new());
        cells.push(chart);
        (cells, name)
    };

    let ranked = groups.ranked();
    let shown = if ranked.len() == layout.lines + 1 { ranked.len() } else { layout.lines };
    let (top, rest) = ranked.split_at(shown.min(ranked.len()));
    let mut lines = Vec::new();
    for (key, group) in top {
        let (details, name) = describe(groups.by, key, group);
        lines.push(line(group, details, chart(group), printable(name)));
    }
    if !rest.is_empty() {
        let others = Group::merged(rest.iter().map(|&(_, group)| group));
        let name = format!("({} more {plural})", count(rest.len() as u64));
        lines.push(line(&others, Vec::new(), String::new(), name));
    }
    let unplaced = &analysis.unplaced;
    if unplaced.sums.misses > 0 && groups.by == analysis.by {
        lines.push(line(unplaced, Vec::new(), chart(unplaced), UNPLACED.into()));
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
    for (cells, name) in &lines {
        grid.write(out, cells, &keep_end(name, room))?;
    }
    Ok(())
}

/// A group's cells after its sums, and its name.
fn describe<'a>(by: By, key: &'a GroupKey, group: &'a Group) -> (Vec<String>, &'a str) {
    let resident = group
        .level()
        .map_or(NOT_MEASURED.into(), |level| text::share(level.resident, level.mapped));
    let pid = key.pid.map_or(NOT_MEASURED.into(), |pid| pid.to_string());
    let region = key.region.map_or("folded".into(), |region| region.to_string());
    match by {
        By::Region => (vec![resident, region, pid], &key.name),
        By::Tag => {
            let name = if key.name.is_empty() { UNTAGGED } else { &key.name };
            (vec![resident, size(group.level().map(|level| level.mapped))], name)
        }
        By::Pid => (vec![pid], group.process.as_deref().unwrap_or_default()),
        By::File | By::Time => (vec![resident], &key.name),
    }
}
