//! The sums of a recording while it is being made, for a bounded number of tags and files.

use std::collections::BTreeMap;

use super::sums::{Sums, combine};
use crate::log::Method;
use crate::types::{Interval, NoteKey, RegionKind, Text};

/// How many tags, and how many files, have sums of their own. Half are kept for those that fault.
pub const MAX_SUMMED_NAMES: usize = 1 << 18;

/// A name never loses its place, and gets one late only if it had no fault before. So the faults of
/// each name that has a place are complete.
#[derive(Clone, Debug, Default)]
pub struct NamedSums {
    pub names: BTreeMap<Text, Sums>,
    /// Of all names that found no place.
    pub others: Option<Sums>,
}

impl NamedSums {
    fn add(&mut self, name: &Text, sums: &Sums, has_faults: bool) {
        let room = if has_faults { MAX_SUMMED_NAMES } else { MAX_SUMMED_NAMES / 2 };
        if let Some(known) = self.names.get_mut(name) {
            known.merge(sums);
        } else if self.names.len() < room {
            self.names.insert(name.clone(), *sums);
        } else {
            self.others.get_or_insert_default().merge(sums);
        }
    }
}

/// All intervals so far.
#[derive(Clone, Debug, Default)]
pub struct RunningSums {
    /// Placed and unplaced.
    pub misses: u64,
    pub unplaced: u64,
    pub lost: u64,
    pub method: Method,
    pub warnings: Vec<String>,
    pub tags: NamedSums,
    pub files: NamedSums,
}

impl RunningSums {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add(&mut self, interval: &Interval) {
        for row in &interval.rows {
            let sums = Sums::of_region(row, interval);
            if let Some(tag) = &row.tag {
                self.tags.add(tag, &sums, row.has_faults());
            }
            if matches!(row.kind, RegionKind::File | RegionKind::Shm) {
                self.files.add(&row.path, &sums, row.has_faults());
            }
        }
        let unplaced = Sums::of_unplaced(interval);
        self.misses += interval.misses();
        self.unplaced += unplaced.misses;
        self.lost += interval.check.lost;
        self.method = combine(self.method, unplaced.method);
        for note in interval.notes.iter().filter(|note| note.key == NoteKey::Warning) {
            self.warnings.push(String::from_utf8_lossy(&note.value).into());
        }
    }
}
