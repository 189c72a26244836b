//! How much of a file or a tag is in memory.
//!
//! A file has its latest sample. A tag may be in many regions. A row does not say which bytes its
//! part has, and two mappings of a file may share any of them. So each path counts with one region,
//! the one that holds most of the tag, and the paths are added up.
//!
//! [`TagResidency`] applies that rule to all regions of a recording, and [`MappedParts`] to those that
//! are mapped at the moment.

use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::sums::combine;
use crate::log::{Method, Row};
use crate::types::{Interval, RegionRow};

/// How much of something was in memory at one time.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub time: Duration,
    pub mapped: u64,
    pub resident: u64,
    /// A lower bound where only page tables could be seen.
    pub method: Method,
}

impl Level {
    /// `None` unless both were measured and anything was mapped.
    fn new(time: Duration, mapped: Option<u64>, resident: Option<u64>) -> Option<Self> {
        let mapped = mapped.filter(|&mapped| mapped > 0)?;
        Some(Self { time, mapped, resident: resident?, method: Method::Exact })
    }

    fn at_least(time: Duration, mapped: Option<u64>, resident: Option<u64>) -> Option<Self> {
        Some(Self { method: Method::LowerBound, ..Self::new(time, mapped, resident)? })
    }

    pub fn exactly_resident(self) -> Option<u64> {
        (self.method == Method::Exact).then_some(self.resident)
    }

    /// Of the row's whole file. For one that is only read, all of it stands for what is mapped.
    pub fn of_file(row: &Row) -> Option<Self> {
        Self::new(row.time, row.file_mapped, row.file_resident)
            .or_else(|| Self::at_least(row.time, row.file_mapped, row.least_file_resident))
            .or_else(|| Self::new(row.time, row.read_size, row.read_resident))
    }

    /// Of the bytes that the row covers.
    pub fn of_part(row: &Row) -> Option<Self> {
        Self::new(row.time, row.size, row.resident)
            .or_else(|| Self::at_least(row.time, row.size, row.least_resident))
    }

    /// Like [`of_file`](Self::of_file), before the row is written.
    pub fn of_region_file(row: &RegionRow, interval: &Interval) -> Option<Self> {
        let time = Duration::from_millis(interval.unix_millis);
        Self::new(time, row.file_mapped.get(), row.file_resident.get())
    }

    /// Logs can be read in any order, so the sample that comes last need not be the latest.
    pub fn keep_latest(known: &mut Option<Self>, new: Option<Self>) {
        if new.is_some_and(|new| known.is_none_or(|known| new.time >= known.time)) {
            *known = new;
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            time: self.time.max(other.time),
            mapped: self.mapped.saturating_add(other.mapped),
            resident: self.resident.saturating_add(other.resident),
            method: combine(self.method, other.method),
        }
    }
}

/// Region numbers repeat from one recording to the next, so the process is a part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum RegionId {
    Numbered {
        pid: u32,
        number: u64,
    },
    /// Mappings that were made and unmapped within the interval of this time.
    Folded {
        pid: u32,
        millis: u64,
    },
}

impl RegionId {
    fn new(pid: u32, number: Option<u64>, time: Duration) -> Self {
        match number {
            Some(number) => Self::Numbered { pid, number },
            None => Self::Folded { pid, millis: time.as_millis() as u64 },
        }
    }
}

/// What one row says about its part of a region.
#[derive(Clone, Copy)]
pub struct RegionPart<'a> {
    path: &'a [u8],
    region: RegionId,
    level: Option<Level>,
    has_ended: bool,
}

impl<'a> RegionPart<'a> {
    pub fn of_row(row: &'a Row) -> Self {
        Self::with_path(row, row.path.as_deref().unwrap_or_default())
    }

    /// For a row whose own path has been replaced by its group's.
    pub fn with_path(row: &Row, path: &'a str) -> Self {
        Self {
            path: path.as_bytes(),
            region: RegionId::new(row.pid.unwrap_or(0), row.region, row.time),
            level: Level::of_part(row),
            has_ended: row.ended || row.region.is_none(),
        }
    }

    /// Like [`of_row`](Self::of_row), before the row is written.
    pub fn of_region(row: &'a RegionRow, interval: &Interval) -> Self {
        let time = Duration::from_millis(interval.unix_millis);
        Self {
            path: &row.path,
            region: RegionId::new(row.pid, row.region.get(), time),
            level: Level::new(time, row.size.get(), row.resident.get()),
            has_ended: row.ended || row.region.get().is_none(),
        }
    }

    fn sample(&self) -> Option<PartSample> {
        self.level.map(|level| PartSample { region: self.region, level })
    }
}

#[derive(Clone, Copy, Debug)]
struct PartSample {
    region: RegionId,
    level: Level,
}

impl PartSample {
    /// Takes the place of `chosen`, if it is now the one that counts for their path. Of equal ones, the
    /// one that is offered last does.
    fn offer(self, chosen: &mut Option<Self>) {
        let counts = chosen.is_none_or(|old| {
            if self.region == old.region && matches!(self.region, RegionId::Numbered { .. }) {
                self.level.time >= old.level.time
            } else {
                (self.level.mapped, self.level.time) >= (old.level.mapped, old.level.time)
            }
        });
        if counts {
            *chosen = Some(self);
        }
    }

    fn sum<'a>(chosen: impl Iterator<Item = &'a Option<Self>>) -> Option<Level> {
        chosen.flatten().map(|sample| sample.level).reduce(Level::plus)
    }
}

/// A tag over a whole recording. A region that was unmapped counts with its last sample.
#[derive(Clone, Default)]
pub struct TagResidency(FxHashMap<Box<[u8]>, Option<PartSample>>);

impl TagResidency {
    pub fn add(&mut self, part: &RegionPart) {
        match (self.0.get_mut(part.path), part.sample()) {
            (Some(chosen), Some(sample)) => sample.offer(chosen),
            (Some(_), None) => {}
            (None, sample) => drop(self.0.insert(part.path.into(), sample)),
        }
    }

    pub fn level(&self) -> Option<Level> {
        PartSample::sum(self.0.values())
    }

    pub fn path_count(&self) -> usize {
        self.0.len()
    }

    /// The path, if there is only one.
    pub fn only_path(&self) -> Option<&str> {
        if self.0.len() == 1 { str::from_utf8(self.0.keys().next()?).ok() } else { None }
    }
}

/// A tag at one moment: the latest sample of each region that has it.
#[derive(Clone, Debug, Default)]
pub struct MappedParts {
    /// By the path's hash and the region, each with its place among the samples.
    latest: FxHashMap<(u64, RegionId), (u64, Level)>,
    samples: u64,
}

impl MappedParts {
    /// Also enters the part's region in `mapped`.
    pub fn add(&mut self, part: &RegionPart, mapped: &mut MappedRegions) {
        mapped.add(part);
        let Some(level) = part.level else { return };
        let key = (FxBuildHasher.hash_one(part.path), part.region);
        // Sweeping only when the table would have to grow keeps the cost per row constant.
        if self.latest.len() == self.latest.capacity() && !self.latest.contains_key(&key) {
            self.latest.retain(|(_, region), _| mapped.regions.contains(region));
            self.latest.reserve(self.latest.len());
        }
        self.samples += 1;
        self.latest.insert(key, (self.samples, level));
    }

    /// `None` if no region with a sample is among `mapped`.
    pub fn level(&self, mapped: &MappedRegions) -> Option<Level> {
        let mut parts: Vec<_> =
            self.latest.iter().filter(|((_, region), _)| mapped.regions.contains(region)).collect();
        parts.sort_unstable_by_key(|(_, (place, _))| *place);
        let mut paths = FxHashMap::default();
        for (&(path, region), &(_, level)) in parts {
            PartSample { region, level }.offer(paths.entry(path).or_default());
        }
        PartSample::sum(paths.values())
    }
}

/// Regions that have had a row, and not yet their last.
#[derive(Clone, Debug, Default)]
pub struct MappedRegions {
    regions: FxHashSet<RegionId>,
    /// They stay among `regions` until [`forget_ended`](Self::forget_ended).
    ended: Vec<RegionId>,
}

impl MappedRegions {
    pub fn add(&mut self, part: &RegionPart) {
        self.regions.insert(part.region);
        self.notice_end(part);
    }

    /// For a row without a tag. No row says that a tag was dropped, so this may be the only sign that
    /// the region that had it is gone.
    pub fn notice_end(&mut self, part: &RegionPart) {
        if part.has_ended && self.regions.contains(&part.region) {
            self.ended.push(part.region);
        }
    }

    pub fn forget_ended(&mut self) {
        for region in self.ended.drain(..) {
            self.regions.remove(&region);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }
}
