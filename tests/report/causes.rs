//! Why pages left, as findings tell it from a log. `tests/kernel/testbed/causes.rs` has real shortages.

use serde_json::Value;

use crate::Log;
use crate::command::json_of;
use crate::findings::finding;

/// 40 MiB was read of 512, and as much left.
const DISPLACED: &str = "misses=10240 repeat_misses=0 loaded=41943040 evicted=41943040 \
    file_mapped=536870912 file_resident=12582912";
const REPEATED: &str = "misses=10240 repeat_misses=9000 loaded=41943040 evicted=37748736 \
    file_mapped=8388608 file_resident=4194304";
/// 40 MiB was read of 64, and stayed.
const COLD: &str =
    "misses=80 loaded=41943040 evicted=0 file_mapped=67108864 file_resident=41943040";

const CALM: &str = "memory_limit=8589934592 limit_hits=0 reclaimed=0 host_reclaimed=0";
const HOST_FULL: &str =
    "memory_limit=8589934592 limit_hits=0 reclaimed=41943040 host_reclaimed=99999744";

fn at_limit(file: &str) -> String {
    format!(
        "memory_limit=16777216 limit_file={file} limit_hits=300 memory_used=16777216 \
         reclaimed=41943040 host_reclaimed=0"
    )
}

fn findings_of(log: Log, check: &str) -> Vec<Value> {
    let log = log.check(&format!("counter_misses=0 {check}")).end();
    json_of(&[&log], "")["findings"].as_array().unwrap().clone()
}

fn findings(cells: &str, check: &str) -> Vec<Value> {
    findings_of(Log::latest().file("/a", cells), check)
}

fn kinds(findings: &[Value]) -> Vec<&str> {
    findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

fn words(finding: &Value) -> String {
    format!("{} {}", finding["sentence"].as_str().unwrap(), finding["evidence"].as_str().unwrap())
}

#[test]
fn each_sign_has_its_cause() {
    for (check, cause) in [
        (at_limit("/a/memory.max"), "cgroup_limit"),
        // Version 1 of cgroups.
        ("limit_hits=9 host_reclaimed=0 read_bytes=41943040".into(), "cgroup_limit"),
        (HOST_FULL.into(), "host_pressure"),
        (CALM.into(), "evicted_on_request"),
        // The host is short, but not at this cgroup's cost.
        (format!("{HOST_FULL} reclaimed=4096"), "evicted_on_request"),
        // A limit that is out of sight, a cgroup that is, and a log that says nothing.
        (format!("{CALM} reclaimed=41943040"), "unknown"),
        ("host_reclaimed=0".into(), "unknown"),
        (String::new(), "unknown"),
    ] {
        assert_eq!(findings(REPEATED, &check)[0]["cause"], cause, "{check}");
    }
}

#[test]
fn a_limit_is_named_with_its_value_and_the_setting_that_changes_it() {
    for (file, owner, setting) in [
        (
            "/system.slice/db.service/memory.max",
            "cgroup /system.slice/db.service",
            "MemoryMax= of db.service",
        ),
        ("/db.slice/memory.high", "cgroup /db.slice", "MemoryHigh= of db.slice"),
        (
            &format!("/system.slice/docker-{}.scope/memory.max", "1f".repeat(32)),
            "1f1f.scope",
            "container's --memory.",
        ),
        ("/memory.limit_in_bytes", "its container", "container's --memory."),
        ("/kubepods.slice/kubepods-pod1.slice/memory.max", "pod1.slice", "resources.limits.memory"),
        ("/mine/memory.max", "cgroup /mine", "that cgroup's memory.max"),
    ] {
        let text = words(&findings(REPEATED, &at_limit(file))[0]);
        let has_all = ["the 16.0 MiB limit of", owner, setting].map(|part| text.contains(part));
        assert_eq!(has_all, [true; 3], "{text}");
    }
    let crowded = findings(REPEATED, &format!("{} memory_used=4194304", at_limit("/a/memory.max")));
    assert!(words(&crowded[0]).contains("the program's cgroup has 4.0 MiB"), "{crowded:#?}");
}

#[test]
fn thrashing_without_a_repeat_is_no_cold_start_and_is_certain_only_with_refaults() {
    let limit = at_limit("/a/memory.max");
    let hidden = "misses=10240 file_mapped=536870912";
    for cells in [DISPLACED, &format!("{DISPLACED} method=estimated repeat_misses="), hidden] {
        let log = Log::latest().file("/a", cells).file("/libc.so.6", COLD);
        let found = findings_of(log, &limit);
        assert_eq!(kinds(&found), ["working_set"], "{cells}");
        assert_eq!(found[0]["certain"], false);
    }
    assert_eq!(findings(DISPLACED, &format!("{limit} refaulted=20971520"))[0]["certain"], true);
}

#[test]
fn a_cold_start_that_displaces_old_cache_is_still_a_cold_start() {
    let found = findings(&format!("{COLD} misses=10240 file_mapped=99999744"), HOST_FULL);
    assert_eq!(kinds(&found), ["cold_start"]);
    assert_eq!(found[0]["next"], "faultmap warm /a");
}

#[test]
fn what_cannot_fit_is_not_to_be_warmed() {
    let next =
        |limit: u64| findings(COLD, &format!("memory_limit={}", limit << 20))[0]["next"].clone();
    assert_eq!(next(100), "faultmap warm /a");
    assert_eq!(next(50), "faultmap run --touches --trace pages.trace -- db --serve");
    assert_eq!(next(30), "faultmap run --stalls -- db --serve");
}

#[test]
fn small_files_that_are_read_again_count_together_even_beside_a_larger_one() {
    let mut log = Log::latest().file("/index", "misses=4000");
    for n in 0..6 {
        log = log.file(&format!("/{n}/part"), "misses=64 repeat_misses=48");
    }
    let found = findings_of(log, CALM);
    assert!(words(&found[0]).contains("the data of 6 files is read again"), "{found:#?}");
    assert_eq!(found[0]["paths"].as_array().unwrap().len(), 6);
}

#[test]
fn swap_ins_are_not_the_fault_of_a_file_or_of_readahead() {
    let limit = format!("{} swapped_in=41943040", at_limit("/a/memory.max"));
    let all = "misses=1024 loaded=4194304 file_mapped=4194304 file_resident=4194304";
    let copied = "misses=1024 swap_misses=1000 loaded=0 file_mapped=4194304 file_resident=0";
    for (kind, path, cells) in
        [("anon", "[heap]", "misses=1024"), ("shm", "/dev/shm/a", all), ("file", "/a", copied)]
    {
        let log = Log::latest().row(kind, ("path", path), &format!("method=exact {cells}"));
        let found = findings_of(log.clone(), &limit);
        assert_eq!(kinds(&found), ["swap"], "{kind}");
        assert_eq!([&found[0]["paths"][0], &found[0]["cause"]], [path, "cgroup_limit"]);
        // As for the misses that a userfaultfd resolves.
        assert_eq!(kinds(&findings_of(log, "swapped_in=0")), [""; 0], "{kind}");
    }
    // The first misses came before a sample had shown the pages as copied.
    let early =
        "misses=12864 swap_misses=12612 loaded=3984588 evicted=7969177 file_mapped=25165824";
    let early =
        findings(&format!("{early} file_resident=0"), &format!("{limit} read_bytes=53057945"));
    assert_eq!(kinds(&early), ["swap"]);
    let without_perf = findings_of(Log::latest(), &format!("{limit} counter_misses= misses=9000"));
    assert_eq!(kinds(&without_perf), ["swap"]);
}

#[test]
fn a_command_names_every_file_of_its_finding_and_contradicts_no_other() {
    let shards = |cells: &str| {
        (0..4).fold(Log::latest(), |log, n| log.file(&format!("/db/{n}"), cells)).counted(0).end()
    };
    let next = |log: &str, kind| finding(&[log], "", kind).unwrap()["next"].clone();
    assert_eq!(next(&shards(COLD), "cold_start"), "faultmap warm /db/0 /db/1 /db/2 /db/3");

    let sparse = shards(&format!("{COLD} misses=200"));
    let rules = "/db/0=random,/db/1=random,/db/2=random,/db/3=random";
    assert_eq!(next(&sparse, "readahead"), format!("faultmap try --advise {rules} -- db --serve"));
    assert_eq!(
        next(&sparse, "cold_start"),
        "faultmap run --touches --trace pages.trace -- db --serve"
    );
}

#[test]
fn no_report_suggests_itself() {
    let log = Log::latest().file("/a", &format!("{REPEATED} stall_us=5")).check(CALM).end();
    for (by, other) in [("file", "time"), ("time", "region")] {
        let found = finding(&[&log], &format!("--by {by}"), "working_set").unwrap();
        let next = found["next"].as_str().unwrap();
        assert!(next.starts_with(&format!("faultmap report --by {other} ")), "{next}");
    }
}
