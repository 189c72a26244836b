//! Logs that were copied, joined, or robbed of intervals or files.

use crate::Log;
use crate::command::{json_of, report};

/// With an identity, and as version 0.1.0 wrote it.
const IDENTITIES: [&str; 2] = ["recording=a", "version=0.1.0"];

/// Adds intervals of 10 misses each.
fn with_intervals(mut log: Log, times: impl IntoIterator<Item = u64>) -> Log {
    for time in times {
        log = log.at(time).file("/a", "region=1 misses=7").file("/b", "region=2 misses=3");
        log = log.counted(10);
    }
    log
}

/// 50 misses, from time 100 to 104.
fn whole(identity: &str) -> String {
    with_intervals(Log::new().note(identity).note("misses_before=4"), 100..105).end()
}

fn part(identity: &str, number: u64, time: u64) -> Log {
    let log = Log::starting(&time.to_string(), "1").note(identity);
    with_intervals(log.note(&format!("part={number}")), [time, time + 1])
}

fn rotated(log: Log) -> String {
    log.note("total=exact").note("end=rotated").text
}

fn without(log: &str, is_removed: impl Fn(usize, &str) -> bool) -> String {
    let lines = log.split_inclusive('\n').enumerate();
    lines.filter(|(at, line)| *at == 0 || !is_removed(*at, line)).map(|(_, line)| line).collect()
}

/// An empty `warning` requires that there is none.
#[track_caller]
fn assert_total(logs: &[&str], misses: u64, method: &str, warning: &str) {
    let json = json_of(logs, "");
    let (total, warnings) = (&json["total"], json["warnings"].to_string());
    assert!(total["misses"] == misses && total["method"] == method, "{logs:#?} {json}");
    assert!(warnings.contains(warning) && warning.is_empty() == (warnings == "[]"), "{warnings}");
}

#[test]
fn a_copy_counts_once_wherever_it_was_cut_and_whichever_comes_first() {
    for log in IDENTITIES.map(whole) {
        let mut copies = vec![log.clone(), log.replace(',', ";").replace('\n', "\r\n")];
        // From after the first interval to before the last.
        for line in 9..19 {
            copies.push(without(&log, |at, _| at >= line));
            copies.push(without(&log, |at, _| at < line));
        }
        copies.push(without(&log, |_, line| line.starts_with("102,")));
        copies.push(log[..log.len() / 3 * 2].into());
        for copy in &copies {
            for logs in [[&*log, copy], [copy, &*log]] {
                assert_total(&logs, 50, "exact", "counted once");
                let json = json_of(&logs, "");
                assert_eq!(json["total"]["misses_before"], 4);
                assert!(json["counters"]["verdict"] == "agree" && json["counters"]["misses"] == 50);
            }
        }
    }
}

#[test]
fn two_recordings_that_look_alike_both_count() {
    let (one, other) = (whole("recording=a"), whole("recording=b"));
    assert_total(&[&one, &other], 100, "exact", "");
    assert_total(&[&(one + &other)], 100, "exact", "");
}

#[test]
fn a_log_joined_to_itself_counts_once_and_repeated_rows_do_not_agree() {
    for log in IDENTITIES.map(whole) {
        assert_total(&[&log.repeat(2)], 50, "exact", "counted once");
    }
    let repeated = with_intervals(Log::new(), [100, 101, 102, 101, 102]).end();
    assert_total(&[&repeated], 50, "upper_bound", "rows were copied");
    assert!(report(&[&repeated], "").contains("Counters DISAGREE: 50 logged, 30 by perf"));
}

#[test]
fn an_interval_removed_from_anywhere_makes_the_total_a_lower_bound() {
    for log in IDENTITIES.map(whole) {
        for time in ["100,", "102,", "104,"] {
            let rows = without(&log, |_, line| line.starts_with(time) && !line.contains(",note,"));
            assert_total(&[&rows], 40, "lower_bound", "lacks 1 interval");
            let all = without(&log, |_, line| line.starts_with(time));
            assert_total(&[&all], 40, "lower_bound", "the log ");
        }
    }
}

#[test]
fn a_gap_excuses_only_its_own_length() {
    let log = |gap| {
        let start = with_intervals(Log::new(), [100]);
        with_intervals(start.at(104).note(gap), [104]).end()
    };
    assert_total(&[&log("gap=3")], 20, "exact", "gap of 3 s");
    assert_total(&[&log("gap=1")], 20, "lower_bound", "lacks 2 intervals");
}

#[test]
fn times_that_a_spreadsheet_rounded_are_neither_holes_nor_copies() {
    let log = with_intervals(Log::starting("100", "0.25"), [100, 100, 101, 101]).end();
    assert_total(&[&log], 40, "exact", "share a time");
    assert!(report(&[&log], "").contains("Counters agree"));
}

#[test]
fn a_restart_with_the_same_process_id_hides_no_missing_file() {
    for [one, other] in [["recording=a", "recording=b"], ["version=0.1.0"; 2]] {
        let files = [
            rotated(part(one, 1, 100)),
            part(one, 2, 102).end(),
            rotated(part(other, 1, 200)),
            part(other, 2, 202).end(),
        ];
        let all: Vec<_> = files.iter().map(String::as_str).collect();
        assert_total(&all, 80, "exact", "");
        assert_total(&[&all.concat()], 80, "exact", "");
        for missing in 0..all.len() {
            let mut rest = all.clone();
            rest.remove(missing);
            assert_total(&rest, 60, "lower_bound", "not all of its files");
        }
    }
}

#[test]
fn a_file_without_an_end_is_whole_if_the_next_begins_right_after_it() {
    let copied = part("recording=a", 1, 100).text;
    assert_total(&[&copied, &part("recording=a", 2, 102).end()], 40, "exact", "");
    assert_total(&[&copied, &part("recording=a", 2, 103).end()], 40, "lower_bound", "between");
}
