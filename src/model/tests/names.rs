//! Tags and labels against a search of all of them for every byte that matters.

use std::collections::BTreeMap;
use std::ops::Range;

use proptest::prelude::*;

use super::{ClockedModel, PAGE, bytes, mapping, seeded};
use crate::types::{EventKind, LabelRange, Labels, Matcher, PageFault, RegionRow, Text};

/// Ranges begin and end at multiples of this, so some cover a page's first byte and some do not.
const UNIT: u64 = PAGE / 2;

/// The mapping: 12 pages at page 100, from page 2 of the file.
const ADDRESS: u64 = 100 * PAGE;
const OFFSETS: Range<u64> = 2 * PAGE..14 * PAGE;

#[derive(Debug)]
struct EveryFile;

impl Matcher for EveryFile {
    fn groups_for(&self, _: &[u8]) -> Vec<usize> {
        vec![0, 1]
    }
}

fn name(number: u32) -> Text {
    format!("name{number}").as_bytes().into()
}

fn address(offset: u64) -> u64 {
    ADDRESS + offset - OFFSETS.start
}

fn ranges() -> impl Strategy<Value = Vec<(Range<u64>, u32)>> {
    let range = (0..30u64, 1..12u64, 0..4u32);
    prop::collection::vec(
        range.prop_map(|(at, length, name)| (at * UNIT..(at + length) * UNIT, name)),
        0..14,
    )
}

/// Sums a cell for each name, leaving out zeros.
fn sums(
    rows: &[RegionRow],
    cell: impl Fn(&RegionRow) -> Option<u64>,
) -> BTreeMap<Option<Text>, u64> {
    let cells: Vec<_> = rows.iter().map(|row| (row.tag.clone(), cell(row).unwrap())).collect();
    let sums: BTreeMap<_, _> = cells.iter().cloned().collect();
    assert_eq!(sums.len(), cells.len(), "a name has two rows");
    sums.into_iter().filter(|(_, sum)| *sum > 0).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_smallest_and_then_the_newest_name_gets_each_miss_byte_and_page(
        labels in ranges(),
        tags in ranges(),
        misses in prop::collection::vec(OFFSETS, 0..30),
        resident in prop::collection::btree_set(2..14u32, 0..12),
    ) {
        let mut groups = vec![Vec::new(), Vec::new()];
        for ((offsets, name), line) in labels.iter().cloned().zip(0..) {
            groups[line as usize % 2].push(LabelRange { offsets, name, line });
        }
        let mut clocked = ClockedModel::with_labels(Some(Labels { names: (0..4).map(name).collect(), groups, matcher: Box::new(EveryFile) }));
        clocked.send(1, EventKind::Area(mapping(&(100..112), 1, 2).into()));
        for ((offsets, number), id) in tags.iter().zip(1..) {
            clocked.send(1, EventKind::tagged(id, address(offsets.start)..address(offsets.end), name(*number)));
        }
        clocked.close(&[]);
        for offset in &misses {
            clocked.send(1, EventKind::Fault(PageFault::miss(address(*offset))));
        }
        let rows = clocked.close(&Vec::from_iter(resident.iter().copied()));

        let expected = |offsets: Vec<u64>, weight: u64| {
            let mut sums = BTreeMap::new();
            for offset in offsets {
                let newest_first = labels.iter().chain(&tags).rev().filter(|(range, _)| range.contains(&offset));
                let winner = newest_first.min_by_key(|(range, _)| range.end - range.start);
                *sums.entry(winner.map(|(_, number)| name(*number))).or_default() += weight;
            }
            sums
        };
        let first_bytes = expected(resident.iter().map(|page| u64::from(*page) * PAGE).collect(), PAGE);
        prop_assert_eq!(sums(&rows, |row| Some(row.misses)), expected(misses, 1));
        prop_assert_eq!(&sums(&rows, |row| row.resident.get()), &first_bytes);
        prop_assert_eq!(&sums(&rows, |row| Some(row.loaded.get()? - row.evicted.get()?)), &first_bytes);
        let mut sizes = expected(OFFSETS.step_by(UNIT as usize).collect(), UNIT);
        // The untagged rest is too small to have a row when nothing has happened in it.
        sizes.retain(|name, _| name.is_some() || rows.iter().any(|row| row.tag.is_none()));
        prop_assert_eq!(sums(&rows, |row| row.size.get()), sizes);
    }
}

fn tagged_misses(clocked: &mut ClockedModel) -> Vec<(Option<Text>, u64)> {
    let rows = clocked.close(&[]).into_iter().filter(|row| row.misses > 0);
    rows.map(|row| (row.tag, row.misses)).collect()
}

#[test]
fn a_tag_moves_with_its_memory_and_ends_with_it() {
    for file in [0, 1] {
        let mut clocked = ClockedModel::new();
        clocked.send(1, EventKind::Area(mapping(&(0..4), file, 0).into()));
        clocked.send(1, EventKind::tagged(1, bytes(&(1..3)), name(0)));
        clocked.send(1, EventKind::MovedFrom { range: bytes(&(0..4)), stays: false });
        clocked.send(1, EventKind::MovedTo { range: bytes(&(10..14)), from_address: 0 });
        clocked.miss(1, 11);
        assert_eq!(tagged_misses(&mut clocked), [(Some(name(0)), 1)]);

        clocked.send(1, EventKind::Unmapped(bytes(&(11..12))));
        clocked.send(1, EventKind::Area(mapping(&(11..12), file, 1).into()));
        clocked.miss(1, 11);
        clocked.miss(1, 12);
        let mut misses = tagged_misses(&mut clocked);
        misses.sort();
        assert_eq!(misses, [(None, 1), (Some(name(0)), 1)]);
    }
}
