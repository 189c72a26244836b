//! A look at the interval under way, for a snapshot.

use super::Model;
use crate::types::{RegionKind, RegionRow};

impl Model {
    /// Whether some miss of the interval under way may be missing from its region.
    pub fn is_in_doubt_so_far(&self) -> bool {
        self.is_in_doubt || self.has_parked_faults()
    }

    /// The misses of the interval under way, on rows that hold nothing else.
    pub fn rows_so_far(&self) -> Vec<RegionRow> {
        let mut rows = Vec::new();
        for (key, region) in self.regions.iter().filter(|(_, region)| self.regions.is_shown(region))
        {
            let mut rest = RegionRow {
                kind: RegionKind::Anon,
                misses: region.misses,
                extras: region.extras.clone(),
                ..RegionRow::default()
            };
            if let Some(file) = region.source.file().map(|key| &self.regions.files[key]) {
                (rest.kind, rest.path) = (file.kind, self.regions.path_of(key));
            }
            for (name, tally) in region.tagged.iter().flat_map(|tagged| &tagged.tallies) {
                rest.misses -= tally.misses;
                rows.push(RegionRow {
                    tag: Some(name.clone()),
                    misses: tally.misses,
                    extras: tally.extras.clone(),
                    ..rest.clone()
                });
            }
            rows.push(rest);
        }
        let ended = self
            .regions
            .iter()
            .flat_map(|(_, region)| &region.tagged)
            .flat_map(|tagged| tagged.ended_claims());
        let names = self
            .processes
            .values()
            .flat_map(|process| process.tags.names())
            .chain(ended.map(|claim| claim.name));
        rows.extend(names.map(|name| RegionRow {
            kind: RegionKind::Anon,
            tag: Some(name),
            ..RegionRow::default()
        }));
        rows
    }
}
