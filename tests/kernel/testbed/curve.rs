//! The memory curve against the same work under larger limits. `benches/memory` has more cases.

use std::fs::File;
use std::path::Path;

use serde_json::Value;

use super::Guest;
use crate::support::MIB;

const CGROUP: &str = "/sys/fs/cgroup/curve";
const LIMIT: u64 = 16 * MIB;

/// Runs a pattern of the benchmark's program, and allows so many points of the recorded misses.
fn compare_with_larger_limits(pattern: &str, sizes: &[u64], allowed: f64) {
    let guest = Guest::new();
    let lab = guest.root();
    let program = lab.program("../../benches/programs/patterns");
    let prepare = |limit: u64| {
        let mut words =
            Vec::from_iter([CGROUP].into_iter().chain(pattern.split(' ')).map(String::from));
        for (place, size) in sizes.iter().enumerate() {
            // A hole is reclaimed like any other page, and is read much faster.
            let path = lab.path(format!("{limit}-{place}"));
            File::create(&path).unwrap().set_len(size * MIB).unwrap();
            words.push(path.to_str().unwrap().into());
        }
        let script = format!(
            "echo +memory >cgroup.subtree_control; mkdir {CGROUP}; echo {limit} >{CGROUP}/memory.max"
        );
        (words, guest.change(Path::new("/sys/fs/cgroup"), &script, &format!("rmdir {CGROUP}")))
    };
    let (words, cgroup) = prepare(LIMIT);
    lab.record_command(&program).args(words).flag("memory").log_to("curve.csv").run();
    drop(cgroup);
    let report = lab.report("curve.csv", &["--memory"]);
    let recorded = misses_at(&report, 0);

    for extra in [LIMIT / 2, 2 * LIMIT] {
        let (words, _cgroup) = prepare(LIMIT + extra);
        let out = lab.spawn(lab.command(&program).args(words)).wait().success();
        let truth: f64 = out.stdout.trim().parse().unwrap();
        let error = 100.0 * (misses_at(&report, extra) - truth) / recorded;
        println!("{pattern}, {extra} bytes more: {error:.1} points off");
        assert!(error.abs() < allowed, "{truth} misses with {extra} bytes more: {report:#}");
    }
}

fn misses_at(report: &Value, extra: u64) -> f64 {
    let point =
        |row: &Value| (row["extra_bytes"].as_f64().unwrap(), row["misses"].as_f64().unwrap());
    let points = Vec::from_iter(report["rows"].as_array().unwrap().iter().map(point));
    let Some(&[(from, before), (to, after)]) = points.windows(2).find(|it| it[1].0 > extra as f64)
    else {
        return points.last().unwrap().1;
    };
    before + (after - before) * (extra as f64 - from) / (to - from)
}

#[test]
#[ignore = "needs the test bed"]
fn the_curve_of_uniform_reads_is_that_of_larger_limits() {
    compare_with_larger_limits("uniform random 0 60000", &[64], 8.0);
}

#[test]
#[ignore = "needs the test bed"]
fn so_is_that_of_two_files_with_readahead() {
    compare_with_larger_limits("two normal 0 10000", &[48, 16], 12.0);
}
