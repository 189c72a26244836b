//! A table that can be read at a glance.

use std::collections::BTreeSet;

use base64::Engine;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};

use crate::Log;
use crate::command::{command, finish, json_of, report};

fn log_of(paths: impl IntoIterator<Item = String>, cells: &str) -> Log {
    paths.into_iter().fold(Log::latest(), |log, path| log.file(&path, cells))
}

fn names(table: &str) -> Vec<&str> {
    let lines = table.lines().skip(4).take_while(|line| !line.is_empty());
    lines.map(|line| line.rsplit("  ").next().unwrap()).collect()
}

#[test]
fn long_paths_stay_distinct_wherever_they_differ() {
    let long = "a-folder-with-a-long-name/".repeat(4);
    let paths = [
        format!("/N/{long}{long}data"),
        format!("/srv/{long}shard-N/{long}data"),
        format!("/srv/{long}{long}N.dat"),
    ];
    let paths = paths.iter().flat_map(|path| ["1", "2", "é"].map(|one| path.replace('N', one)));
    let table = report(&[&log_of(paths, "misses=1").counted(9).end()], "");
    assert_eq!(BTreeSet::from_iter(names(&table)).len(), 9, "{table}");
    assert!(table.lines().all(|line| line.chars().count() <= 80), "{table}");
    assert!(
        names(&table).iter().any(|name| name.starts_with("/1/a-") && name.ends_with("/data")),
        "{table}"
    );
}

#[test]
fn a_file_in_which_nothing_happened_has_a_line_only_if_it_is_large() {
    let log = Log::latest()
        .file("/small", "misses=0 loaded=0 file_mapped=65536 file_resident=65536")
        .file("/large", "misses=0 loaded=0 file_mapped=1073741824 file_resident=65536")
        .file("/loaded", "misses=0 loaded=4096 file_mapped=65536 file_resident=65536");
    let log = log.counted(0).end();
    assert_eq!(names(&report(&[&log], "")), ["/loaded", "/large"]);
    assert_eq!(json_of(&[&log], "")["rows"].as_array().unwrap().len(), 4);
}

#[test]
fn intervals_have_the_clock_times_of_the_zone_and_idle_ones_share_a_line() {
    // 2023-11-14 22:13:20 UTC
    let times = (0..6).map(|step| (format!("{}", 1_700_000_000 + step), u64::from(step == 0)));
    let log = times.fold(Log::starting("1700000000", "1"), |log, (time, misses)| {
        log.at(time).file("/data", &format!("misses={misses}")).counted(misses)
    });
    let table = finish(command(&[&log.end()], "--by time").0.env("TZ", "JST-9"), 0).0;
    for text in ["2023-11-15 JST", " 07:13:20 ", "(5 intervals in which nothing happened)"] {
        assert!(table.contains(text), "{text}: {table}");
    }
}

#[test]
fn warnings_take_no_line_from_the_table() {
    let files = log_of((0..10).map(|n| format!("/{n}")), "misses=1").counted(10);
    let warned = (0..20)
        .fold(files.clone(), |log, n| log.note(&format!("warning={n} {}", "word ".repeat(200))));
    let [plain, warned] = [files, warned].map(|log| report(&[&log.end()], ""));
    assert_eq!(names(&plain), names(&warned));
    assert!(
        warned.lines().map(|line| line.chars().count().div_ceil(80).max(1)).sum::<usize>() < 24,
        "{warned}"
    );
}

#[test]
fn no_stall_is_shown_as_longer_than_all_of_them() {
    let (mut stalls, mut bytes) = (Histogram::<u64>::new(2).unwrap(), Vec::new());
    stalls.record(12_490_000).unwrap();
    V2DeflateSerializer::new().serialize(&stalls, &mut bytes).unwrap();
    let cell = base64::engine::general_purpose::STANDARD.encode(bytes);
    let log = Log::new().file("/data", &format!("misses=1 stall_us=12490 stall_histogram={cell}"));
    let log = log.counted(1).end();
    assert_eq!(json_of(&[&log], "")["rows"][0]["stall_max_ns"], 12_490_000);
    assert_eq!(report(&[&log], "").matches("12 ms").count(), 5);
}

#[test]
fn many_files_are_taken_together_only_where_none_leads() {
    let cells = "misses=20 loaded=81920 file_mapped=81920 file_resident=81920";
    let flat = log_of(
        (0..200).map(|n| format!("/db/{n}.{}", ["sst", "idx"][usize::from(n >= 150)])),
        cells,
    );
    let nested = log_of((0..200).map(|n| format!("/db/parts/{n}/values.bin")), cells);
    let led = flat.clone().file("/db/big", "misses=4000");
    let [flat, nested, led] =
        [(flat, 4000), (nested, 4000), (led, 8000)].map(|(log, all)| log.counted(all).end());

    assert_eq!(names(&report(&[&flat], "")), ["/db/*.sst", "/db/*.idx"]);
    assert_eq!(names(&report(&[&nested], "")), ["/db/parts/**/*.bin"]);
    assert!(report(&[&flat], "").contains("grouped by folder and extension"));
    assert!(
        !report(&[&led], "").contains('*') && !names(&report(&[&flat], "--top 5"))[0].contains('*')
    );

    for (log, next) in
        [(flat, "faultmap warm /db/*.sst /db/*.idx"), (nested, "faultmap warm /db/parts/")]
    {
        let report = json_of(&[&log], "");
        assert_eq!(report["rows"].as_array().unwrap().len(), 201);
        assert_eq!(report["findings"].as_array().unwrap().last().unwrap()["next"], next);
    }
}

#[test]
fn every_report_says_how_much_of_what_was_read_it_can_name() {
    let log = Log::latest().file("/data", "misses=1 loaded=1048576");
    let log = log.row("read", ("path", "/wal"), "read_loaded=2097152 read_method=exact");
    let log = log.check("counter_misses=1 task_misses=1 read_bytes=4194304").end();
    let sentence = "3.0 MiB (75%) of the 4.0 MiB read from storage";
    assert!(report(&[&log], "--by time").contains(sentence));
    assert!(finish(&mut command(&[&log], "--format csv").0, 0).1.contains(sentence));
    assert_eq!(json_of(&[&log], "")["total"]["named_bytes"], 3 << 20);
}

#[test]
fn bytes_are_not_called_unmapped_where_a_mapping_without_a_sample_may_have_loaded_them() {
    let kinds = |cells: &str| {
        let log = Log::latest().file("/data", cells).note("reader=60000000 9 db writer");
        let log = log.check("counter_misses=1 task_misses=1 read_bytes=67108864").end();
        json_of(&[&log], "")["findings"].to_string()
    };
    assert!(
        kinds("misses=1 loaded=4096 file_mapped=67108864").contains("db writer (pid 9, 57.2 MiB)")
    );
    assert!(!kinds("misses=1 file_mapped=67108864").contains("unmapped_reads"));
}
