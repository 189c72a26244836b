//! The estimate from one run through a simulated cache, against runs through larger ones.

use std::collections::VecDeque;

use super::choice::PageChoice;
use super::{CurveMiss, CurveRecorder, FileView};
use crate::types::{
    Curve, CurveDoubt, CurveNote, FileId, FileKey, Nanos, Note, Pages, SECOND, Spans,
};

const PAGE: u64 = 4096;
const CAPACITY: u32 = 500;
const FILE_PAGES: u32 = 4 * CAPACITY;
const WINDOW: u32 = 8;

/// Gives the file and the page of each touch, from its number and a random one.
type Pattern = fn(u32, u32) -> (usize, u32);

const UNIFORM: Pattern = |_, dice| (0, dice % FILE_PAGES);
const SKEWED: Pattern = |_, dice| (0, skewed(dice, FILE_PAGES));
const CYCLE: Pattern = |touch, _| (0, touch % (CAPACITY * 9 / 4));
const MOVING: Pattern = |touch, dice| (0, (touch / 15 + dice % (CAPACITY * 3 / 2)) % FILE_PAGES);
const TWO_FILES: Pattern = |touch, dice| match touch % 4 {
    0 => (1, dice % CAPACITY),
    _ => (0, skewed(dice, 3 * CAPACITY)),
};

fn skewed(dice: u32, pages: u32) -> u32 {
    let share = f64::from(dice) / (f64::from(u32::MAX) + 1.0);
    (share * share * share * f64::from(pages)) as u32
}

fn roll(state: &mut u64) -> u32 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    (*state >> 32) as u32
}

#[derive(Clone, Copy)]
struct Workload {
    pattern: Pattern,
    touches: u32,
    capacity: u32,
    file_pages: u32,
    /// How many pages a miss reads. The recorder is told of no advice.
    window: u32,
    /// So many touches come before the recording.
    unrecorded: u32,
    touches_per_second: u32,
    /// How many seconds a sample takes to pass over a file, beyond the first.
    pass: u32,
    /// Each sample is so many touches older than its interval's end.
    sample_age: u32,
    is_hidden: bool,
    /// A page that has had a hit goes round again.
    spares_used: bool,
}

fn workload(pattern: Pattern) -> Workload {
    Workload {
        pattern,
        touches: 20_000,
        capacity: CAPACITY,
        file_pages: FILE_PAGES,
        window: 1,
        unrecorded: 0,
        touches_per_second: 2000,
        pass: 0,
        sample_age: 0,
        is_hidden: false,
        spares_used: false,
    }
}

#[derive(Default)]
struct SimulatedFile {
    resident: Pages,
    used: Pages,
    seen: Pages,
    sample: Pages,
    sampled_from: Nanos,
    passed: Pages,
    at_start: u64,
}

#[derive(Default)]
struct SimulatedRun {
    misses: [f64; 2],
    notes: Vec<Note>,
}

impl Workload {
    /// Through a cache that has `extra` more pages.
    fn run(self, extra: u32, mut recorder: Option<CurveRecorder>) -> SimulatedRun {
        let (mut files, mut run) = (<[SimulatedFile; 2]>::default(), SimulatedRun::default());
        let (mut queue, mut dice) = (VecDeque::new(), 1);
        let known = Spans::from(0..u64::from(self.file_pages));
        for touch in 0..self.unrecorded + self.touches {
            if touch == self.unrecorded {
                for file in &mut files {
                    (file.sample, file.seen) = (file.resident.clone(), file.resident.clone());
                    file.at_start = file.resident.len();
                }
            }
            let (place, page) = (self.pattern)(touch, roll(&mut dice));
            let is_miss = !files[place].resident.contains(page);
            let is_repeat = !files[place].seen.insert(page);
            self.touch(&mut files, &mut queue, (place, page), self.capacity + extra);
            let Some(done) = (touch + 1).checked_sub(self.unrecorded).filter(|done| *done > 0)
            else {
                continue;
            };
            run.misses[place] += f64::from(is_miss);
            let Some(recorder) = &mut recorder else { continue };
            let time = u64::from(done) * SECOND / u64::from(self.touches_per_second);
            if is_miss {
                let miss = CurveMiss {
                    file: FileKey(place as u64),
                    time,
                    page,
                    is_random: false,
                    is_repeat,
                };
                recorder.add_miss(miss, &|key| Some(self.view(&files, &known, key)));
            }
            if (done + self.sample_age).is_multiple_of(self.touches_per_second) {
                let second = (done + self.sample_age) / self.touches_per_second;
                for key in [0, 1].map(FileKey) {
                    let arrivals = self.sample(&mut files[key.0 as usize], second, time);
                    recorder.add_arrivals(key, &self.view(&files, &known, key), arrivals);
                }
            }
            if done % self.touches_per_second == 0 {
                let files = |key| Some(self.view(&files, &known, key));
                run.notes.extend(recorder.take_notes(&files, time, done == self.touches));
            }
        }
        run
    }

    fn touch(
        self,
        files: &mut [SimulatedFile],
        queue: &mut VecDeque<(usize, u32)>,
        (place, page): (usize, u32),
        capacity: u32,
    ) {
        if files[place].resident.contains(page) {
            files[place].used.extend(self.spares_used.then_some(page));
            return;
        }
        let start = page.saturating_sub(self.window / 2);
        for read in (start..self.file_pages).take(self.window as usize) {
            queue.extend(files[place].resident.insert(read).then_some((place, read)));
        }
        while queue.len() > capacity as usize {
            let (place, oldest) = queue.pop_front().unwrap();
            if files[place].used.remove(oldest) {
                queue.push_back((place, oldest));
            } else {
                files[place].resident.remove(oldest);
            }
        }
    }

    /// Returns how many pages it has seen come.
    fn sample(self, file: &mut SimulatedFile, second: u32, now: Nanos) -> u64 {
        let (slice, slices) = ((second - 1) % (self.pass + 1), self.pass + 1);
        let pages = self.file_pages * slice / slices..self.file_pages * (slice + 1) / slices;
        file.passed.extend(file.resident.range(pages));
        if slice < self.pass {
            return 0;
        }
        let arrivals = file.passed.difference_len(&file.sample);
        file.sample = std::mem::take(&mut file.passed);
        file.sampled_from = now - u64::from(self.pass) * SECOND;
        arrivals
    }

    fn view<'a>(self, files: &'a [SimulatedFile], known: &'a Spans, key: FileKey) -> FileView<'a> {
        let file = &files[key.0 as usize];
        FileView {
            id: FileId { device: 1, inode: key.0, generation: 0 },
            path: [b"/0", b"/1"][key.0 as usize],
            pages: self.file_pages.into(),
            readahead_pages: WINDOW.into(),
            is_hidden: self.is_hidden,
            sampled_from: file.sampled_from,
            known,
            resident: &file.sample,
            pages_at_start: file.at_start,
        }
    }

    fn record(self) -> SimulatedRun {
        self.run(0, Some(CurveRecorder::new(PAGE)))
    }

    /// The worst error in points of the recorded misses. The truth has to be in the range.
    #[track_caller]
    fn worst_error(self) -> f64 {
        let recorded = self.record();
        let curve = recorded.curve("");
        assert_eq!(curve.recorded(), recorded.misses.iter().sum::<f64>());
        let mut worst: f64 = 0.0;
        for extra in [1, 2, 4, 8, 16].map(|quarters| self.capacity * quarters / 4) {
            let truth: f64 = self.run(extra, None).misses.iter().sum();
            let point = curve.at(u64::from(extra) * PAGE);
            assert!((point.low..=point.high).contains(&truth), "{truth} is not in {point:?}");
            worst = worst.max(100.0 * (point.misses - truth).abs() / curve.recorded());
        }
        worst
    }
}

impl SimulatedRun {
    fn parsed(&self) -> impl Iterator<Item = CurveNote<'_>> {
        self.notes
            .iter()
            .map(|note| CurveNote::parse(str::from_utf8(&note.value).unwrap()).unwrap())
    }

    /// Of the files whose path begins so.
    fn curve(&self, path: &str) -> Curve {
        let mut sum = Curve::default();
        for note in self.parsed().filter(|note| note.path.starts_with(path.as_bytes())) {
            sum.add(&note.curve);
        }
        sum
    }

    fn doubts(&self) -> Vec<CurveDoubt> {
        let mut doubts = Vec::from_iter(self.parsed().filter_map(|note| note.doubt));
        doubts.dedup();
        doubts
    }
}

#[test]
fn the_curve_is_within_five_points_of_larger_caches() {
    for (place, pattern) in [UNIFORM, SKEWED, CYCLE, MOVING, TWO_FILES].into_iter().enumerate() {
        let error = workload(pattern).worst_error();
        assert!(error < 5.0, "pattern {place}: {error}");
    }
}

#[test]
fn with_readahead_it_is_within_eight_points() {
    for (place, pattern) in [UNIFORM, SKEWED, TWO_FILES].into_iter().enumerate() {
        let work = Workload {
            window: WINDOW,
            touches: 6000,
            touches_per_second: 500,
            ..workload(pattern)
        };
        let error = work.worst_error();
        assert!(error < 8.0, "pattern {place}: {error}");
    }
}

#[test]
fn each_file_has_its_own_curve() {
    let work = workload(TWO_FILES);
    let (recorded, truth) = (work.record(), work.run(CAPACITY, None));
    for (place, path) in ["/0", "/1"].into_iter().enumerate() {
        let curve = recorded.curve(path);
        assert_eq!(curve.recorded(), recorded.misses[place]);
        let error = curve.at(u64::from(CAPACITY) * PAGE).misses - truth.misses[place];
        assert!(error.abs() < 0.05 * curve.recorded(), "{path}: {error}");
    }
}

#[test]
fn a_sample_of_a_large_cache_does_as_well() {
    let pattern: Pattern = |_, dice| (0, skewed(dice, 48_000));
    let sizes = Workload { capacity: 12_000, file_pages: 48_000, ..workload(pattern) };
    let error = Workload { touches: 200_000, touches_per_second: 40_000, ..sizes }.worst_error();
    assert!(error < 5.0, "{error}");
}

#[test]
fn samples_may_take_many_intervals() {
    for pattern in [UNIFORM, SKEWED, MOVING] {
        let error = Workload { pass: 7, touches_per_second: 40, ..workload(pattern) }.worst_error();
        assert!(error < 5.0, "{error}");
    }
}

#[test]
fn the_cache_may_have_turned_over_since_its_sample() {
    for sample_age in [100, 400, 1500] {
        let work = Workload { touches: 40_000, touches_per_second: 10_000, ..workload(UNIFORM) };
        let error = Workload { sample_age, ..work }.worst_error();
        assert!(error < 5.0, "{sample_age}: {error}");
        let work = Workload { window: WINDOW, touches: 8000, touches_per_second: 2000, ..work };
        let error = Workload { sample_age, ..work }.worst_error();
        assert!(error < 8.0, "{sample_age} with readahead: {error}");
    }
}

#[test]
fn slow_samples_do_not_take_readahead_for_a_scan() {
    let slow = Workload { touches: 4000, touches_per_second: 2, pass: 15, ..workload(UNIFORM) };
    let work = Workload { window: WINDOW, ..slow };
    assert!(work.worst_error() < 8.0);
    assert_eq!(work.record().doubts(), []);
}

#[test]
fn the_cache_may_turn_over_while_it_is_sampled() {
    for window in [1, WINDOW] {
        let slow = Workload { pass: 11, touches_per_second: 100 / window, ..workload(UNIFORM) };
        let error = Workload { window, touches: 24_000 / window, ..slow }.worst_error();
        assert!(error < 8.0, "window {window}: {error}");
    }
}

#[test]
fn a_recording_that_ends_before_any_sample_promises_nothing() {
    for window in [1, WINDOW] {
        let work = Workload { window, touches: 4000, pass: 99, ..workload(UNIFORM) };
        let recorded = work.record();
        assert_eq!(recorded.curve("").end().high, recorded.misses[0]);
        assert_eq!(recorded.doubts(), [CurveDoubt::NoSample]);
    }
}

#[test]
fn pages_that_come_without_misses_are_doubted() {
    let work = Workload { window: 400, touches: 4000, touches_per_second: 500, ..workload(CYCLE) };
    assert_eq!(work.record().doubts(), [CurveDoubt::ReadaheadScan]);
}

#[test]
fn a_slow_sample_that_follows_a_scan_widens_the_range() {
    for pass in [7, 20] {
        let work = Workload { pass, touches_per_second: 40, ..workload(CYCLE) };
        work.worst_error();
        assert_eq!(work.record().doubts(), [CurveDoubt::Scan]);
    }
}

#[test]
fn what_fits_has_a_level_curve_and_no_doubt() {
    let recorded = Workload { capacity: FILE_PAGES, ..workload(UNIFORM) }.record();
    assert_eq!(recorded.curve("").points().len(), 1);
    assert_eq!(recorded.doubts(), []);
}

#[test]
fn a_short_recording_of_a_running_program_has_a_range_that_holds_the_truth() {
    for pattern in [UNIFORM, SKEWED] {
        let short = Workload { touches: 1000, touches_per_second: 250, ..workload(pattern) };
        let work = Workload { unrecorded: 20_000, ..short };
        work.worst_error();
        assert_eq!(work.record().doubts(), [CurveDoubt::ShortRecording]);
    }
}

#[test]
fn a_hot_set_beside_a_scan_is_doubted() {
    let work = workload(|touch, dice| match touch % 2 {
        0 => (0, dice % CAPACITY),
        _ => (1, touch / 2 % FILE_PAGES),
    });
    work.worst_error();
    assert_eq!(work.record().doubts(), [CurveDoubt::Scan]);
}

#[test]
fn without_residency_no_miss_is_promised_to_go() {
    let work = Workload { is_hidden: true, ..workload(UNIFORM) };
    work.worst_error();
    let recorded = work.record();
    assert_eq!(recorded.curve("").end().high, recorded.misses[0]);
    assert_eq!(recorded.doubts(), [CurveDoubt::NoResidency]);
}

#[test]
fn ten_minutes_of_misses_take_few_notes() {
    let recorded = Workload { touches: 6000, touches_per_second: 10, ..workload(UNIFORM) }.record();
    let bytes: usize = recorded.notes.iter().map(|note| note.value.len()).sum();
    assert!((20..30).contains(&recorded.notes.len()) && bytes < 20_000, "{bytes}");
}

#[test]
fn fewer_pages_are_some_of_the_same_and_one_in_each_block() {
    let mut choice = PageChoice::default();
    let mut before = Vec::from_iter(0..1024);
    for blocks in [512, 256, 128, 64] {
        choice.halve();
        let chosen = Vec::from_iter(choice.within(7, 0..1024));
        assert_eq!(chosen.len(), blocks);
        before.retain(|page| choice.has(7, *page));
        assert_eq!(chosen, before);
        let some = chosen.iter().copied().filter(|page| (101..333).contains(page));
        assert!(choice.within(7, 101..333).eq(some));
    }
}

/// Beside what is counted, a batch takes up to 1.5 MB while it is worked on, in place of its misses.
#[test]
fn it_keeps_under_8_mb_whatever_the_files() {
    let (known, resident, path) = (Spans::from(0..1 << 32), Pages::new(), [b'x'; 4096]);
    let files = |key: FileKey| {
        Some(FileView {
            id: FileId { device: 1, inode: key.0, generation: 0 },
            path: &path,
            pages: u32::MAX.into(),
            readahead_pages: 2048,
            is_hidden: false,
            sampled_from: Nanos::MAX,
            known: &known,
            resident: &resident,
            pages_at_start: 0,
        })
    };
    let (mut recorder, mut dice, mut most) = (CurveRecorder::new(PAGE), 1, 0);
    // The tables fill to the brim first. Then come ever more files, of 16 TiB each.
    let phases = [(16_384, 64, 256), (70_000, 64, 256), (70_000, 100_000, u32::MAX)];
    for (second, (misses, file_count, pages)) in (0..).zip(phases) {
        for count in 0..misses {
            let (file, time) = (FileKey((count % file_count).into()), second * SECOND);
            let page =
                if second < 2 { count / file_count % pages } else { roll(&mut dice) % pages };
            let miss = CurveMiss {
                file,
                time,
                page,
                is_random: count % 99 > 0 || second < 2,
                is_repeat: false,
            };
            recorder.add_miss(miss, &files);
            if count % 4096 == 0 {
                most = most.max(recorder.bytes());
            }
        }
        assert!(recorder.take_notes(&files, (second + 1) * SECOND, false).len() <= 17);
    }
    assert!((4_000_000..6_500_000).contains(&most), "{most}");
}
#[test]
fn misses_that_read_nothing_stay() {
    let (files, known) = (<[SimulatedFile; 1]>::default(), Spans::default());
    let view = workload(UNIFORM).view(&files, &known, FileKey(0));
    let mut recorder = CurveRecorder::new(PAGE);
    for _ in 0..100 {
        recorder.add_warm_write(FileKey(0), &view);
    }
    assert_eq!(
        recorder.take_notes(&|_| Some(view), SECOND, true)[0].value,
        b"0:100:100:100 none /0"
    );
}

#[test]
fn where_nearly_all_fits_and_used_pages_are_spared_the_range_holds_the_truth() {
    let sizes = Workload { capacity: 1900, touches: 200_000, ..workload(UNIFORM) };
    let work = Workload { spares_used: true, touches_per_second: 20_000, ..sizes };
    let curve = work.record().curve("");
    for extra in [20, 40, 60, 80] {
        let (truth, point) = (work.run(extra, None).misses[0], curve.at(u64::from(extra) * PAGE));
        assert!((point.low..=point.high).contains(&truth), "{truth} is not in {point:?}");
    }
}
