//! Sorts rows into groups by file, region, tag or process, and keeps a bounded record of each.

use std::cmp::Reverse;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::parts::Parts;
use super::series::Series;
use super::stalls::Stalls;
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
    /// A tag or label, over all files and processes
    Tag,
    /// A process
    Pid,
}

/// What tells a group from the others. Fields that its [`By`] ignores are empty.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub region: Option<u64>,
    pub pid: Option<u32>,
    /// A path, or a tag. It is empty for all that has no tag.
    pub name: String,
}

impl Key {
    fn set(&mut self, by: By, row: &Row) {
        self.name.clear();
        let path = row.path.as_deref().unwrap_or_default();
        // Region numbers repeat from one recording to the next, so they are not enough.
        let (region, pid, name) = match by {
            By::Time => (None, None, ""),
            By::File => (None, None, path),
            By::Region => (row.region, row.pid, path),
            By::Tag => (None, None, row.tag.as_deref().unwrap_or_default()),
            By::Pid => (None, row.pid, ""),
        };
        (self.region, self.pid) = (region, pid);
        self.name.push_str(name);
    }
}

/// How much of something was in memory at one time.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub time: Duration,
    pub mapped: u64,
    pub resident: u64,
}

impl Level {
    /// From the bytes mapped and resident, if both were measured and anything was mapped.
    pub fn of(time: Duration, sample: Option<(u64, u64)>) -> Option<Self> {
        sample.filter(|&(mapped, _)| mapped > 0).map(|(mapped, resident)| Self {
            time,
            mapped,
            resident,
        })
    }
}

/// What is known of all rows with one [`Key`].
#[derive(Default)]
pub(super) struct Group {
    pub totals: Totals,
    pub series: Series,
    pub stalls: Stalls,
    /// The latest sample.
    level: Option<Level>,
    /// Filled for [`By::Tag`], in place of `level`.
    pub parts: Parts,
    /// The latest name of the process, since `exec` changes it.
    pub process: Option<String>,
    named_at: Duration,
    tagged: bool,
}

impl Group {
    pub fn count(&mut self, row: &Row, tick: i64) {
        self.totals.add(row);
        self.stalls.add(row);
        self.series.add(tick, row.misses.unwrap_or(0));
    }

    pub fn level(&self) -> Option<Level> {
        self.level.or_else(|| self.parts.level())
    }

    fn describe(&mut self, by: By, row: &Row) {
        if matches!(by, By::Region | By::Pid) && row.time >= self.named_at && row.process.is_some()
        {
            self.process.clone_from(&row.process);
            self.named_at = row.time;
        }
        self.tagged |= row.tag.is_some();
        let sample = match by {
            By::File => row.file_mapped.zip(row.file_resident),
            // Each row of a tagged region covers only a part, and not every part has a row.
            By::Region if self.tagged || row.region.is_none() => return self.level = None,
            By::Region => row.size.zip(row.resident),
            By::Tag => return self.parts.add(row),
            By::Time | By::Pid => None,
        };
        if let Some(new) = Level::of(row.time, sample)
            && self.level.is_none_or(|level| row.time >= level.time)
        {
            self.level = Some(new);
        }
    }
}

/// The groups of one [`By`], while rows are still coming.
pub(super) struct Groups {
    pub by: By,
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

    /// Sets the latest sample of the line with this name, if there is one.
    pub fn set_level(&mut self, name: &str, level: Level) {
        if let Some(&place) = self.places.get(&Key { name: name.into(), ..Key::default() }) {
            self.groups[place].level = Some(level);
        }
    }

    pub fn has_names(&self) -> bool {
        self.places.keys().any(|key| !key.name.is_empty())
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
