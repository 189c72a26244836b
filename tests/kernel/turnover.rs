//! Pages that come and go between two samples count as loaded, and the figure is marked.

use crate::support::{Lab, Log, MIB, Rows, every_host, every_way, page};

/// Records a program that takes `steps` and evicts its file, five times within one interval.
fn thrash(lab: &Lab, steps: &str) -> (Log, Rows) {
    let data = lab.cold_file("data", 8 * MIB);
    let steps = format!("map data{}", format!(" {steps} evict").repeat(5));
    let (_, log) = lab.record("act").option("interval", "24h").args(steps.split(' ')).run();
    let rows = log.file(&data);
    (log, rows)
}

#[test]
fn without_readahead_each_miss_has_loaded_its_page() {
    every_host(|lab| {
        let (_, rows) = thrash(lab, "read");
        assert!(rows.misses() > 4 * 8 * MIB / page(), "it was not evicted: {rows:#?}");
        assert!(rows.sum("loaded").abs_diff(rows.misses() * page()) < MIB, "{rows:#?}");
        assert_eq!(rows.last().unwrap().text("loaded_method"), "estimated");
    });
}

#[test]
fn with_readahead_the_bytes_that_were_read_tell_how_much() {
    for steps in ["scatter 8", "scan 2048"] {
        every_way(|lab| {
            let (log, rows) = thrash(lab, steps);
            let read = log.sum("read_bytes");
            assert!(read > 8 * rows.misses() * page(), "nothing was read ahead: {log:#?}");
            assert!(rows.sum("loaded").abs_diff(read) < read / 5, "{log:#?}");
            assert_eq!(rows.last().unwrap().text("loaded_method"), "estimated");
        });
    }
}

#[test]
fn what_a_program_reads_without_mapping_it_is_not_taken_for_turnover() {
    every_way(|lab| {
        let [data, _] = ["data", "other"].map(|name| lab.held_cold_file(name, 4 * MIB));
        lab.program("act");
        let script = "cat other >/dev/null; bin/act map data read";
        let (_, log) = lab.record_command("dash").args(["-c", script]).run();
        let rows = log.file(&data).filter(|row| row.number("loaded").is_some());
        assert_eq!(rows.sum("loaded"), 4 * MIB);
        assert_eq!(rows.with("loaded_method", "exact").len(), rows.len(), "{rows:#?}");
    });
}
