//! Without perf: shares each process's misses among its regions, by the pages that were loaded.

use super::files::restricted;
use super::{Closing, Model};
use crate::types::{Advice, Pid};

impl Model {
    /// `growth` is each process's misses in this interval. At most `budget` are placed in all.
    pub fn estimate(&mut self, closing: &Closing, growth: &[(Pid, u64)], mut budget: u64) {
        for &(pid, misses) in growth {
            let mut evidence = Vec::new();
            for view in closing.views.iter().filter(|view| self.regions[view.region].pid == pid) {
                let advice = self.regions[view.region].advice;
                let changes =
                    view.source.file().and_then(|key| self.regions.files[key].changes.as_ref());
                let Some(changes) =
                    changes.filter(|_| !advice.has_any(Advice::POPULATE.with(Advice::LOCKED)))
                else {
                    continue;
                };
                let loaded = restricted(&changes.loaded, &self.pages_used(view));
                let mut pages = loaded.iter();
                let runs = std::iter::from_fn(|| pages.next_range()).count() as u64;
                evidence.push((
                    view.region,
                    if advice.has_any(Advice::RANDOM) { loaded.len() } else { runs },
                ));
            }
            let explained: u64 = evidence.iter().map(|(_, weight)| weight).sum();
            let placed = misses.min(explained).min(budget);
            budget -= placed;
            for (region, weight) in evidence.into_iter().filter(|(_, weight)| *weight > 0) {
                self.regions[region].misses +=
                    (u128::from(placed) * u128::from(weight) / u128::from(explained)) as u64;
            }
        }
    }
}
