//! The bytes read reach their file in whichever order counts, misses and samples arrive.

use std::ops::Range;

use super::{ClockedModel, PAGE, mapping};
use crate::types::{
    EventKind, FileId, FileTarget, HeldFile, Nanos, Pages, ProcessReads, RegionRow, Residency,
};

fn sample(target: &FileTarget, resident: Range<u32>, time: Nanos) -> Residency {
    let (pages, resident) = (target.pages.clone(), Pages::from_iter(resident));
    let (file_size, readahead_bytes) = (1 << 30, 32 * PAGE);
    Residency { began: time, time, pages, resident, file_size, readahead_bytes, ..<_>::default() }
}

/// Ends an interval in which process 1 has read `pages`, and each file has the `resident` pages.
fn close(clocked: &mut ClockedModel, pages: Range<u64>, resident: Range<u32>) -> Vec<RegionRow> {
    let mut ended = clocked.model.end_interval();
    let bytes = (pages.end - pages.start) * PAGE;
    ended
        .take_read_bytes(pages.end * PAGE, &[ProcessReads { pid: 1, name: <_>::default(), bytes }]);
    for target in ended.begin_round(true, false).0 {
        ended.take_file_sample(target.key, Ok(sample(&target, resident.clone(), clocked.time)));
    }
    ended.into_rows(clocked.time, clocked.time).regions
}

/// Lists a file of 100 pages as all that process 1 holds.
fn hold(clocked: &mut ClockedModel, path: &str) {
    clocked.send(1, EventKind::Named(b"db".as_slice().into()));
    let id = FileId { device: 1, inode: path.len() as u64, generation: 0 };
    let file = HeldFile { id, path: path.as_bytes().into(), size: 100 * PAGE };
    clocked.model.take_listing(1, vec![file]);
}

fn pages_named(rows: &[RegionRow]) -> u64 {
    rows.iter().filter_map(|row| row.read_loaded().get()).sum::<u64>() / PAGE
}

#[test]
fn a_first_sample_that_is_ahead_of_the_count_gets_the_rest_in_the_next_interval_only() {
    let mut clocked = ClockedModel::new();
    hold(&mut clocked, "/db");
    let named = [0..30, 30..90, 90..95].map(|read| pages_named(&close(&mut clocked, read, 0..100)));
    assert_eq!(named, [30, 60, 0]);
}

#[test]
fn a_second_sample_that_is_ahead_of_the_count_costs_the_first_nothing() {
    let mut clocked = ClockedModel::new();
    hold(&mut clocked, "/db");
    let target = clocked.model.take_wanted_files().pop().unwrap();
    clocked.model.take_file_sample(target.key, Ok(sample(&target, 0..20, clocked.time)));
    let first = pages_named(&close(&mut clocked, 0..30, 0..40));
    assert_eq!([first, pages_named(&close(&mut clocked, 30..100, 0..100))], [30, 70]);
}

#[test]
fn a_file_that_is_listed_an_interval_late_gets_its_bytes_and_a_library_does_not() {
    let mut clocked = ClockedModel::new();
    hold(&mut clocked, "/lib/libc.so.6");
    assert_eq!(pages_named(&close(&mut clocked, 0..100, 0..100)), 0);
    hold(&mut clocked, "/db");
    assert_eq!(pages_named(&close(&mut clocked, 100..100, 0..100)), 100);
}

#[test]
fn scans_whose_misses_are_reported_after_a_sample_have_still_loaded_what_was_read() {
    let mut clocked = ClockedModel::new();
    clocked.send(1, EventKind::Mapped(mapping(&(0..1000), 1, 0).into()));
    let target = clocked.model.take_wanted_files().pop().unwrap();
    // It is taken during the second of five scans, each of which misses once.
    clocked.model.take_file_sample(target.key, Ok(sample(&target, 0..10, clocked.time + 25)));
    for _ in 0..5 {
        clocked.miss(1, 0);
    }
    let rows = close(&mut clocked, 0..5000, 0..0);
    assert_eq!(rows[0].loaded.plus(rows[0].read_loaded()).get(), Some(5000 * PAGE), "{rows:#?}");
}
