//! Hands `csv` its input a line at a time, so that it never reads past the row that it returns.
//!
//! What it was handed then tells what `csv` does not: a row's line as an editor counts it, its
//! length so far, and whether the input ended inside it.

use std::io::{self, BufRead, Read};

pub(super) struct LineFeeder {
    input: Box<dyn BufRead + Send>,
    separator: u8,
    /// The current row's lines, and how many of their bytes have been handed over.
    text: Vec<u8>,
    handed: usize,
    /// How many more bytes may be read. At 0, reading fails.
    allowance: usize,
    first_line: u64,
    next_line: u64,
    is_after_return: bool,
    has_quote: bool,
    has_ended: bool,
}

impl LineFeeder {
    pub fn new(input: Box<dyn BufRead + Send>, separator: u8, line: u64) -> Self {
        Self {
            input,
            separator,
            text: Vec::new(),
            handed: 0,
            allowance: 0,
            first_line: line,
            next_line: line,
            is_after_return: false,
            has_quote: false,
            has_ended: false,
        }
    }

    /// Reading fails once it has taken more than so many further bytes.
    pub fn set_limit(&mut self, bytes: usize) {
        self.allowance = bytes + 1;
    }

    pub fn is_past_limit(&self) -> bool {
        self.allowance == 0
    }

    /// Reads the next row's first line, which is empty only at the end of the input.
    pub fn begin_row(&mut self) -> io::Result<()> {
        self.text.clear();
        (self.handed, self.has_quote) = (0, false);
        self.take_more()
    }

    /// Whether the latest line has one.
    pub fn has_quote(&self) -> bool {
        self.has_quote
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn first_line(&self) -> u64 {
        self.first_line
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn take_more(&mut self) -> io::Result<()> {
        while self.handed == self.text.len() && !self.has_ended {
            self.take_line()?;
        }
        Ok(())
    }

    fn take_line(&mut self) -> io::Result<()> {
        let start = self.text.len();
        if start == 0 {
            self.first_line = self.next_line;
        }
        read_line(&mut self.input, &mut self.text, self.allowance)?;
        let line = &self.text[start..];
        self.allowance -= line.len();
        if self.is_past_limit() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.has_ended = line.is_empty();
        self.next_line += u64::from(!(self.is_after_return && line == b"\n"));
        self.is_after_return = line.ends_with(b"\r");
        self.has_quote = memchr::memchr(b'"', line).is_some();
        if matches!(self.text[..], [b'\n' | b'\r']) {
            self.text.clear();
        } else if self.has_quote && memchr::memchr(b' ', line).is_some() {
            let line = self.text.split_off(start);
            // Only a quoted cell takes a row past its first line.
            append_unpadded(&mut self.text, &line, self.separator, start > 0);
        }
        Ok(())
    }
}

impl Read for LineFeeder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.take_more()?;
        let count = (&self.text[self.handed..]).read(buffer)?;
        self.handed += count;
        Ok(count)
    }
}

/// Appends up to the next `\n` or `\r` inclusive, but at most `limit` bytes.
pub(super) fn read_line(input: impl BufRead, text: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let mut input = input.take(limit as u64);
    loop {
        let chunk = match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        };
        let line_break = memchr::memchr2(b'\n', b'\r', chunk);
        let length = line_break.map_or(chunk.len(), |at| at + 1);
        text.extend_from_slice(&chunk[..length]);
        input.consume(length);
        if line_break.is_some() || length == 0 {
            return Ok(());
        }
    }
}

/// People type `db, "a,b" ,`, but `csv` takes spaces around the quotes for text. This drops them.
fn append_unpadded(text: &mut Vec<u8>, line: &[u8], separator: u8, mut is_quoted: bool) {
    let is_space = |byte: &&u8| **byte == b' ';
    let mut is_after_closing = false;
    for (index, mut piece) in line.split_inclusive(|&byte| byte == b'"').enumerate() {
        let rest = &piece[piece.iter().take_while(is_space).count()..];
        if is_after_closing
            && rest.first().is_none_or(|byte| [separator, b'\r', b'\n'].contains(byte))
        {
            piece = rest;
        }
        let Some(before) = piece.strip_suffix(b"\"") else { return text.extend(piece) };
        let trimmed = &before[..before.len() - before.iter().rev().take_while(is_space).count()];
        let starts_cell = trimmed.last().map_or(index == 0, |&byte| byte == separator);
        // The second of two quotes counts as opening the cell again.
        let opens = !is_quoted && (starts_cell || is_after_closing && before.is_empty());
        text.extend(if opens { trimmed } else { before });
        text.push(b'"');
        (is_after_closing, is_quoted) = (is_quoted, opens);
    }
}
