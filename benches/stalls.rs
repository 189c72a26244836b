//! How much of the time that a program measures around its own reads the log has as `fault_us`.
//!
//! The rest is the way into and out of the kernel, and any preemption there, so the share is lower
//! on a busy machine.
//!
//! ```text
//! cargo bench --bench stalls
//! ```

#[expect(dead_code, reason = "shared with the overhead benchmark")]
#[path = "overhead/job.rs"]
mod job;

use std::path::Path;
use std::process::Command;

use faultmap::log::Reader;
use job::{Job, Scratch};

const RUNS: usize = 11;

fn main() {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let scratch = Scratch::new();
    let program = scratch.compile_from("tests/programs", "timed");
    println!("`fault_us` over the program's own time: the median of {RUNS} runs, and the range.\n");
    println!("| cold reads | share |\n|---|---|");
    for (pattern, pages) in [("random", 1000), ("sequential", 16_384)] {
        let file = scratch.file(pattern, pages).canonicalize().expect("find the data");
        let job = Job::new(&program).arg(&file).arg(pattern).cold(file.clone());
        let mut shares = [(); RUNS].map(|()| share(&job, &file, &scratch.path("log.csv")));
        shares.sort_by(f64::total_cmp);
        let [low, median, high] = [shares[0], shares[RUNS / 2], shares[RUNS - 1]];
        println!("| {pattern} | {median:.3} ({low:.3}-{high:.3}) |");
    }
}

fn share(job: &Job, file: &Path, log: &Path) -> f64 {
    job.evict();
    let mut command = Command::new(env!("CARGO_BIN_EXE_faultmap"));
    command.args(["run", "--quiet", "--stalls", "-o"]).arg(log).arg("--").args(&job.words);
    let output = command.output().expect("start faultmap");
    assert!(output.status.success(), "{command:?}: {output:?}");

    let printed = String::from_utf8_lossy(&output.stdout);
    let own = printed.lines().find_map(|line| line.strip_prefix("fault_us=")?.parse::<f64>().ok());
    let rows = Reader::open(log).expect("open the log").map(|row| row.expect("read the log"));
    let of_file = rows.filter(|row| row.path.as_deref() == file.to_str());
    let logged: u64 = of_file.filter_map(|row| row.fault_us).sum();
    logged as f64 / own.expect("the program's own time")
}
