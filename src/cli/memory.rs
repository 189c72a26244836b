//! The memory curve in words, for `report --memory` and the findings.

use std::ops::RangeInclusive;

use super::text::{bytes, share};
use crate::analysis::{Analysis, MemoryEstimate, NoCurve};
use crate::types::{Curve, CurveDoubt, CurvePoint};

/// Where at most this share of the misses is left, nearly all are gone.
const NEARLY_NONE: f64 = 0.1;

/// Where that cannot be, the headline goes up to this share of those that can go.
const MOST: f64 = 0.95;

/// A range of this many percent is too wide for a headline.
const TOO_WIDE: u64 = 50;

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
pub fn explain_doubt(doubt: CurveDoubt) -> &'static str {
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

fn summary(estimate: &MemoryEstimate) -> String {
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

/// The least extra memory that removes this part of all the misses that any amount does.
pub fn size_removing(curve: &Curve, part: f64) -> u64 {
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
pub fn removed_percent(curve: &Curve, point: CurvePoint) -> RangeInclusive<u64> {
    let percent = |left: f64| 100.0 * (curve.recorded() - left) / curve.recorded();
    let least = (percent(point.high).floor() as u64).min(99);
    least..=(percent(point.low).ceil() as u64).clamp(least + 1, 100)
}

pub fn spell_percent(range: &RangeInclusive<u64>) -> String {
    format!("{} to {}%", range.start(), range.end())
}

/// Down to a power of two, or one and a half times that.
pub fn round_size(bytes: u64) -> u64 {
    let unit = 1 << bytes.checked_ilog2().unwrap_or(0).saturating_sub(1);
    bytes / unit * unit
}

/// `1.1 GiB`, `256 MiB`: no more digits than an estimate has.
pub fn size(extra_bytes: u64) -> String {
    let exact = bytes(extra_bytes);
    let Some((number, unit)) = exact.split_once(' ') else { return exact };
    match number.parse::<f64>() {
        Ok(number) if number >= 10.0 || number.fract() == 0.0 => format!("{number:.0} {unit}"),
        _ => exact,
    }
}
