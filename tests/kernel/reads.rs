//! Bytes that no mapping explains: the finding, and `--reads`.

use serde_json::Value;

use crate::attach::attach;
use crate::real_programs::orders_database;
use crate::support::{
    HeldPages, Lab, Log, MIB, every_host, every_user, every_way, evict, has_tool, page, wait_until,
};

fn finding(lab: &Lab, log: &str) -> Option<Value> {
    let report = lab.report(log, &[]);
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["kind"] == "unmapped_reads")
        .cloned()
}

#[track_caller]
fn assert_near(found: u64, truth: u64, log: &Log) {
    assert!(found.abs_diff(truth) <= truth / 20, "{found} for {truth}: {log:#?}");
}

#[test]
fn a_process_that_reads_without_mapping_is_named_and_one_that_maps_is_not() {
    every_way(|lab| {
        lab.cold_file("read", 16 * MIB);
        lab.cold_file("mapped", 4 * MIB);
        lab.program("reader");
        lab.program("scan");
        let script = "bin/reader open read read; bin/scan mapped read";
        let (_, log) = lab.record_command("sh").args(["-c", script]).log_to("log.csv").run();
        assert!(log.with("kind", "read").is_empty());
        let found = finding(lab, "log.csv").expect("a finding");
        let evidence = found["evidence"].as_str().unwrap();
        assert!(evidence.contains("by reader (pid ") && !evidence.contains("scan"), "{evidence}");
        assert!(found["next"].as_str().unwrap().starts_with("faultmap run --reads -- "), "{found}");

        lab.cold_file("read", 2 * MIB);
        lab.cold_file("mapped", 16 * MIB);
        lab.record_command("sh").args(["-c", script]).log_to("log.csv").run();
        assert_eq!(finding(lab, "log.csv"), None);
    });
}

#[test]
fn each_held_file_gets_the_bytes_that_were_read_of_it() {
    every_host(|lab| {
        let files = [
            lab.held_cold_file("whole", 8 * MIB),
            lab.held_cold_file("half", 8 * MIB),
            lab.warm_file("warm", 8 * MIB),
        ];
        let steps = "open warm read open whole first read open half second half third".split(' ');
        let launch = lab.record("reader").args(steps).flag("reads").option("interval", "100ms");
        let mut recording = launch.spawn();
        for (pause, file) in [("first", &files[0]), ("second", &files[1]), ("third", &files[1])] {
            recording.wait_for(pause);
            recording.wait_for_log("the file's row", |log| !log.file(file).is_empty());
            recording.wait_for_interval();
            recording.resume();
        }
        let (_, log) = recording.finish();
        for (file, (read, cached)) in files.iter().zip([(8, 8), (4, 4), (0, 8)]) {
            let rows = log.file(file);
            assert_eq!(rows.with("kind", "read").len(), rows.len());
            assert_near(rows.latest("read_resident").unwrap(), cached * MIB, &log);
            assert!(rows.sum("read_loaded").abs_diff(read * MIB) <= MIB / 4, "{file:?}: {log:#?}");
        }
    });
}

#[test]
fn a_library_that_is_held_open_takes_nothing_from_a_file_that_is_read_at_once() {
    every_way(|lab| {
        lab.warm_file("libwarm.so.1", 8 * MIB);
        let file = lab.held_cold_file("data", 2 * MIB);
        let launch =
            lab.record("reader").args("open libwarm.so.1 open data read paused".split(' '));
        let mut recording = launch.flag("reads").option("interval", "100ms").spawn();
        recording.wait_for("paused");
        recording.wait_for_log("the file's row", |log| !log.file(&file).is_empty());
        recording.resume();
        let (_, log) = recording.finish();
        assert_near(log.file(&file).sum("read_loaded"), 2 * MIB, &log);
    });
}

#[test]
fn a_file_that_is_both_read_and_mapped_has_each_byte_once() {
    every_way(|lab| {
        let file = lab.held_cold_file("data", 4000 * page());
        let steps = "open data paused half map paused".split(' ');
        let launch = lab.record("reader").args(steps).flag("reads").option("interval", "200ms");
        let (_, log) = launch.run_with_pauses();
        let rows = log.file(&file);
        assert_eq!((rows.misses(), rows.sum("loaded")), (2000, 2000 * page()), "{log:#?}");
        assert_near(rows.sum("read_loaded"), 2000 * page(), &log);
    });
}

#[test]
fn what_another_program_loads_meanwhile_is_not_put_down_to_a_file_that_is_only_held() {
    every_user(|lab| {
        let file = lab.cold_file("data", 8 * MIB);
        let mut holder =
            lab.spawn(lab.command(lab.program("reader")).args(["open", "data", "held"]));
        let pid = holder.wait_for("held");
        let (recorder, path) = attach(lab, pid, &["--reads"]);
        wait_until("its row", || Log::so_far(&path).filter(|log| !log.file(&file).is_empty()));
        std::fs::read(&file).unwrap();
        holder.resume();
        recorder.wait().success();
        assert_eq!(Log::read(&path).file(&file).sum("read_loaded"), 0);
    });
}

#[test]
fn a_file_that_is_read_past_the_cache_is_not_said_to_have_exactly_nothing() {
    every_user(|lab| {
        let file = lab.cold_file("data", 32 * MIB);
        let launch = lab.record("reader").args("open data direct before read after".split(' '));
        let mut recording = launch.flag("reads").option("interval", "200ms").spawn();
        for pause in ["before", "after"] {
            recording.wait_for(pause);
            recording.wait_for_log("the file's row", |log| !log.file(&file).is_empty());
            recording.wait_for_interval();
            recording.resume();
        }
        let rows = recording.finish().1.file(&file);
        assert_eq!(rows.sum("read_loaded"), 0);
        assert!(!rows.with("read_method", "lower_bound").is_empty(), "{rows:#?}");
    });
}

#[test]
fn shared_memory_that_is_filled_explains_no_byte_that_was_read() {
    every_user(|lab| {
        lab.cold_file("data", 16 * MIB);
        let launch = lab.record("reader").args("open data pool read paused".split(' '));
        launch.option("interval", "200ms").log_to("log.csv").run_with_pauses();
        assert!(lab.report("log.csv", &[])["total"]["named_bytes"].as_u64().unwrap() < 4 * MIB);
        assert!(finding(lab, "log.csv").is_some());
    });
}

#[test]
fn the_recorder_does_not_keep_a_temporary_file_open() {
    every_user(|lab| {
        let file = lab.cold_file("data", 8 * MIB);
        let steps = "open data unlink data held".split(' ');
        let mut holder = lab.spawn(lab.command(lab.program("reader")).args(steps));
        let (recorder, path) = attach(lab, holder.wait_for("held"), &["--reads"]);
        wait_until("its row", || Log::so_far(&path).filter(|log| !log.file(&file).is_empty()));
        let is_the_file = |fd: std::io::Result<std::fs::DirEntry>| {
            let name = std::fs::read_link(fd.unwrap().path()).unwrap_or_default();
            name.to_string_lossy().starts_with(file.to_str().unwrap())
        };
        // It is open for the moment of each sample.
        wait_until("it to be closed", || {
            let mut open = std::fs::read_dir(format!("/proc/{}/fd", recorder.pid())).unwrap();
            (!open.any(is_the_file)).then_some(())
        });
        holder.resume();
        recorder.wait().success();
    });
}

#[test]
fn nearly_all_that_sqlite_reads_is_named_with_or_without_perf() {
    if !has_tool("sqlite3", "-version") {
        return;
    }
    every_user(|lab| {
        let database = orders_database(lab);
        for flags in [&["reads"][..], &["reads", "no-perf"]] {
            evict(&database);
            let _held = HeldPages::of(&database);
            let launch = lab.record_command("sqlite3").arg(&database).flags(flags);
            let mut sqlite = launch.option("interval", "100ms").log_to("log.csv").spawn();
            sqlite.send(b"SELECT 'orders=' || count(hex(details)) FROM orders;\n");
            sqlite.wait_for("orders");
            sqlite.wait_for_log("its row", |log| !log.file(&database).is_empty());
            sqlite.send(b".quit\n");
            let (_, log) = sqlite.finish();
            let size = database.metadata().unwrap().len();
            assert_near(log.file(&database).sum("read_loaded"), size, &log);

            let report = lab.report("log.csv", &["--sort", "loaded"]);
            assert_eq!(report["rows"][0]["path"], database.to_str().unwrap());
            assert_near(
                report["total"]["named_bytes"].as_u64().unwrap(),
                log.sum("read_bytes"),
                &log,
            );
        }
    });
}

#[test]
fn hundreds_of_small_files_add_up_to_what_was_read_and_to_a_finding() {
    every_user(|lab| {
        std::fs::create_dir(lab.path("parts")).unwrap();
        let files =
            Vec::from_iter((0..300).map(|n| lab.warm_file(format!("parts/{n}.bin"), 8 * page())));
        for file in &files {
            evict(file);
        }
        let (_, log) = lab.record("touch").args(&files).log_to("log.csv").run();
        let loaded = log.filter(|row| row.text("path").ends_with(".bin"));
        let loaded = loaded.sum("loaded") + loaded.sum("read_loaded");
        assert_near(loaded, 300 * 8 * page(), &log);

        let glob = format!("{}/*.bin", lab.path("parts").display());
        assert_eq!(lab.report("log.csv", &[])["findings"][0]["paths"][0], glob);
        let table = lab.faultmap(["report", "log.csv"]).success().stdout;
        let line = table.lines().find(|line| line.ends_with(&glob)).expect(&table);
        assert!(
            line.trim_start().starts_with("2,400 ") && table.contains("No single file leads"),
            "{table}"
        );
    });
}
