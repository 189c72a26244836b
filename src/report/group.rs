//! Sorts rows into groups by file, region or process, and keeps a bounded record of each.

use std::cmp::Reverse;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::series::Series;
use super::totals::Totals;
use crate::log::Row;

/// The name of the misses that no region got.
pub(super) const UNPLACED: &str = "[unplaced]";

/// What one line of a report stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// An interval
    Time,
    /// A path, over all processes and mappings
    #[default]
    File,
    /// One mapping in one process
    Region,
    /// A process
    Pid,
}

/// What tells a group from the others. Fields that its [`By`] ignores are empty.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub region: Option<u64>,
    pub pid: Option<u32>,
    pub path: String,
}

impl Key {
    fn set(&mut self, by: By, row: &Row) {
        self.path.clear();
        let path = row.path.as_deref().unwrap_or_default();
        // Region numbers repeat from one recording to the next, so they are not enough.
        let (region, pid, path) = match by {
            By::Time => (None, None, ""),
            By::File => (None, None, path),
            By::Region => (row.region, row.pid, path),
            By::Pid => (None, row.pid, ""),
        };
        (self.region, self.pid) = (region, pid);
        self.path.push_str(path);
    }
}

/// How much of something was in memory at one time.
#[derive(Clone, Copy)]
pub(super) struct Level {
    time: Duration,
    pub mapped: u64,
    pub resident: u64,
}

/// What is known of all rows with one [`Key`].
#[derive(Default)]
pub(super) struct Group {
    pub totals: Totals,
    pub series: Series,
    /// The latest sample.
    pub level: Option<Level>,
    /// The latest name of the process, since `exec` changes it.
    pub process: Option<String>,
    named_at: Duration,
    tagged: bool,
}

impl Group {
    pub fn count(&mut self, row: &Row, tick: i64) {
        self.totals.add(row);
        self.series.add(tick, row.misses.unwrap_or(0));
    }

    fn describe(&mut self, by: By, row: &Row) {
        if by != By::File && row.time >= self.named_at && row.process.is_some() {
            self.process.clone_from(&row.process);
            self.named_at = row.time;
        }
        self.tagged |= row.tag.is_some();
        let sample = match by {
            By::File => row.file_mapped.zip(row.file_resident),
            // Each row of a tagged region covers only a part, and not every part has a row.
            By::Region if self.tagged || row.region.is_none() => return self.level = None,
            By::Region => row.size.zip(row.resident),
            By::Time | By::Pid => None,
        };
        if let Some((mapped @ 1.., resident)) = sample
            && self.level.is_none_or(|level| row.time >= level.time)
        {
            self.level = Some(Level { time: row.time, mapped, resident });
        }
    }
}

/// The groups of one [`By`], while rows are still coming.
pub(super) struct Groups {
    by: By,
    places: FxHashMap<Key, usize>,
    groups: Vec<Group>,
    /// Reused, so that a row of a known group allocates nothing.
    probe: Key,
}

impl Groups {
    pub fn new(by: By) -> Self {
        Self { by, places: FxHashMap::default(), groups: Vec::new(), probe: Key::default() }
    }

    pub fn add(&mut self, row: &Row, tick: i64) {
        self.probe.set(self.by, row);
        let place = self.places.get(&self.probe).copied().unwrap_or_else(|| {
            self.places.insert(std::mem::take(&mut self.probe), self.groups.len());
            self.groups.push(Group::default());
            self.groups.len() - 1
        });
        self.groups[place].count(row, tick);
        self.groups[place].describe(self.by, row);
    }

    /// Most misses first, then most loaded.
    pub fn ranked(&self) -> Vec<(&Key, &Group)> {
        let mut ranked: Vec<_> =
            self.places.iter().map(|(key, &place)| (key, &self.groups[place])).collect();
        ranked.sort_unstable_by_key(|&(key, Group { totals, .. })| {
            (Reverse((totals.misses, totals.loaded.sum)), key)
        });
        ranked
    }

    pub fn totals_mut(&mut self) -> impl Iterator<Item = &mut Totals> {
        self.groups.iter_mut().map(|group| &mut group.totals)
    }
}
