//! What the writer and the reader must agree on: the columns, and how text is spelled.

use std::borrow::Cow;
use std::fmt::Write;

/// The value of the note `format=`.
pub(crate) const VERSION: u32 = 1;

/// The header, in the order that it is written.
pub(crate) const COLUMNS: [&str; 33] = [
    "time",
    "kind",
    "pid",
    "process",
    "region",
    "path",
    "tag",
    "misses",
    "method",
    "resident",
    "loaded",
    "evicted",
    "address",
    "offset",
    "size",
    "file_mapped",
    "file_resident",
    "advice",
    "ended",
    "repeat_misses",
    "minor_faults",
    "fault_us",
    "stall_us",
    "stall_histogram",
    "touched",
    "written",
    "touch_method",
    "counter_misses",
    "task_misses",
    "read_bytes",
    "lost",
    "note",
    "loaded_touched",
];

/// A spreadsheet takes a cell that starts with one of these for a formula, or drops the character.
const NEEDS_GUARD: [char; 7] = ['=', '+', '-', '@', '\'', '\t', '\r'];

/// Spells any bytes as UTF-8: a backslash, a NUL and each invalid byte become `\xNN`.
pub(crate) fn escape(bytes: &[u8]) -> Cow<'_, str> {
    let is_special = |c| c == '\\' || c == '\0';
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(is_special)
    {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len() + 8);
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_special(c) {
                let _ = write!(text, "\\x{:02x}", u32::from(c));
            } else {
                text.push(c);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text.into()
}

/// Puts `'` before text that a spreadsheet would not keep as text.
pub(crate) fn guard(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.starts_with(NEEDS_GUARD) { format!("'{text}").into() } else { text }
}

/// Undoes [`guard`].
pub(crate) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(NEEDS_GUARD)).unwrap_or(cell)
}
