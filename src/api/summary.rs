//! What a [`Recorder`](crate::Recorder) has counted.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::analysis::{MAX_SUMMED_NAMES, NamedSums, RunningSums, Sums, combine};
use crate::log::Method;

/// The name under which tags, and files, are counted once there are too many.
const OTHER: &str = "[other]";

/// A recording's counts, from its start until it was asked.
///
/// Up to 262,144 tags, and as many files, have counts of their own. Half of these places are kept for
/// names that fault. The rest are counted together under the name `[other]`, and a warning says so.
/// If any of those missed, [`method`](Self::method) is not [`Method::Exact`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// All of the process's misses.
    pub misses: u64,
    /// Those of `misses` that no region got, such as faults inside system calls.
    pub unplaced: u64,
    /// Records that were dropped because the recorder fell behind.
    pub lost: u64,
    /// How far the misses of files and tags can be trusted. A test that sets them a budget should
    /// require [`Method::Exact`].
    pub method: Method,
    /// What could not be seen, and why.
    pub warnings: Vec<String>,
    tags: BTreeMap<String, Totals>,
    files: BTreeMap<PathBuf, Totals>,
}

/// The counts of one tag or one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Major faults.
    pub misses: u64,
    /// A lower bound of the `misses` whose page had been in memory before. `None` without perf.
    pub repeat_misses: Option<u64>,
    /// `None` unless stalls or all faults are recorded.
    pub minor_faults: Option<u64>,
    /// Time in misses and in minor faults that slept. `None` unless stalls are recorded.
    pub stall: Option<Duration>,
    /// Bytes whose first touch a trap saw (cargo feature `trap`). `None` until a trap has reported.
    pub touched: Option<u64>,
}

impl Totals {
    fn new(sums: &Sums) -> Self {
        Self {
            misses: sums.misses,
            repeat_misses: sums.repeat_misses,
            minor_faults: sums.minor_faults,
            stall: sums.stall,
            touched: sums.touches.touched,
        }
    }
}

impl Summary {
    /// The counts of all tags and labels with this name. `None` if no such tag was seen.
    pub fn tag(&self, name: &str) -> Option<&Totals> {
        self.tags.get(name)
    }

    /// Every tag and label, by name.
    pub fn tags(&self) -> impl Iterator<Item = (&str, &Totals)> {
        self.tags.iter().map(|(name, totals)| (name.as_str(), totals))
    }

    /// The counts of a mapped file, with its tagged parts. `None` if it was not seen.
    pub fn file(&self, path: impl AsRef<Path>) -> Option<&Totals> {
        self.files
            .get(path.as_ref())
            .or_else(|| self.files.get(&path.as_ref().canonicalize().ok()?))
    }

    /// Every mapped file, by its full path.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &Totals)> {
        self.files.iter().map(|(path, totals)| (path.as_path(), totals))
    }

    pub(crate) fn new(sums: RunningSums) -> Self {
        let RunningSums { misses, unplaced, lost, mut method, mut warnings, tags, files } = sums;
        for (noun, others) in [("tags", tags.others), ("files", files.others)] {
            let Some(others) = others else { continue };
            warnings.push(format!(
                "too many {noun} to count each (at most {MAX_SUMMED_NAMES}): the rest are under \
                 {OTHER}, with {} of the misses",
                others.misses
            ));
            // Such a name looks as if it had never missed, and would pass any budget.
            if others.misses > 0 {
                method = combine(method, Method::LowerBound);
            }
        }
        let tags = by_name(&tags, |name| String::from_utf8_lossy(name).into());
        let files = by_name(&files, |path| OsStr::from_bytes(path).into());
        Self { misses, unplaced, lost, method, warnings, tags, files }
    }
}

/// Names that `spell` makes equal are added up.
fn by_name<K: Ord>(named: &NamedSums, spell: fn(&[u8]) -> K) -> BTreeMap<K, Totals> {
    let mut spelled = BTreeMap::<K, Sums>::new();
    for (name, sums) in &named.names {
        spelled.entry(spell(name)).or_default().merge(sums);
    }
    if let Some(others) = &named.others {
        spelled.entry(spell(OTHER.as_bytes())).or_default().merge(others);
    }
    spelled.into_iter().map(|(name, sums)| (name, Totals::new(&sums))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Interval, RegionRow};

    /// An interval in which each of `names` is a tag in a file of the same name.
    fn interval(names: std::ops::Range<usize>, misses: u64) -> Interval {
        let row = |name: usize| {
            let path: crate::types::Text = name.to_string().as_bytes().into();
            RegionRow { tag: Some(path.clone()), path, misses, ..RegionRow::default() }
        };
        Interval { rows: names.map(row).collect(), ..Interval::default() }
    }

    #[test]
    fn names_past_the_limit_share_one_entry_and_lose_no_miss() {
        let mut sums = RunningSums::new();
        sums.add(&interval(0..270_000, 2));
        sums.add(&interval(7..8, 1));
        let summary = Summary::new(sums);
        assert_eq!((summary.tags().count(), summary.files().count()), (262_145, 262_145));
        assert_eq!(summary.misses, 540_001);
        assert_eq!(summary.tags().map(|(_, tag)| tag.misses).sum::<u64>(), 540_001);
        assert_eq!(summary.files().map(|(_, file)| file.misses).sum::<u64>(), 540_001);
        let misses = ["7", "269999", "[other]"].map(|name| summary.tag(name).map(|tag| tag.misses));
        assert_eq!(misses, [Some(3), None, Some(15712)]);
        assert_eq!(summary.method, Method::LowerBound);
        assert!(summary.warnings[0].contains("tags") && summary.warnings[0].contains("15712"));
    }

    #[test]
    fn idle_names_leave_room_for_one_that_misses_later() {
        let mut sums = RunningSums::new();
        sums.add(&interval(0..270_000, 0));
        sums.add(&interval(269_999..270_000, 5));
        let summary = Summary::new(sums);
        assert_eq!(summary.tag("269999").map(|tag| tag.misses), Some(5));
        assert_eq!((summary.method, summary.warnings.len()), (Method::Exact, 2));
    }
}
