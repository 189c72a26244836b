//! What is idle adds nothing to the log: workers, their inherited mappings, and labels.

use crate::support::{Launcher, MIB, each_of, every_way, page};

#[test]
fn idle_workers_have_no_rows_for_the_mappings_and_labels_that_they_inherit() {
    every_way(|lab| {
        let data = lab.cold_file("data", 500 * page());
        let ranges = (0..200).map(|n| format!("data,{},{},part{n}\n", n * page(), page()));
        let labels = format!("path,offset,length,label\n{}", String::from_iter(ranges));
        let launch = lab.record("act").option("labels", lab.write("labels.csv", labels));
        let steps = "map data pieces 200 workers 5 await paused read await paused".split(' ');
        let (out, log) = launch.option("interval", "50ms").args(steps).run_with_pauses();

        let rows = log.file(&data);
        assert_eq!(rows.with("pid", out.values("paused")[0]).len(), rows.len());
        assert_eq!([rows.misses(), rows.sum("loaded")], [500, 500 * page()]);
        assert_eq!(rows.with("tag", "part7").misses(), 1);
    });
}

#[test]
fn a_worker_that_misses_has_rows_only_for_the_labels_that_it_missed_in() {
    every_way(|lab| {
        let (cold, warm) =
            (lab.cold_file("cold", 300 * page()), lab.warm_file("warm", 300 * page()));
        let ranges = (0..300).map(|n| format!("cold,{},{},part{n}\n", n * page(), page()));
        let labels = format!("path,offset,length,label\n{}", String::from_iter(ranges));
        let launch = lab.record("workers").option("labels", lab.write("labels.csv", labels));
        let (out, log) = launch.flag("changes-only").args([&cold, &warm]).arg("3").run();

        let tagged = log.with("pid", out.value("worker")).filter(|row| !row.text("tag").is_empty());
        assert_eq!(tagged.misses(), 3);
        // The first rows of a file take the pages that came into memory, whoever loaded them.
        assert!(tagged.iter().all(|row| row.misses() > 0 || row.number("loaded") > Some(0)));
    });
}

#[test]
fn a_daemon_gets_the_rows_of_a_file_that_its_parent_mapped() {
    each_of(&[Launcher::Preload], |lab| {
        let data = lab.warm_file("data", 2 * MIB);
        let steps = "map data fork await daemon".split(' ');
        let mut daemon = lab.record("act").option("interval", "50ms").args(steps).spawn();
        let pid = daemon.wait_for("daemon");
        daemon.wait_for_log("the daemon's rows", |log| {
            log.file(&data).with("pid", pid).latest("resident") == Some(2 * MIB)
        });
        daemon.finish_eventually();
    });
}

#[test]
fn a_label_that_reaches_past_its_file_names_all_that_is_mapped() {
    every_way(|lab| {
        let data = lab.held_cold_file("data", 100 * page());
        let labels =
            lab.write("l.csv", "path,offset,length,label\ndata,0,0x7fffffffffffffff,all\n");
        let (_, log) = lab.record("touch").option("labels", labels).arg(&data).run();
        let rows = log.with("tag", "all");
        assert_eq!([rows.misses(), rows.latest("resident").unwrap() / page()], [100, 100]);
    });
}
