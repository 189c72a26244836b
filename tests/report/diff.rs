//! `faultmap diff`.

use serde_json::Value;

use crate::Log;
use crate::command::{finish, subcommand};

fn unfinished(files: &[(&str, u64)]) -> Log {
    let add = |log: Log, (path, misses): &(&str, u64)| log.file(path, &format!("misses={misses}"));
    files.iter().fold(Log::new(), add).counted(files.iter().map(|file| file.1).sum())
}

fn log(files: &[(&str, u64)]) -> String {
    unfinished(files).end()
}

fn diff(before: &str, after: &str, args: &str, code: i32) -> String {
    finish(&mut subcommand("diff", &[before, after], args).0, code).0
}

#[track_caller]
fn assert_gate(before: &str, after: &str, args: &str, verdict: &str) {
    let args = format!("--format json --fail-above {args}");
    let out = diff(before, after, &args, i32::from(verdict != "pass"));
    assert_eq!(serde_json::from_str::<Value>(&out).unwrap()["gate"]["verdict"], verdict, "{out}");
}

#[test]
fn the_largest_change_comes_first_and_one_sided_files_are_marked() {
    let before = log(&[("/data", 1000), ("/old", 30), ("/warm", 0)]);
    let after = log(&[("/data", 400), ("=new\x1b", 50), ("/warm", 20)]);
    let expected = "\
before: db --serve (exit 0)
after:  db --serve (exit 0)

before  after  change       %  loaded before  after  path
 1,000    400    -600  -60.0%              -      -  /data
     -     50     +50     new              -      -  =new\\x1b
    30      -     -30    gone              -      -  /old
     0     20     +20  from 0              -      -  /warm
 1,030    470    -560  -54.4%              -      -  total
";
    assert_eq!(diff(&before, &after, "", 0), expected);
    let csv = diff(&before, &after, "--format csv", 0);
    let lines: Vec<_> =
        csv.lines().map(|line| line.split(',').take(6).collect::<Vec<_>>().join(",")).collect();
    let expected = "path,before,after,change,percent,only_in /data,1000,400,-600,-60.0, \
        '=new\x1b,0,50,50,,after /old,30,0,-30,-100.0,before /warm,0,20,20,, [unplaced],0,0,0,0.0,";
    assert_eq!(lines.join(" "), expected);
}

#[test]
fn the_gate_fails_just_above_its_percentage_and_never_on_a_tiny_rise() {
    for (before, after, args, verdict) in [
        (1000, 1100, "10", "pass"),
        (1000, 1101, "10%", "fail"),
        (1000, 0, "0", "pass"),
        (0, 0, "0 --min-misses 0", "pass"),
        (1, 10, "10", "pass"),
        (1, 2, "10 --min-misses 1", "fail"),
        (0, 9, "10", "pass"),
        (0, 10, "1000000", "fail"),
    ] {
        assert_gate(&log(&[("/a", before)]), &log(&[("/a", after)]), args, verdict);
    }
}

#[test]
fn a_rise_in_one_file_or_tag_fails_even_if_the_total_fell() {
    let (before, after) = (log(&[("/a", 900), ("/b", 100)]), log(&[("/a", 100), ("/b", 200)]));
    let table = diff(&before, &after, "--fail-above 10", 1);
    assert!(table.ends_with(": /b went from 100 to 200.\n"), "{table}");
    assert_gate(&before, &after, "10 --group /*", "pass");
    let tagged = |hot: u64, rest: u64| {
        let log = Log::new().file("/a", &format!("tag=hot misses={hot}"));
        log.file("/a", &format!("misses={rest}")).counted(hot + rest).end()
    };
    assert_gate(&tagged(100, 900), &tagged(200, 800), "10", "pass");
    assert_gate(&tagged(100, 900), &tagged(200, 800), "10 --by tag", "fail");
}

#[test]
fn a_file_on_one_side_counts_through_the_total() {
    assert_gate(&log(&[("/1.seg", 500)]), &log(&[("/2.seg", 500)]), "10", "pass");
    assert_gate(&log(&[("/1.seg", 500)]), &log(&[("/2.seg", 600)]), "10", "fail");
}

#[test]
fn a_log_that_lost_data_decides_only_what_the_loss_cannot_change() {
    let whole = log(&[("/a", 100)]);
    let cut = |misses| unfinished(&[("/a", misses)]).text;
    assert_gate(&whole, &cut(50), "10", "inconclusive");
    assert_gate(&whole, &cut(200), "10", "fail");
    assert_gate(&cut(50), &whole, "10", "inconclusive");
    assert_gate(&cut(100), &whole, "10", "pass");
    assert!(diff(&cut(100), &whole, "--fail-above 10", 0).contains("before: the log has no end"));
    assert_gate(&whole, &whole.replace("total=exact", "total=partial"), "10", "inconclusive");
    assert_gate(&whole, &whole.replace("exit=0", "signal=11"), "10", "inconclusive");
    assert_gate(&whole, &Log::new().end(), "10", "inconclusive");
    let edited = Log::new().file("/a", "misses=5").counted(100).end();
    assert_gate(&whole, &edited, "10", "inconclusive");

    let lossy = |lost: u64| {
        let check = format!("misses={lost} lost={lost} counter_misses={}", 100 + lost);
        Log::new().file("/a", "misses=100").check(&check).end()
    };
    let before = log(&[("/a", 100), ("/b", 900)]);
    assert_gate(&before, &lossy(5), "10", "pass");
    assert_gate(&before, &lossy(50), "10", "inconclusive");
    assert!(diff(&before, &lossy(50), "", 0).contains("≥100"));
}

/// A recording of 100 misses, from time 100 to `last`, with these notes at its end.
fn ended(last: u64, notes: &[&str]) -> String {
    let log = (101..=last).fold(unfinished(&[("/a", 100)]), |log, time| log.at(time).counted(0));
    notes.iter().fold(log.note("total=exact"), |log, note| log.note(note)).text
}

#[test]
fn a_recording_that_ended_before_its_work_can_fail_but_not_pass() {
    for notes in
        [&["end=signal"][..], &["end=sandbox"], &["end=duration"], &["alive=9", "end=exit"]]
    {
        let early = ended(100, notes);
        assert_gate(&log(&[("/a", 100)]), &early, "10", "inconclusive");
        assert_gate(&log(&[("/a", 50)]), &early, "10", "fail");
        assert_gate(&early, &log(&[("/a", 100)]), "10", "pass");
        assert_gate(&early, &log(&[("/a", 200)]), "10", "inconclusive");
        let told = crate::command::report(&[&early], "");
        assert!(told.contains("while the work went on") || told.contains("--duration"), "{told}");
    }
    assert_gate(&log(&[("/a", 100)]), &ended(100, &["end=exec_failed"]), "10", "inconclusive");
}

#[test]
fn recordings_of_one_duration_compare() {
    let timed = |last, duration| ended(last, &[duration, "end=duration"]);
    assert_gate(&timed(110, "duration=10"), &timed(109, "duration=10"), "10", "pass");
    assert_gate(&timed(101, "duration=1"), &timed(101, "duration=0.2"), "10", "inconclusive");
    assert_gate(&timed(110, "version=0.1.0"), &timed(109, "version=0.1.0"), "10", "pass");
    assert_gate(&timed(110, "version=0.1.0"), &timed(105, "version=0.1.0"), "10", "inconclusive");
}

#[test]
fn estimates_are_judged_only_by_their_exact_total() {
    let estimated = |a, b| log(&[("/a", a), ("/b", b)]).replace(",exact,", ",estimated,");
    let table = diff(&estimated(100, 900), &estimated(900, 100), "--fail-above 10", 0);
    assert!(table.contains("+800?") && table.contains("2 estimated lines counted"), "{table}");
    assert_gate(&estimated(100, 900), &estimated(900, 900), "10", "fail");
}

#[test]
fn bad_usage_exits_2_and_a_bad_log_1() {
    let good = log(&[("/a", 1)]);
    for args in ["--fail-above -1", "--fail-above nan", "--by time", "--min-misses 3", "x.csv"] {
        diff(&good, &good, args, 2);
    }
    let (_, error) = finish(&mut subcommand("diff", &[&good, "a,b\n"], "").0, 1);
    assert!(error.contains("1.csv: not a faultmap log"), "{error}");
}
