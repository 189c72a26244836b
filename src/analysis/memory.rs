//! The memory curve of logs: their notes added up, and scaled to the misses of their rows.

use std::collections::BTreeMap;
use std::time::Duration;

use super::fold::Analysis;
use super::notes::LogNotes;
use super::sums::Sums;
use crate::types::{Curve, CurveDoubt, CurveNote, CurvePoint};

/// Bounds the memory for a log whose files have ever new names.
const MAX_NAMED: usize = 1024;

/// A doubt is told if it touches this share of the misses, and leaves no curve from this share on.
const TOLD_SHARE: f64 = 0.1;
const REFUSED_SHARE: f64 = 0.75;

/// The sum of some notes.
#[derive(Clone, Default)]
struct NotedCurve {
    curve: Curve,
    /// The misses of the notes that have each.
    doubts: BTreeMap<CurveDoubt, f64>,
}

impl NotedCurve {
    fn add(&mut self, other: &Self) {
        self.curve.add(&other.curve);
        for (doubt, misses) in &other.doubts {
            *self.doubts.entry(*doubt).or_default() += misses;
        }
    }

    fn doubts_from(&self, share: f64) -> Vec<CurveDoubt> {
        let least = share * self.curve.recorded();
        self.doubts.iter().filter(|(_, misses)| **misses >= least).map(|(it, _)| *it).collect()
    }

    /// Notes lag behind rows, and a file has none of its own while it misses little. `unknown` of the
    /// misses are in no file, and may or may not go.
    fn scaled_to(&self, sums: &Sums, unknown: u64) -> MemoryEstimate {
        let (all, unknown) = (sums.misses as f64, unknown as f64);
        let scale = |misses: f64, to: f64| misses / self.curve.recorded() * to;
        let points = self.curve.points().iter().map(|point| CurvePoint {
            extra_bytes: point.extra_bytes,
            misses: scale(point.misses, all - unknown) + unknown,
            low: scale(point.low, all),
            high: scale(point.high, all - unknown) + unknown,
        });
        let doubts = self.doubts_from(TOLD_SHARE);
        MemoryEstimate { curve: Curve::new(points), doubts, stall: sums.stall }
    }
}

/// A log's notes `curve=` or `curve_before=`, added up by path.
#[derive(Clone, Default)]
pub struct NotedCurves {
    /// The empty path has the files that are not named.
    by_path: BTreeMap<String, NotedCurve>,
    unreadable: u64,
}

impl NotedCurves {
    pub fn add(&mut self, value: &str) {
        let Some(CurveNote { curve, doubt, path }) = CurveNote::parse(value) else {
            self.unreadable += 1;
            return;
        };
        if curve.recorded() == 0.0 {
            return;
        }
        let mut path = String::from_utf8_lossy(path).into_owned();
        if self.by_path.len() >= MAX_NAMED && !self.by_path.contains_key(&path) {
            path.clear();
        }
        let doubts = doubt.map(|doubt| (doubt, curve.recorded())).into_iter().collect();
        self.by_path.entry(path).or_default().add(&NotedCurve { curve, doubts });
    }
}

/// What more memory would have done for all misses, or for those of one file.
pub struct MemoryEstimate {
    pub curve: Curve,
    pub doubts: Vec<CurveDoubt>,
    /// The time that the misses took, if it was measured.
    pub stall: Option<Duration>,
}

pub struct MemoryCurves {
    pub overall: MemoryEstimate,
    /// Files or groups of them, those with the most misses first.
    pub files: Vec<(String, MemoryEstimate)>,
    /// How many notes were left out for making no sense.
    pub unreadable: u64,
}

/// Why logs have no memory curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoCurve {
    /// Some log was recorded without `--memory`.
    NotRecorded,
    NoPerf,
    NoResidency,
    ReadaheadScan,
    /// No file has missed.
    NoMisses,
    /// The recorder has not come to write one.
    NotYet,
    Unreadable,
}

impl Analysis {
    pub fn memory(&self) -> Result<MemoryCurves, NoCurve> {
        let notes = Vec::from_iter(self.logs.iter().map(|log| &log.notes));
        let has_notes = |curves: &NotedCurves| !curves.by_path.is_empty() || curves.unreadable > 0;
        if notes.iter().any(|notes| !notes.has_memory && !has_notes(&notes.curves)) {
            return Err(NoCurve::NotRecorded);
        }
        if notes.iter().any(|notes| notes.lacks_perf) {
            return Err(NoCurve::NoPerf);
        }
        // What a file repeats from the one before it stands in only where there is nothing newer.
        let has_own = notes.iter().any(|notes| has_notes(&notes.curves));
        let choose = |notes: &&'_ LogNotes| match has_own {
            true => notes.curves.clone(),
            false => notes.curves_before.clone(),
        };
        let noted = Vec::from_iter(notes.iter().map(choose));
        let unreadable = noted.iter().map(|curves| curves.unreadable).sum();
        let mut overall = NotedCurve::default();
        for curve in noted.iter().flat_map(|curves| curves.by_path.values()) {
            overall.add(curve);
        }

        let in_files = self.files.histories().map(|(_, file)| file.sums.misses);
        let in_files = in_files.fold(0, u64::saturating_add);
        if in_files == 0 {
            return Err(NoCurve::NoMisses);
        }
        if overall.curve.points().is_empty() {
            return Err(if unreadable > 0 { NoCurve::Unreadable } else { NoCurve::NotYet });
        }
        match overall.doubts_from(REFUSED_SHARE)[..] {
            [CurveDoubt::NoResidency] => return Err(NoCurve::NoResidency),
            [CurveDoubt::ReadaheadScan] => return Err(NoCurve::ReadaheadScan),
            _ => {}
        }
        let overall = overall.scaled_to(&self.total, self.total.misses.saturating_sub(in_files));
        Ok(MemoryCurves { overall, files: self.file_curves(&noted), unreadable })
    }

    fn file_curves(&self, noted: &[NotedCurves]) -> Vec<(String, MemoryEstimate)> {
        let mut files = Vec::new();
        for set in self.files.file_sets() {
            let (mut curve, mut sums) = (NotedCurve::default(), Sums::default());
            for (path, history) in set.members {
                sums.merge(&history.sums);
                for own in noted.iter().filter_map(|curves| curves.by_path.get(path)) {
                    curve.add(own);
                }
            }
            if sums.misses > 0 && !curve.curve.points().is_empty() {
                files.push((set.name.to_owned(), curve.scaled_to(&sums, 0)));
            }
        }
        files.sort_by(|(_, a), (_, b)| b.curve.recorded().total_cmp(&a.curve.recorded()));
        files
    }
}
