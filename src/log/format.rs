//! What the writer and the reader must agree on: the version, and how text is spelled.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::types::{as_plain, spell};

/// The value of the note `format=`.
pub(crate) const VERSION: u32 = 1;

/// A spreadsheet takes a cell that starts with one of these for a formula, or drops the character.
const NEEDS_GUARD: [char; 7] = ['=', '+', '-', '@', '\'', '\t', '\r'];

/// Spells any bytes as UTF-8, by the rule of [`spell`].
pub(crate) fn escape(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = as_plain(bytes) {
        return text.into();
    }
    let mut text = String::new();
    spell(bytes, &mut |piece| text.push_str(piece));
    text.into()
}

/// Undoes [`escape`]. A backslash that starts no `\xNN` stands for itself.
pub(crate) fn unescape(text: &str) -> Vec<u8> {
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

/// The file that a `path` cell names.
pub(crate) fn unescape_path(text: &str) -> PathBuf {
    OsString::from_vec(unescape(text)).into()
}

/// Puts `'` before text that a spreadsheet would not keep as text.
pub(crate) fn guard(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.starts_with(NEEDS_GUARD) { format!("'{text}").into() } else { text }
}

/// Undoes [`guard`].
pub(crate) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(NEEDS_GUARD)).unwrap_or(cell)
}
