//! What a running program pays, to about a percent on a machine whose speed drifts by far more.
//!
//! One copy of the program runs in each mode, and they take turns of a few milliseconds. A second
//! bare copy shows what difference is noise.
//!
//! ```text
//! cargo bench --bench turns -- [WORKLOAD…]
//! ```

#[path = "overhead/job.rs"]
mod job;
#[expect(dead_code, reason = "shared with the overhead benchmark")]
#[path = "overhead/mode.rs"]
mod mode;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use job::{Job, Scratch};
use mode::Mode;

const TURNS: usize = 1000;

/// Each with the pages of its file. All copies share that, unless it has to be cold.
const WORKLOADS: [(&str, usize); 6] = [
    ("misses", 131_072),
    ("warm", 65_536),
    ("malloc", 1),
    ("mmap", 16),
    ("exec", 1),
    ("thread", 1),
];

/// The copy of the program that runs in one mode.
struct Instance {
    child: Child,
    answers: BufReader<ChildStdout>,
    nanos: Vec<f64>,
}

impl Instance {
    fn take_turn(&mut self) {
        self.child.stdin.as_mut().expect("a pipe").write_all(b".").expect("start a turn");
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("wait for a turn");
        self.nanos.push(line.trim().trim_start_matches("work_ns=").parse().expect("a turn's time"));
    }
}

fn main() {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let mut modes =
        [&[Mode::Bare], &Mode::USUAL[..], &[Mode::PerfWithEmptyLibrary], &Mode::OPT_IN].concat();
    let has_perf = Mode::has_perf();
    modes.retain(|mode| has_perf || mode.recorder() != Some("perf"));
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    println!("Medians (quartiles) of {TURNS} turns.");
    for (name, pages) in WORKLOADS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            print(name, &modes, &take_turns(name, pages, &modes));
        }
    }
}

/// `nanos` has the time of each turn, for each mode. The first mode is the bare one.
fn print(name: &str, modes: &[Mode], nanos: &[Vec<f64>]) {
    let cell = |own: &[f64], other: &[f64], compare: fn(f64, f64) -> f64, decimals: usize| {
        let mut figures: Vec<_> = own.iter().zip(other).map(|(a, b)| compare(*a, *b)).collect();
        figures.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| figures[TURNS * quarter / 4]);
        format!("{median:.decimals$} ({low:.decimals$} to {high:.decimals$})")
    };
    let preloading = modes.iter().position(|mode| *mode == Mode::PerfWithEmptyLibrary);
    println!(
        "\n| {name} | to bare | µs more a turn | to perf with an empty library |\n|---|---|---|---|"
    );
    for (mode, own) in modes.iter().zip(nanos).skip(1) {
        let to_bare = cell(own, &nanos[0], |own, bare| own / bare, 3);
        let more = cell(own, &nanos[0], |own, bare| (own - bare) / 1e3, 0);
        let to_perf = preloading.map(|at| cell(own, &nanos[at], |own, perf| own / perf, 3));
        println!("| {} | {to_bare} | {more} | {} |", mode.name(), to_perf.unwrap_or_default());
    }
}

fn take_turns(name: &str, pages: usize, modes: &[Mode]) -> Vec<Vec<f64>> {
    let scratch = Scratch::new();
    let program = scratch.compile("turns");
    let shared = (name != "misses").then(|| scratch.file("warm.dat", pages));
    let start = |(index, mode): (usize, &Mode)| {
        let file = shared.clone().unwrap_or_else(|| scratch.file(&format!("{index}.dat"), pages));
        let job = Job::new(&program).arg(name).arg(&file);
        let job = if shared.is_none() { job.cold(file) } else { job };
        job.evict();
        let mut command = mode.command(&job, &scratch.path(&format!("{index}.log")));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("start a copy");
        Instance {
            answers: BufReader::new(child.stdout.take().expect("a pipe")),
            child,
            nanos: Vec::new(),
        }
    };
    let mut instances: Vec<_> = modes.iter().enumerate().map(start).collect();
    let mut order: Vec<_> = (0..instances.len()).collect();
    for turn in 0..TURNS {
        // So that no copy always follows the same one, whose recorder may still be at work.
        order.sort_by_key(|index| {
            BuildHasherDefault::<DefaultHasher>::default().hash_one((turn, *index))
        });
        for &index in &order {
            instances[index].take_turn();
        }
    }
    for instance in &mut instances {
        assert!(instance.child.wait().expect("wait for a copy").success());
    }
    instances.into_iter().map(|instance| instance.nanos).collect()
}
