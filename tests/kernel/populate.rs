//! The calls that load a file, against the program's own clock and counts. `benches/stalls.rs` has how
//! near the times are.

use serde_json::Value;

use crate::support::{
    Lab, Launcher, Log, MIB, as_root, each_of, every_host, every_user, every_way, page,
};

fn finding(lab: &Lab, kind: &str) -> Option<Value> {
    let report = lab.report("log.csv", &[]);
    report["findings"].as_array().unwrap().iter().find(|one| one["kind"] == kind).cloned()
}

#[test]
fn each_way_to_load_a_file_is_timed_within_the_programs_own_clock() {
    every_host(|lab| {
        for how in ["mmap", "locked", "mlock", "willneed", "madvise"] {
            let file = lab.cold_file("data", 2 * MIB);
            let (out, log) = lab.record("populate").args([how, "data"]).run();
            let logged = log.file(&file).sum("populate_us");
            assert!((1..=out.value("populate_us")).contains(&logged), "{how}: {out:#?} {log:#?}");
            assert_eq!(log.sum("populate_us"), logged, "{how}: {log:#?}");
            assert_eq!(log.file(&file).misses(), out.value("misses"), "{how}: {log:#?}");
        }
    });
}

#[test]
fn without_perf_the_time_is_the_same_and_no_miss_counts_twice() {
    every_way(|lab| {
        let file = lab.cold_file("data", 500 * page());
        let (out, log) = lab.record("populate").args(["random", "data"]).flag("no-perf").run();
        assert!((1..=out.value("populate_us")).contains(&log.file(&file).sum("populate_us")));
        assert_eq!(log.note("total"), Some("exact"));
    });
}

#[test]
fn mlockall_is_put_down_to_the_file_that_was_cold() {
    as_root(|lab| {
        for how in ["all", "future"] {
            let (cold, warm) = (lab.cold_file("cold", 16 * MIB), lab.warm_file("warm", 16 * MIB));
            let (out, log) = lab.record("populate").args([how, "warm", "cold"]).run();
            let [cold, warm] = [cold, warm].map(|file| log.file(&file).sum("populate_us"));
            assert!(cold > 0 && cold + warm <= out.value("populate_us") + 2, "{how}: {log:#?}");
            assert_eq!(warm == 0, how == "all", "{how}: {log:#?}");
        }
    });
}

#[test]
fn a_file_is_not_blamed_for_locking_a_large_heap() {
    as_root(|lab| {
        let file = lab.cold_file("data", MIB);
        let (_, log) = lab.record("populate").args(["heap", "data"]).run();
        assert_eq!(log.file(&file).sum("populate_us"), 0, "{log:#?}");
        assert!(log.with("kind", "check").sum("populate_us") > 0, "{log:#?}");
    });
}

#[test]
fn the_misses_of_a_call_that_outlasts_many_intervals_go_to_its_file_as_they_come() {
    every_way(|lab| {
        let file = lab.cold_file("data", 8000 * page());
        let launch = lab.record("populate").args(["random", "data"]).option("interval", "20ms");
        let (out, log) = launch.run();
        assert_eq!((out.value("misses"), log.file(&file).misses()), (8000, 8000), "{log:#?}");
        assert_eq!(log.note("total"), Some("exact"));
    });
}

#[test]
fn a_label_gets_the_time_and_the_misses_of_a_call_on_its_range() {
    every_way(|lab| {
        let (file, half) = (lab.cold_file("data", 400 * page()), 200 * page());
        lab.write(
            "labels.csv",
            format!("path,offset,length,label\ndata,0,{half},a\ndata,{half},{half},b"),
        );
        let (_, log) =
            lab.record("populate").args(["halves", "data"]).option("labels", "labels.csv").run();
        let [first, second] = ["a", "b"].map(|tag| log.with("tag", tag));
        assert_eq!([first.misses(), second.misses()], [200, 200], "{log:#?}");
        assert_eq!(second.sum("populate_us"), 0);
        assert!(
            first.sum("populate_us") > 0
                && first.sum("populate_us") == log.file(&file).sum("populate_us")
        );
    });
}

#[test]
fn advice_that_loads_is_timed_too() {
    every_way(|lab| {
        let file = lab.cold_file("data", 4 * MIB);
        let launch = lab.record("scan").args(["data", "read"]).option("advise", "data=populate");
        let (out, log) = launch.run();
        assert!(log.file(&file).sum("populate_us") > 0, "{log:#?}");
        assert_eq!(log.file(&file).misses(), out.value("misses"));
    });
}

#[test]
fn a_populated_file_has_its_finding_and_memory_that_is_no_files_has_none() {
    every_user(|lab| {
        let file = lab.held_cold_file("data", 32 * MIB);
        lab.record("populate").args(["mmap", "data"]).log_to("log.csv").run();
        let found = finding(lab, "populate").expect("a finding");
        assert_eq!(found["paths"][0], file.to_str().unwrap());
        assert!(found["next"].as_str().unwrap().starts_with("faultmap try --warm -- "), "{found}");
        assert_eq!(finding(lab, "unmapped_reads"), None);

        let (_, log) = lab.record("populate").arg("anonymous").log_to("log.csv").run();
        assert_eq!((log.sum("populate_us"), finding(lab, "populate")), (0, None));
    });
}

#[test]
fn the_time_is_zero_only_where_the_library_could_have_seen_a_call() {
    each_of(&[Launcher::Run], |lab| {
        let cells = |log: Log| log.file(&lab.path("data")).numbers("populate_us");
        lab.cold_file("data", MIB);
        let hooked = cells(lab.record("touch").arg("data").run().1);
        assert!(!hooked.is_empty() && hooked.iter().all(|time| *time == 0), "{hooked:?}");

        let args = ["mmap", "data"];
        assert_eq!(cells(lab.record("populate").args(args).flag("no-preload").run().1), [0; 0]);
        let linked = lab.build("populate", "static", &["-static"]);
        assert_eq!(cells(lab.record_command(linked).args(args).run().1), [0; 0]);
    });
}
