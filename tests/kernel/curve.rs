//! `--memory`, as far as it can be tested without a limit. `testbed/curve.rs` has the rest.

use crate::support::{as_root, every_way, page};

const PAGES: u64 = 2000;

#[test]
fn with_room_for_the_whole_file_only_its_first_misses_are_left() {
    every_way(|lab| {
        let data = lab.cold_file("data", PAGES * page());
        let steps = "map data read evict read evict read await done".split(' ');
        let mut recording = lab.record("act").args(steps).flag("memory").log_to("act.csv").spawn();
        recording.wait_for("done");
        recording.wait_for_log("the curve of a whole reading", |log| {
            let own = log.notes("curve").into_iter().filter(|note| note.ends_with("/data"));
            let misses = own.map(|note| note.split(':').nth(1).unwrap().parse::<u64>().unwrap());
            misses.sum::<u64>() >= PAGES
        });
        let growing = lab.report("act.csv", &["--memory"]);
        assert!(growing["rows"][0]["misses"].as_u64() > Some(0), "{growing:#}");
        recording.resume();
        let (_, log) = recording.finish();

        let report = lab.report("act.csv", &["--memory"]);
        assert_eq!(report["rows"][0]["misses"], log.misses());
        let mut files = report["files"].as_array().unwrap().iter();
        let file = files.find(|file| file["path"] == data.to_str().unwrap()).unwrap();
        let rows = file["rows"].as_array().unwrap();
        assert_eq!(rows[0]["misses"], log.file(&data).misses());
        let left = rows.last().unwrap()["misses"].as_u64().unwrap();
        assert!(left.abs_diff(PAGES) < PAGES / 10, "{report:#}");
    });
}

#[test]
fn without_perf_the_report_says_that_it_cannot_know() {
    as_root(|lab| {
        lab.cold_file("data", 64 * page());
        let launch = lab.record("act").args(["map", "data", "read"]).flags(&["memory", "no-perf"]);
        let (_, log) = launch.log_to("act.csv").run();
        assert!(log.notes("curve").is_empty());
        let out = lab.faultmap(["report", "--memory", "act.csv"]).code(1);
        assert!(out.stderr.contains("where perf is allowed"), "{out:#?}");
    });
}
