//! The memory curve in words and steps, for `report --memory`, the findings and the page.

use std::ops::RangeInclusive;

use super::text::{bytes, count, counted, nanos, share};
use crate::analysis::{Analysis, MemoryCurves, MemoryEstimate, NoCurve};
use crate::types::{Curve, CurveDoubt, CurvePoint};

/// Where at most this share of the misses is left, nearly all are gone.
const NEARLY_NONE: f64 = 0.1;

/// Where that cannot be, the headline goes up to this share of those that can go.
const MOST: f64 = 0.95;

/// A range of this many percent is too wide for a headline.
const TOO_WIDE: u64 = 50;

/// The drawing's sizes are at most so many equal steps.
const MAX_STEPS: u64 = 8;

/// One sentence on what more memory would do, or on why that cannot be known and what to record.
/// `None` if the logs were recorded without `--memory`.
pub fn headline(analysis: &Analysis) -> Option<String> {
    match analysis.memory() {
        Ok(curves) => Some(summary(&curves.overall)),
        Err(NoCurve::NotRecorded) => None,
        Err(why) => Some(format!("What more memory would do is unknown: {}.", explain(why))),
    }
}

/// The reason, and what to record.
pub fn explain(why: NoCurve) -> &'static str {
    match why {
        NoCurve::NotRecorded => "the recording did not ask for it; record with --memory",
        NoCurve::NoPerf => {
            "without perf, no miss has a page; record where perf is allowed, as `faultmap doctor` explains"
        }
        NoCurve::NoResidency => {
            "the recorder could not see which pages were in memory; record as the files' owner, or as root"
        }
        NoCurve::ReadaheadScan => {
            "the files were scanned with readahead, which loads pages without missing; record with --advise 'FILE=random', so that each page misses"
        }
        NoCurve::NoMisses => "no mapped file missed; record while the program is slow",
        NoCurve::NotYet => "the log ends before its first curve; record for a few seconds more",
        NoCurve::Unreadable => "the log's `curve` notes are damaged; record again with --memory",
    }
}

/// Why a range is wide, and what narrows it.
fn explain_doubt(doubt: CurveDoubt) -> &'static str {
    match doubt {
        CurveDoubt::ShortRecording => {
            "many pages missed only once, and may have been used before the recording; record for longer"
        }
        CurveDoubt::Scan => {
            "a file is scanned, and kernels differ in what they keep beside a scan; record under a larger limit to be sure"
        }
        CurveDoubt::ReadaheadScan => {
            "a file is scanned with readahead, which loads pages without missing; record with --advise 'FILE=random'"
        }
        CurveDoubt::NoSample => {
            "the recorder had no time to see which pages of a large file were in memory; record for longer"
        }
        CurveDoubt::NoResidency => {
            "the recorder could not see which pages of a file were in memory; record as its owner, or as root"
        }
    }
}

/// Why the range is wide, and what the curve lacks.
pub fn doubts(analysis: &Analysis, curves: &MemoryCurves) -> Vec<String> {
    let mut warnings = Vec::new();
    for doubt in &curves.overall.doubts {
        warnings.push(format!("the range is wide, since {}", explain_doubt(*doubt)));
    }
    if curves.unreadable > 0 {
        let notes = counted(curves.unreadable, "damaged `curve` note", "damaged `curve` notes");
        warnings.push(format!("{notes} left out"));
    }
    if analysis.logs.iter().any(|log| log.lacks_end()) {
        warnings
            .push("the log has no end, so its latest misses are taken to be like the rest".into());
    }
    if analysis.has_holes() {
        warnings.push("the log lacks some misses, so the curve may be further off".into());
    }
    warnings
}

/// The headline of a curve that is known.
pub fn summary(estimate: &MemoryEstimate) -> String {
    let curve = &estimate.curve;
    let most = removed_percent(curve, curve.end());
    let doubt = estimate.doubts.first().map(|doubt| explain_doubt(*doubt));
    if let Some(doubt) = doubt.filter(|_| most.end() - most.start() >= TOO_WIDE) {
        return format!("What more memory would do is unknown: {doubt}.");
    }
    if curve.end().low >= 0.99 * curve.recorded() {
        return "More memory would remove next to none of these misses: they are first misses."
            .into();
    }
    let nearly_all = size_leaving(curve, NEARLY_NONE * curve.recorded(), |point| point.high);
    let enough = nearly_all.unwrap_or_else(|| size_removing(curve, MOST));
    let (at_best, rest) = match nearly_all {
        Some(_) => ("nearly all".into(), String::new()),
        None => {
            let staying = share(curve.end().misses as u64, curve.recorded() as u64);
            let rest = format!(" About {staying} would stay with any amount, as first misses do.");
            (spell_percent(&removed_percent(curve, curve.at(enough))), rest)
        }
    };
    let half = round_size(size_removing(curve, 0.6));
    let sentence = if half == 0 || half > enough / 4 * 3 {
        format!("About {} more would remove {at_best} of these misses.", size(enough))
    } else {
        let removed = spell_percent(&removed_percent(curve, curve.at(half)));
        let (half, enough) = (size(half), size(enough));
        format!("{half} more would remove {removed} of these misses; {enough} more, {at_best}.")
    };
    sentence + &rest
}

/// Equal steps to where the curve is level, and halves of the first while it falls steeply there.
pub fn drawn_sizes(curve: &Curve) -> Vec<u64> {
    let end = size_removing(curve, 0.99);
    if end == 0 {
        return vec![0];
    }
    let step = end.div_ceil(MAX_STEPS).next_power_of_two();
    let mut sizes =
        Vec::from_iter((0..=end.div_ceil(step)).map(|steps| steps.saturating_mul(step)));
    let steep_until = size_removing(curve, 0.25).max(step >> 6);
    let mut smallest = step;
    while smallest > steep_until.max(1) {
        smallest /= 2;
        sizes.push(smallest);
    }
    sizes.sort_unstable();
    sizes.dedup_by_key(|bytes| size(*bytes));
    sizes
}

pub fn step_titles(estimate: &MemoryEstimate) -> Vec<&'static str> {
    let mut titles = vec!["more memory", "misses", "removed"];
    titles.extend(estimate.stall.map(|_| "time saved"));
    titles
}

pub fn step_cells(estimate: &MemoryEstimate, point: CurvePoint) -> Vec<String> {
    if point.extra_bytes == 0 {
        let mut cells = vec!["as recorded".into(), count(point.misses.round() as u64)];
        cells.resize(3 + usize::from(estimate.stall.is_some()), String::new());
        return cells;
    }
    let removed = removed_percent(&estimate.curve, point);
    let about = format!("~{}", count(two_digits(point.misses)));
    let mut cells = vec![size(point.extra_bytes), about, spell_percent(&removed)];
    if let Some(stall) = estimate.stall {
        let saved = |percent: &u64| nanos((stall.as_nanos() as f64 * *percent as f64 / 1e2) as u64);
        cells.push(format!("{} to {}", saved(removed.start()), saved(removed.end())));
    }
    cells
}

fn two_digits(number: f64) -> u64 {
    let unit = 10u64.pow((number as u64).checked_ilog10().unwrap_or(0).saturating_sub(1));
    ((number / unit as f64).round() as u64).saturating_mul(unit)
}

/// The least extra memory that removes this part of all the misses that any amount does.
fn size_removing(curve: &Curve, part: f64) -> u64 {
    let wanted = curve.recorded() - part * (curve.recorded() - curve.end().misses);
    size_leaving(curve, wanted, |point| point.misses).unwrap_or(curve.end().extra_bytes)
}

/// The least extra memory at which one of the curve's counts has fallen to `wanted`.
fn size_leaving(curve: &Curve, wanted: f64, count: fn(CurvePoint) -> f64) -> Option<u64> {
    for pair in curve.points().windows(2) {
        let [before, after] = [pair[0], pair[1]];
        if count(after) <= wanted && count(after) < count(before) {
            let part = (count(before) - wanted) / (count(before) - count(after));
            let step = after.extra_bytes - before.extra_bytes;
            return Some(before.extra_bytes + ((part * step as f64) as u64).min(step));
        }
    }
    None
}

/// The share of the recorded misses that are gone at `point`, rounded outwards. It is never one number.
fn removed_percent(curve: &Curve, point: CurvePoint) -> RangeInclusive<u64> {
    let percent = |left: f64| 100.0 * (curve.recorded() - left) / curve.recorded();
    let least = (percent(point.high).floor() as u64).min(99);
    least..=(percent(point.low).ceil() as u64).clamp(least + 1, 100)
}

fn spell_percent(range: &RangeInclusive<u64>) -> String {
    format!("{} to {}%", range.start(), range.end())
}

/// Down to a power of two, or one and a half times that.
fn round_size(bytes: u64) -> u64 {
    let unit = 1 << bytes.checked_ilog2().unwrap_or(0).saturating_sub(1);
    bytes / unit * unit
}

/// `1.1 GiB`, `256 MiB`: no more digits than an estimate has.
fn size(extra_bytes: u64) -> String {
    let exact = bytes(extra_bytes);
    let Some((number, unit)) = exact.split_once(' ') else { return exact };
    match number.parse::<f64>() {
        Ok(number) if number >= 10.0 || number.fract() == 0.0 => format!("{number:.0} {unit}"),
        _ => exact,
    }
}
