//! Giving the time and the misses of a call that loads pages to the regions that it covered.

use super::mappings::Mappings;
use super::regions::Regions;
use super::space::Segment;
use super::tags::Tags;
use crate::types::{Advice, Extras, Mapping, Nanos, Pid, PopulateCall, Spans};

/// A call's time is shared among tags and labels by so many of its pages, evenly spaced.
const POINTS: u64 = 1024;

/// Reading a page takes at least so many times as long as making a new one.
const READ_COST: u64 = 4;

/// The call ended at `time`. What no file can be given goes to `unplaced`. Memory that is no file's
/// is not loaded from anywhere, so a call on that alone does not count.
pub(super) fn place(
    mappings: &mut Mappings,
    unplaced: &mut Extras,
    (pid, time): (Pid, Nanos),
    call: &PopulateCall,
) {
    let Mappings { processes, regions } = mappings;
    let Some(process) = processes.get(&pid) else { return };
    let is_file = |segment: &Segment| regions[segment.region].source.file().is_some();
    let (segments, anonymous): (Vec<_>, Vec<_>) =
        process.space.within(&call.addresses).into_iter().partition(is_file);
    let Some(first) = segments.first().map(|segment| regions[segment.region].source) else {
        return;
    };
    let is_one_file = anonymous.is_empty()
        && segments.iter().all(|segment| regions[segment.region].source == first);
    // Of several files, or beside swapped memory, nothing tells which had how many misses.
    let mut misses = if is_one_file { call.misses } else { 0 };

    let weight = |segment| match is_one_file {
        true => Segment::len(segment),
        false => cold_pages(regions, segment, time.saturating_sub(call.took)),
    };
    let weights = Vec::from_iter(segments.iter().map(weight));
    let (mut all, mut left) = (weights.iter().sum::<u64>(), call.took);
    let writable = anonymous.iter().filter(|segment| segment.protection & Mapping::WRITABLE != 0);
    let new_pages = writable.map(Segment::len).sum::<u64>() / regions.page_size();
    // If making those may have taken over a tenth of the time, the files' part is unknown.
    if new_pages / READ_COST > all / 10 {
        return unplaced.count_populate(left, 0);
    }
    for (segment, weight) in segments.iter().zip(weights).filter(|(_, weight)| *weight > 0) {
        let took = (u128::from(left) * u128::from(weight) / u128::from(all)) as Nanos;
        (left, all) = (left - took, all - weight);
        give(regions, &process.tags, segment, took, std::mem::take(&mut misses));
    }
    if left > 0 {
        unplaced.count_populate(left, 0);
    }
}

/// How many of a segment's pages may have had to be read. Nothing is known of code.
fn cold_pages(regions: &Regions, segment: &Segment, since: Nanos) -> u64 {
    let region = &regions[segment.region];
    let Some(key) = region.source.file().filter(|_| regions.is_data(region)) else { return 0 };
    let (file, page_size) = (&regions.files[key], regions.page_size());
    let in_file = segment.offset..segment.offsets().end.min(file.size.unwrap_or(u64::MAX));
    file.absent_since(since, &Spans::from(in_file).pages(page_size))
}

/// The misses go to a tag only if it has all of the pages.
fn give(regions: &mut Regions, tags: &Tags, segment: &Segment, took: Nanos, misses: u64) {
    let (page_size, region) = (regions.page_size(), &regions[segment.region]);
    let Some(key) = region.source.file() else { return };
    let (pages, is_random) = (segment.len() / page_size, region.advice.intersects(Advice::RANDOM));
    let file = &mut regions.files[key];
    file.turnover.get_or_insert_default().add_populated(pages, is_random);

    let is_named = file.labels.is_some() || tags.has_any_in(&segment.addresses());
    let (points, mut names) = (if is_named { pages.clamp(1, POINTS) } else { 1 }, Vec::new());
    for point in 0..points {
        // In a page's middle, since a range that was rounded out to pages begins in its neighbour.
        let address = segment.start + pages * point / points * page_size + page_size / 2;
        let (extras, name) =
            regions.extras_at(segment.region, segment.offset_of(address), tags.at(address), 0);
        extras.count_populate(took / points + u64::from(point < took % points), 0);
        names.push(name);
    }
    names.dedup();
    let middle = segment.start + page_size / 2;
    let extras = match names.len() {
        1 => regions.extras_at(segment.region, segment.offset_of(middle), tags.at(middle), 0).0,
        _ => &mut regions[segment.region].extras,
    };
    extras.count_populate(0, misses);
}
