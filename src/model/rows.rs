//! The cells that every region's rows have, and the rows of anonymous memory.

use super::mappings::Mappings;
use super::parts::Division;
use super::shapes::{RegionShape, tags_on};
use super::touch_rows;
use crate::types::{Measure, RegionKind, RegionRow, ScopeCells};

/// A row for each of the division's parts, and last the one for the rest.
pub(super) fn rows_without_residency(
    Mappings { processes, regions }: &mut Mappings,
    shape: &RegionShape,
    division: &Division,
    template: RegionRow,
) -> Vec<RegionRow> {
    let file = shape.source.file().map(|key| regions.files[key].identity());
    let region = &mut regions[shape.region];
    let lowest = shape.offsets.start();
    let is_file = shape.source.file().is_some();
    let in_file = |offset: Option<u64>| if is_file { offset.into() } else { Measure::NONE };
    let mut rest = RegionRow {
        pid: region.pid,
        process: region
            .ended_in
            .as_ref()
            .or(processes.get(&region.pid).map(|process| &process.name))
            .cloned()
            .unwrap_or_default(),
        address: (!region.is_folded).then_some(shape.addresses.start).into(),
        offset: in_file(lowest),
        size: (shape.offsets.total() - division.named.size).into(),
        advice: region.advice,
        ended: region.ended_in.is_some(),
        is_hooked: region.is_hooked || processes.get(&region.pid).is_some_and(|it| it.has_hooks),
        scoped: region.cgroup.clone().map(|cgroup| ScopeCells { cgroup, file }.into()),
        ..template
    };
    let mut rows = Vec::with_capacity(division.parts.len() + 1);
    let mut untagged_misses = region.misses;
    for (name, part) in &division.parts {
        let counts = region
            .tagged
            .as_mut()
            .and_then(|tagged| tagged.counts.remove(name))
            .unwrap_or_default();
        untagged_misses -= counts.misses;
        let distance = part.start.zip(lowest).map(|(start, lowest)| start - lowest);
        let address = match (is_file, shape.is_linear) {
            (true, true) => rest.address.get().zip(distance).map(|(at, distance)| at + distance),
            (true, false) => None,
            (false, _) => part.start,
        };
        rows.push(RegionRow {
            tag: Some(name.clone()),
            misses: counts.misses,
            extras: counts.extras,
            address: address.into(),
            offset: in_file(part.start),
            size: part.size.into(),
            ..rest.clone()
        });
    }
    (rest.misses, rest.extras) = (untagged_misses, region.extras.clone());
    rows.push(rest);
    rows
}

pub(super) fn divide_memory(mappings: &Mappings, shape: &RegionShape) -> Division {
    let (regions, tags) = (&mappings.regions, tags_on(mappings, shape.region));
    let tagged = regions[shape.region].tagged.as_deref();
    Division::new(&shape.offsets, tags, tagged, None, regions.page_size())
}

/// `resident` has the bytes of the whole, and then of each part in order.
pub(super) fn memory_rows(
    mappings: &mut Mappings,
    shape: &RegionShape,
    resident: Option<&Vec<u64>>,
) -> Vec<RegionRow> {
    let path = mappings.regions.path_of(shape.region);
    let template = RegionRow { kind: RegionKind::Anon, path, ..RegionRow::default() };
    let division = divide_memory(mappings, shape);
    let mut rows = rows_without_residency(mappings, shape, &division, template);
    touch_rows::add_to_tags(&mappings.regions, shape, &division, &mut rows);
    if let Some((whole, parts)) = resident.and_then(|resident| resident.split_first()) {
        let rest = whole.saturating_sub(parts.iter().sum());
        for (row, bytes) in rows.iter_mut().zip(parts.iter().chain([&rest])) {
            row.resident = (*bytes).into();
        }
    }
    rows
}
