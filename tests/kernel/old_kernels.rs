//! A kernel from before those of the test bed, as a seccomp filter imitates it, loses a feature and
//! never the recording.

use crate::support::{Lab, Launch, Launcher, Log, each_of, every_host, every_way, page};

fn on<'a>(lab: &'a Lab, version: &str, program: &str) -> Launch<'a> {
    lab.record(program).under([lab.program("old_kernel")]).under([version])
}

#[test]
fn misses_and_residency_are_exact_back_to_the_oldest_kernel() {
    every_host(|lab| {
        for version in ["4.3", "5.4"] {
            let cold = lab.held_cold_file(version, 300 * page());
            let (out, log) = on(lab, version, "touch").arg(&cold).flag("stalls").run();

            let rows = log.file(&cold);
            assert_eq!(rows.misses(), 300, "{version}: {log:#?}");
            assert_eq!(rows.with("method", "exact").len(), rows.len(), "{version}: {rows:#?}");
            assert_eq!(rows.latest("resident"), Some(300 * page()), "{version}: {rows:#?}");
            assert!(rows.sum("stall_us") > 0, "{version}: {rows:#?}");
            assert_eq!(log.misses() + log.misses_before(), out.value("total"), "{version}");
            assert!(out.stdout.contains("refused_events"), "{version}");
        }
    });
}

#[test]
fn forked_workers_are_followed_to_their_end_without_pidfds() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 95 * page());
        let warm = lab.warm_file("warm", 95 * page());
        let (out, log) = on(lab, "4.3", "workers").args([&cold, &warm]).args(["30", "60"]).run();
        assert_eq!(log.file(&cold).misses(), 95, "{log:#?}");
        let misses_of = |pid| log.file(&cold).with("pid", pid).misses();
        assert_eq!(out.values("worker").into_iter().map(misses_of).collect::<Vec<_>>(), [30, 60]);
        assert_eq!(log.misses() + log.misses_before(), out.value("total"), "{log:#?}");
        assert_eq!(log.note("total"), Some("exact"), "{log:#?}");
    });
}

#[test]
fn touches_become_an_upper_bound_with_a_warning() {
    every_way(|lab| {
        let data = lab.warm_file("data", 4096 * page());
        for version in ["4.2", "5.4"] {
            let launch = on(lab, version, "use").args(["data", "private", "100", "30"]);
            let (_, log) = launch.flag("touches").run();

            let rows = log.file(&data);
            assert!(rows.sum("touched") >= 100 * page(), "{version}: {rows:#?}");
            let last = rows.last().unwrap();
            assert_eq!((last.text("touch_method"), last.number("written")), ("upper_bound", None));
            assert!(log.notes("warning").concat().contains("upper bound"), "{version}: {log:#?}");
        }
    });
}

#[test]
fn logs_rotate_without_renameat2() {
    each_of(&[Launcher::Preload], |lab| {
        let cold = lab.cold_file("cold", 300 * page());
        lab.program("touch");
        let script = "until [ -e misses.part000001.csv ]; do sleep 0.05; done; bin/touch cold";
        let launch = lab.record_command("dash").args(["-c", script]).log_to("misses.csv");
        let launch =
            launch.option("interval", "10ms").option("rotate", "4K").option("keep", "1000");
        launch.under([lab.program("old_kernel")]).under(["3.14"]).outcome().success();

        let paths = lab.folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let logs = paths.filter(|path| path.extension().is_some_and(|end| end == "csv"));
        assert_eq!(logs.map(|path| Log::read(&path).file(&cold).misses()).sum::<u64>(), 300);
    });
}
