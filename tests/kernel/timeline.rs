//! Misses land in the interval in which they happened, and idle intervals are there too.

use std::time::Duration;

use crate::support::{Lab, Log, MIB, Row, every_host, page};

fn bursts_land_in_their_intervals(lab: &Lab, milliseconds: u64, bursts: &[u64]) {
    let cold = lab.cold_file("cold", MIB + 100 * page());
    let mut launch = lab.record("bursts").arg(&cold).arg(milliseconds.to_string());
    if milliseconds != 1000 {
        launch = launch.option("interval", format!("{milliseconds}ms"));
    }
    let (out, log) = launch.args(bursts.iter().map(u64::to_string)).run();
    let interval = Duration::from_millis(milliseconds);
    assert_eq!(log.interval(), interval);

    // A loaded machine may stretch a burst over several intervals, so its own clock is the measure.
    let start_of = |ns: u64| Duration::from_nanos(ns - ns % (milliseconds * 1_000_000));
    let spans: Vec<_> = std::iter::zip(out.values("began_ns"), out.values("ended_ns"))
        .map(|(began, ended)| start_of(began)..=start_of(ended))
        .collect();
    let rows = log.file(&cold);
    let logged = spans.iter().map(|span| rows.filter(|row| span.contains(&row.time())).misses());
    assert_eq!(logged.collect::<Vec<_>>(), bursts, "{spans:?} in {log:#?}");

    for span in &spans[1..] {
        let idle = log.filter(|row| row.time() == *span.start() - interval);
        assert_eq!(idle.checks().len(), 1, "{log:#?}");
        assert_eq!(idle.file(&cold).numbers("misses"), [0], "{log:#?}");
    }
}

#[test]
fn bursts_land_in_their_seconds_with_zeros_between() {
    every_host(|lab| bursts_land_in_their_intervals(lab, 1000, &[30, 70]));
}

#[test]
fn bursts_land_in_intervals_shorter_than_a_second() {
    every_host(|lab| bursts_land_in_their_intervals(lab, 150, &[10, 20, 30, 40]));
}

/// Records a program that holds a file of `size` bytes mapped through ten idle intervals.
/// Returns the log, and how many rows the file has in those intervals.
fn idle_rows(lab: &Lab, size: u64, flags: &[&str]) -> (Log, usize) {
    let warm = lab.warm_file("warm", size);
    let launch = lab.record("scan").option("interval", "20ms").arg(&warm).args(["read", "idle"]);
    let mut scan = launch.flags(flags).spawn();

    scan.wait_for("idle");
    let log = scan.wait_for_log("a sample", |log| log.file(&warm).latest("resident") == Some(size));
    let settled = log.last().unwrap().time() + log.interval();
    let idle = |row: &Row| row.time() > settled && row.time() <= settled + 10 * log.interval();
    scan.wait_for_log("idle intervals", |log| {
        log.last().unwrap().time() > settled + 10 * log.interval()
    });
    let (_, log) = scan.finish();
    let rows = log.file(&warm).filter(idle).len();
    (log, rows)
}

#[test]
fn a_large_idle_file_has_a_row_in_every_interval() {
    every_host(|lab| assert_eq!(idle_rows(lab, MIB, &[]).1, 10));
}

#[test]
fn a_small_idle_file_has_no_rows() {
    every_host(|lab| assert_eq!(idle_rows(lab, MIB - page(), &[]).1, 0));
}

#[test]
fn changes_only_leaves_out_idle_rows_but_no_check_row() {
    every_host(|lab| {
        let (log, rows) = idle_rows(lab, MIB, &["changes-only"]);
        assert_eq!(rows, 0);
        assert!(log.checks().len() > 10);
    });
}

#[test]
fn only_the_32_largest_regions_have_idle_rows() {
    every_host(|lab| {
        let files: Vec<_> = (0..34).map(|i| lab.write(format!("f{i}"), "")).collect();
        for (file, extra) in files.iter().zip(0..) {
            let file = std::fs::File::options().write(true).open(file).unwrap();
            file.set_len(MIB + extra * page()).unwrap();
        }
        let hold = lab.record("hold").option("interval", "50ms").args(&files).spawn();

        let sampled = |log: &Log| files.iter().all(|f| log.file(f).latest("resident").is_some());
        let log = hold.wait_for_log("a sample of each file", sampled);
        let idle = log.last().unwrap().time() + 2 * log.interval();
        hold.wait_for_log("an idle interval", |log| log.last().unwrap().time() > idle);

        let rows = hold.finish().1.filter(|row| row.time() == idle);
        let absent: Vec<_> = files.iter().filter(|file| rows.file(file).is_empty()).collect();
        assert_eq!(absent, [&files[0], &files[1]]);
    });
}
