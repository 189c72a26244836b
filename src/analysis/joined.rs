//! Splits a file into the logs that were joined to make it, and reads ahead to tell which each is.

use std::collections::VecDeque;

use super::identity::LogIdentity;
use super::notes::LogNote;
use crate::log::read_ahead::ReadAhead;
use crate::log::{Error, Kind, Reader, Row};

/// So much of a log's first interval is enough to know it by.
const MAX_AHEAD: usize = 1024;

pub(super) struct JoinedLogs {
    reader: ReadAhead,
    ahead: VecDeque<Row>,
    /// The one of `ahead` that was given out last.
    held: Option<Row>,
    /// The current log has had its note `format`. Sorting may have moved that, so only a second one
    /// begins another log.
    has_format: bool,
    has_end: bool,
}

impl JoinedLogs {
    pub fn new(reader: Reader) -> Self {
        let reader = ReadAhead::new(reader);
        Self { reader, ahead: VecDeque::new(), held: None, has_format: false, has_end: false }
    }

    pub fn begin_log(&mut self) -> Result<LogIdentity, Error> {
        (self.has_format, self.has_end) = (false, false);
        while self.ahead.len() < MAX_AHEAD
            && self.ahead.back().is_none_or(|row| row.kind != Kind::Check)
            && let Some(row) = self.reader.next_row()?
        {
            self.ahead.push_back(row.clone());
        }
        let rows = self.ahead.make_contiguous();
        let is_format = |&place: &usize| LogNote::parse(&rows[place]) == Some(LogNote::Format);
        let mut formats = (0..rows.len()).filter(is_format);
        Ok(LogIdentity::of(&rows[..formats.nth(1).unwrap_or(rows.len())]))
    }

    /// `None` at the end of the current log.
    pub fn next_row(&mut self) -> Result<Option<&mut Row>, Error> {
        let row = match self.ahead.pop_front() {
            Some(row) => Some(self.held.insert(row)),
            None => self.reader.next_row()?,
        };
        let Some(row) = row else { return Ok(None) };
        let note = LogNote::parse(row);
        if note == Some(LogNote::Format) && std::mem::replace(&mut self.has_format, true) {
            self.ahead.push_front(row.clone());
            return Ok(None);
        }
        self.has_end = matches!(note, Some(LogNote::End(_)));
        Ok(Some(row))
    }

    /// Once a log has ended: whether its last row was the note `end`.
    pub fn has_end(&self) -> bool {
        self.has_end
    }

    /// Once a log has ended: whether another follows.
    pub fn has_more(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// Once a log has ended: its line that stops short.
    pub fn cut_off_at(&self) -> Option<u64> {
        self.reader.cut_off_at().filter(|_| !self.has_more())
    }
}
