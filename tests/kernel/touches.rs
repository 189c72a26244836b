//! `--touches`: first touches and writes, against what the program did.

use std::collections::BTreeSet;

use crate::support::{
    HeldPages, Lab, Launch, Recorder, Rows, every_host, every_user, every_way, page, wait_until,
};

const PAGES: u64 = 4096;
const K: u64 = 100;
const W: u64 = 30;

fn launch<'a>(lab: &'a Lab, how: &str, written: u64) -> Launch<'a> {
    if !lab.path("data").exists() {
        lab.warm_file("data", PAGES * page());
    }
    lab.record("use").args(["data", how, &K.to_string(), &written.to_string()]).flag("touches")
}

fn record(lab: &Lab, how: &str, written: u64) -> Rows {
    launch(lab, how, written).run().1.file(&lab.path("data"))
}

/// The pages that `use.c` touches first.
fn scattered(count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(|index| index * 7919 % PAGES)
}

fn methods(rows: &Rows) -> BTreeSet<&str> {
    // An interval can end between a mapping and its arming.
    let is_early = |row: &&crate::support::Row| {
        row.number("touched").unwrap_or(0) == 0 && row.raw("ended").is_empty()
    };
    rows.iter().skip_while(is_early).map(|row| row.text("touch_method")).collect()
}

#[track_caller]
fn assert_exact(rows: &Rows, touched: u64, written: u64, how: &str) {
    let found = (rows.sum("touched") / page(), rows.sum("written") / page(), methods(rows));
    assert_eq!(found, (touched, written, ["exact"].into()), "{how}: {rows:#?}");
    assert!(rows.latest("written").is_some(), "{how}: {rows:#?}");
}

#[track_caller]
fn assert_bounded(rows: &Rows, how: &str) {
    assert!((K..=PAGES).contains(&(rows.sum("touched") / page())), "{how}: {rows:#?}");
    assert!(methods(rows).contains("upper_bound"), "{how}: {rows:#?}");
}

#[test]
fn a_large_read_only_mapping_that_becomes_writable_never_has_too_few_writes() {
    every_way(|lab| {
        let data = lab.warm_file("data", PAGES * page());
        let act = |steps: &str| lab.record("act").flag("touches").args(steps.split(' '));
        let at_once = act("map data unprotect write").option("interval", "24h").run().1.file(&data);
        assert_eq!((at_once.sum("touched") / page(), at_once.latest("written")), (PAGES, None));
        let later = act("map data await paused unprotect write").option("interval", "100ms");
        let rows = later.run_with_pauses().1.file(&data);
        // A write that is under way at an interval's end counts in the next one too.
        let written = (rows.sum("written") / page()).clamp(PAGES, PAGES + rows.len() as u64 - 1);
        assert_exact(&rows, PAGES, written, "later");
    });
}

#[test]
fn scattered_touches_and_writes_of_a_warm_file_are_exact() {
    every_host(|lab| {
        for how in ["shared", "private", "keep", "syscalls", "move", "discard", "populate"] {
            let rows = record(lab, how, W);
            assert_exact(&rows, K, W, how);
            assert_eq!(rows.misses(), 0);
        }
        assert_exact(&record(lab, "private readonly populate", 0), K, 0, "populate");
    });
}

#[test]
fn they_are_exact_over_many_intervals_and_without_perf() {
    every_way(|lab| {
        let data = lab.path("data");
        let (_, log) = launch(lab, "pause", W).option("interval", "20ms").run_with_pauses();
        let busy = log.file(&data).filter(|row| row.number("touched") > Some(0));
        assert!(busy.len() >= 2, "{log:#?}");
        let rows = log
            .file(&data)
            .filter(|row| row.number("touched").max(row.number("written")) > Some(0));
        // A write that a reading interrupts faults again, and so is in two intervals.
        let written = rows.sum("written") / page();
        assert!((W..W + rows.len() as u64).contains(&written), "{rows:#?}");
        assert_exact(&rows, K, written, "pause");
        for how in ["shared", "discard", "move"] {
            assert_exact(&launch(lab, how, W).flag("no-perf").run().1.file(&data), K, W, how);
        }
    });
}

#[test]
fn each_forked_worker_is_exact() {
    every_way(|lab| {
        for launch in [launch(lab, "fork", W), launch(lab, "fork", W).flag("no-perf")] {
            let (out, log) = launch.run();
            assert_eq!(out.values("worker").len(), 3);
            for worker in out.values("worker") {
                assert_exact(&log.file(&lab.path("data")).with("pid", worker), K, W, "fork");
            }
        }
    });
}

#[test]
fn tags_get_their_own_touches_on_files_and_on_anonymous_memory() {
    let low = |count| scattered(count).filter(|index| *index < PAGES / 2).count() as u64;
    every_host(|lab| {
        let rows = record(lab, "tag", W);
        assert_exact(&rows.with("tag", "low"), low(K), low(W), "tagged");
        assert_exact(&rows.with("tag", ""), K - low(K), W - low(W), "the rest");
        let (_, log) = launch(lab, "tag anon private", W).run();
        assert_exact(&log.with("tag", "low"), low(K), low(W), "anonymous");
        launch(lab, "tag anon private move", W).run();
    });
}

#[test]
fn what_cannot_be_armed_or_emptied_is_an_upper_bound() {
    every_host(|lab| {
        for (how, written) in
            [("readonly", 0), ("private populate", W), ("tag anon private own", W)]
        {
            let (_, log) = launch(lab, how, written).run();
            let rows = if how.contains("anon") {
                log.with("tag", "low")
            } else {
                log.file(&lab.path("data"))
            };
            assert!(methods(&rows).contains("upper_bound"), "{how}: {rows:#?}");
        }
        assert_bounded(&record(lab, "readonly", 0), "readonly");
    });
}

#[test]
fn without_the_library_or_userfaultfd_it_is_an_upper_bound_and_the_log_says_why() {
    every_user(|lab| {
        let data = lab.path("data");
        for how in ["shared", "pause"] {
            let (_, log) =
                launch(lab, how, W).flag("no-preload").option("interval", "20ms").run_with_pauses();
            assert_bounded(&log.file(&data), how);
            assert_eq!(log.file(&data).latest("written"), None);
            assert!(log.notes("warning").iter().any(|text| text.contains("upper bound")));
        }
        let killing = [lab.program("hazards/kill_for").into_os_string(), "userfaultfd".into()];
        let (_, log) = launch(lab, "shared", W).under(killing).run();
        assert_bounded(&log.file(&data), "seccomp");
        assert!(log.notes("warning").iter().any(|text| text.contains("userfaultfd is denied")));
    });
}

#[test]
fn a_killed_program_has_its_touches_but_no_count_of_its_last_writes() {
    every_way(|lab| {
        let (_, log) = launch(lab, "kill", W).spawn().finish_eventually();
        let rows = log.file(&lab.path("data"));
        assert_eq!(rows.sum("touched"), K * page());
        assert_eq!(rows.last().unwrap().number("written"), None);
    });
}

#[test]
fn a_huge_reservation_is_armed_only_near_its_file() {
    every_way(|lab| {
        let (out, log) = launch(lab, "reserve", W).run();
        assert_exact(&log.file(&lab.path("data")), K, W, "reserve");
        assert!(out.value("page_tables_kb") < 4096, "{out:?}");
    });
}

#[test]
fn the_report_shows_what_was_loaded_and_never_touched() {
    every_user(|lab| {
        for (how, loaded) in [("random", K), ("populate", PAGES)] {
            let _held = HeldPages::of(&lab.cold_file("data", PAGES * page()));
            let (_, log) = launch(lab, how, W).log_to("log.csv").run();
            assert!(log.notes("warning").iter().any(|text| text.contains("readahead")));
            let report = lab.faultmap(["report", "log.csv", "--format", "json"]).success().stdout;
            let report: serde_json::Value = serde_json::from_str(&report).unwrap();
            let line = report["rows"]
                .as_array()
                .unwrap()
                .iter()
                .find(|line| line["path"].as_str() == lab.path("data").to_str())
                .unwrap();
            let found = ["loaded", "touched", "written", "never_touched"]
                .map(|column| line[column].as_u64().unwrap() / page());
            assert_eq!(found, [loaded, K, W, loaded - K], "{how}");
            assert_eq!(line["never_touched_method"], "exact");
        }
        launch(lab, "readonly", 0).log_to("log.csv").run();
        assert!(lab.faultmap(["report", "log.csv"]).stdout.contains("≤ at most"));
    });
}

#[test]
fn the_trace_has_first_touches_in_order() {
    every_way(|lab| {
        launch(lab, "shared", W).option("trace", "trace").run();
        let faults = lab.faultmap(["export", "trace", "--format", "csv"]).success().stdout;
        let mut faults = csv::Reader::from_reader(faults.as_bytes());
        let [path, offset] = ["path", "offset"]
            .map(|name| faults.headers().unwrap().iter().position(|found| found == name).unwrap());
        let rows = faults.records().flatten().filter(|row| row[path].ends_with("/data"));
        let pages: Vec<_> = rows.map(|row| row[offset].parse::<u64>().unwrap() / page()).collect();
        assert_eq!(pages, scattered(K).collect::<Vec<_>>());
    });
}

#[test]
fn a_stopped_recorder_does_not_hold_the_program_up() {
    every_user(|lab| {
        let mut recording = launch(lab, "wait", W).spawn();
        let program = recording.wait_for("waiting");
        let mut recorder = Recorder::numbered(recording.pid().into());
        recorder.stop();
        recording.resume();
        let status = || std::fs::read_to_string(format!("/proc/{program}/stat")).unwrap();
        wait_until("the program's end", || status().contains(") Z ").then_some(()));
        recorder.resume();
        let rows = recording.finish().1.file(&lab.path("data"));
        assert_eq!(rows.sum("touched"), K * page());
    });
}

/// `disturb.c` touches K pages and writes 20, half of them before it does `how`.
fn disturb<'a>(lab: &'a Lab, how: &str) -> Launch<'a> {
    lab.warm_file("data", PAGES * page());
    lab.record("disturb").args(["data", how]).flag("touches").option("interval", "50ms")
}

#[test]
fn they_stay_exact_when_pages_are_dropped_or_the_process_leaves_procfs() {
    every_user(|lab| {
        for how in ["pageout", "punch", "drop", "hide", "orphan"] {
            let rows = disturb(lab, how).run_with_pauses().1.file(&lab.path("data"));
            let busy =
                rows.filter(|row| row.number("touched").max(row.number("written")) > Some(0));
            assert_exact(&busy, K, 20, how);
        }
    });
}

#[test]
fn reads_past_the_limit_of_arming_are_not_taken_for_writes() {
    every_user(|lab| {
        let rows = disturb(lab, "far readonly").run().1.file(&lab.path("data"));
        assert_eq!(rows.sum("written"), 0, "{rows:#?}");
        let rows = disturb(lab, "far").run().1.file(&lab.path("data"));
        assert!(rows.sum("written") <= 10 * page(), "{rows:#?}");
        assert_eq!(rows.last().unwrap().number("written"), None);
    });
}

#[test]
fn a_reservation_that_grows_is_still_armed_only_near_its_file() {
    every_user(|lab| {
        let (out, _) = disturb(lab, "reserve").run();
        assert!(out.value("page_tables_kb") < 4096, "{out:?}");
    });
}

/// The clock ticks that a process has spent in the kernel.
fn kernel_ticks(pid: u64) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(12).unwrap().parse().unwrap()
}

#[test]
fn locked_pages_are_not_exact_and_guard_pages_do_not_hang_even_if_the_recorder_is_late() {
    every_user(|lab| {
        let data = lab.path("data");
        for how in ["lock", "guard"] {
            let mut recording = disturb(lab, &format!("wait {how}")).spawn();
            let program = recording.wait_for("waiting");
            let mut recorder = Recorder::numbered(recording.pid().into());
            recorder.stop();
            let ticks = kernel_ticks(program);
            recording.resume();
            // The hook sleeps, gives up and makes the call. The kernel then retries a guard on an
            // armed page without a pause, until the recorder has disarmed it.
            wait_until("the hook to give up", || {
                let is_retrying = how == "guard" && kernel_ticks(program) > ticks + 5;
                (is_retrying || recording.printed("changed").is_some()).then_some(())
            });
            recorder.resume();
            recording.wait_for("changed");
            // Until the recorder is back, hooks do not wait, so it would miss the program's exit.
            recording.wait_for_interval();
            recording.resume();
            assert_bounded(&recording.finish().1.file(&data), how);
            assert_bounded(&disturb(lab, how).run().1.file(&data), how);
        }
    });
}

#[test]
fn a_look_in_the_middle_of_map_populate_takes_nothing_for_touched() {
    every_user(|lab| {
        // An interval ends in at least one of these calls, all but surely.
        for _ in 0..20 {
            let (_, log) = launch(lab, "populate", W).option("interval", "10ms").run();
            let rows = log.file(&lab.path("data"));
            let touched = rows.sum("touched") / page();
            // A recorder that is held up for a whole interval gives what is resident, and says so.
            let expected = if methods(&rows).contains("upper_bound") { PAGES } else { K };
            assert!([K, expected].contains(&touched), "{rows:#?}");
        }
    });
}
