//! Programs that miss in several files at once, since with one file any estimate is right.

use std::fs::File;
use std::process::Command;

use crate::job::{Job, Scratch};

/// What makes estimating hard, beyond the program.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Plain,
    ShortInterval,
    Attached,
    /// The files are root's and the program is not, as in a container's image.
    ForeignFiles,
    /// The program has 16 MiB, which only a guest of the test bed is changed for.
    MemoryLimit,
}

/// A pattern of `mix.c`, a size in units of 256 pages, and a number of touches.
type MixedFile = (&'static str, u64, u32);

/// A file of this size or more is all hole.
const SPARSE: u64 = 16 << 10;

pub enum Program {
    Store(&'static str),
    Mix { workers: u32, seconds: u32, files: &'static [MixedFile] },
}

const fn mix(files: &'static [MixedFile]) -> Program {
    paced(0, files)
}

const fn paced(seconds: u32, files: &'static [MixedFile]) -> Program {
    Program::Mix { workers: 1, seconds, files }
}

#[rustfmt::skip]
pub const ALL: &[(&str, Setting, Program)] = {
    use Program::{Mix, Store};
    use Setting::{Attached, ForeignFiles, MemoryLimit, Plain, ShortInterval};
    &[
        ("LMDB", Plain, Store("lmdb")),
        ("SQLite", Plain, Store("sqlite")),
        ("numpy", Plain, Store("numpy")),
        ("advised + scan + hot", Plain, mix(&[("advised", 64, 5000), ("scan", 64, 16384), ("hot", 16, 50000)])),
        ("random + scan + hot", Plain, mix(&[("random", 128, 1000), ("scan", 64, 16384), ("hot", 16, 50000)])),
        ("random + advised + skewed", Plain, mix(&[("random", 64, 2000), ("advised", 32, 500), ("skewed", 64, 2000)])),
        ("small random + large scan", Plain, mix(&[("random", 8, 2000), ("scan", 128, 32768)])),
        ("4 workers: random + advised", Plain, Mix { workers: 4, seconds: 0, files: &[("random", 96, 500), ("advised", 32, 500)] }),
        ("large random + small random", Plain, mix(&[("random", 512, 4000), ("random", 16, 4000)])),
        ("churn + advised", Plain, mix(&[("churn", 16, 10000), ("advised", 64, 5000)])),
        ("limit: more advised + random", MemoryLimit, mix(&[("advised", 32, 16000), ("random", 32, 4000)])),
        ("limit: advised + more random", MemoryLimit, mix(&[("advised", 32, 3000), ("random", 32, 12000)])),
        ("16 GiB twice, 3 s", Plain, paced(2, &[("advised", SPARSE, 160_000), ("advised", SPARSE, 40_000)])),
        ("16 GiB twice, 25 s", Plain, paced(25, &[("advised", SPARSE, 4000), ("advised", SPARSE, 1000)])),
        ("16 GiB twice, with readahead", Plain, paced(3, &[("random", SPARSE, 8000), ("random", SPARSE, 2000)])),
        ("10 ms: advised + random", ShortInterval, paced(1, &[("advised", 256, 20000), ("random", 256, 1000)])),
        ("10 ms: 1 GiB twice", ShortInterval, paced(1, &[("advised", 1024, 32000), ("advised", 1024, 8000)])),
        ("attach: advised twice + hot", Attached, mix(&[("advised", 64, 4000), ("advised", 64, 1000), ("hot", 16, 50000)])),
        ("attach: advised + random", Attached, mix(&[("advised", 64, 4000), ("random", 128, 1000)])),
        ("foreign: advised twice + hot", ForeignFiles, paced(1, &[("advised", 64, 4000), ("advised", 64, 1000), ("hot", 16, 50000)])),
        ("foreign: advised + random", ForeignFiles, paced(1, &[("advised", 64, 4000), ("random", 128, 1000)])),
    ]
};

impl Program {
    pub fn prepare(&self, scratch: &Scratch) -> Job {
        let (workers, seconds, files) = match *self {
            Self::Store(name) => return store(scratch, name),
            Self::Mix { workers, seconds, files } => (workers, seconds, files),
        };
        let mut job =
            Job::new(scratch.compile("mix")).arg(workers.to_string()).arg(seconds.to_string());
        for (index, &(pattern, size, touches)) in files.iter().enumerate() {
            let name = format!("{index}-{pattern}");
            let file = scratch.file(&name, if size < SPARSE { size as usize * 256 } else { 0 });
            if size >= SPARSE {
                File::create(&file).and_then(|open| open.set_len(size << 20)).expect("make a hole");
            }
            job = job.arg(&file).arg(pattern).arg(touches.to_string()).cold(file);
        }
        job
    }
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
