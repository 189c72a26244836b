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
    /// The user has asked for just so many.
    pub is_asked: bool,
}

impl TableRoom {
    pub fn on_stdout() -> Self {
        Self { width: console::width(), lines: TABLE_LINES, is_asked: false }
    }
}

/// What was recorded, and how it ended.
pub fn title(analysis: &Analysis, width: Option<usize>) -> String {
    let is_rotated =
        |logs: &[LogStatus]| logs.iter().filter(|log| !log.notes.is_rotated()).count() == 1;
    let (title, outcome) = match &analysis.logs[..] {
        [log] => (printable(&command_or_name(log)), log.notes.outcome.as_deref()),
        logs => match analysis.common_note(|notes| notes.command.as_deref()) {
            Some(command) if is_rotated(logs) => {
                (printable(command), logs.iter().find_map(|log| log.notes.outcome.as_deref()))
            }
            _ => (format!("{} logs", logs.len()), None),
        },
    };
    let outcome = outcome.map(|text| format!(" ({})", printable(text))).unwrap_or_default();
    let room = width.unwrap_or(200).saturating_sub(outcome.width());
    keep_start(&title, room) + &outcome
}

pub fn command_or_name(log: &LogStatus) -> String {
    log.notes.command.clone().unwrap_or_else(|| log.name())
}
