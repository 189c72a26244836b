//! Sorts rows into groups by file, region, tag, process or cgroup, and keeps a bounded record of each.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::ranking::Ranking;
use super::residency::{Level, RegionPart, TagResidency};
use super::series::MissSeries;
use super::stalls::StallHistogram;
use super::sums::Sums;
use crate::log::{Kind, Row};

/// What one line of a report stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    /// A cgroup, in a recording of one or of the host
    Cgroup,
}

/// What tells a group from the others. Fields that its [`By`] ignores are empty.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKey {
    pub region: Option<u64>,
    pub pid: Option<u32>,
    /// A path, a tag or a cgroup. It is empty for all that has no tag.
    pub name: String,
}

impl GroupKey {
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
            By::Cgroup => (None, None, row.cgroup.as_deref().unwrap_or_default()),
        };
        (self.region, self.pid) = (region, pid);
        self.name.push_str(name);
    }
}

/// What is known of all rows with one [`GroupKey`].
#[derive(Default)]
pub struct Group {
    pub sums: Sums,
    pub series: MissSeries,
    pub stalls: StallHistogram,
    /// The latest sample.
    level: Option<Level>,
    /// Filled for [`By::Tag`], in place of `level`.
    pub tag: TagResidency,
    /// The latest name of the process, since `exec` changes it.
    pub process: Option<String>,
    /// Some of its rows are of a region, and not of a file that is only read.
    pub is_mapped: bool,
    /// The most that one of its rows had mapped of a file, sampled or not.
    pub most_mapped: u64,
    named_at: Duration,
    tagged: bool,
}

impl Group {
    /// Several groups, for a line that stands for them all.
    pub fn merged<'a>(groups: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for group in groups {
            all.merge(group);
        }
        all
    }

    fn merge(&mut self, other: &Self) {
        self.sums.merge(&other.sums);
        self.stalls.merge(&other.stalls);
        self.series.merge(&other.series);
        self.level = self.level.into_iter().chain(other.level()).reduce(Level::plus);
        self.is_mapped |= other.is_mapped;
        self.most_mapped = self.most_mapped.saturating_add(other.most_mapped);
    }

    pub(super) fn count(&mut self, row: &Row, tick: i64) {
        self.sums.add(row);
        self.stalls.add(row);
        self.series.add(tick, row.misses.unwrap_or(0));
    }

    pub fn level(&self) -> Option<Level> {
        self.level.or_else(|| self.tag.level())
    }

    fn describe(&mut self, by: By, row: &Row) {
        if matches!(by, By::Region | By::Pid) && row.time >= self.named_at && row.process.is_some()
        {
            self.process.clone_from(&row.process);
            self.named_at = row.time;
        }
        self.tagged |= row.tag.is_some();
        self.is_mapped |= row.kind != Kind::Read;
        self.most_mapped = self.most_mapped.max(row.file_mapped.unwrap_or(0));
        let sample = match by {
            By::File => Level::of_file(row),
            // Each row of a tagged region covers only a part, and not every part has a row.
            By::Region if self.tagged || row.region.is_none() => return self.level = None,
            By::Region => Level::of_part(row),
            By::Tag if row.kind == Kind::Read => None,
            By::Tag => return self.tag.add(&RegionPart::of_row(row)),
            By::Time | By::Pid | By::Cgroup => None,
        };
        Level::keep_latest(&mut self.level, sample);
    }
}

/// The groups of one [`By`], while rows are still coming.
pub struct Groups {
    pub by: By,
    places: FxHashMap<GroupKey, usize>,
    groups: Vec<Group>,
    /// Reused, so that a row of a known group allocates nothing.
    probe: GroupKey,
}

impl Groups {
    pub fn new(by: By) -> Self {
        Self { by, places: FxHashMap::default(), groups: Vec::new(), probe: GroupKey::default() }
    }

    pub(super) fn add(&mut self, row: &Row, tick: i64) -> &mut Group {
        self.probe.set(self.by, row);
        let by = self.by;
        let group = self.probed();
        group.count(row, tick);
        group.describe(by, row);
        group
    }

    fn probed(&mut self) -> &mut Group {
        let place = self.places.get(&self.probe).copied().unwrap_or_else(|| {
            self.places.insert(std::mem::take(&mut self.probe), self.groups.len());
            self.groups.push(Group::default());
            self.groups.len() - 1
        });
        &mut self.groups[place]
    }

    /// With the lines that `rename` gives one name added up.
    pub fn renamed<'a>(&'a self, rename: impl Fn(&'a str) -> &'a str) -> Self {
        let mut renamed = Self::new(self.by);
        for (key, &place) in &self.places {
            rename(&key.name).clone_into(&mut renamed.probe.name);
            renamed.probed().merge(&self.groups[place]);
        }
        renamed
    }

    /// Sets the latest sample of the line with this name, if there is one.
    pub(super) fn set_level(&mut self, name: &str, level: Level) {
        if let Some(place) = self.place_of(name) {
            self.groups[place].level = Some(level);
        }
    }

    pub(super) fn misses_of(&self, name: &str) -> u64 {
        self.place_of(name).map_or(0, |place| self.groups[place].sums.misses)
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.places.get(&GroupKey { name: name.into(), ..GroupKey::default() }).copied()
    }

    pub fn has_names(&self) -> bool {
        self.places.keys().any(|key| !key.name.is_empty())
    }

    pub fn ranked(&self, ranking: Ranking) -> Vec<(&GroupKey, &Group)> {
        let mut ranked: Vec<_> =
            self.places.iter().map(|(key, &place)| (key, &self.groups[place])).collect();
        ranked.sort_by_cached_key(|&(key, group)| (ranking.key(&group.sums, group.level()), key));
        ranked
    }

    pub(super) fn sums_mut(&mut self) -> impl Iterator<Item = &mut Sums> {
        self.groups.iter_mut().map(|group| &mut group.sums)
    }
}
