//! What a million labelled ranges cost: to load, and while recording.
//!
//! ```text
//! cargo bench --bench labels
//! ```

#[path = "overhead/job.rs"]
mod job;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use faultmap::log::Reader;
use job::{Job, Scratch};

const RANGES: u64 = 1_000_000;
const MISSES: usize = 20_000;
const RUNS: usize = 5;

fn main() {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let scratch = Scratch::new();
    let data = scratch.file("data", MISSES);
    let step = fs::metadata(&data).expect("the data's size").len() / RANGES + 1;
    let work = Job::new(scratch.compile("random_misses")).arg(&data).arg(MISSES.to_string());
    let work = work.cold(data);
    let cases =
        [("none", 0), ("1,000,000 ranges, 100 names", 100), ("1,000,000 ranges and names", RANGES)];
    println!(
        "| labels | `run -- true` | {MISSES} misses, by the program's clock | the whole `run` |"
    );
    println!("|---|---|---|---|");
    for (about, names) in cases {
        let labels = (names > 0).then(|| {
            // Out of order, as the pages of a B-tree are.
            let places = (0..RANGES).map(|n| n * 2_654_435_761 % RANGES);
            let rows = places.map(|n| format!("data,{},{step},part{}\n", n * step, n % names));
            let text = format!("path,offset,length,label\n{}", rows.collect::<String>());
            fs::write(scratch.path("labels.csv"), text).expect("write the labels");
            scratch.path("labels.csv")
        });
        let log = scratch.path("log.csv");
        let runs = |job| [(); RUNS].map(|()| record(job, labels.as_deref(), &log));
        let (idle, busy) = (runs(&Job::new("true")), runs(&work));
        let rows = Reader::open(&log).expect("open the log").map(|row| row.expect("read the log"));
        let labelled: u64 = rows.filter(|row| row.tag.is_some()).filter_map(|row| row.misses).sum();
        assert_eq!(labelled, if names > 0 { MISSES as u64 } else { 0 });
        let median = |runs: [[f64; 2]; RUNS], figure: usize| {
            let mut seconds = runs.map(|run| run[figure]);
            seconds.sort_by(f64::total_cmp);
            seconds[RUNS / 2]
        };
        let (load, own, whole) = (median(idle, 0), median(busy, 1), median(busy, 0));
        println!("| {about} | {load:.2} s | {own:.2} s | {whole:.2} s |");
    }
}

/// The seconds that `faultmap run` took, and those that the program says its work took.
fn record(job: &Job, labels: Option<&Path>, log: &Path) -> [f64; 2] {
    let mut command = Command::new(env!("CARGO_BIN_EXE_faultmap"));
    command.args(["run", "--quiet", "-o"]).arg(log);
    if let Some(labels) = labels {
        command.arg("--labels").arg(labels);
    }
    job.evict();
    let start = Instant::now();
    let output = command.arg("--").args(&job.words).output().expect("start faultmap");
    let whole = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{command:?}: {output:?}");
    let printed = String::from_utf8_lossy(&output.stdout);
    let nanos = printed.trim().strip_prefix("work_ns=").and_then(|nanos| nanos.parse().ok());
    [whole, nanos.unwrap_or(0.0) * 1e-9]
}
