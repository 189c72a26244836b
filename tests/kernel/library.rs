//! The preloaded library loads into any program, and leaves it as it was.
//!
//! `.ci/package` runs these tests on each way to install, through `FAULTMAP_TEST_LIBRARY` and
//! `FAULTMAP_TEST_COMMAND`.

mod file;
mod footprint;
mod loading;
mod other_hooks;
mod roots;

use std::path::{Path, PathBuf};

use crate::support::{Lab, Launch, Launcher, Log, Outcome, each_of, page};

/// The length of the cold file.
const PAGES: u64 = 200;

/// The functions that the manual says are hooked, apart from the two that end a process.
const HOOKED: [&str; 17] = [
    "fcntl",
    "fcntl64",
    "ioctl",
    "madvise",
    "mlock",
    "mlock2",
    "mlockall",
    "mmap",
    "mmap64",
    "mremap",
    "munlock",
    "munmap",
    "posix_madvise",
    "prctl",
    "syscall",
    "umount",
    "umount2",
];
const EXITS: [&str; 2] = ["_exit", "_Exit"];

fn preloaded(test: impl Fn(&Lab)) {
    each_of(&[Launcher::Preload], test);
}

/// Makes the file `data` anew, with no page in memory.
fn cold_file(lab: &Lab) -> PathBuf {
    lab.cold_file("data", PAGES * page())
}

/// Prepares a recording that prints nothing unless something is wrong.
fn quietly<'a>(lab: &'a Lab, program: &Path) -> Launch<'a> {
    let launch = lab.record_command(program);
    if lab.launcher == Launcher::Run { launch.flag("quiet") } else { launch }
}

/// Runs a program that reads all of `data`. No warning also means that a recorder process started.
#[track_caller]
fn run_exactly(lab: &Lab, launch: Launch) -> (Outcome, Log) {
    let data = cold_file(lab);
    let (out, log) = launch.run();
    assert_eq!(out.stderr, "");
    let rows = log.file(&data);
    assert_eq!(rows.with("method", "exact").misses(), PAGES, "{log:#?}");
    assert_eq!(rows.misses(), PAGES, "{log:#?}");
    (out, log)
}

/// What `readelf --wide OPTION` prints of the library, as the words of each line.
fn readelf(lab: &Lab, option: &str) -> Vec<Vec<String>> {
    let out = lab.spawn(lab.command("readelf").args(["--wide", option]).arg(lab.library())).wait();
    let words = |line: &str| line.split_whitespace().map(String::from).collect();
    out.success().stdout.lines().map(words).collect()
}
