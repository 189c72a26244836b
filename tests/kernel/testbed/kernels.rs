//! What differs between kernels: what counts as a miss, which calls there are, and who may use perf.

use super::{Guest, findings, method_for};
use crate::doctor::{assert_proven, finding};
use crate::support::{Lab, Launcher, Log, MIB, User, each_of, every_host, every_user, page};

fn act(lab: &Lab, steps: &str) -> (u64, Log) {
    let launch = lab.record("act").args(steps.split(' ')).log_to("act.csv");
    let (out, log) = launch.option("interval", "24h").run();
    (out.value("total"), log)
}

#[test]
#[ignore = "needs the test bed"]
fn the_demo_shows_the_cold_file() {
    let guest = Guest::new();
    each_of(&[Launcher::Preload], |lab| {
        let launch = lab.record_command("/testbed/ext4/bin/hot_and_cold").arg(".");
        let (out, log) = launch.log_to("demo.csv").run();
        assert!(out.stdout.contains("touched 3500 cold pages"), "{out:#?}");
        let rows = log.filter(|row| row.text("path").ends_with("/cold.dat"));
        assert_eq!(rows.with("method", method_for(lab)).len(), rows.len(), "{rows:#?}");
        if lab.user == User::Root {
            assert_eq!(rows.misses(), 3500, "{log:#?}");
        } else {
            // Under emulation, one sample of these files takes the sampler's budget for seconds.
            assert!(log.misses() >= 3500, "{log:#?}");
            let hot = log.filter(|row| row.text("path").ends_with("/hot.dat"));
            assert!(!hot.is_empty() && hot.misses() == 0, "{log:#?}");
        }
        assert_eq!(log.note("total"), Some("exact"));
        assert_eq!(log.note("kernel"), Some(&*guest.sh("uname -r")));
        assert!(lab.faultmap(["report", "demo.csv"]).success().stdout.contains("/cold.dat"));
    });
}

#[test]
#[ignore = "needs the test bed"]
fn every_way_to_record_has_the_misses_residency_and_stalls() {
    let _perf = Guest::new().allow_perf();
    every_host(|lab| {
        let cold = lab.cold_file("cold", 300 * page());
        let (out, log) = lab.record("touch").arg(&cold).flag("stalls").run();
        let rows = log.file(&cold).with("method", "exact");
        assert_eq!((rows.misses(), rows.latest("resident")), (300, Some(300 * page())), "{log:#?}");
        assert!(rows.sum("stall_us") > 0, "{rows:#?}");
        // On 5.10, the recorder's own threads add to the program's count by writing to shared memory.
        let logged = log.misses() + log.misses_before();
        let of_recorder = if lab.launcher == Launcher::InProcess { 10 } else { 0 };
        assert!((logged..=logged + of_recorder).contains(&out.value("total")), "{log:#?}");
    });
}

#[test]
#[ignore = "needs the test bed"]
fn writes_to_cached_pages_are_counted_as_the_kernel_does_and_are_no_working_set() {
    let guest = Guest::new();
    let lab = guest.root();
    let warm = lab.warm_file("warm", 400 * page());
    let (total, log) = act(&lab, "edit warm sync write sync write sync write");

    assert_eq!(log.misses() + log.misses_before(), total);
    let rows = log.file(&warm);
    let misses = if guest.kernel() == (5, 10) { 1200 } else { 0 };
    assert_eq!(
        [rows.misses(), rows.sum("cached_misses"), rows.sum("repeat_misses")],
        [misses, misses, 0]
    );
    assert_eq!(findings(&lab, "act.csv"), [""; 0]);
    let report = lab.faultmap(["report", "act.csv"]).success().stdout;
    assert_eq!(report.contains("writes to cached pages"), misses > 0, "{report}");

    // These pages are cached by the time of their write, since readahead has brought them.
    lab.cold_file("cold", 400 * page());
    let (_, log) = act(&lab, "edit cold scan 1 write");
    assert_eq!(findings(&lab, "act.csv"), [""; 0], "{log:#?}");
}

#[test]
#[ignore = "needs the test bed"]
fn a_scan_is_not_taken_for_wasted_readahead_and_scattered_reads_still_are() {
    let guest = Guest::new();
    let lab = guest.root();
    let data = lab.cold_file("data", 32 * MIB);
    let rows = act(&lab, &format!("map data scan {}", 20 * MIB / page())).1.file(&data);
    println!("{} misses, {} of them cached", rows.misses(), rows.sum("cached_misses"));
    assert_eq!(rows.numbers("cached_misses").is_empty(), guest.kernel() >= (6, 6));
    assert_eq!(findings(&lab, "act.csv"), ["cold_start"], "{rows:#?}");

    for steps in ["map data scatter 170", "map data stride 64"] {
        crate::support::evict(&data);
        let rows = act(&lab, steps).1.file(&data);
        assert!(rows.sum("cached_misses") < rows.misses() / 10, "{rows:#?}");
        assert!(findings(&lab, "act.csv").contains(&"readahead".into()), "{rows:#?}");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn without_perf_a_scans_waits_stay_off_the_file_beside_it() {
    Guest::new();
    let lab = Lab::new(Launcher::Preload, User::Unprivileged).unwrap();
    let (scanned, paged) =
        (lab.cold_file("scanned", 16 * MIB), lab.cold_file("paged", 300 * page()));
    let (_, log) = act(&lab, &format!("map scanned scan {} map paged read", 16 * MIB / page()));
    assert_eq!(log.file(&paged).misses(), 300, "{log:#?}");
    assert!(log.checks().misses() <= log.file(&scanned).misses().max(20), "{log:#?}");
}

#[test]
#[ignore = "needs the test bed"]
fn doctor_names_only_what_is_in_the_way_and_its_fix_works() {
    let guest = Guest::new();
    let lab = Lab::new(Launcher::Run, User::Unprivileged).unwrap();
    let out = lab.faultmap(["doctor"]).success();
    assert_proven(&out, "estimated");
    assert_eq!(finding(&out, "cachestat").0 == "ok", guest.kernel() >= (6, 5), "{}", out.stdout);
    for words in ["SystemCallFilter", "seccomp", "PERFMON"] {
        assert!(!out.stdout.contains(words), "{}", out.stdout);
    }

    let fix = out.stdout.split_once("fix: on the host, ").unwrap().1.split_once(" (").unwrap().0;
    assert!(include_str!("../../../docs/counting.md").contains(fix), "{fix}");
    let _perf = guest.change(lab.folder(), fix, "sysctl kernel.perf_event_paranoid=3");
    assert_proven(&lab.faultmap(["doctor"]).success(), "exact");
}

#[test]
#[ignore = "needs the test bed"]
fn a_recorder_inside_the_program_keeps_its_childrens_misses_off_its_rows() {
    let guest = Guest::new();
    let lab = Lab::new(Launcher::InProcess, User::Root).unwrap();
    let (cold, warm) = (lab.cold_file("cold", 95 * page()), lab.warm_file("warm", 95 * page()));
    let (_, log) = lab.record("workers").args([&cold, &warm]).arg("90").run();
    assert_eq!(log.file(&cold).misses(), 5, "{log:#?}");
    assert!(log.checks().misses() < 90, "{log:#?}");
    assert_eq!(log.note("total"), Some("exact"));
    assert_eq!(log.checks().latest("counter_misses").is_some(), guest.kernel() >= (5, 13));
}

#[test]
#[ignore = "needs the test bed"]
fn touches_are_exact_or_say_that_they_are_an_upper_bound() {
    let guest = Guest::new();
    every_user(|lab| {
        let data = lab.warm_file("data", 4096 * page());
        let (_, log) =
            lab.record("use").args(["data", "private", "100", "30"]).flag("touches").run();
        let rows = log.file(&data);
        let last = rows.last().unwrap();
        if guest.kernel() >= (6, 7) {
            assert_eq!((rows.sum("touched"), last.text("touch_method")), (100 * page(), "exact"));
        } else {
            assert!(rows.sum("touched") >= 100 * page(), "{rows:#?}");
            assert_eq!((last.text("touch_method"), last.number("written")), ("upper_bound", None));
            assert!(log.notes("warning").concat().contains("upper bound"), "{log:#?}");
        }
    });
}

#[test]
#[ignore = "needs the test bed"]
fn populate_loads_the_file_or_is_refused_aloud() {
    let guest = Guest::new();
    let lab = guest.root();
    let cold = lab.cold_file("cold", 300 * page());
    let (out, log) = lab.record("touch").arg(&cold).option("advise", "cold=populate").run();
    let is_refused = guest.kernel() < (5, 14);
    // Some kernels count misses while they populate.
    assert_eq!(log.file(&cold).misses(), log.checks().sum("task_misses"), "{log:#?}");
    assert_eq!(out.value("misses") > 0, is_refused);
    assert_eq!(log.notes("warning").concat().contains("populate"), is_refused, "{log:#?}");
}

#[test]
#[ignore = "needs the test bed"]
fn with_fault_around_off_an_order_has_the_first_function_of_every_page() {
    let guest = Guest::new();
    let (lab, setting) = (guest.root(), "/sys/kernel/debug/fault_around_bytes");
    let mount = format!("test -e {setting} || mount -t debugfs none /sys/kernel/debug");
    let script = format!("{mount}; echo 4096 >{setting}");
    let _off = guest.change(lab.folder(), &script, &format!("echo 65536 >{setting}"));
    let program = lab.build("spread", "spread", &[]);
    lab.record_command(program).option("trace", "t").option("faults", "all").run();
    let order = lab.faultmap(["export", "t", "--format", "order"]).success().stdout;
    assert_eq!(order.lines().filter(|line| line.contains(",step_")).count(), 300);
}
