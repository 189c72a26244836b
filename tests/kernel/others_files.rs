//! A file that belongs to another user, whose cache the kernel hides.

use std::os::unix::fs::chown;
use std::path::PathBuf;

use crate::cache::resident;
use crate::support::{HeldPages, Lab, Launcher, MIB, User, is_root, page, unsupported};

fn with_roots_file(bytes: u64, test: impl Fn(&Lab, PathBuf)) {
    if !is_root() {
        return unsupported("it needs a file of another user's");
    }
    for launcher in [Launcher::Preload, Launcher::Run] {
        let Some(lab) = Lab::new(launcher, User::Unprivileged) else { return };
        let file = lab.cold_file("data", bytes);
        chown(&file, Some(0), Some(0)).unwrap();
        test(&lab, file);
    }
}

#[test]
fn page_tables_give_the_least_that_is_resident_and_task_accounting_what_was_loaded() {
    with_roots_file(1000 * page(), |lab, file| {
        let launch = lab.record("reader").args("open data map paused".split(' '));
        let mut recording = launch.option("interval", "100ms").log_to("log.csv").spawn();
        recording.wait_for("paused");
        let half = 500 * page();
        recording.wait_for_log("its pages", |log| {
            log.file(&file).latest("least_resident") == Some(half)
        });
        recording.wait_for_interval();
        recording.resume();
        let rows = recording.finish().1.file(&file);

        assert_eq!((resident(&file), rows.sum("read_loaded")), (half, half), "{rows:#?}");
        assert!(
            rows.numbers("resident").is_empty() && rows.numbers("loaded").is_empty(),
            "{rows:#?}"
        );
        let report = lab.report("log.csv", &[]);
        let line = &report["rows"][0];
        assert_eq!(line["loaded_method"], "estimated");
        assert!(line["file_resident"].is_null() && line["least_resident"] == half, "{line}");
        let table = lab.faultmap(["report", "log.csv"]).success().stdout;
        assert!(table.contains(" ~") && table.contains(" ≥100% "), "{table}");
    });
}

#[test]
fn a_scan_and_a_populating_call_each_have_their_bytes_and_a_finding() {
    with_roots_file(32 * MIB, |lab, file| {
        for (steps, kind) in [(&["read"][..], "cold_start"), (&["populate", "read"], "populate")] {
            crate::support::evict(&file);
            let _held = HeldPages::of(&file);
            let (_, log) = lab.record("scan").arg("data").args(steps).log_to("log.csv").run();
            let loaded = log.file(&file).sum("read_loaded");
            assert!((30 * MIB..=32 * MIB).contains(&loaded), "{log:#?}");
            let report = lab.report("log.csv", &[]);
            let findings = report["findings"].as_array().unwrap();
            assert_eq!(Vec::from_iter(findings.iter().map(|one| &one["kind"])), [kind], "{report}");
        }
    });
}

#[test]
fn a_warm_file_is_not_blamed_for_what_is_read_of_another() {
    with_roots_file(16 * MIB, |lab, file| {
        std::fs::read(&file).unwrap();
        let _held = HeldPages::of(&file);
        lab.cold_file("other", 16 * MIB);
        let steps = "open data map paused open other read paused".split(' ');
        let (_, log) =
            lab.record("reader").args(steps).option("interval", "100ms").run_with_pauses();
        let rows = log.file(&file);
        assert_eq!([rows.misses(), rows.sum("read_loaded")], [0, 0], "{log:#?}");
    });
}
