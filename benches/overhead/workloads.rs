//! The programs to measure. To add one, add an entry to [`ALL`].

use std::process::Command;

use crate::job::{Job, Scratch};
use crate::mode::Mode;

pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    /// Builds the program and its files, once for all rounds.
    pub prepare: fn(&Scratch) -> Job,
    /// Beyond [`Mode::USUAL`].
    pub modes: &'static [Mode],
    /// A short run is noisy, so it gets this many times the rounds. With 0 it is only polled.
    pub repeats: usize,
    /// Whether perf's hooks are kept in the kernel, so that no run pays for putting them in.
    pub keeps_perf_ready: bool,
}

const PLAIN: Workload = Workload {
    name: "",
    about: "",
    prepare: |_| Job::new("true"),
    modes: &[],
    repeats: 1,
    keeps_perf_ready: true,
};

pub const ALL: &[Workload] = &[
    Workload {
        name: "misses",
        about: "100,000 random misses in one cold file",
        prepare: |scratch| misses(scratch, 100_000),
        modes: &Mode::OPT_IN,
        ..PLAIN
    },
    Workload { name: "lmdb", about: "60,000 lookups in a cold LMDB store", prepare: lmdb, ..PLAIN },
    Workload {
        name: "warm",
        about: "100 million random reads of a warm file of 256 MiB",
        prepare: |scratch| steady(scratch, "warm").arg(scratch.file("warm.dat", 65_536)),
        modes: &Mode::OPT_IN,
        repeats: 2,
        ..PLAIN
    },
    Workload {
        name: "malloc",
        about: "50 million times malloc and free, on one thread",
        prepare: |scratch| steady(scratch, "malloc"),
        repeats: 2,
        ..PLAIN
    },
    Workload {
        name: "mmap",
        about: "200,000 times mmap, touch and munmap of one warm file",
        prepare: |scratch| {
            Job::new(scratch.compile("map_loop")).arg(scratch.file("warm.dat", 16)).arg("200000")
        },
        modes: &Mode::OPT_IN,
        ..PLAIN
    },
    Workload {
        name: "script",
        about: "a script of 1,000 short commands",
        prepare: |_| {
            Job::new("dash")
                .arg("-c")
                .arg("i=0; while [ $i -lt 1000 ]; do /bin/true; i=$((i + 1)); done")
        },
        repeats: 2,
        ..PLAIN
    },
    Workload {
        name: "true",
        about: "starting and ending `true`, without the kernel's first perf open",
        repeats: 3,
        ..PLAIN
    },
    Workload {
        name: "answer",
        about: "a short command, with 500 misses, on a system where perf was idle",
        prepare: |scratch| misses(scratch, 500),
        modes: &[Mode::PerfWithoutBpf],
        keeps_perf_ready: false,
        ..PLAIN
    },
    Workload {
        name: "idle",
        about: "12 idle seconds, with 99 MB mapped",
        prepare: |scratch| steady(scratch, "idle").arg(scratch.file("warm.dat", 24_170)),
        repeats: 0,
        ..PLAIN
    },
    Workload {
        name: "flood",
        about: "2 million minor faults, as fast as one core can",
        prepare: |scratch| steady(scratch, "flood"),
        modes: &[Mode::With("--faults all --trace trace")],
        ..PLAIN
    },
];

fn steady(scratch: &Scratch, what: &str) -> Job {
    Job::new(scratch.compile("steady")).arg(what)
}

fn misses(scratch: &Scratch, count: usize) -> Job {
    let file = scratch.file("cold.dat", count.next_power_of_two());
    Job::new(scratch.compile("random_misses")).arg(&file).arg(count.to_string()).cold(file)
}

fn lmdb(scratch: &Scratch) -> Job {
    const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/programs/lmdb_reads.py");
    let store = scratch.path("store");
    let makes = |python: &&str| {
        Command::new(python)
            .args([SCRIPT, "make"])
            .arg(&store)
            .status()
            .is_ok_and(|status| status.success())
    };
    let python = ["/usr/bin/python3", "python3"].into_iter().find(makes);
    Job::new(python.expect("a Python with lmdb; see .ci/install"))
        .arg(SCRIPT)
        .arg("query")
        .arg(&store)
        .cold(store)
}
