//! Splits text into records and cells.
//!
//! The `csv` crate would pass over a quote that is never closed, take a quote after a space for
//! text, and name the wrong line after CRLF or an empty line.

use std::io::{self, BufRead};

use super::trim;
use crate::log::Error;

/// What [`Records::advance`] found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    Whole,
    /// The input ended before the record's line did, so even its last cell may be incomplete.
    CutOff,
    End,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    /// Nothing but spaces so far in this cell.
    #[default]
    Start,
    Bare,
    Quoted,
    /// After a quote that either closes the cell or is the first of two.
    Quote,
    Closed,
}

/// One record, whose buffers are reused for the next.
#[derive(Default)]
pub(crate) struct Record {
    pub separator: u8,
    /// The cells, each followed by one byte that is no part of it.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    state: State,
    has_stray_quote: bool,
}

impl Record {
    /// The cells of a single line.
    pub(super) fn of(line: &[u8], separator: u8) -> Self {
        let mut record = Self { separator, ..Self::default() };
        record.feed(line);
        record.end_cell();
        record
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// A cell, which is empty past the last.
    pub fn get(&self, place: usize) -> &[u8] {
        let Some(&end) = self.ends.get(place) else { return &[] };
        &self.bytes[place.checked_sub(1).map_or(0, |before| self.ends[before] + 1)..end]
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        (0..self.len()).map(|place| self.get(place))
    }

    /// Whether a quote was never closed, or text followed a closing one.
    pub fn is_misquoted(&self) -> bool {
        self.has_stray_quote
    }

    fn end_cell(&mut self) {
        self.has_stray_quote |= self.state == State::Quoted;
        self.ends.push(self.bytes.len());
        self.bytes.push(self.separator);
        self.state = State::Start;
    }

    /// Takes a whole line that holds no quote, as nearly all do, in one copy.
    fn feed_unquoted(&mut self, line: &[u8]) {
        self.bytes.extend_from_slice(line);
        let separator = self.separator;
        let places = line.iter().enumerate().filter(|(_, byte)| **byte == separator);
        self.ends.extend(places.map(|(place, _)| place));
    }

    /// Takes bytes that hold no line break.
    fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match (self.state, byte) {
                (State::Quoted, b'"') => self.state = State::Quote,
                (State::Quoted, _) => self.bytes.push(byte),
                _ if byte == self.separator => self.end_cell(),
                (State::Bare, _) | (State::Start, b' ') => self.bytes.push(byte),
                (State::Start, b'"') => {
                    self.bytes.truncate(self.ends.last().map_or(0, |end| end + 1));
                    self.state = State::Quoted;
                }
                (State::Quote | State::Closed, b' ') => self.state = State::Closed,
                (State::Quote, b'"') => {
                    self.bytes.push(byte);
                    self.state = State::Quoted;
                }
                (state, _) => {
                    self.has_stray_quote |= state != State::Start;
                    self.bytes.push(byte);
                    self.state = State::Bare;
                }
            }
        }
    }
}

/// Gives records one at a time, and counts lines as an editor does.
pub(crate) struct Records {
    input: Box<dyn BufRead + Send>,
    record: Record,
    line: u64,
    next_line: u64,
    is_after_return: bool,
}

impl Records {
    pub(super) fn new(input: Box<dyn BufRead + Send>, separator: u8, line: u64) -> Self {
        let record = Record { separator, ..Record::default() };
        Self { input, record, line, next_line: line, is_after_return: false }
    }

    /// Moves to the next record that is not blank, and gives up if `limit` bytes do not hold one.
    pub fn advance(&mut self, limit: usize) -> Result<Found, Error> {
        let mut used = 0;
        loop {
            let found = self.read_record(&mut used, limit)?;
            if self.record.iter().any(|cell| !trim(cell).is_empty()) || self.record.has_stray_quote
            {
                return Ok(found);
            } else if found != Found::Whole {
                return Ok(Found::End);
            }
        }
    }

    fn read_record(&mut self, used: &mut usize, limit: usize) -> Result<Found, Error> {
        let record = &mut self.record;
        record.bytes.clear();
        record.ends.clear();
        (record.has_stray_quote, self.line) = (false, self.next_line);
        while *used <= limit {
            let chunk = match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            if chunk.is_empty() {
                record.end_cell();
                return Ok(Found::CutOff);
            }
            let length = memchr::memchr2(b'\n', b'\r', chunk).unwrap_or(chunk.len());
            let (text, line_break) = (&chunk[..length], chunk.get(length).copied());
            let is_fresh = record.bytes.is_empty() && record.state == State::Start;
            if is_fresh && line_break.is_some() && memchr::memchr(b'"', text).is_none() {
                record.feed_unquoted(text);
            } else {
                record.feed(text);
            }
            let taken = length + usize::from(line_break.is_some());
            self.input.consume(taken);
            *used += taken;
            let completes_crlf = self.is_after_return && length == 0 && line_break == Some(b'\n');
            self.is_after_return = line_break == Some(b'\r');
            let Some(line_break) = line_break else { continue };
            self.next_line += u64::from(!completes_crlf);
            if record.state == State::Quoted {
                record.bytes.push(line_break);
            } else if !completes_crlf {
                record.end_cell();
                return Ok(Found::Whole);
            }
        }
        Err(Error::RowTooLong { line: self.line, limit })
    }

    pub fn cells(&self) -> &Record {
        &self.record
    }

    /// The line on which the current record starts.
    pub fn line(&self) -> u64 {
        self.line
    }
}
