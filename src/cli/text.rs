//! Spells numbers, times and untrusted text for people.

use std::collections::BTreeMap;
use std::time::Duration;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::analysis::decimals;
use crate::log::terminal::{is_unprintable, push_escaped};

/// Spells as `\xNN` whatever would move a terminal's cursor, or reorder the text around it.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            push_escaped(&mut safe, c);
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Shortens text to `width` terminal cells, keeping its end, where a path has the file's name.
pub fn keep_end(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let kept: Vec<char> = fitting(text.chars().rev(), width).collect();
    ['…'].into_iter().chain(kept.into_iter().rev()).collect()
}

/// Shortens text to `width` terminal cells, keeping its start.
pub fn keep_start(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    fitting(text.chars(), width).chain(['…']).collect()
}

/// Shortens text to `width` terminal cells by cutting its middle. At most `start_width` are of its start.
fn keep_ends(text: &str, width: usize, start_width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let start: String = fitting(text.chars(), start_width + 1).collect();
    let end = keep_end(text, width - start.width());
    start + &end
}

/// Shortens paths to `width` terminal cells. Each keeps its file's name if that fits, unless it would then
/// look like another.
pub fn keep_distinct(paths: &[String], width: usize) -> Vec<String> {
    let shorten = |path: &String| {
        let name = &path[path.rfind('/').unwrap_or(0)..];
        let spare = width.checked_sub(name.width() + 1).unwrap_or(width);
        keep_ends(path, width, spare.min(width / 3))
    };
    tell_apart(paths, paths.iter().map(shorten).collect(), width)
}

/// Has those of `shown` that are alike begin just before their `names` differ.
fn tell_apart(names: &[String], mut shown: Vec<String>, width: usize) -> Vec<String> {
    let mut alike = BTreeMap::<String, Vec<usize>>::new();
    for (place, name) in shown.iter().enumerate() {
        alike.entry(name.clone()).or_default().push(place);
    }
    for places in alike.into_values() {
        let first = &names[places[0]];
        let Some(same) = places.iter().filter_map(|&at| first_difference(first, &names[at])).min()
        else {
            continue;
        };
        // A little of what comes before, as far as it leaves the difference in the part that is kept.
        let lead = first[..same].char_indices().rev().take((width / 3).saturating_sub(6));
        let from = lead.take_while(|(_, c)| *c != '/').last().map_or(same, |(at, _)| at);
        let rests = Vec::from_iter(places.iter().map(|&at| names[at][from..].to_owned()));
        if width < 8 {
            continue;
        }
        let (mark, room) = if from > 0 { ("…", width - 1) } else { ("", width) };
        let shorter = rests.iter().map(|rest| keep_ends(rest, room, room / 3)).collect();
        for (&at, rest) in places.iter().zip(tell_apart(&rests, shorter, width - 1)) {
            shown[at] = format!("{mark}{rest}");
        }
    }
    shown
}

/// The first byte of the first character in which two texts differ.
fn first_difference(one: &str, other: &str) -> Option<usize> {
    let differing = one.char_indices().zip(other.chars()).find(|((_, a), b)| a != b);
    (one != other).then(|| differing.map_or(one.len().min(other.len()), |((at, _), _)| at))
}

/// The characters that fit beside an ellipsis.
fn fitting(chars: impl Iterator<Item = char>, width: usize) -> impl Iterator<Item = char> {
    let mut used = 1;
    chars.take_while(move |c| {
        used += c.width().unwrap_or(0);
        used <= width
    })
}

/// `1,234,567`
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 miss`, `2 misses`
pub fn counted(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

/// `512 B`, `64.0 MiB`
pub fn bytes(number: u64) -> String {
    let mut size = number as f64;
    let mut unit = "B";
    for larger in ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"] {
        if size >= 1023.95 {
            (size, unit) = (size / 1024.0, larger);
        }
    }
    if number < 1024 { format!("{number} B") } else { format!("{size:.1} {unit}") }
}

/// `850 ns`, `72 µs`, `1.4 ms`, `12 s`
pub fn nanos(time: u64) -> String {
    let (mut number, mut unit) = (time as f64, "ns");
    for larger in ["µs", "ms", "s"] {
        if number >= 999.5 {
            (number, unit) = (number / 1000.0, larger);
        }
    }
    match time {
        0 => "0".into(),
        _ => format!("{number:.*} {unit}", usize::from(number < 9.95 && unit != "ns")),
    }
}

pub fn micros(time: u64) -> String {
    nanos(time.saturating_mul(1000))
}

/// A percentage that says `0%` and `100%` only of none and all.
pub fn share(part: u64, whole: u64) -> String {
    match (part as f64 * 100.0 / whole as f64).round() {
        _ if part == 0 => "0%".into(),
        _ if part >= whole => "100%".into(),
        ..1.0 => "<1%".into(),
        100.0.. => ">99%".into(),
        percent => format!("{percent}%"),
    }
}

/// `1700000000.25`
pub fn seconds(time: Duration, decimals: usize) -> String {
    let fraction = time.subsec_nanos() / 10u32.pow(9 - decimals as u32);
    match decimals {
        0 => time.as_secs().to_string(),
        _ => format!("{}.{fraction:0decimals$}", time.as_secs()),
    }
}

/// `0.25 s`, `12 min 5 s`, `3 h 20 min`
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        ..120 => format!("{} s", seconds(time, decimals(time))),
        whole @ ..7200 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// One bar a value, scaled to the largest. Only zero is a dot, so a single miss still shows.
pub fn sparkline(values: &[f64]) -> String {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let peak = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    values.iter().map(|value| BARS[(value / peak * 8.0).ceil() as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_claims_none_or_all() {
        let shares = [0, 1, 500, 999, 1000].map(|part| share(part, 1000));
        assert_eq!(shares, ["0%", "<1%", "50%", ">99%", "100%"]);
    }

    #[test]
    fn sizes_change_unit_before_they_round_to_1024() {
        let sizes = [1023, 1024, (1 << 20) - 1, u64::MAX].map(bytes);
        assert_eq!(sizes, ["1023 B", "1.0 KiB", "1.0 MiB", "16.0 EiB"]);
    }

    #[test]
    fn wide_characters_count_as_two_cells() {
        assert_eq!(keep_end("/数据/索引.db", 7), "…引.db");
        assert_eq!(keep_start("数据库", 5), "数据…");
    }
}
