//! An analysis for people: a heading, a table, and remarks.

use std::io::{self, Write};

use super::order::LineOrder;
use super::{groups, intervals};
use crate::analysis::{Analysis, By, Groups, Ranking};
use crate::cli::logs::columns::{Columns, qualifier, shows_populating};
use crate::cli::logs::layout::{TableRoom, title};
use crate::cli::logs::remarks::remarks;
use crate::cli::text::{self, bytes, counted, keep_start, micros};

/// Where files share the screen with tags or cgroups, each get so many lines.
const SHARED_LINES: usize = 5;

/// A warning is cut after so many of a terminal's lines.
const WARNING_LINES: usize = 2;

/// The room that each part of a report gets.
#[derive(Clone, Copy)]
pub(super) struct ReportRoom {
    pub table: TableRoom,
    pub warnings: usize,
}

pub(super) struct TableReport<'a> {
    analysis: &'a Analysis,
    order: LineOrder,
    /// In place of the files, where no single one leads.
    clusters: Option<Groups>,
}

impl<'a> TableReport<'a> {
    pub fn new(analysis: &'a Analysis, order: LineOrder) -> Self {
        let found = &analysis.files.clusters;
        let clusters = (analysis.by == By::File && order.top.is_none() && !found.is_empty())
            .then(|| analysis.groups.renamed(|path| found.of(path).unwrap_or(path)));
        Self { analysis, order, clusters }
    }

    /// Writes the heading, the table, the lines of `findings`, and the remarks.
    pub fn write(&self, out: &mut impl Write, room: ReportRoom, findings: &str) -> io::Result<()> {
        let mut columns = Columns::new(&self.analysis.total);
        write_heading(out, self.analysis, room.table)?;
        writeln!(out)?;
        self.write_tables(out, room.table, &mut columns)?;
        writeln!(out)?;
        if self.clusters.is_some() {
            writeln!(
                out,
                "No single file leads, so they are grouped by folder and extension (see --top)."
            )?;
        }
        let legend = columns.legend();
        if !legend.is_empty() {
            writeln!(out, "{legend}")?;
        }
        write!(out, "{findings}")?;
        if let Some(doubt) = self.order.doubt(self.analysis) {
            writeln!(out, "warning: {doubt}")?;
        }
        let longest = room.table.width.map_or(usize::MAX, |width| width.max(80) * WARNING_LINES);
        for remark in remarks(self.analysis, room.warnings) {
            writeln!(out, "{}", keep_start(&remark, longest))?;
        }
        Ok(())
    }

    fn write_tables(
        &self,
        out: &mut impl Write,
        mut room: TableRoom,
        columns: &mut Columns,
    ) -> io::Result<()> {
        let Self { analysis, order, clusters } = self;
        if analysis.by == By::Time {
            return intervals::write(out, analysis, *order, room.width, columns);
        }
        let ranking = order.sort.unwrap_or(Ranking::Cost);
        let mut others = vec![&analysis.tags, &analysis.cgroups];
        others.retain(|groups| analysis.by == By::File && groups.has_names());
        if !others.is_empty() && !room.is_asked {
            room.lines = room.lines.min(SHARED_LINES);
        }
        let lines = clusters.as_ref().unwrap_or(&analysis.groups);
        groups::write(out, analysis, lines, ranking, room, columns)?;
        for lines in others {
            writeln!(out)?;
            groups::write(out, analysis, lines, ranking, room, columns)?;
        }
        Ok(())
    }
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
    let [lost, stalled, populating] =
        [total.lost_us(), total.stall_us(), total.populate_us()].map(|time| time.map(micros));
    match (lost, stalled, populating.filter(|_| shows_populating(total))) {
        (Some(lost), Some(stalled), Some(populating)) => {
            write!(out, ", {lost} lost ({stalled} stalled, {populating} populating)")?;
        }
        (_, None, Some(populating)) => write!(out, ", {populating} lost populating")?,
        (_, Some(stalled), _) => write!(out, ", {stalled} stalled")?,
        (_, None, None) => {}
    }
    if let Some((loaded, method)) = total.loaded.sum.zip(total.loaded.method()) {
        write!(out, ", {}{} loaded", qualifier(method), bytes(loaded))?;
    }
    if let Some(read) = total.read_bytes {
        write!(out, ", {} read from storage", bytes(read))?;
    }
    writeln!(out)
}
