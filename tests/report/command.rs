//! `faultmap report`.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

use crate::Log;

pub fn command(logs: &[&str], args: &str) -> (Command, TempDir) {
    subcommand("report", logs, args)
}

pub fn subcommand(name: &str, logs: &[&str], args: &str) -> (Command, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_faultmap"));
    command.arg(name).args(args.split_whitespace()).current_dir(&dir).env("COLUMNS", "80");
    for (number, log) in logs.iter().enumerate() {
        fs::write(dir.path().join(format!("{number}.csv")), log).unwrap();
        command.arg(format!("{number}.csv"));
    }
    (command, dir)
}

/// Standard output and standard error of a command that must exit with `code`.
pub fn finish(command: &mut Command, code: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{err}");
    (out, err)
}

pub fn report(logs: &[&str], args: &str) -> String {
    finish(&mut command(logs, args).0, 0).0
}

pub fn json_of(logs: &[&str], args: &str) -> Value {
    serde_json::from_str(&report(logs, &format!("--format json {args}"))).unwrap()
}

/// The first `columns` cells of each CSV line, with lines joined by spaces.
pub fn csv_of(logs: &[&str], by: &str, columns: usize) -> String {
    let csv = report(logs, &format!("--format csv --by {by}"));
    let cut = |line: &str| line.split(',').take(columns).collect::<Vec<_>>().join(",");
    csv.lines().map(cut).collect::<Vec<_>>().join(" ")
}

/// 1,245 misses: 1,200 and 30 on one file from two processes, 10 folded, and 5 unplaced.
pub fn database() -> String {
    Log::new()
        .note("perf=user")
        .file("/db/data", "region=1 misses=1200 loaded=8192 file_mapped=400 file_resident=40")
        .file("/db/warm", "region=2 misses=0 loaded=0 file_mapped=100 file_resident=100")
        .check("counter_misses=1201 task_misses=1199 read_bytes=9216")
        .at(101)
        .check("")
        .at(102)
        .file("/db/data", "pid=8 region=3 misses=30 loaded=2048 file_mapped=400 file_resident=100")
        .file("/db/wal", "misses=10")
        .check("misses=5 counter_misses=39 task_misses=46 read_bytes=3072")
        .end()
}

#[test]
fn the_default_report_ranks_files_and_ends_with_the_audit() {
    let expected = "\
db --serve (exit 0)
1,245 misses in 3 s, at least 10.0 KiB loaded, 12.0 KiB read from storage

misses    loaded  resident  over time  path
 1,230  10.0 KiB       25%  █·▁        /db/data
    10         -         -  ··█        /db/wal
     5         -            ··█        [unplaced]

note: named files account for at least 10.0 KiB (83%) of the 12.0 KiB read from storage
note: perf saw 5 fewer: unprivileged, it is blind to faults inside system calls
Counters agree: 1,245 logged, 1,240 by perf, 1,245 by task accounting.
";
    assert_eq!(report(&[&database()], ""), expected);
}

#[test]
fn every_breakdown_holds_every_miss_once() {
    for (by, largest, expected) in [
        ("time", "1,200", "time,misses 100,1200 101,0 102,45"),
        ("file", "1,230", "path,misses /db/data,1230 /db/wal,10 /db/warm,0 [unplaced],5"),
        ("region", "1,200", "region,misses 1,1200 3,30 ,10 2,0 [unplaced],5"),
        ("pid", "1,210", "pid,misses 7,1210 8,30 [unplaced],5"),
    ] {
        assert_eq!(csv_of(&[&database()], by, 2), expected);
        let json = json_of(&[&database()], &format!("--by {by}"));
        let rows = json["rows"].as_array().unwrap();
        assert_eq!(rows.iter().map(|row| row["misses"].as_u64().unwrap()).sum::<u64>(), 1245);
        assert!(report(&[&database()], &format!("--by {by}")).contains(largest));
    }
}

#[test]
fn many_long_paths_fit_one_screen_of_any_width() {
    let mut log = Log::new();
    for n in 1..=600 {
        let path = format!("/{}{n}.db{n}", "数据/".repeat(40));
        log = log.file(&path, &format!("misses={n} loaded=4096")).note(&format!("warning=w{n}"));
    }
    let log = log.counted(180_300).end();
    for width in [45, 80, 132] {
        let (table, _) = finish(command(&[&log], "").0.env("COLUMNS", width.to_string()), 0);
        assert!(table.lines().count() < 24, "{table}");
        assert!(table.split("\n\n").nth(1).unwrap().lines().all(|l| l.width() <= width), "{table}");
        assert!(table.contains("/600.db600") && table.contains("(590 more files)"), "{table}");
        assert!(table.contains("174,345"), "{table}");
    }
    let (piped, _) = finish(command(&[&log], "").0.env_remove("COLUMNS"), 0);
    assert!(piped.contains(&"数据/".repeat(40)));
    assert_eq!(report(&[&log], "--format csv").lines().count(), 602);
}

#[test]
fn odd_text_stays_text_in_every_format() {
    let path = "=a,\"b\"\n\x1b[2J\u{9b}\u{202e}\\xff";
    let log = Log::new().note("warning=\x07").note("command=\x1bc");
    let log = log.file(&format!("'{path}"), "misses=1").counted(1).end();
    let (table, _) = finish(command(&[&log], "").0.env_remove("COLUMNS"), 0);
    assert!(table.contains(r#"=a,"b"\x0a\x1b[2J\xc2\x9b\xe2\x80\xae\xff"#), "{table}");
    assert!(!table.contains(|c: char| c.is_control() && c != '\n'), "{table}");
    let csv = report(&[&log], "--format csv");
    let record = csv::Reader::from_reader(csv.as_bytes()).records().next().unwrap().unwrap();
    assert_eq!(record[0], format!("'{path}"));
    assert_eq!(json_of(&[&log], "")["rows"][0]["path"], path);
}

#[test]
fn fractional_times_stay_exact() {
    let log = Log::starting("1700000000.99", "0.01").counted(0).at("1700000001.00").counted(0);
    assert_eq!(csv_of(&[&log.end()], "time", 1), "time 1700000000.99 1700000001.00");
}

#[test]
fn estimates_are_marked_and_are_not_called_checked() {
    let log = Log::new().file("/a", "misses=9 method=estimated").check("task_misses=9").end();
    let table = report(&[&log], "");
    assert!(table.contains("~9") && table.contains("~ estimated"), "{table}");
    assert!(table.ends_with("No cross-check without perf: 9 logged, 9 by task accounting.\n"));
    assert_eq!(csv_of(&[&log], "time", 3), "time,misses,method 100,9,exact");
}

#[test]
fn lost_samples_and_gaps_make_every_file_a_lower_bound() {
    let start = Log::new().file("/a", "misses=9").counted(9);
    let lost = start.clone().at(101).check("misses=4 counter_misses=4 lost=4").end();
    let gap = start.at(105).note("gap=4").check("misses=4 counter_misses=4").end();
    for (log, warning) in [(lost, "lost 4 records"), (gap, "gap of 4 s")] {
        let table = report(&[&log], "");
        assert!(table.contains("≥9") && table.contains(warning), "{table}");
        assert_eq!(json_of(&[&log], "")["total"]["method"], "exact");
    }
}

#[test]
fn loaded_is_a_lower_bound_only_where_an_empty_cell_could_hide_some() {
    for (cells, method) in
        [("misses=0", "exact"), ("misses=1", "lower_bound"), ("resident=4096", "lower_bound")]
    {
        let log = Log::new().file("/a", cells).file("/a", "loaded=5").check("").end();
        assert_eq!(json_of(&[&log], "")["rows"][0]["loaded_method"], method, "{cells}");
    }
}

#[test]
fn loaded_has_the_method_that_the_log_gives_it_in_every_view() {
    let log = "time,kind,path,misses,method,loaded,evicted,loaded_method\n\
        1,file,/a,2,exact,8192,4096,estimated\n1,file,/b,1,exact,4096,4096,exact\n1,check,,0,exact,,,\n";
    let json = json_of(&[log], "");
    let methods =
        [&json["rows"][0], &json["rows"][1], &json["total"]].map(|it| &it["loaded_method"]);
    assert_eq!(methods, ["estimated", "exact", "estimated"]);
    let table = report(&[log], "");
    assert!(
        table.contains("an estimated 12.0 KiB loaded") && table.contains("~8.0 KiB"),
        "{table}"
    );
    assert!(table.contains("\n~ estimated\n"), "{table}");
    assert!(finish(&mut subcommand("diff", &[log, log], "").0, 0).0.contains("~8.0 KiB"));
    assert!(report(&[log], "--html /dev/stdout").contains(r#""loaded":"~""#));
}

#[test]
fn without_its_method_loaded_is_a_lower_bound_where_pages_left_or_came_back() {
    for (cells, method) in [
        ("evicted=0 repeat_misses=0", "exact"),
        ("evicted=4096", "lower_bound"),
        ("repeat_misses=1", "lower_bound"),
    ] {
        let log = Log::new().file("/a", &format!("misses=1 loaded=4096 {cells}")).check("").end();
        assert_eq!(json_of(&[&log], "")["rows"][0]["loaded_method"], method, "{cells}");
    }
}

#[test]
fn a_long_log_is_read_to_its_last_row_or_its_first_bad_one() {
    let log =
        (100..3100).fold(Log::new(), |log, time| log.at(time).file("/a", "misses=2").counted(2));
    assert_eq!(json_of(&[&log.clone().end()], "")["total"]["misses"], 6000);
    let (_, error) = finish(&mut command(&[&log.file("/a", "misses=x").end()], "").0, 1);
    assert!(error.contains("line 6005: misses"), "{error}");
}

#[test]
fn a_wrong_sum_is_called_out_once_the_log_is_complete() {
    let log = |misses| Log::new().file("/a", "misses=9").counted(misses);
    let verdict = |logs: &[&str]| json_of(logs, "")["counters"]["verdict"].clone();
    assert_eq!(verdict(&[&log(8).end()]), "disagree");
    assert_eq!(verdict(&[&log(10).end()]), "disagree");
    assert_eq!(verdict(&[&log(10).text]), "unsettled");
    // Opposite errors cancel in the pieces of one recording, but not in two recordings.
    assert_eq!(verdict(&[&log(8).end(), &log(10).end()]), "agree");
    assert_eq!(verdict(&[&log(8).end(), &log(10).end().replace(",7,", ",70,")]), "disagree");
}

#[test]
fn a_cut_off_log_is_reported_as_far_as_it_is_whole() {
    let log = database();
    let cut = &log[..log.find("/db/wal").unwrap()];
    let (csv, remarks) = finish(&mut command(&[cut], "--format csv --by time").0, 0);
    assert!(csv.contains("\n102,30,lower_bound,"), "{csv}");
    assert!(remarks.contains("cut off in line 11"), "{remarks}");
    assert!(report(&[cut], "").contains("at least 1,230 misses"));
    assert!(report(&[&log[..20]], "").contains("No interval was recorded"));
}

#[test]
fn several_logs_read_as_one_in_any_order_and_each_once() {
    let early = Log::new().file("/a", "region=1 misses=1 file_mapped=8 file_resident=1");
    let late = Log::starting("101", "1").file("/a", "misses=2 file_mapped=8 file_resident=6");
    let logs = [&*late.file("/b", "region=1 misses=4").counted(6).end(), &early.counted(1).end()];
    assert_eq!(csv_of(&logs, "time 0.csv", 2), "time,misses 100,1 101,6");
    assert_eq!(csv_of(&logs, "region", 2), "region,misses 1,4 ,2 1,1 [unplaced],0");
    let file = &json_of(&logs, "")["rows"][1];
    assert_eq!([&file["misses"], &file["file_resident"]], [&json!(3), &json!(6)]);
}

#[test]
fn a_file_that_is_no_log_is_named() {
    let (out, error) = finish(&mut command(&[&database(), "a,b\n"], "").0, 1);
    assert!(out.is_empty() && error.starts_with("faultmap: 1.csv: not a faultmap log"), "{error}");
    let (_, error) = finish(&mut command(&[], "absent.csv").0, 1);
    assert!(error.contains("absent.csv: No such file"), "{error}");
    finish(&mut command(&[], "").0, 2);
}

#[test]
fn a_closed_pipe_is_no_failure_but_a_full_disk_is() {
    let log = (0..2000).fold(Log::new(), |log, time| log.at(time).counted(0)).end();
    for format in ["table", "csv", "json"] {
        let (mut command, _dir) = command(&[&log], &format!("--by time --format {format}"));
        let (reading_end, closed) = std::io::pipe().unwrap();
        drop(reading_end);
        finish(command.stdout(Stdio::from(closed)), 0);
        let full = File::options().write(true).open("/dev/full").unwrap();
        assert!(finish(command.stdout(full), 1).1.contains("No space left"));
    }
}
