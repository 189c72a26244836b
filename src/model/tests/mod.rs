//! The model against a naive one that keeps a table entry for every page.

mod exits;
mod names;
mod reads;

use std::collections::BTreeMap;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Model, ModelOptions, Tasks};
use crate::types::{
    Backing, Event, EventKind, FileId, Labels, Mapping, PageFault, Pages, Pid, RegionRow,
    Residency, Scan, Spans, TaskReading,
};

const PAGE: u64 = 4096;
const PAGES: u64 = 24;

pub(super) fn seeded() -> Config {
    Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(super) fn bytes(pages: &Range<u64>) -> Range<u64> {
    pages.start * PAGE..pages.end * PAGE
}

/// File 0 stands for anonymous memory.
pub(super) fn mapping(pages: &Range<u64>, file: u64, first_page: u64) -> Mapping {
    let id = FileId { device: 1, inode: file, generation: 0 };
    let backing = Backing::named(path(file).replace("[anon]", "").as_bytes(), id);
    Mapping { addresses: bytes(pages), offset: first_page * PAGE, protection: 1, backing }
}

fn path(file: u64) -> String {
    if file == 0 { "[anon]".into() } else { format!("/data/{file}") }
}

/// A model with a clock that ticks for each event.
pub(super) struct ClockedModel {
    pub model: Model,
    pub time: u64,
}

impl ClockedModel {
    pub fn new() -> Self {
        Self::with_labels(None)
    }

    pub fn with_labels(labels: Option<Labels>) -> Self {
        let options = ModelOptions { page_size: PAGE, labels, ..ModelOptions::default() };
        Self { model: Model::new(options), time: 0 }
    }

    pub fn send(&mut self, pid: Pid, kind: EventKind) {
        self.time += 10;
        self.model.apply(Event { time: self.time, pid, kind });
    }

    pub fn miss(&mut self, pid: Pid, page: u64) {
        self.send(pid, EventKind::Fault(PageFault::miss(page * PAGE + 7)));
    }

    /// Ends the interval with these pages of every file in memory.
    pub fn close(&mut self, resident: &[u32]) -> Vec<RegionRow> {
        let mut ended = self.model.end_interval();
        for target in ended.begin_round(true, false).0 {
            let resident = super::file::restricted(&Pages::from_iter(resident), &target.pages);
            let sample = Residency {
                began: self.time,
                time: self.time,
                pages: target.pages,
                resident,
                file_size: 1 << 30,
                ..Residency::default()
            };
            ended.take_file_sample(target.key, Ok(sample));
        }
        ended.into_rows(self.time, self.time).regions
    }
}

fn misses_by_path(rows: &[RegionRow]) -> BTreeMap<(Pid, String), u64> {
    let mut sums = BTreeMap::new();
    for row in rows.iter().filter(|row| row.misses > 0) {
        *sums.entry((row.pid, String::from_utf8_lossy(&row.path).into())).or_default() +=
            row.misses;
    }
    sums
}

#[derive(Clone, Debug)]
enum TestStep {
    Map { pages: Range<u64>, file: u64, first_page: u64 },
    Unmap(Range<u64>),
    Move { from: u64, to: u64, length: u64 },
    Miss(u64),
    Scan,
    Fork,
    Exec,
    Close,
}

fn steps() -> impl Strategy<Value = Vec<(Pid, TestStep)>> {
    let pages = || (0..PAGES, 1..8u64).prop_map(|(start, length)| start..start + length);
    let step = prop_oneof![
        6 => (pages(), 0..4u64, 0..4u64).prop_map(|(pages, file, first_page)| TestStep::Map { pages, file, first_page }),
        3 => pages().prop_map(TestStep::Unmap),
        3 => (0..PAGES, 0..PAGES, 1..4u64).prop_map(|(from, to, length)| TestStep::Move { from, to, length }),
        12 => (0..PAGES).prop_map(TestStep::Miss),
        1 => Just(TestStep::Scan),
        1 => Just(TestStep::Fork),
        1 => Just(TestStep::Exec),
        1 => Just(TestStep::Close),
    ];
    prop::collection::vec((1..3u32, step), 0..120)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_miss_goes_to_the_file_that_held_its_page_then(steps in steps()) {
        let mut clocked = ClockedModel::new();
        // For each process and page: the file, and the page of the file.
        let mut tables: BTreeMap<Pid, BTreeMap<u64, (u64, u64)>> = BTreeMap::new();
        let mut expected: BTreeMap<(Pid, String), u64> = BTreeMap::new();
        for (pid, step) in steps.into_iter().chain([(1, TestStep::Close)]) {
            let table = tables.entry(pid).or_default();
            match step {
                TestStep::Map { pages, file, first_page } => {
                    clocked.send(pid, EventKind::Area(mapping(&pages, file, first_page).into()));
                    table.extend(pages.zip((first_page..).map(|page| (file, page))));
                }
                TestStep::Unmap(pages) => {
                    clocked.send(pid, EventKind::Unmapped(bytes(&pages)));
                    table.retain(|page, _| !pages.contains(page));
                }
                TestStep::Move { from, to, length } if (from..from + length).all(|page| table.contains_key(&page)) => {
                    clocked.send(pid, EventKind::MovedFrom { range: bytes(&(from..from + length)), stays: false });
                    clocked.send(pid, EventKind::MovedTo { range: bytes(&(to..to + length)), from_address: from * PAGE });
                    let moved: Vec<_> = (from..from + length).filter_map(|page| table.remove(&page)).collect();
                    table.extend((to..).zip(moved));
                }
                TestStep::Miss(page) if table.contains_key(&page) => {
                    clocked.miss(pid, page);
                    *expected.entry((pid, path(table[&page].0))).or_default() += 1;
                }
                TestStep::Scan => {
                    let mappings = table.iter().map(|(page, (file, at))| mapping(&(*page..page + 1), *file, *at)).collect();
                    clocked.send(pid, EventKind::Scanned(Scan { began: clocked.time + 1, mappings }.into()));
                }
                TestStep::Fork => {
                    clocked.send(3 - pid, EventKind::Forked { parent: pid });
                    let copy = table.clone();
                    tables.insert(3 - pid, copy);
                }
                TestStep::Exec => {
                    clocked.send(pid, EventKind::Execed);
                    table.clear();
                }
                TestStep::Close => {
                    prop_assert_eq!(misses_by_path(&clocked.close(&[])), std::mem::take(&mut expected));
                    let mapped = clocked.model.mapped_bytes();
                    prop_assert_eq!(mapped, tables.values().map(|table| table.len() as u64 * PAGE).sum::<u64>());
                }
                TestStep::Move { .. } | TestStep::Miss(_) => {}
            }
        }
    }

    #[test]
    fn spans_hold_what_a_set_of_numbers_holds(ranges in prop::collection::vec((0..60u64, 0..9u64), 0..12), from in 0..60u64) {
        let ranges = ranges.into_iter().map(|(start, length)| start..start + length);
        let numbers: std::collections::BTreeSet<u64> = ranges.clone().flatten().collect();
        let spans: Spans = ranges.collect();
        prop_assert!(spans.iter().flatten().eq(numbers.iter().copied()));
        prop_assert!(spans.gaps(from..70).flatten().eq((from..70).filter(|number| !numbers.contains(number))));
    }
}

#[test]
fn merged_areas_and_mprotect_make_no_new_region() {
    let mut clocked = ClockedModel::new();
    clocked.send(1, EventKind::Area(mapping(&(0..4), 1, 0).into()));
    // The neighbour that continues the file is reported together with the first.
    clocked.send(1, EventKind::Area(mapping(&(0..8), 1, 0).into()));
    clocked.send(1, EventKind::Area(Mapping { protection: 3, ..mapping(&(1..2), 1, 1) }.into()));
    let rows = clocked.close(&[]);
    let shapes: Vec<_> =
        rows.iter().map(|row| (row.offset.get(), row.size.get(), row.ended)).collect();
    assert_eq!(shapes, [(Some(0), Some(4 * PAGE), false), (Some(4 * PAGE), Some(4 * PAGE), false)]);
}

#[test]
fn a_late_munmap_spares_the_mapping_that_took_its_place() {
    let mut clocked = ClockedModel::new();
    clocked.send(1, EventKind::Area(mapping(&(0..4), 1, 0).into()));
    let called_at = clocked.time + 1;
    clocked.send(1, EventKind::Area(mapping(&(0..4), 2, 0).into()));
    clocked.model.apply(Event {
        time: called_at,
        pid: 1,
        kind: EventKind::Unmapped(bytes(&(0..4))),
    });
    clocked.miss(1, 0);
    assert_eq!(misses_by_path(&clocked.close(&[])), BTreeMap::from([((1, path(2)), 1)]));
}

#[test]
fn after_lost_records_no_miss_is_placed_until_a_scan_confirms_its_mapping() {
    let mut clocked = ClockedModel::new();
    clocked.send(1, EventKind::Area(mapping(&(0..4), 1, 0).into()));
    clocked.send(0, EventKind::RecordsLost { until: clocked.time + 15 });
    clocked.miss(1, 0);
    assert_eq!(clocked.model.take_wanted_scans(), [1]);
    clocked.send(
        1,
        EventKind::Scanned(
            Scan { began: clocked.time, mappings: vec![mapping(&(0..4), 2, 0)] }.into(),
        ),
    );
    clocked.miss(1, 0);
    assert_eq!(misses_by_path(&clocked.close(&[])), BTreeMap::from([((1, path(2)), 1)]));
}

#[test]
fn a_page_that_two_processes_map_is_loaded_and_evicted_once() {
    let mut clocked = ClockedModel::new();
    clocked.send(1, EventKind::Area(mapping(&(0..8), 1, 0).into()));
    clocked.send(2, EventKind::Area(mapping(&(0..8), 1, 0).into()));
    clocked.close(&[0, 1]);
    let rows = clocked.close(&[1, 2, 3, 4]);
    let sum = |cell: fn(&RegionRow) -> Option<u64>| rows.iter().map(cell).sum::<Option<u64>>();
    assert_eq!(
        (sum(|row| row.loaded.get()), sum(|row| row.evicted.get())),
        (Some(3 * PAGE), Some(PAGE))
    );
    assert!(rows.len() == 2 && rows.iter().all(|row| row.resident.get() == Some(4 * PAGE)));
}

#[test]
fn pages_found_resident_without_a_baseline_are_not_called_loaded() {
    let mut clocked = ClockedModel::new();
    clocked.send(1, EventKind::Area(mapping(&(0..8), 1, 0).into()));
    let rows = clocked.close(&[0, 1]);
    assert_eq!((rows[0].loaded.get(), rows[0].resident.get()), (None, Some(2 * PAGE)));
}

#[test]
fn a_child_that_is_read_as_a_zombie_before_its_birth_is_reported_counts_once() {
    let mut tasks = Tasks::default();
    tasks.adopt(1, TaskReading::default());
    let last = TaskReading { parent: 1, misses: 20, is_final: true, ..TaskReading::default() };
    for (time, kind) in [(0, EventKind::Found { parent: 1 }), (5, EventKind::Forked { parent: 1 })]
    {
        tasks.observe(&Event { time, pid: 2, kind });
        tasks.update(2, last);
    }
    assert_eq!(tasks.totals().0, 20);
}

#[test]
fn children_from_before_the_recording_do_not_hide_one_that_is_not_waited_for() {
    let mut tasks = Tasks::default();
    tasks.adopt(1, TaskReading { reaped_misses: 500, ..TaskReading::default() });
    tasks.observe(&Event { time: 5, pid: 2, kind: EventKind::Forked { parent: 1 } });
    tasks.update(2, TaskReading { parent: 1, misses: 20, is_final: true, ..<_>::default() });
    tasks.remove(2);
    assert_eq!((tasks.totals().0, tasks.is_complete()), (20, true));
}

#[test]
fn a_dead_child_counts_once_whether_or_not_its_parent_waited() {
    for (reaped_misses, total, is_complete) in [(30, 35, true), (0, 25, false)] {
        let mut tasks = Tasks::default();
        tasks.adopt(1, TaskReading { misses: 100, ..TaskReading::default() });
        tasks.observe(&Event { time: 0, pid: 2, kind: EventKind::Forked { parent: 1 } });
        tasks.update(2, TaskReading { parent: 1, misses: 20, ..TaskReading::default() });
        tasks.remove(2);
        let reading = TaskReading {
            misses: 105,
            reaped_misses,
            reaped_minor_faults: reaped_misses,
            ..TaskReading::default()
        };
        tasks.update(1, reading);
        assert_eq!((tasks.totals().0, tasks.is_complete()), (total, is_complete));
    }
}

#[test]
fn a_scan_does_not_bring_back_what_was_unmapped_or_moved_while_it_was_read() {
    let moved_from = || EventKind::MovedFrom { range: bytes(&(0..4)), stays: false };
    let moved_to = || EventKind::MovedTo { range: bytes(&(8..12)), from_address: 0 };
    let cases = [
        (vec![EventKind::Unmapped(bytes(&(0..4)))], None),
        (vec![moved_from(), moved_to()], None),
        (vec![moved_from()], Some(moved_to())),
    ];
    for (during, after) in cases {
        let mut clocked = ClockedModel::new();
        clocked.send(1, EventKind::Area(mapping(&(0..4), 1, 0).into()));
        clocked.close(&[]);
        let scan = Scan { began: clocked.time + 1, mappings: vec![mapping(&(0..4), 1, 0)] };
        for kind in during.into_iter().chain([EventKind::Scanned(scan.into())]).chain(after) {
            clocked.send(1, kind);
        }
        assert_eq!(clocked.close(&[]).len(), 1);
    }
}

#[test]
fn code_has_no_row_even_if_an_interval_ends_before_it_is_known_as_code() {
    let mut clocked = ClockedModel::new();
    clocked.send(1, EventKind::Execed);
    for (inode, path) in (1..).zip(["/bin/db", "/lib/libm.so.6", "/data/so", "/data/a.sock"]) {
        let backing = Backing::named(path.as_bytes(), FileId { device: 1, inode, generation: 0 });
        clocked.send(
            1,
            EventKind::Area(Mapping { backing, ..mapping(&(inode..inode + 1), inode, 0) }.into()),
        );
    }
    let rows = clocked.close(&[]);
    assert_eq!(
        rows.iter().map(|row| &*row.path).collect::<Vec<_>>(),
        [b"/data/so".as_slice(), b"/data/a.sock"]
    );
}
