//! A log or a trace that is emptied, deleted or renamed while it is being written.

use std::fs::{self, File};
use std::path::Path;

use serde_json::Value;

use crate::support::{
    Lab, Launcher, Log, Outcome, Recording, every_host, every_user, has_tool, page, wait_until,
};

const BEFORE: u64 = 30;
const AFTER: u64 = 50;

/// Starts a program that has missed on `before` by now, and will on `after` once it is resumed.
fn start(lab: &Lab, options: &[(&str, &str)]) -> Recording {
    let before = lab.cold_file("before", BEFORE * page());
    lab.cold_file("after", AFTER * page());
    let mut launch = lab.record("act").log_to("log.csv").option("interval", "20ms");
    for (name, value) in options {
        launch = launch.option(name, value);
    }
    let mut act = launch.args("map before read await waiting map after read".split(' ')).spawn();
    act.wait_for("waiting");
    act.wait_for_log("the first misses", |log| log.file(&before).misses() == BEFORE);
    act.wait_for_interval();
    act
}

/// Lets the program end, and requires a whole second part under `name` that says what `happened`.
#[track_caller]
fn finish(lab: &Lab, mut act: Recording, name: &str, happened: &str) -> (Outcome, Log) {
    act.log = lab.path(name);
    act.wait_for_log("the next part", |log| log.note("part").is_some());
    act.resume();
    let (out, log) = act.finish();
    assert_eq!((log.note("part"), log.file(&lab.path("after")).misses()), (Some("2"), AFTER));
    assert!(log.notes("warning").iter().any(|text| text.contains(happened)), "{log:#?}");
    if lab.launcher == Launcher::Run {
        assert!(out.stderr.starts_with("faultmap: the log") && out.stderr.contains(happened));
    }
    (out, log)
}

fn report(lab: &Lab, args: &[&str]) -> Value {
    let out = lab.faultmap([&["report", "--format", "json"], args].concat()).success();
    serde_json::from_str(&out.stdout).unwrap()
}

fn empty(path: &Path) {
    File::options().write(true).open(path).unwrap().set_len(0).unwrap();
}

#[test]
fn a_log_that_was_emptied_or_deleted_goes_on_whole_and_blocks_no_later_one() {
    let delete = |path: &Path| fs::remove_file(path).unwrap();
    for (take, happened) in [(empty as fn(&Path), "emptied"), (delete, "deleted")] {
        every_host(|lab| {
            let act = start(lab, &[("rotate", "off")]);
            let first = Log::so_far(&act.log).unwrap();
            take(&act.log);
            let (_, log) = finish(lab, act, "log.csv", happened);
            assert_eq!(log.note("recording").unwrap(), first.note("recording").unwrap());
            assert_eq!(report(lab, &["log.csv"])["total"]["method"], "lower_bound");
            let (_, next) = lab.record("act").log_to("log.csv").run();
            assert_ne!(next.note("recording"), first.note("recording"));
        });
    }
}

#[test]
fn a_renamed_log_is_ended_and_with_its_successor_lacks_nothing() {
    every_host(|lab| {
        let act = start(lab, &[]);
        fs::rename(&act.log, lab.path("old.csv")).unwrap();
        let (out, log) = finish(lab, act, "log.csv", "renamed");
        let old = Log::read(&lab.path("old.csv"));
        assert_eq!(old.note("end"), Some("rotated"));
        assert!(old.misses() + old.misses_before() + log.misses() >= out.value("total"));
        let logs = &report(lab, &["log.csv", "old.csv"])["logs"];
        assert_eq!([&logs[0]["complete"], &logs[1]["complete"]], [true; 2]);
    });
}

#[test]
fn only_an_empty_file_that_takes_the_logs_name_is_written_to() {
    let earlier = include_str!("../report/format-1.csv");
    let beside = "log.continued1.csv";
    for (contents, name) in [("", "log.csv"), ("my thesis\n", beside), (earlier, beside)] {
        every_user(|lab| {
            let act = start(lab, &[]);
            fs::hard_link(&act.log, lab.path("old.csv")).unwrap();
            fs::rename(lab.write("other", contents), &act.log).unwrap();
            let (out, _) = finish(lab, act, name, "renamed");
            assert!(out.stderr.ends_with(&format!("{name}\n")), "{out:?}");
            if name == beside {
                assert_eq!(fs::read_to_string(lab.path("log.csv")).unwrap(), contents);
            }
        });
    }
}

#[test]
fn logrotate_leaves_a_whole_log_either_way() {
    if !has_tool("logrotate", "--version") {
        return;
    }
    for (way, happened) in [("copytruncate", "emptied"), ("nocreate", "renamed")] {
        every_user(|lab| {
            let act = start(lab, &[]);
            lab.write("rules", format!("{} {{\nrotate 1\n{way}\n}}\n", act.log.display()));
            let mut logrotate = lab.command("logrotate");
            lab.spawn(logrotate.args(["--force", "--state", "state", "rules"])).wait().success();
            finish(lab, act, "log.csv", happened);
            let rows = &report(lab, &["log.csv", "log.csv.1"])["rows"];
            let misses = |name| {
                let mut rows = rows.as_array().unwrap().iter();
                rows.find(|row| row["path"] == lab.path(name).to_str().unwrap()).unwrap()["misses"]
                    .clone()
            };
            assert_eq!([misses("before"), misses("after")], [BEFORE, AFTER]);
        });
    }
}

#[test]
fn a_trace_that_was_emptied_stays_readable_and_says_what_it_lacks() {
    every_host(|lab| {
        let mut act = start(lab, &[("trace", "trace")]);
        let (path, after) = (lab.path("trace"), lab.path("after"));
        let read = || faultmap::trace::Reader::open(&path).ok();
        wait_until("the trace's first block", read);
        empty(&path);
        act.resume();
        let (out, log) = act.finish();
        assert!(out.stderr.contains("was emptied"), "{out:?}");
        assert!(log.notes("warning").iter().any(|text| text.contains("was emptied")));
        let mut trace = read().unwrap();
        let areas = trace.by_ref().filter_map(|fault| fault.unwrap().area);
        let kept = areas.filter(|area| *area.path == *after.as_os_str().as_encoded_bytes()).count();
        assert!(kept as u64 + trace.losses().faults >= AFTER && !trace.is_cut_off());
    });
}

#[test]
fn the_trace_of_another_recording_is_recognised() {
    every_user(|lab| {
        for name in ["one", "two"] {
            let launch = lab.record("act").option("interval", "1h").option("trace", name);
            launch.log_to(format!("{name}.csv")).run();
        }
        for (trace, is_foreign) in [("one", false), ("two", true)] {
            let warnings =
                report(lab, &["one.csv", "--trace", trace])["trace"]["warnings"].to_string();
            assert_eq!(warnings.contains("another recording"), is_foreign, "{warnings}");
        }
    });
}

#[test]
fn a_log_whose_folder_was_moved_stays_whole_and_run_says_so() {
    every_user(|lab| {
        fs::create_dir(lab.path("here")).unwrap();
        lab.give(&lab.path("here"));
        let launch = lab.record_command("mv").args(["here", "there"]).log_to("here/log.csv");
        let out = launch.outcome().success();
        assert!(out.stderr.contains("no longer at"), "{out:?}");
        Log::read(&lab.path("there/log.csv"));
    });
}
