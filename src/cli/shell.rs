//! Spells words for a shell, so that a suggested command can be pasted whatever a log holds.

use super::text::printable;
use crate::log::format::escape;

/// The bytes that a log's text stands for.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split('\\');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let digits = piece.strip_prefix('x').and_then(|rest| rest.get(..2));
        let (byte, rest) = match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => (byte, &piece[3..]),
            None => (b'\\', piece),
        };
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    bytes
}

/// One word. What a terminal cannot show goes in `$'…'`, which bash, zsh and POSIX.1-2024 read.
pub fn quote(word: &[u8]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c);
    match str::from_utf8(word) {
        // zsh expands a leading `=`.
        Ok(text) if text.chars().all(is_plain) && !matches!(word, [] | [b'=', ..]) => text.into(),
        Ok(text) if printable(text) == text => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", printable(&escape(word)).replace('\'', r"\x27")),
    }
}

/// A path as one word that no command takes for a flag.
pub fn operand(path: &[u8]) -> String {
    quote(&[if path.starts_with(b"-") { &b"./"[..] } else { b"" }, path].concat())
}

/// The note `command=` quoted afresh, unless the recorder cut it short.
pub fn command(note: &str) -> Option<String> {
    let (mut words, mut word, mut open) = (Vec::new(), Vec::new(), None);
    for byte in unescape(note) {
        match (open, byte) {
            (None, b' ') => words.push(quote(&std::mem::take(&mut word))),
            (None, b'\'' | b'"') => open = Some(byte),
            _ if open == Some(byte) => open = None,
            _ => word.push(byte),
        }
    }
    words.push(quote(&word));
    let is_cut = note.len() > 8000 && note.ends_with(" ...");
    (open.is_none() && !is_cut && note != "''" && !note.is_empty()).then(|| words.join(" "))
}
