//! Programs that miss in several files at once, since with one file any estimate is right.

use std::process::Command;

use crate::job::{Job, Scratch};

type Prepare = fn(&Scratch) -> Job;

pub const ALL: &[(&str, Prepare)] = &[
    ("LMDB", |scratch| store(scratch, "lmdb")),
    ("SQLite", |scratch| store(scratch, "sqlite")),
    ("numpy", |scratch| store(scratch, "numpy")),
    ("advised + scan + hot", |scratch| {
        mix(scratch, 1, &[("advised", 64, 5000), ("scan", 64, 16384), ("hot", 16, 50000)])
    }),
    ("random + scan + hot", |scratch| {
        mix(scratch, 1, &[("random", 128, 1000), ("scan", 64, 16384), ("hot", 16, 50000)])
    }),
    ("random + advised + skewed", |scratch| {
        mix(scratch, 1, &[("random", 64, 2000), ("advised", 32, 500), ("skewed", 64, 2000)])
    }),
    ("small random + large scan", |scratch| {
        mix(scratch, 1, &[("random", 8, 2000), ("scan", 128, 32768)])
    }),
    ("4 workers: random + advised", |scratch| {
        mix(scratch, 4, &[("random", 96, 500), ("advised", 32, 500)])
    }),
    ("large random + small random", |scratch| {
        mix(scratch, 1, &[("random", 512, 4000), ("random", 16, 4000)])
    }),
    ("churn + advised", |scratch| mix(scratch, 1, &[("churn", 16, 10000), ("advised", 64, 5000)])),
];

/// Each file has a pattern of `mix.c`, a size in units of 256 pages, and a number of touches.
fn mix(scratch: &Scratch, workers: u32, files: &[(&str, usize, u32)]) -> Job {
    let mut job = Job::new(scratch.compile("mix")).arg(workers.to_string());
    for (index, &(pattern, size, touches)) in files.iter().enumerate() {
        let file = scratch.file(&format!("{index}-{pattern}"), size * 256);
        job = job.arg(&file).arg(pattern).arg(touches.to_string()).cold(file);
    }
    job
}

fn store(scratch: &Scratch, name: &str) -> Job {
    const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/programs/stores.py");
    let makes = |python: &&str| {
        let made = Command::new(python).args([SCRIPT, name, "make"]).arg(scratch.path("")).status();
        made.is_ok_and(|status| status.success())
    };
    let python = ["/opt/faultmap-venv/bin/python3", "python3"].into_iter().find(makes);
    let job = Job::new(python.expect("a Python with lmdb and numpy; see .ci/install"));
    let job = job.arg(SCRIPT).arg(name).arg("query").arg(scratch.path(""));
    job.cold(scratch.path("orders")).cold(scratch.path("customers"))
}
