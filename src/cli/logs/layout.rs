//! The room that a table of sums has, its title, and the names of its special lines.

use unicode_width::UnicodeWidthStr;

use crate::analysis::{Analysis, LogStatus};
use crate::cli::console;
use crate::cli::text::{keep_start, printable};

/// The name of the misses that no region got.
pub const UNPLACED: &str = "[unplaced]";
pub const UNTAGGED: &str = "[untagged]";
/// A path is not shortened to less than this.
pub const MIN_NAME_WIDTH: usize = 16;
/// With the heading and the usual remarks, this fills a screen of 24 lines.
const TABLE_LINES: usize = 10;

#[derive(Clone, Copy)]
pub struct TableRoom {
    /// The terminal's columns. Without a terminal, paths are never shortened.
    pub width: Option<usize>,
    /// How many files, regions, tags or processes get a line of their own.
    pub lines: usize,
}

impl TableRoom {
    pub fn on_stdout() -> Self {
        Self { width: console::width(), lines: TABLE_LINES }
    }
}

/// What was recorded, and how it ended.
pub fn title(analysis: &Analysis, width: Option<usize>) -> String {
    let (title, outcome) = match &analysis.logs[..] {
        [log] => (printable(&command_or_name(log)), log.notes.outcome.as_deref()),
        logs => (format!("{} logs", logs.len()), None),
    };
    let outcome = outcome.map(|text| format!(" ({})", printable(text))).unwrap_or_default();
    let room = width.unwrap_or(200).saturating_sub(outcome.width());
    keep_start(&title, room) + &outcome
}

pub fn command_or_name(log: &LogStatus) -> String {
    log.notes.command.clone().unwrap_or_else(|| log.name())
}
