//! Shares one screen between a report's table and its findings.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::order::LineOrder;
use super::table::{ReportRoom, TableReport};
use super::traced::TraceSums;
use crate::analysis::{Analysis, By};
use crate::cli::findings::{self, Finding};
use crate::cli::logs::layout::TableRoom;
use crate::cli::text::{counted, printable};

/// Leaves one of a terminal's 24 lines for the prompt.
const SCREEN_LINES: usize = 23;
/// Neither findings nor warnings push out the first lines of a table.
const MIN_TABLE_LINES: usize = 3;
const MAX_WARNINGS: usize = 3;

/// Writes the whole report. Warnings give way to the table, that to the findings, and then the last
/// findings do.
pub(super) fn write(
    out: &mut impl Write,
    analysis: &Analysis,
    traced: Option<&TraceSums>,
    order: LineOrder,
) -> io::Result<()> {
    let mut layout = TableRoom::on_stdout();
    if let Some(lines) = order.top {
        (layout.lines, layout.is_asked) = (lines, true);
    }
    let (report, findings) =
        (TableReport::new(analysis, order), findings::find(analysis, traced.map(TraceSums::path)));
    let mut room = ReportRoom { table: layout, warnings: MAX_WARNINGS };
    let mut shown = findings.len();
    // The others are long whatever is left out.
    let is_fitted = analysis.by != By::Time && traced.is_none() && !layout.is_asked;
    loop {
        let mut text = Vec::new();
        report.write(&mut text, room, &spell(&findings, shown, layout))?;
        let overflows = is_fitted && rows(&String::from_utf8_lossy(&text), layout) > SCREEN_LINES;
        if overflows && room.warnings > 1 {
            room.warnings -= 1;
        } else if overflows && !findings.is_empty() && room.table.lines > MIN_TABLE_LINES {
            room.table.lines -= 1;
        } else if overflows && shown > 1 {
            (shown, room.table) = (shown - 1, layout);
        } else {
            out.write_all(&text)?;
            return traced.map_or(Ok(()), |traced| traced.write_table(out, layout));
        }
    }
}

/// Writes the table with no more than the first finding's sentence.
pub fn write_brief(out: &mut impl Write, analysis: &Analysis, table: TableRoom) -> io::Result<()> {
    let first =
        findings::find(analysis, None).first().map(|first| printable(&first.sentence) + "\n");
    let room = ReportRoom { table, warnings: MAX_WARNINGS };
    TableReport::new(analysis, LineOrder::default()).write(out, room, &first.unwrap_or_default())
}

/// The lines that `text` takes once the terminal has wrapped it.
fn rows(text: &str, layout: TableRoom) -> usize {
    let width = layout.width.unwrap_or(usize::MAX).max(1);
    text.lines().map(|line| line.width().div_ceil(width).max(1)).sum()
}

fn spell(findings: &[Finding], shown: usize, layout: TableRoom) -> String {
    let mut text = String::new();
    for Finding { sentence, evidence, next, .. } in &findings[..shown] {
        text += &wrap(&printable(&format!("{sentence} {evidence}")), layout.width.unwrap_or(100));
        // Never broken, so that it can be pasted.
        text += &format!("\n  next: {next}\n");
    }
    if shown < findings.len() {
        let more = counted((findings.len() - shown) as u64, "more finding", "more findings");
        text += &format!("({more}; see --format json)\n");
    }
    if findings.is_empty() { text } else { text + "\n" }
}

/// Breaks only at spaces, so that a path stays whole, and indents all lines but the first.
fn wrap(text: &str, width: usize) -> String {
    let options = textwrap::Options::new(width)
        .subsequent_indent("  ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(text, options)
}
