//! `faultmap::tag`, under a `Recorder` and under the preloaded library.

use std::time::Duration;

use faultmap::{Recorder, tag};

use super::{
    INNER, ODD_NAMES, alone, assert_rows, assert_summary, cold_file, map, pages, this_test, touch,
};
use crate::support::{Log, every_host, page};

const NESTED: [(&str, u64); 5] =
    [("table", 30), ("index", 15), ("newer", 4), ("older", 6), ("", 7)];

fn read_nested(data: &[u8]) {
    let _index = tag("index", pages(data, 10..30));
    let table = std::thread::scope(|scope| {
        scope.spawn(|| tag("table", pages(data, 0..60))).join().unwrap()
    });
    let (_older, newer) = (tag("older", pages(data, 50..60)), tag("newer", pages(data, 50..60)));
    touch(data, 0..25);
    std::thread::scope(|scope| _ = scope.spawn(|| touch(data, 30..54)));
    drop(newer);
    touch(data, 54..60);
    std::thread::spawn(|| drop(table)).join().unwrap();
    touch(data, 60..67);
}

#[test]
fn the_smallest_and_then_the_newest_tag_wins_in_any_thread() {
    alone(|lab| {
        let (file, log) = (cold_file(lab, "data"), lab.path("log.csv"));
        let recorder = Recorder::builder().log(&log).start().unwrap();
        read_nested(&map(&file));
        assert_summary(&recorder.snapshot().unwrap(), &file, &NESTED);
        assert_summary(&recorder.finish().unwrap(), &file, &NESTED);
        assert_rows(&Log::read(&log).file(&file), &NESTED);
    });
}

#[test]
fn tags_reach_the_preloaded_library_without_a_recorder_in_the_program() {
    if let Some(file) = std::env::var_os(INNER) {
        return read_nested(&map(file.as_ref()));
    }
    every_host(|lab| {
        let (file, (program, args)) = (cold_file(lab, "data"), this_test(lab));
        let (_, log) = lab.record_command(program).args(args).env(INNER, &file).run();
        assert_rows(&log.file(&file), &NESTED);
    });
}

#[test]
fn a_miss_counts_by_its_address_within_a_page() {
    alone(|lab| {
        let file = cold_file(lab, "data");
        let (data, recorder) = (map(&file), Recorder::builder().start().unwrap());
        let _tags =
            [tag("missed", &pages(&data, 0..1)[100..101]), tag("beside", &pages(&data, 1..2)[1..])];
        std::hint::black_box(data[100]);
        touch(&data, 1..2);
        assert_summary(&recorder.finish().unwrap(), &file, &[("missed", 1), ("", 1)]);
    });
}

#[test]
fn a_tag_that_lives_for_one_query_is_exact() {
    alone(|lab| {
        let file = lab.cold_file("data", 900 * page());
        let data = map(&file);
        let recorder = Recorder::builder().interval(Duration::from_millis(10)).start().unwrap();
        for query in 0..300 {
            let guard = tag(["even", "odd"][query % 2], &data);
            touch(&data, 3 * query..3 * query + 1 + query % 2);
            drop(guard);
            touch(&data, 3 * query + 2..3 * query + 3);
        }
        assert_summary(
            &recorder.finish().unwrap(),
            &file,
            &[("even", 150), ("odd", 300), ("", 300)],
        );
    });
}

#[test]
fn a_forgotten_tag_ends_with_its_mapping() {
    alone(|lab| {
        let (file, other) = (cold_file(lab, "data"), cold_file(lab, "other"));
        let (data, recorder) = (map(&file), Recorder::builder().start().unwrap());
        let address = data.as_ptr();
        std::mem::forget(tag("first", &data));
        touch(&data, 0..5);
        drop(data);
        let again = map_at(address, &file);
        touch(&again, 5..12);
        std::mem::forget(tag("second", &again));
        drop(again);
        let successor = map_at(address, &other);
        touch(&successor, 0..3);
        assert_summary(&recorder.finish().unwrap(), &file, &[("first", 5), ("", 7)]);

        let recorder = Recorder::builder().start().unwrap();
        touch(&successor, 3..7);
        assert_summary(&recorder.finish().unwrap(), &other, &[("", 4)]);
    });
}

#[test]
fn a_tag_whose_mapping_ended_before_the_start_names_no_later_one() {
    alone(|lab| {
        // So large that the recorder's own memory leaves the start of the hole free.
        let file = cold_file(lab, "data");
        std::fs::File::options().write(true).open(&file).unwrap().set_len(1 << 30).unwrap();
        let data = map(&file);
        let (_guard, address) = (tag("gone", pages(&data, 0..100)), data.as_ptr());
        drop(data);
        let recorder = Recorder::builder().start().unwrap();
        let other = cold_file(lab, "other");
        touch(&map_at(address, &other), 0..3);
        assert_summary(&recorder.finish().unwrap(), &other, &[("", 3)]);
    });
}

/// Maps a file of 100 pages at a free address, which `memmap2` cannot be asked for.
#[allow(unsafe_code)]
fn map_at(address: *const u8, path: &std::path::Path) -> Placed {
    use std::os::fd::AsRawFd;
    let (file, length) = (std::fs::File::open(path).unwrap(), 100 * page() as usize);
    let flags = libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: it replaces no mapping, and nothing writes to the test's own file.
    unsafe {
        let start = libc::mmap(
            address.cast_mut().cast(),
            length,
            libc::PROT_READ,
            flags,
            file.as_raw_fd(),
            0,
        );
        assert_eq!(
            (start.addr(), libc::madvise(start, length, libc::MADV_RANDOM)),
            (address.addr(), 0)
        );
        Placed(std::ptr::slice_from_raw_parts(start.cast(), length))
    }
}

struct Placed(*const [u8]);

#[allow(unsafe_code)]
impl std::ops::Deref for Placed {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: it is mapped until this is dropped.
        unsafe { &*self.0 }
    }
}

#[allow(unsafe_code)]
impl Drop for Placed {
    fn drop(&mut self) {
        // SAFETY: nothing borrows it any more.
        unsafe { libc::munmap(self.0.cast_mut().cast(), self.0.len()) };
    }
}

#[test]
fn heap_memory_has_a_row_with_its_size_and_residency() {
    alone(|lab| {
        let (small, mut large) = (vec![1u64; 100], vec![0u8; 64 << 20]);
        let aligned = large.as_ptr().align_offset(page() as usize);
        large[aligned..][..10 * page() as usize].fill(1);
        let _tags = [tag("small", &small), tag("large", pages(&large[aligned..], 0..10))];
        let log = lab.path("log.csv");
        let summary = Recorder::builder().log(&log).start().unwrap().finish().unwrap();
        assert_eq!(summary.tag("large").map(|tag| tag.misses), Some(0));
        let rows = Log::read(&log).with("kind", "anon");
        let cells =
            |name, columns: [&str; 2]| columns.map(|column| rows.with("tag", name).latest(column));
        assert_eq!(
            cells("small", ["address", "size"]),
            [Some(small.as_ptr().addr() as u64), Some(800)]
        );
        assert_eq!(cells("large", ["size", "resident"]), [Some(10 * page()); 2]);
    });
}

#[test]
fn odd_names_come_back_as_they_were_and_long_ones_are_cut() {
    alone(|lab| {
        let (file, log) = (cold_file(lab, "data"), lab.path("log.csv"));
        let (data, recorder) = (map(&file), Recorder::builder().log(&log).start().unwrap());
        let (long, cut) = ("é".repeat(200), "é".repeat(127));
        for (page, name) in ODD_NAMES.into_iter().chain([&long, "nul\0rest", ""]).enumerate() {
            let _tag = tag(name, &data);
            touch(&data, page..page + 1);
        }
        let expected: Vec<_> =
            ODD_NAMES.into_iter().chain([&cut, "nul", ""]).map(|name| (name, 1)).collect();
        assert_summary(&recorder.finish().unwrap(), &file, &expected);
        assert_rows(&Log::read(&log).file(&file), &expected);
        let read: Vec<_> =
            faultmap::log::Reader::open(&log).unwrap().filter_map(|row| row.unwrap().tag).collect();
        assert!(ODD_NAMES.iter().all(|name| read.iter().any(|tag| tag == name)), "{read:?}");
    });
}

#[test]
fn a_hundred_thousand_tags_can_be_alive() {
    alone(|lab| {
        let file = cold_file(lab, "data");
        let data = map(&file);
        let one =
            |i: usize| tag(&format!("t{i}"), &pages(&data, i / 1000..100)[i % 1000 * 4..][..4]);
        let mut tags: Vec<_> = (0..50_000).map(one).collect();
        let recorder = Recorder::builder().start().unwrap();
        tags.extend((50_000..100_000).map(one));
        touch(&data, 0..100);
        let summary = recorder.finish().unwrap();
        let names: Vec<_> = (0..100).map(|page| format!("t{}", page * 1000)).collect();
        assert_summary(
            &summary,
            &file,
            &names.iter().map(|name| (name.as_str(), 1)).collect::<Vec<_>>(),
        );
        assert_eq!(summary.tags().count(), tags.len());
    });
}
