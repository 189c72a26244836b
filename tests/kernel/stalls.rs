//! Time lost, minor faults, and first misses against repeats.

use base64::Engine;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;

use crate::support::{Lab, MIB, Outcome, Rows, every_host, every_way, page};

/// Records `timed.c`, and requires what holds on any machine. How near the log comes to the
/// program's own time depends on the load, so `benches/stalls.rs` measures that.
fn timed(lab: &Lab, pattern: &str, bytes: u64) -> (Outcome, Rows) {
    let file = if pattern == "warm" {
        lab.warm_file(pattern, bytes)
    } else {
        lab.held_cold_file(pattern, bytes)
    };
    let (out, log) = lab.record("timed").arg(&file).arg(pattern).flag("stalls").run();
    let rows = log.file(&file);
    assert_eq!(log.checks().sum("lost"), 0);
    assert_eq!(rows.misses() + rows.sum("minor_faults"), out.value("faults"), "{rows:#?}");
    assert_eq!(histogram(&rows).len(), out.value("stalls"), "the thread's own count of waits");
    let share = rows.sum("fault_us") as f64 / out.value("fault_us") as f64;
    assert!(share <= 1.001, "faults took {share} of the time that the program measured");
    (out, rows)
}

fn histogram(rows: &Rows) -> Histogram<u64> {
    let mut all = Histogram::new(2).unwrap();
    for cell in rows.iter().map(|row| row.text("stall_histogram")).filter(|cell| !cell.is_empty()) {
        let bytes = base64::engine::general_purpose::STANDARD.decode(cell).unwrap();
        all.add(Deserializer::new().deserialize::<u64, _>(&mut bytes.as_slice()).unwrap()).unwrap();
    }
    all
}

#[test]
fn a_stall_lies_between_clocks_that_are_read_inside_and_around_it() {
    every_host(|lab| {
        let (out, log) = lab.record("held").arg("20").flag("stalls").run();
        let rows = log.with("tag", "held");
        assert_eq!(histogram(&rows).len(), 20, "{rows:#?}");
        // Each row rounds to whole microseconds.
        let rounding = rows.len() as u64;
        let bounds = out.value("least_us") - rounding..=out.value("most_us") + rounding;
        assert!(bounds.contains(&rows.sum("stall_us")), "{bounds:?}: {rows:#?}");
    });
}

#[test]
fn each_random_miss_is_a_stall_within_the_programs_own_time() {
    every_host(|lab| {
        let (out, rows) = timed(lab, "random", 1000 * page());
        let stalls = histogram(&rows);
        assert_eq!((rows.misses(), stalls.len()), (1000, 1000));
        assert_eq!(rows.sum("stall_us"), rows.sum("fault_us"));
        let sum_us = stalls.mean() * stalls.len() as f64 / 1000.0;
        assert!((sum_us / rows.sum("stall_us") as f64 - 1.0).abs() < 0.02, "{sum_us} {rows:#?}");
        assert!(stalls.max() as f64 <= 1.01 * out.value("longest_ns") as f64);
    });
}

#[test]
fn a_sequential_reader_stalls_in_minor_faults() {
    every_way(|lab| {
        let (_, rows) = timed(lab, "sequential", 64 * MIB);
        assert!((1..=rows.sum("fault_us")).contains(&rows.sum("stall_us")), "{rows:#?}");
    });
}

#[test]
fn a_warm_file_takes_time_but_does_not_stall() {
    every_host(|lab| {
        let (_, rows) = timed(lab, "warm", 16 * MIB);
        assert!(rows.sum("fault_us") > 0 && rows.sum("minor_faults") > 0, "{rows:#?}");
        assert!(histogram(&rows).len() * 20 <= rows.sum("minor_faults"), "{rows:#?}");
        assert!(rows.latest("stall_us").is_some());
    });
}

#[test]
fn columns_are_filled_only_where_they_were_measured() {
    every_way(|lab| {
        let filled = |launch: crate::support::Launch, name: &str| {
            let file = lab.cold_file(name, 100 * page());
            let rows = launch.arg(&file).run().1.file(&file);
            ["repeat_misses", "minor_faults", "fault_us"]
                .map(|column| rows.latest(column).is_some())
        };
        assert_eq!(filled(lab.record("touch"), "a"), [true, false, false]);
        assert_eq!(filled(lab.record("touch").option("faults", "all"), "b"), [true, true, false]);
        assert_eq!(filled(lab.record("touch").flag("stalls").flag("no-perf"), "c"), [false; 3]);
    });
}

#[test]
fn stalls_without_perf_are_said_to_be_missing() {
    every_way(|lab| {
        let (out, log) = lab.record_command("true").flag("stalls").flag("no-perf").run();
        assert!(out.stderr.contains("no stalls are recorded"), "{out:?}");
        assert!(log.notes("warning").iter().any(|text| text.contains("no stalls")));
    });
}

#[test]
fn pages_that_miss_again_are_repeats() {
    every_host(|lab| {
        let twice = |name| lab.record("twice").arg(lab.cold_file(name, 500 * page()));
        let (_, at_once) = twice("at_once").run();
        let (_, sampled) = twice("sampled").option("interval", "10ms").run_with_pauses();
        for rows in [at_once.file(&lab.path("at_once")), sampled.file(&lab.path("sampled"))] {
            assert_eq!((rows.misses(), rows.sum("repeat_misses")), (1000, 500));
        }
    });
}

#[test]
fn a_miss_on_a_page_that_was_resident_is_a_repeat() {
    every_host(|lab| {
        let file = lab.warm_file("warm", 500 * page());
        let rows = lab.record("twice").arg(&file).run().1.file(&file);
        assert_eq!((rows.misses(), rows.sum("repeat_misses")), (500, 500));
    });
}

#[test]
fn a_cold_start_has_no_repeats_however_often_it_is_sampled() {
    every_host(|lab| {
        let (cold, warm) =
            (lab.cold_file("cold", 4000 * page()), lab.warm_file("warm", 4000 * page()));
        let (_, log) = lab.record("threads").args([&cold, &warm]).option("interval", "10ms").run();
        assert_eq!((log.file(&cold).misses(), log.file(&cold).sum("repeat_misses")), (4000, 0));
    });
}

#[test]
fn the_report_gives_the_percentiles_of_all_intervals_together() {
    crate::support::every_user(|lab| {
        let file = lab.cold_file("cold", 2000 * page());
        let launch =
            lab.record("timed").arg(&file).arg("random").flag("stalls").option("interval", "10ms");
        let rows = launch.log_to("log.csv").run().1.file(&file);
        let report = lab.faultmap(["report", "log.csv", "--format", "json"]).success().stdout;
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let (line, stalls) = (&report["rows"][0], histogram(&rows));
        assert_eq!(line["stall_us"], rows.sum("stall_us"));
        for (column, quantile) in
            [("stall_p50_ns", 0.5), ("stall_p99_ns", 0.99), ("stall_max_ns", 1.0)]
        {
            assert_eq!(line[column], stalls.value_at_quantile(quantile), "{column}");
        }
        assert!(lab.faultmap(["report", "log.csv"]).stdout.contains("stalled"));
    });
}

#[test]
fn the_documented_examples_give_the_documented_counts() {
    let page = include_str!("../../docs/counting.md");
    let script = page.split("```sh\n").nth(1).unwrap().split("for how in").next().unwrap();
    let Some(python) = crate::support::python_with("mmap") else { return };
    crate::support::every_user(|lab| {
        lab.spawn(lab.command("sh").args(["-ec", script])).wait().success();
        for (how, seen_by_user, seen_by_root) in
            [("random", 1000, 1000), ("write", 0, 1000), ("populate", 1000, 1000)]
        {
            let (_, log) = lab.record_command(python).args(["use.py", how]).run();
            let placed = if log.note("perf") == Some("all") { seen_by_root } else { seen_by_user };
            assert_eq!(log.file(&lab.path("cold.dat")).misses(), placed, "{how}");
            assert!(log.checks().misses() + placed >= 1000, "{how}: {log:#?}");
        }
    });
}
