//! Shares one screen between a report's table and its findings.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::table;
use super::traced::TraceSums;
use crate::analysis::{Analysis, By};
use crate::cli::findings::{self, Finding};
use crate::cli::logs::layout::TableRoom;
use crate::cli::text::{counted, printable};

/// Leaves one of a terminal's 24 lines for the prompt.
const SCREEN_LINES: usize = 23;
/// Findings never push out the first lines of a table.
const MIN_TABLE_LINES: usize = 3;

/// Writes the whole report. The table gives way to the findings, and then the last findings do.
pub(super) fn write(
    out: &mut impl Write,
    analysis: &Analysis,
    traced: Option<&TraceSums>,
    layout: TableRoom,
) -> io::Result<()> {
    let findings = findings::find(analysis, traced.map(TraceSums::path));
    let (mut fitted, mut text) = (layout, spell(&findings, findings.len(), layout));
    // These two are long whatever is left out.
    if !findings.is_empty() && analysis.by != By::Time && traced.is_none() {
        let height = |lines| {
            let mut report = Vec::new();
            table::write(&mut report, analysis, TableRoom { lines, ..layout }, "")?;
            io::Result::Ok(rows(&String::from_utf8_lossy(&report), layout))
        };
        let room = SCREEN_LINES.saturating_sub(height(MIN_TABLE_LINES)?);
        for shown in (1..findings.len()).rev() {
            if rows(&text, layout) > room {
                text = spell(&findings, shown, layout);
            }
        }
        let spare = room.saturating_sub(rows(&text, layout));
        fitted.lines = layout.lines.min(MIN_TABLE_LINES + spare);
        while fitted.lines > MIN_TABLE_LINES
            && height(fitted.lines)? + rows(&text, layout) > SCREEN_LINES
        {
            fitted.lines -= 1;
        }
    }
    table::write(out, analysis, fitted, &text)?;
    traced.map_or(Ok(()), |traced| traced.write_table(out, layout))
}

/// Writes the table with no more than the first finding's sentence.
pub fn write_brief(out: &mut impl Write, analysis: &Analysis, layout: TableRoom) -> io::Result<()> {
    let first =
        findings::find(analysis, None).first().map(|first| printable(&first.sentence) + "\n");
    table::write(out, analysis, layout, &first.unwrap_or_default())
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
