//! The programs to measure. To add one, add an entry to [`ALL`].

use crate::job::{Job, Scratch};

pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    /// Builds the program and its files, once for all rounds.
    pub prepare: fn(&Scratch) -> Job,
}

pub const ALL: &[Workload] = &[
    Workload {
        name: "miss-heavy",
        about: "100,000 random misses in one cold file",
        prepare: |scratch| {
            let file = scratch.file("cold.dat", 131_072);
            Job::new(scratch.compile("random_misses")).arg(&file).arg("100000").cold(file)
        },
    },
    Workload {
        name: "mmap-heavy",
        about: "200,000 times mmap, touch and munmap of one warm file",
        prepare: |scratch| {
            Job::new(scratch.compile("map_loop")).arg(scratch.file("warm.dat", 16)).arg("200000")
        },
    },
];
