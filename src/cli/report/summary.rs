//! Reads logs once, and keeps what every rendering needs. Memory grows with keys, never with rows.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use rustc_hash::FxHashSet;

use super::audit::Audit;
use super::facts::Facts;
use super::files::Files;
use super::glob::Glob;
use super::group::{By, Group, Groups};
use super::progress;
use super::series::Axis;
use super::totals::{Totals, combine};
use crate::cli::text::{counted, decimals, printable};
use crate::log::{Error, Kind, Method, Reader, Row};

/// Assumed of a log that lacks the note `interval=`.
pub(super) const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

/// How logs are read.
#[derive(Clone, Default)]
pub struct Options {
    /// What one line stands for. [`By::File`] keeps the tags too.
    pub by: By,
    /// The files that each matches count as one file, named by the glob. The first match wins.
    pub groups: Vec<Glob>,
    /// Whether a terminal on standard error gets a progress bar.
    pub progress: bool,
}

/// One or more logs, added up.
pub struct Summary {
    pub(super) by: By,
    pub(super) logs: Vec<Facts>,
    /// Where each of `logs` is.
    pub(super) paths: Vec<PathBuf>,
    pub(super) files: Files,
    pub(super) total: Totals,
    /// The start of the first interval and the end of the last.
    pub(super) span: Option<(Duration, Duration)>,
    /// Decimals that spell every time exactly.
    pub(super) decimals: usize,
    pub(super) axis: Option<Axis>,
    /// Filled for [`By::Time`].
    pub(super) intervals: BTreeMap<Duration, Totals>,
    /// Filled for every other [`By`].
    pub(super) groups: Groups,
    /// Filled for [`By::File`], from tagged rows only.
    pub(super) tags: Groups,
    /// The check rows.
    pub(super) unplaced: Group,
    /// What the recording's trace adds.
    pub traced: Option<super::Traced>,
}

impl Summary {
    /// Reads `paths`, in any order, as one log. A file that is named twice counts once.
    pub fn read(paths: &[impl AsRef<Path>], by: By) -> anyhow::Result<Self> {
        Self::read_with(paths, &Options { by, ..Options::default() }, |_| {})
    }

    /// Like [`read`](Self::read), and shows `watch` every row, notes included, log after log.
    ///
    /// A row of a grouped file has the glob as its `path`, and the sums over the group as its
    /// `file_mapped` and `file_resident`.
    pub fn read_with(
        paths: &[impl AsRef<Path>],
        options: &Options,
        mut watch: impl FnMut(&Row),
    ) -> anyhow::Result<Self> {
        let (by, bar) = (options.by, progress::bar(paths, options.progress));
        let mut summary = Self {
            paths: Vec::new(),
            files: Files::new(&options.groups),
            by,
            logs: Vec::new(),
            total: Totals::default(),
            span: None,
            traced: None,
            decimals: 0,
            axis: None,
            intervals: BTreeMap::new(),
            groups: Groups::new(by),
            tags: Groups::new(By::Tag),
            unplaced: Group::default(),
        };
        let mut seen = FxHashSet::default();
        for path in paths {
            let name = path.as_ref().to_string_lossy();
            let context = || printable(&name);
            let file = File::open(path).with_context(context)?;
            let metadata = file.metadata().with_context(context)?;
            if seen.insert((metadata.dev(), metadata.ino())) {
                summary.add_log(&name, bar.wrap_read(file), &mut watch).with_context(context)?;
                summary.paths.push(path.as_ref().into());
            }
        }
        if by == By::File {
            // The last row of a group need not have been its latest.
            for (name, level) in summary.files.group_levels() {
                summary.groups.set_level(name, level);
            }
        }
        Facts::link_parts(&mut summary.logs);
        summary.settle_methods();
        Ok(summary)
    }

    fn add_log(
        &mut self,
        name: &str,
        file: impl Read + Send + 'static,
        watch: &mut impl FnMut(&Row),
    ) -> Result<(), Error> {
        let mut reader = Reader::new(file)?;
        let mut facts = Facts::new(name.into());
        let mut row = Row::default();
        let mut current = None;
        while reader.read_row(&mut row)? {
            facts.add(&row);
            if row.kind == Kind::Note {
                watch(&row);
                continue;
            }
            let tick = match current {
                Some((time, tick)) if time == row.time => tick,
                _ => self.enter(row.time, facts.interval.unwrap_or(DEFAULT_INTERVAL)),
            };
            current = Some((row.time, tick));
            self.add_row(&mut row, tick);
            watch(&row);
        }
        facts.cut_off_at = reader.cut_off_at();
        // Rows after the last check row are only the start of their interval.
        if let Some((time, _)) = current
            && facts.is_mid_interval()
            && let Some(totals) = self.intervals.get_mut(&time)
        {
            totals.method = Method::LowerBound;
        }
        self.logs.push(facts);
        Ok(())
    }

    /// Extends the summary to an interval, and gives its tick.
    fn enter(&mut self, start: Duration, interval: Duration) -> i64 {
        let end = start.saturating_add(interval);
        let (first, last) = self.span.unwrap_or((start, end));
        self.span = Some((first.min(start), last.max(end)));
        self.decimals = self.decimals.max(decimals(start)).max(decimals(interval));
        self.axis.get_or_insert(Axis::new(start, interval)).place(start)
    }

    fn add_row(&mut self, row: &mut Row, tick: i64) {
        // Tags come before the folding, since their residency is added up path by path.
        match self.by {
            By::File if row.tag.is_some() && row.kind != Kind::Check => self.tags.add(row, tick),
            By::Tag if row.kind != Kind::Check => self.groups.add(row, tick),
            _ => {}
        }
        if let Some(glob) = self.files.add(row, self.logs.len()) {
            self.files.fold(row, glob);
        }
        self.total.add(row);
        if row.kind == Kind::Check {
            self.unplaced.count(row, tick);
        }
        if self.by == By::Time {
            self.intervals.entry(row.time).or_default().add_to_interval(row);
        } else if row.kind != Kind::Check && self.by != By::Tag {
            self.groups.add(row, tick);
        }
    }

    /// Applies what only a whole log can tell.
    fn settle_methods(&mut self) {
        // A region whose every sample was lost has no row that could say so.
        if self.logs.iter().any(Facts::has_holes) {
            for totals in self.groups.totals_mut().chain(self.tags.totals_mut()) {
                totals.method = combine(totals.method, Method::LowerBound);
            }
        }
        // What the regions lack is on the check rows, so that part is not short of anything.
        if self.unplaced.totals.method == Method::LowerBound {
            self.unplaced.totals.method = Method::Exact;
        }
        let whole = self.logs.iter().all(|log| log.is_complete() && !log.partial);
        self.total.method = if whole { Method::Exact } else { Method::LowerBound };
    }

    pub(super) fn audit(&self) -> Audit {
        Audit::of(&self.logs)
    }

    /// The logs' warnings and their other caveats. One that several logs share is given once.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut found: Vec<(String, &str, u64)> = Vec::new();
        let mut places = BTreeMap::new();
        for log in &self.logs {
            for caveat in log.caveats() {
                let place = *places.entry(caveat.clone()).or_insert(found.len());
                match found.get_mut(place) {
                    Some((_, _, others)) => *others += 1,
                    None => found.push((caveat, &log.name, 0)),
                }
            }
        }
        let word = |(caveat, name, others)| match others {
            _ if self.logs.len() == 1 => caveat,
            0 => format!("{name}: {caveat}"),
            _ => format!("{name} and {}: {caveat}", counted(others, "other", "others")),
        };
        let unmatched = self.files.unmatched().map(|glob| format!("--group {glob} got no file"));
        found.into_iter().map(word).chain(unmatched).collect()
    }

    /// Lines to show after the numbers, safe for a terminal. The last is the counters' verdict.
    pub fn remarks(&self, max_warnings: usize) -> Vec<String> {
        let warnings = self.warnings();
        // A line that counts the rest is no shorter than one more warning.
        let shown = if warnings.len().saturating_sub(1) > max_warnings {
            max_warnings
        } else {
            warnings.len()
        };
        let mut remarks: Vec<_> =
            warnings[..shown].iter().map(|text| format!("warning: {}", printable(text))).collect();
        if shown < warnings.len() {
            remarks.push(format!("warning: {} more; see --format json", warnings.len() - shown));
        }
        if self.by == By::Tag && !self.groups.has_names() {
            remarks.push(
                "note: nothing has a tag; record with --labels FILE to name parts of files".into(),
            );
        }
        if let Some(before @ 1..) = self.misses_before() {
            let before = counted(before, "miss", "misses");
            remarks.push(format!("note: not counted: {before} from before the recording began"));
        }
        let audit = self.audit();
        remarks.extend(audit.explanation(&self.logs).map(|text| format!("note: {text}")));
        remarks.push(audit.sentence());
        remarks
    }

    pub(super) fn misses_before(&self) -> Option<u64> {
        self.logs.iter().filter_map(|log| log.misses_before).reduce(u64::saturating_add)
    }
}
