//! Each reason for which pages leave memory, and what the findings make of it.

use std::fs::File;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::memory::{limit_memory, swap_on};
use super::{Change, Guest};
use crate::support::{Lab, Launcher, Log, MIB, Process, User, each_of, page};

/// The steps of `pressure.c` that map 512 MiB. Holes are reclaimed like data, and made far sooner.
fn map_large_files(lab: &Lab) -> Vec<String> {
    let mut steps = Vec::new();
    for name in ["a", "b", "c", "d"] {
        File::create(lab.path(name)).unwrap().set_len(128 * MIB).unwrap();
        lab.give(&lab.path(name));
        steps.extend(["file".into(), name.into()]);
    }
    steps
}

/// Starts to thrash in a new cgroup, whose files `script` sets from within its folder.
fn thrash_in(guest: &Guest, lab: &Lab, script: &str, advice: &[&str]) -> (Change, Process, u64) {
    let script = format!(
        "echo +memory >cgroup.subtree_control; mkdir -p outer/inner; cd outer
        echo +memory >cgroup.subtree_control; cd inner; {script}"
    );
    let cgroups = guest.change("/sys/fs/cgroup".as_ref(), &script, "rmdir outer/inner outer");
    let mut command = lab.command(lab.program("pressure"));
    command.args(map_large_files(lab)).args(advice).args(["await", "ready", "thrash"]);
    let mut program = lab.spawn(&mut command);
    let pid = program.wait_for("ready");
    guest.sh(&format!("echo {pid} >/sys/fs/cgroup/outer/inner/cgroup.procs"));
    program.resume();
    program.wait_for("thrashing");
    (cgroups, program, pid)
}

fn findings_in(lab: &Lab) -> Vec<Value> {
    lab.report("log.csv", &[])["findings"].as_array().unwrap().clone()
}

fn attach_for(time: &str, lab: &Lab, pid: u64) -> Vec<Value> {
    lab.faultmap(["attach", "-q", "--duration", time, "-o", "log.csv", &pid.to_string()]).success();
    findings_in(lab)
}

fn end(program: Process) {
    program.signal(Signal::SIGKILL);
    program.wait();
}

/// The first finding is of this kind and cause and has these words, and none would warm a file.
#[track_caller]
fn assert_diagnosis(found: &[Value], (kind, cause): (&str, &str), words: &[&str]) {
    assert!(
        !found.is_empty() && found[0]["kind"] == kind && found[0]["cause"] == cause,
        "{found:#?}"
    );
    assert!(words.iter().all(|part| found[0].to_string().contains(part)), "{found:#?}");
    for finding in found {
        let is_warming = finding["next"].as_str().unwrap().contains("warm");
        assert!(finding["kind"] != "cold_start" && !is_warming, "{found:#?}");
    }
}

/// Root has perf here, and the other user has not.
#[test]
#[ignore = "needs the test bed"]
fn thrashing_at_its_own_limit_is_told_from_four_seconds_of_attach() {
    let guest = Guest::new();
    each_of(&[Launcher::Run], |lab| {
        let (_cgroups, program, pid) = thrash_in(&guest, lab, "echo 16M >memory.max", &["random"]);
        let stolen = || -> u64 {
            guest
                .sh("sed -n 's/^pgsteal //p' /sys/fs/cgroup/outer/inner/memory.stat")
                .parse()
                .unwrap()
        };
        let before = stolen();
        let found = attach_for("4s", lab, pid);
        let most = (stolen() - before) * page();
        end(program);

        let words = ["16.0 MiB limit of cgroup /outer/inner:", "memory.max", "advice random"];
        assert_diagnosis(&found, ("working_set", "cgroup_limit"), &words);
        let reclaimed = Log::read(&lab.path("log.csv")).sum("reclaimed");
        assert!((most / 8..=most + MIB).contains(&reclaimed), "{reclaimed} of {most}");
    });
}

#[test]
#[ignore = "needs the test bed"]
fn a_parents_limit_is_named_where_it_binds_and_raising_it_ends_the_finding() {
    let guest = Guest::new();
    let lab = guest.root();
    let limits = "echo 900M >memory.max; echo 16M >../memory.max";
    let (_cgroups, program, pid) = thrash_in(&guest, &lab, limits, &[]);
    let words = ["16.0 MiB limit of cgroup /outer:"];
    assert_diagnosis(&attach_for("4s", &lab, pid), ("working_set", "cgroup_limit"), &words);

    guest.sh("echo 800M >/sys/fs/cgroup/outer/memory.max");
    let found = attach_for("4s", &lab, pid);
    end(program);
    assert!(found.iter().all(|finding| finding["kind"] != "working_set"), "{found:#?}");
}

#[test]
#[ignore = "needs the test bed"]
fn a_full_host_is_told_from_a_limit() {
    let guest = Guest::new();
    let lab = Lab::new(Launcher::Run, User::Unprivileged).unwrap();
    // Huge pages take memory without the time that filling it would.
    let fill = "sync; echo 3 >drop_caches; echo 1 >compact_memory
        awk '/^MemAvailable/ { print int(($2 - 100000) / 2048) }' /proc/meminfo >nr_hugepages";
    let _full = guest.change("/proc/sys/vm".as_ref(), fill, "echo 0 >nr_hugepages");
    let (_cgroups, program, pid) = thrash_in(&guest, &lab, ":", &[]);
    crate::support::wait_until("a full host", || {
        let stolen = guest.sh("sed -n 's/^pgsteal //p' /sys/fs/cgroup/outer/inner/memory.stat");
        (stolen.parse::<u64>().unwrap() * page() > 64 * MIB).then_some(())
    });
    // This cache is larger than a limit's, and a slow guest takes longer to turn it over.
    let found = attach_for("15s", &lab, pid);
    end(program);
    assert_diagnosis(&found, ("working_set", "host_pressure"), &["memory is full"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_program_that_evicts_its_own_pages_is_not_told_to_get_more_memory() {
    let lab = Guest::new().root();
    lab.cold_file("data", 600 * page());
    lab.record("stride").log_to("log.csv").args(["data", "2", "3", "random"]).run();
    assert_diagnosis(&findings_in(&lab), ("working_set", "evicted_on_request"), &["on request"]);
}

#[test]
#[ignore = "needs the test bed"]
fn swap_ins_have_their_own_finding_even_in_a_files_private_mapping() {
    let guest = Guest::new();
    let root = guest.root();
    let _swap = swap_on(&guest, &root);
    let nobody = Lab::new(Launcher::Preload, User::Unprivileged).unwrap();
    File::create(root.path("data")).unwrap().set_len(24 * MIB).unwrap();
    for (lab, memory, name) in [
        (&root, ["anon", "24"], "[anon]"),
        (&root, ["private", "data"], "private copy of"),
        (&nobody, ["anon", "24"], "its own memory"),
    ] {
        let limit = limit_memory(&guest);
        let mut program =
            lab.spawn(lab.command(lab.program("pressure")).args(memory).arg("thrash"));
        drop(limit);
        let found = attach_for("4s", lab, program.wait_for("thrashing"));
        end(program);

        assert_diagnosis(&found, ("swap", "cgroup_limit"), &[name, "cgroup /limited"]);
        assert_eq!(found.len(), 1, "{found:#?}");
    }
}
