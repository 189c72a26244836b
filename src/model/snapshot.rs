//! The rows of the interval under way, for a snapshot.

use super::mappings::Mappings;
use crate::types::{RegionKind, RegionRow};

/// The misses so far, on rows that hold nothing else.
pub(super) fn rows(Mappings { processes, regions }: &Mappings) -> Vec<RegionRow> {
    let mut rows = Vec::new();
    for (key, region) in regions.iter().filter(|(_, region)| regions.is_shown(region)) {
        let mut rest = RegionRow {
            kind: RegionKind::Anon,
            misses: region.misses,
            extras: region.extras.clone(),
            ..RegionRow::default()
        };
        if let Some(file) = region.source.file().map(|key| &regions.files[key]) {
            (rest.kind, rest.path) = (file.kind, regions.path_of(key));
        }
        for (name, counts) in region.tagged.iter().flat_map(|tagged| &tagged.counts) {
            rest.misses -= counts.misses;
            rows.push(RegionRow {
                tag: Some(name.clone()),
                misses: counts.misses,
                extras: counts.extras.clone(),
                ..rest.clone()
            });
        }
        rows.push(rest);
    }
    let ended = regions
        .iter()
        .flat_map(|(_, region)| &region.tagged)
        .flat_map(|tagged| tagged.ended_claims());
    let names = processes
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
