//! Tags and the crate's `Recorder`: what these tests share.

mod from_c;
mod from_rust;
mod recorder;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use faultmap::Summary;
use faultmap::log::Method;
use memmap2::{Advice, Mmap};

use crate::support::{Lab, Launcher, Rows, User, every_user, is_root, page};

/// Set when this executable runs one test as a program for itself.
const INNER: &str = "FAULTMAP_TEST_INNER";

/// This executable, and the arguments that make it run only the calling test.
fn this_test(lab: &Lab) -> (PathBuf, [String; 3]) {
    let name = std::thread::current().name().unwrap().to_owned();
    (
        lab.share(&std::env::current_exe().unwrap(), "tests"),
        [name, "--exact".into(), "--nocapture".into()],
    )
}

/// Runs `test` in a process of its own, as each user, since a `Recorder` counts the whole process.
pub fn alone(test: impl Fn(&Lab)) {
    if std::env::var_os(INNER).is_some() {
        let user = if is_root() { User::Root } else { User::Unprivileged };
        return test(&Lab::new(Launcher::Run, user).unwrap());
    }
    every_user(|lab| {
        let (program, args) = this_test(lab);
        let mut command = lab.command(program);
        command.args(args).env(INNER, "1").env("FAULTMAP_TEST_DIR", lab.folder());
        assert!(lab.spawn(&mut command).wait().success().stdout.contains(" 1 passed"));
    });
}

/// A file of 100 cold pages.
fn cold_file(lab: &Lab, name: &str) -> PathBuf {
    lab.cold_file(name, 100 * page())
}

/// Maps a file without readahead, so that each cold page is exactly one miss.
#[allow(unsafe_code)]
pub fn map(path: &Path) -> Mmap {
    // SAFETY: the file is the test's own, and nothing writes to it.
    let map = unsafe { Mmap::map(&File::open(path).unwrap()) }.unwrap();
    map.advise(Advice::Random).unwrap();
    map
}

fn pages(memory: &[u8], range: std::ops::Range<usize>) -> &[u8] {
    &memory[range.start * page() as usize..range.end * page() as usize]
}

pub fn touch(memory: &[u8], range: std::ops::Range<usize>) {
    for byte in pages(memory, range).iter().step_by(page() as usize) {
        std::hint::black_box(*byte);
    }
}

/// Requires these misses by tag and no others, where "" stands for the untagged rows.
#[track_caller]
fn assert_rows(rows: &Rows, expected: &[(&str, u64)]) {
    let mut found = BTreeMap::new();
    for row in rows.iter().filter(|row| row.misses() > 0) {
        assert_eq!(row.text("method"), "exact", "{row:?}");
        *found.entry(row.text("tag")).or_default() += row.misses();
    }
    assert_eq!(found, expected.iter().copied().collect());
}

/// The same for a summary, in which the untagged misses are the rest of the file's.
#[track_caller]
fn assert_summary(summary: &Summary, file: &Path, expected: &[(&str, u64)]) {
    assert_eq!((summary.method, summary.lost), (Method::Exact, 0), "{summary:?}");
    let mut found: BTreeMap<_, _> = summary.tags().map(|(name, tag)| (name, tag.misses)).collect();
    found
        .insert("", summary.file(file).map_or(0, |file| file.misses) - found.values().sum::<u64>());
    found.retain(|_, misses| *misses > 0);
    assert_eq!(found, expected.iter().copied().collect());
}

/// Names that a CSV reader, a spreadsheet, a browser or a terminal could take for more than text.
const ODD_NAMES: [&str; 7] =
    ["a,b", "two\nlines", "=cmd()", "<script>", "\"quoted\"", "'", "größe\x1b[2J"];
