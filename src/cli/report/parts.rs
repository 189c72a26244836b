//! A tag's residency, from the rows of all regions that carry it.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::group::Level;
use crate::log::Row;

/// For each path, the latest sample of the region that holds most of a tag.
///
/// A row does not say which bytes its part has, and two mappings of a file may share any of them.
/// So only parts with different paths are added up.
#[derive(Default)]
pub(super) struct Parts(FxHashMap<Box<str>, Option<Sample>>);

#[derive(Clone, Copy)]
struct Sample {
    region: (Option<u32>, Option<u64>),
    level: Level,
}

impl Parts {
    pub fn add(&mut self, row: &Row) {
        let path = row.path.as_deref().unwrap_or_default();
        let new = Level::of(row.time, row.size.zip(row.resident))
            .map(|level| Sample { region: (row.pid, row.region), level });
        match (self.0.get_mut(path), new) {
            (None, _) => drop(self.0.insert(path.into(), new)),
            (Some(old), Some(new)) if old.is_none_or(|old| new.replaces(old)) => *old = Some(new),
            _ => {}
        }
    }

    /// The sum over the paths that were sampled.
    pub fn level(&self) -> Option<Level> {
        self.0.values().flatten().map(|sample| sample.level).reduce(|a, b| Level {
            time: Duration::max(a.time, b.time),
            mapped: a.mapped.saturating_add(b.mapped),
            resident: a.resident.saturating_add(b.resident),
        })
    }

    /// The path, if there is only one.
    pub fn path(&self) -> Option<&str> {
        self.0.keys().next().filter(|_| self.0.len() == 1).map(|path| &**path)
    }
}

impl Sample {
    fn replaces(self, old: Self) -> bool {
        // Folded rows have no number, and so are never known to be of the same region.
        if self.region == old.region && self.region.1.is_some() {
            self.level.time >= old.level.time
        } else {
            (self.level.mapped, self.level.time) >= (old.level.mapped, old.level.time)
        }
    }
}
