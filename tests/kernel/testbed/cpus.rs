//! A guest has 2 of 128 possible CPUs. Its newest kernel does not believe the firmware about the others.

use super::Guest;
use crate::support::{Lab, Launcher, Recorder, User, page};

#[test]
#[ignore = "needs the test bed"]
fn only_the_cpus_that_are_online_take_events_and_locked_memory() {
    let guest = Guest::new();
    let possible = if guest.kernel() <= (6, 1) { "0-127" } else { "0-1" };
    assert_eq!(guest.sh("cat /sys/devices/system/cpu/possible"), possible);
    let _perf = guest.allow_perf();
    let lab = Lab::new(Launcher::Preload, User::Unprivileged).unwrap();
    let cold = lab.cold_file("cold", 200 * page());
    let launch = lab.record("act").args("map cold read await a".split(' '));
    let mut act = launch.under(["prlimit", "--memlock=65536"]).spawn();

    let files = Recorder::of(&mut act).open_files();
    let events = files.iter().filter(|name| name.ends_with("anon_inode:[perf_event]"));
    // For each CPU, one that the program's threads inherit and one that holds the ring.
    assert_eq!(events.count(), 4);
    assert_eq!(act.finish().1.file(&cold).with("method", "exact").misses(), 200);
}

#[test]
#[ignore = "needs the test bed"]
fn a_cpu_that_comes_online_is_followed_and_nothing_before_that_is_called_exact() {
    let guest = Guest::new();
    let lab = guest.root();
    let switch = |state| format!("echo {state} >/sys/devices/system/cpu/cpu1/online");
    let (early, late) = (lab.cold_file("early", 100 * page()), lab.cold_file("late", 200 * page()));
    let offline = guest.change(lab.folder(), &switch(0), &switch(1));
    let steps = "map early await a read await b map late read".split(' ');
    let mut act = lab.record("act").option("interval", "200ms").args(steps).spawn();
    let (mut recorder, pid) = (Recorder::of(&mut act), act.wait_for("a"));

    recorder.stop();
    drop(offline);
    guest.sh(&format!("taskset --pid 2 {pid}"));
    act.resume();
    act.wait_for("b");
    recorder.resume();
    let log = act.wait_for_log("the misses of the new CPU", |log| log.checks().misses() >= 100);
    assert_eq!(log.file(&early).misses(), 0);
    let doubtful = log.checks().with("method", "lower_bound");
    assert!(doubtful.misses() >= 100, "{log:#?}");
    // The file has a row in that interval only if its sample came in time.
    let rows = log.file(&early).with("time", doubtful.last().unwrap().text("time"));
    assert!(rows.with("method", "exact").is_empty(), "{log:#?}");
    act.wait_for_interval();

    let log = act.finish().1;
    assert!(log.notes("warning").concat().contains("came online"), "{log:#?}");
    assert_eq!(log.file(&late).with("method", "exact").misses(), 200, "{log:#?}");
    assert_eq!(log.note("total"), Some("exact"));
}
