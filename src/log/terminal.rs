//! Keeps text that came from outside from steering a terminal.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;

use crate::sys::sandbox;

/// `None` for a device under a seccomp filter that kills for asking.
pub(crate) fn is_terminal(file: &File) -> Option<bool> {
    if !file.metadata().is_ok_and(|found| found.file_type().is_char_device()) {
        return Some(false);
    }
    sandbox::survives_ioctl().then(|| file.is_terminal())
}

/// Whether it would move a terminal's cursor, or reorder the text around it.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells each byte of a character as `\xNN`, which is also how a log's reader takes it.
pub(crate) fn push_escaped(text: &mut String, c: char) {
    for byte in c.encode_utf8(&mut [0; 4]).bytes() {
        let _ = write!(text, "\\x{byte:02x}");
    }
}

/// What is being written, which decides how an escape is spelled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Text,
    Csv,
    Json,
}

/// Passes whole lines on, with every unprintable character escaped but their own line breaks.
pub(crate) struct TerminalWriter<W> {
    out: W,
    syntax: Syntax,
    /// A write may end within a character.
    pending: Vec<u8>,
    is_in_quoted_cell: bool,
}

impl<W: Write> TerminalWriter<W> {
    pub fn new(out: W, syntax: Syntax) -> Self {
        Self { out, syntax, pending: Vec::new(), is_in_quoted_cell: false }
    }

    fn pass_on(&mut self) -> io::Result<()> {
        let mut safe = String::with_capacity(self.pending.len());
        for c in String::from_utf8_lossy(&std::mem::take(&mut self.pending)).chars() {
            self.is_in_quoted_cell ^= c == '"' && self.syntax == Syntax::Csv;
            if !is_unprintable(c) || c == '\n' && !self.is_in_quoted_cell {
                safe.push(c);
            } else if self.syntax == Syntax::Json {
                let _ = write!(safe, "\\u{:04x}", u32::from(c));
            } else {
                push_escaped(&mut safe, c);
            }
        }
        self.out.write_all(safe.as_bytes())
    }
}

impl<W: Write> Write for TerminalWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (lines, rest) = bytes.split_at(memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1));
        if !lines.is_empty() {
            self.pending.extend(lines);
            self.pass_on()?;
        }
        self.pending.extend(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass_on()?;
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_comes_a_byte_at_a_time_is_judged_whole() {
        let mut writer = TerminalWriter::new(Vec::new(), Syntax::Csv);
        for byte in "é\u{9b},\"a\n\"\"b\"\nend".bytes() {
            writer.write_all(&[byte]).unwrap();
        }
        writer.flush().unwrap();
        assert_eq!(writer.out, "é\\xc2\\x9b,\"a\\x0a\"\"b\"\nend".as_bytes());
    }
}
