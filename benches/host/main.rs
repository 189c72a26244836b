//! What `attach --all` costs the host and itself. It needs root, and a machine that is otherwise idle.
//!
//! ```text
//! cargo bench --bench host -- [misses] [exec] [mmap] [idle] [storm] [build]
//! ```

#[path = "../overhead/job.rs"]
#[expect(dead_code, reason = "shared with the overhead benchmark")]
mod job;
mod tools;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use faultmap::log::Kind;
use job::{Job, Scratch};
use tools::{FAULTMAP, HostRecorder, Worker, rows};

/// A recorder of the host cannot be on for one copy of a program alone, so the recorders take turns.
const ROUNDS: usize = 21;
const TURNS: usize = 40;

const IDLE_TIME: Duration = Duration::from_secs(20);

fn main() {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);
    let scratch = Scratch::new();
    for (name, pages) in [("misses", 3 * ROUNDS * TURNS * 100), ("exec", 1), ("mmap", 16)] {
        if is_chosen(name) {
            cost_to_a_program(&scratch, name, pages);
        }
    }
    for (name, case) in [("idle", idle as fn(&_, &_)), ("storm", storm), ("build", build)] {
        if is_chosen(name) {
            case(&scratch, &scratch.compile("host"));
        }
    }
}

/// The quartiles.
fn spread(mut figures: Vec<f64>) -> [f64; 3] {
    figures.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| figures[figures.len() * quarter / 4])
}

fn cost_to_a_program(scratch: &Scratch, name: &str, pages: usize) {
    let file = scratch.file(name, pages);
    Job::new("").cold(file.clone()).evict();
    let mut worker = Worker::start(&scratch.compile("turns"), name, &file, &[]);
    let recorders = [None, Some(HostRecorder::perf as fn(_) -> _), Some(HostRecorder::faultmap)];
    let mut ratios = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        let mut nanos = [0.0; 3];
        for at in (0..3).map(|place| (place + round) % 3) {
            let recorder = recorders[at].map(|start| start(scratch.path(&format!("output{at}"))));
            // A bare turn too comes after a pause.
            std::thread::sleep(Duration::from_millis(100));
            nanos[at] = spread((0..TURNS).map(|_| worker.take_turn()).collect())[1];
            recorder.map(HostRecorder::stop);
        }
        ratios[0].push(nanos[1] / nanos[0]);
        ratios[1].push(nanos[2] / nanos[0]);
    }
    let [perf, ours] = ratios
        .map(spread)
        .map(|[low, median, high]| format!("{median:.3} ({low:.3} to {high:.3})"));
    println!("{name}, to bare: perf record -a {perf}; attach --all {ours}");
}

/// A file of holes, on which a miss is quick.
fn holes(scratch: &Scratch, name: &str, pages: usize) -> PathBuf {
    let page = scratch.file(name, 1).metadata().expect("a page's size").len();
    let path = scratch.path(name);
    File::create(&path).and_then(|file| file.set_len(pages as u64 * page)).expect("make a file");
    path
}

fn idle(scratch: &Scratch, program: &Path) {
    let mut crowd = Worker::start(program, "idle", &holes(scratch, "idle", 200), &[2000, 100]);
    crowd.line();
    let recorder = HostRecorder::faultmap(scratch.path("idle.csv"));
    std::thread::sleep(Duration::from_secs(3));
    let before = recorder.cpu_time();
    std::thread::sleep(IDLE_TIME);
    let share = (recorder.cpu_time() - before).div_duration_f64(IDLE_TIME);
    let peak = recorder.megabytes("VmHWM");
    let others = rows(&recorder.stop()).iter().filter(|row| row.kind != Kind::Check).count();
    println!(
        "idle, with 2,000 processes of 100 mappings: {:.2}% of a core, {peak:.1} MB, {others} rows but for check rows",
        100.0 * share
    );
    let [_, median, high] = spread((0..7).map(|_| first_screen().as_secs_f64()).collect());
    println!("top's first interval on the screen, there: {median:.2} s (upper quartile {high:.2})");
}

fn first_screen() -> Duration {
    let size = nix::pty::Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = nix::pty::openpty(Some(&size), None).expect("open a terminal");
    let (mut screen, began) = (File::from(terminal.master), Instant::now());
    let mut top =
        Command::new(FAULTMAP).arg("top").stdout(terminal.slave).spawn().expect("start top");
    let (mut shown, mut buffer) = (String::new(), [0; 4096]);
    // The word for its state, once it has rows.
    while !shown.contains("live") {
        let count = screen.read(&mut buffer).expect("read the screen");
        shown += &String::from_utf8_lossy(&buffer[..count]);
    }
    let time = began.elapsed();
    screen.write_all(b"q").expect("quit top");
    top.wait().expect("wait for top");
    time
}

/// Stops the recorder. Returns the misses that the file got, those that are unplaced, and the records lost.
fn counts(recorder: HostRecorder, file: &Path) -> String {
    let rows = rows(&recorder.stop());
    let misses_of = |path: Option<&str>| -> u64 {
        rows.iter().filter(|row| row.path.as_deref() == path).filter_map(|row| row.misses).sum()
    };
    let (placed, unplaced) = (misses_of(file.to_str()), misses_of(Some("[unplaced]")));
    let lost: u64 = rows.iter().filter_map(|row| row.lost).sum();
    format!("{placed} on the file, {unplaced} unplaced, {lost} records lost")
}

fn storm(scratch: &Scratch, program: &Path) {
    const MISSES: usize = 500_000;
    let file = holes(scratch, "storm", MISSES);
    let mut worker = Worker::start(program, "storm", &file, &[200, 100_000, MISSES]);
    worker.line();
    let recorder = HostRecorder::faultmap(scratch.path("storm.csv"));
    let rate = MISSES as f64 / worker.take_turn() * 1e9;
    println!(
        "{MISSES} misses of 200 processes, at {rate:.0} a second: {}",
        counts(recorder, &file)
    );
}

fn build(scratch: &Scratch, program: &Path) {
    const PROCESSES: usize = 10_000;
    let (file, recorder) =
        (holes(scratch, "build", PROCESSES), HostRecorder::faultmap(scratch.path("build.csv")));
    let mut sizes = vec![recorder.megabytes("VmRSS")];
    for _ in 0..3 {
        Job::new("").cold(file.clone()).evict();
        let mut worker = Worker::start(program, "build", &file, &[PROCESSES]);
        worker.line();
        worker.take_turn();
        std::thread::sleep(Duration::from_secs(3));
        sizes.push(recorder.megabytes("VmRSS"));
    }
    println!("3 builds of {PROCESSES} processes with a miss each: {}", counts(recorder, &file));
    println!("the recorder's MB before, and after each: {sizes:.1?}");
}
