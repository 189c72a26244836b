//! From cells to values. A spelling is read only if it can mean one thing.

use std::time::Duration;

use crate::log::format::unguard;

/// What spreadsheets put between groups of three digits.
const GROUP_MARKS: [char; 8] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’', '_'];

/// Takes off white space, and the byte order mark that joining two files leaves behind.
pub(crate) fn trim(cell: &[u8]) -> &[u8] {
    let cell = cell.trim_ascii();
    if cell.first().is_none_or(u8::is_ascii) && cell.last().is_none_or(u8::is_ascii) {
        return cell;
    }
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}');
    str::from_utf8(cell).map_or(cell, |text| text.trim_matches(is_blank).as_bytes())
}

pub(crate) fn text(cell: &[u8]) -> Option<&str> {
    str::from_utf8(cell).ok().map(unguard)
}

/// A whole number in a file with this separator: `4096`, `4096.0` or `1,048,576`.
#[inline(always)]
pub(crate) fn number(cell: &[u8], separator: u8) -> Option<u64> {
    digits(cell, 10).or_else(|| formatted(cell, separator))
}

pub(crate) fn number_or_hex(cell: &[u8], separator: u8) -> Option<u64> {
    match cell {
        [b'0', b'x' | b'X', rest @ ..] => digits(rest, 16),
        _ => number(cell, separator),
    }
}

/// Each byte's value as a hexadecimal digit, or 255. Comparing ranges costs a mispredicted branch.
const DIGIT_VALUES: [u8; 256] = {
    let (mut values, mut byte) = ([u8::MAX; 256], 0);
    while byte < values.len() {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            values[byte] = value as u8;
        }
        byte += 1;
    }
    values
};

/// `radix` is 10 or 16.
#[inline(always)]
fn digits(cell: &[u8], radix: u64) -> Option<u64> {
    /// So many digits cannot overflow.
    const SHORT: usize = 16;
    let digit = |byte: &u8| Some(DIGIT_VALUES[usize::from(*byte)].into()).filter(|&n| n < radix);
    let (mut sum, rest) = match cell.split_first_chunk() {
        Some((start, rest)) if radix == 10 => (eight_digits(*start)?, rest),
        _ => (digit(cell.first()?)?, &cell[1..]),
    };
    for byte in rest {
        sum = match cell.len() {
            ..=SHORT => sum * radix + digit(byte)?,
            _ => sum.checked_mul(radix)?.checked_add(digit(byte)?)?,
        };
    }
    Some(sum)
}

/// Most digits of a log are in sizes and times, which have this many or more.
#[inline]
fn eight_digits(text: [u8; 8]) -> Option<u64> {
    let each = |byte| u64::from_le_bytes([byte; 8]);
    let values = u64::from_le_bytes(text) ^ each(b'0');
    if (values | values.wrapping_add(each(6))) & each(0xf0) != 0 {
        return None;
    }
    // Each step joins neighbours, of which the first is the lower in the word.
    let pairs = (values * 10 + (values >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff_ffff) * 10_000 + (fours >> 32))
}

#[cold]
fn formatted(cell: &[u8], separator: u8) -> Option<u64> {
    let cell = str::from_utf8(trim(cell)).ok()?;
    if is_ambiguous(cell.as_bytes()) {
        // Where the comma marks decimals, spreadsheets do not separate cells with it.
        let is_thousands = separator == b',' && cell.contains(',');
        return if is_thousands { grouped(cell) } else { None };
    }
    grouped(cell).or_else(|| {
        let (whole, decimals) = split_decimals(cell)?;
        (digits(decimals.as_bytes(), 10)? == 0).then_some(whole)
    })
}

/// Whether the mark could be for thousands as well as for decimals, as in `4.096`.
fn is_ambiguous(cell: &[u8]) -> bool {
    matches!(cell, [whole @ .., b',' | b'.', a, b, c] if whole.len() <= 3
        && digits(whole, 10) > Some(0) && digits(&[*a, *b, *c], 10).is_some())
}

/// Digits, either bare or in groups of three with one kind of mark.
fn grouped(cell: &str) -> Option<u64> {
    let Some(mark) = cell.chars().find(|c| GROUP_MARKS.contains(c)) else {
        return digits(cell.as_bytes(), 10);
    };
    let mut groups = cell.split(mark);
    let first = groups.next().filter(|first| first.len() <= 3 && !first.starts_with('0'))?;
    let mut sum = digits(first.as_bytes(), 10)?;
    for group in groups {
        if group.len() != 3 {
            return None;
        }
        sum = sum.checked_mul(1000)?.checked_add(digits(group.as_bytes(), 10)?)?;
    }
    Some(sum)
}

fn split_decimals(cell: &str) -> Option<(u64, &str)> {
    let (whole, rest) = cell.split_at(cell.rfind(['.', ','])?);
    let (mark, decimals) = rest.split_at(1);
    if whole.contains(mark) {
        return None;
    }
    Some((grouped(whole)?, decimals))
}

/// Decimal seconds, exact to the nanosecond. A lone point or comma marks the decimals.
pub(crate) fn seconds(cell: &[u8]) -> Option<Duration> {
    if let Some(whole) = digits(cell, 10) {
        return Some(Duration::from_secs(whole));
    }
    let cell = str::from_utf8(trim(cell)).ok()?;
    let Some((whole, decimals)) = split_decimals(cell) else {
        return grouped(cell).map(Duration::from_secs);
    };
    let scale = 10u64.pow(9usize.checked_sub(decimals.len())? as u32);
    Some(Duration::new(whole, (digits(decimals.as_bytes(), 10)? * scale) as u32))
}

/// What to do about a cell that could not be read, if it shows what a spreadsheet did to it.
pub(crate) fn hint(cell: &str) -> Option<&'static str> {
    if cell.contains(['e', 'E']) && cell.replace(',', ".").parse::<f64>().is_ok() {
        Some("a spreadsheet may have rounded it: format the column as a number, and save it again")
    } else if is_ambiguous(cell.as_bytes()) {
        Some("the mark could be for thousands or for decimals: write digits only")
    } else if cell.contains(char::REPLACEMENT_CHARACTER) {
        Some("save the file as CSV in UTF-8")
    } else {
        None
    }
}

/// The start of a cell, for a message.
pub(crate) fn excerpt(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(cell);
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(60).collect();
    if chars.next().is_some() { start + "…" } else { start }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn digits_are_read_as_the_standard_library_reads_them(
            text in "[0-9]{0,10}[0-9/:aFg é]?[0-9]{0,11}",
        ) {
            assert_eq!(digits(text.as_bytes(), 10), text.parse().ok());
            assert_eq!(digits(text.as_bytes(), 16), u64::from_str_radix(&text, 16).ok());
        }
    }
}
