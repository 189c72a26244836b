//! Reports on a recording of the host. `tests/kernel/testbed/scopes.rs` has real ones.

use serde_json::json;

use crate::Log;
use crate::command::{json_of, report};

const DB: &str = "cgroup=/system.slice/db.service";

fn host() -> Log {
    Log::latest().note("started=attach").note("scope=--all")
}

fn lines(log: &str, args: &str, key: &str) -> serde_json::Value {
    let report = json_of(&[log], args);
    report["rows"].as_array().unwrap().iter().map(|row| json!([row[key], row["misses"]])).collect()
}

#[test]
fn a_file_is_known_by_its_inode_and_within_a_cgroup_by_its_path() {
    let log = host()
        .file("/data/db", &format!("{DB} misses=1000 file_id=8:1:12.7"))
        .file("/data/db", "cgroup=/web misses=500 file_id=8:2:12.7")
        .file("/volumes/1/db", "cgroup=/backup misses=100 file_id=8:1:12")
        // It has replaced the first, and the last has the inode of one that was deleted.
        .file("/data/db", &format!("{DB} misses=20 file_id=8:1:13.8"))
        .file("/tmp/other", "cgroup=/web misses=3 file_id=8:2:12.9");
    let expected = json!([
        ["/data/db", 1120],
        ["/data/db (in /web)", 500],
        ["/tmp/other", 3],
        ["[unplaced]", 0]
    ]);
    assert_eq!(lines(&log.check("counter_misses=1623").end(), "", "path"), expected);
}

#[test]
fn cgroups_have_their_names_and_a_table_beside_the_files() {
    let log = host().file("/a", &format!("{DB} misses=7")).file("/b", &format!("{DB} misses=2"));
    let log =
        log.file("/a", "cgroup=/web misses=4").check("counter_misses=13 kernel_misses=40").end();
    assert_eq!(
        lines(&log, "--by cgroup", "name"),
        json!([["db.service", 9], [null, 4], [null, 0]])
    );
    let table = report(&[&log], "");
    for words in ["/system.slice/db.service\n", "27 more", "13 by perf, 40 by pgmajfault."] {
        assert!(table.contains(words), "{table}");
    }
}

#[test]
fn one_cgroups_limit_is_not_given_as_the_cause_in_another() {
    let cause = |cgroup: &str| {
        let cells = format!("cgroup={cgroup} misses=900 repeat_misses=800");
        let limit = "memory_limit=4096 limit_file=/db/memory.max limit_hits=9 reclaimed=9999999";
        let log = host().file("/a", &cells).check(&format!("{limit} host_reclaimed=0")).end();
        json_of(&[&log], "")["findings"][0]["cause"].clone()
    };
    assert_eq!([cause("/db/worker"), cause("/db2")], ["cgroup_limit", "unknown"]);
}

#[test]
fn a_cgroup_has_no_counter_that_would_know_of_its_lost_samples() {
    let log = Log::latest().note("scope=--unit db.service").file("/a", &format!("{DB} misses=7"));
    let text = |check| report(&[&log.clone().check(check).end()], "");
    assert!(text("counter_misses=7 kernel_misses=7").contains("Counters agree"));
    assert!(text("counter_misses=7").contains("No cross-check"));
    let lossy = text("counter_misses=7 kernel_misses=7 lost=5");
    assert!(lossy.contains("No cross-check") && lossy.contains("are missing"), "{lossy}");
}
