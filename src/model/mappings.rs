//! All processes and their regions together: forks, and who speaks for a region that several have.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::process::{EVERYTHING, Process};
use super::regions::Regions;
use super::touches::TouchTracking;
use crate::types::{Nanos, Pid};

/// Every process, and the regions that their address spaces refer to.
#[derive(Debug)]
pub(super) struct Mappings {
    pub processes: FxHashMap<Pid, Process>,
    pub regions: Regions,
}

impl Mappings {
    /// Returns false if the parent is unknown.
    pub fn fork(&mut self, pid: Pid, parent: Pid, time: Nanos) -> bool {
        let Some(parent) = self.processes.get_mut(&parent) else { return false };
        let mut child = parent.fork(pid, time, &mut self.regions);
        // Each process's page tables are read, whether or not any event concerns them.
        if self.regions.touch_tracking() != TouchTracking::Off {
            child.take_inherited(&EVERYTHING, &mut self.regions);
        }
        self.processes.insert(pid, child);
        true
    }

    /// Comes before anything is done to these addresses.
    pub fn take_inherited(&mut self, pid: Pid, range: &Range<u64>) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.take_inherited(range, &mut self.regions);
        }
    }

    /// A child's idle copy of a region has no rows while the parent's has. For each region that has
    /// ended since the last call, one copy takes its place, as when a daemon's parent has gone.
    pub fn replace_ended_parents(&mut self) {
        let mut lineages = self.regions.take_ended_lineages();
        if lineages.is_empty() {
            return;
        }
        let (mut unplaced, mut pids) = (lineages.clone(), Vec::from_iter(self.processes.keys()));
        pids.sort_unstable();
        for pid in pids.into_iter().copied().collect::<Vec<_>>() {
            if let Some(process) = self.processes.get_mut(&pid) {
                unplaced
                    .retain(|lineage| !process.take_inherited_copy(*lineage, &mut self.regions));
            }
        }
        let copies = self.regions.iter().filter(|(_, region)| {
            region.is_inherited && region.ended_in.is_none() && lineages.remove(&region.lineage)
        });
        for key in copies.map(|(key, _)| key).collect::<Vec<_>>() {
            (self.regions[key].is_inherited, self.regions[key].is_passed_on) = (false, true);
        }
    }
}
