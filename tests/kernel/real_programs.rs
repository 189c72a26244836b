//! Real programs on cold files, with `perf record` watching the very same run.
//!
//! Each takes a few thousand misses at most, so that perf's ring holds them all even when a loaded
//! machine never lets perf drain it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Lab, Launch, MIB, Outcome, Perf, every_way, evict, has_tool, python_with};

#[test]
fn lmdb_misses_equal_perfs() {
    let Some(python) = python_with("lmdb") else { return };
    every_way(|lab| {
        let launch = lab.record_command(python).arg(source(lab, "examples/query_lmdb.py"));
        let launch = launch.args(["--lookups", "3000"]);
        let Some(out) = compare(lab, launch, &[lab.path("orders.lmdb/data.mdb")]) else { return };
        assert!(out.stdout.starts_with("found 3000 of 3000 keys"), "{out:?}");
    });
}

#[test]
fn sqlite_misses_equal_perfs() {
    if !has_tool("sqlite3", "-version") {
        return;
    }
    every_way(|lab| {
        let database = orders_database(lab);
        evict(&database);
        let launch = lab.record_command("sqlite3").arg(&database).args([
            "PRAGMA mmap_size = 268435456",
            "SELECT 'orders=' || count(hex(details)) FROM orders WHERE customer < 100",
        ]);
        let Some(out) = compare(lab, launch, &[database]) else { return };
        assert_eq!(out.value("orders"), 1000);
    });
}

#[test]
fn numpy_misses_equal_perfs() {
    let Some(python) = python_with("numpy") else { return };
    every_way(|lab| {
        let files = [lab.cold_file("features", 32 * MIB), lab.cold_file("labels", MIB)];
        let script = source(lab, "tests/programs/sample_rows.py");
        compare(lab, lab.record_command(python).arg(script).args(&files), &files);
    });
}

#[test]
fn java_misses_equal_perfs() {
    if !has_tool("javac", "-version") {
        return;
    }
    every_way(|lab| {
        let files = [lab.cold_file("segment", 24 * MIB), lab.cold_file("index", 8 * MIB)];
        let program = source(lab, "tests/programs/MappedReads.java");
        // Without the flag, Java leaves a folder in /tmp.
        let launch = lab.record_command("java").arg("-XX:-UsePerfData").arg(program);
        compare(lab, launch.args(&files), &files);
    });
}

/// Has `sqlite3` make `orders.db`.
pub fn orders_database(lab: &Lab) -> PathBuf {
    let database = lab.path("orders.db");
    let create = format!(".read {}", source(lab, "tests/programs/orders.sql").display());
    lab.spawn(lab.command("sqlite3").arg(&database).arg(create)).wait().success();
    database
}

/// Copies a file of the project to where the case's user can read it.
pub fn source(lab: &Lab, path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    lab.write(path.file_name().unwrap(), fs::read(&path).unwrap())
}

/// Requires that faultmap and perf agree. Returns `None` if the host has no perf to compare with.
fn compare(lab: &Lab, launch: Launch<'_>, cold: &[PathBuf]) -> Option<Outcome> {
    let perf = Perf::new(lab)?;
    let (out, log) = launch.under(perf.record()).run();
    let theirs = perf.misses_by_file();
    let mut ours = BTreeMap::<PathBuf, u64>::new();
    for row in log.with("kind", "file").iter().filter(|row| row.misses() > 0) {
        assert_eq!(row.text("method"), "exact", "{row:?}");
        *ours.entry(row.text("path").into()).or_default() += row.misses();
    }
    println!("faultmap: {ours:?}\nperf:     {theirs:?}");

    for file in cold {
        assert!(theirs.contains_key(file), "{} was not cold", file.display());
        assert_eq!(ours.get(file), theirs.get(file), "misses of {}", file.display());
    }
    // perf also sees the launcher, the recorder and the loader, which share the program's libraries.
    for (file, misses) in &ours {
        assert!(Some(misses) <= theirs.get(file), "too many misses of {}", file.display());
    }
    Some(out)
}
