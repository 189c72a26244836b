//! How much of the time that a program measures around its own reads the log has as `fault_us`, and
//! around its calls that load a file as `populate_us`.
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

use faultmap::log::{Reader, Row};
use job::{Job, Scratch};

const RUNS: usize = 11;

fn main() {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let scratch = Scratch::new();
    let [timed, populate] =
        ["timed", "populate"].map(|name| scratch.compile_from("tests/programs", name));
    println!("The log's time over the program's own: the median of {RUNS} runs, and the range.\n");
    println!("| cold file | column | share |\n|---|---|---|");
    let measure = |name: &str, column: Column, pages, job: &dyn Fn(&Path) -> Job| {
        let file = scratch.file(name, pages).canonicalize().expect("find the data");
        let job = job(&file).cold(file.clone());
        let mut shares = [(); RUNS].map(|()| share(&job, column, &file, &scratch.path("log.csv")));
        shares.sort_by(f64::total_cmp);
        let [low, median, high] = [shares[0], shares[RUNS / 2], shares[RUNS - 1]];
        println!("| {name} | `{}` | {median:.3} ({low:.3}-{high:.3}) |", column.0);
    };
    for (pattern, pages) in [("random", 1000), ("sequential", 16_384)] {
        let column: Column = ("fault_us", |row| row.fault_us);
        measure(pattern, column, pages, &|file| Job::new(&timed).arg(file).arg(pattern));
    }
    // Locking so much takes root.
    for how in ["mmap", "mlock", "all", "madvise", "willneed"] {
        let column: Column = ("populate_us", |row| row.populate_us);
        measure(how, column, 16_384, &|file| Job::new(&populate).arg(how).arg(file));
    }
}

/// Its name, which the program prints its own time under, and its cell.
type Column = (&'static str, fn(&Row) -> Option<u64>);

fn share(job: &Job, (name, cell): Column, file: &Path, log: &Path) -> f64 {
    job.evict();
    let mut command = Command::new(env!("CARGO_BIN_EXE_faultmap"));
    command.args(["run", "--quiet", "--stalls", "-o"]).arg(log).arg("--").args(&job.words);
    let output = command.output().expect("start faultmap");
    assert!(output.status.success(), "{command:?}: {output:?}");

    let printed = String::from_utf8_lossy(&output.stdout);
    let own = printed
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix('=')?.parse::<f64>().ok());
    let rows = Reader::open(log).expect("open the log").map(|row| row.expect("read the log"));
    let of_file = rows.filter(|row| row.path.as_deref() == file.to_str());
    let logged: u64 = of_file.filter_map(|row| cell(&row)).sum();
    logged as f64 / own.expect("the program's own time")
}
