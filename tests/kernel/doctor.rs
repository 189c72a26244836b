//! `faultmap doctor`, on this host as it is and with a facility taken away.

use crate::support::{Lab, Outcome, User, every_user};

fn doctor_without(lab: &Lab, call: &str, how: &str) -> Outcome {
    let mut command = lab.command(lab.program("deny"));
    lab.spawn(command.args([call, how]).arg(lab.faultmap_path()).arg("doctor")).wait()
}

/// The verdict on a facility, and the rest of its line.
#[track_caller]
pub fn finding<'a>(out: &'a Outcome, name: &str) -> (&'a str, &'a str) {
    let found = out.stdout.lines().find_map(|line| {
        let (verdict, rest) = line.split_once(' ')?;
        if verdict.is_empty() {
            return None;
        }
        Some((verdict, rest.trim_start().strip_prefix(name)?.trim_start()))
    });
    found.unwrap_or_else(|| panic!("nothing on {name} in {}", out.stdout))
}

#[track_caller]
pub fn assert_proven(out: &Outcome, method: &str) {
    for proof in ["proof: run", "proof: preload"] {
        let (verdict, seen) = finding(out, proof);
        let is_right = seen.starts_with("512 of 512 ") && seen.contains(method);
        assert!(verdict == "ok" && is_right, "{}", out.stdout);
    }
}

#[test]
fn it_proves_the_count_and_leaves_nothing_behind() {
    every_user(|lab| {
        // Settings for real recordings must not reach its test recording.
        let mut command = lab.command(lab.faultmap_path());
        let out = lab.spawn(command.arg("doctor").env("FAULTMAP_PERF", "off")).wait().success();
        assert_proven(&out, "exact");
        for name in ["/proc", "task accounting", "perf", "disk", "mincore"] {
            assert_eq!(finding(&out, name).0, "ok", "{}", out.stdout);
        }
        let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
        let sees_kernel = lab.user == User::Root || paranoid.trim().parse::<i32>().unwrap() < 2;
        assert_eq!(finding(&out, "kernel faults").0 == "ok", sees_kernel, "{}", out.stdout);
        assert_eq!(out.stdout.contains("perf_event_paranoid=1"), !sees_kernel);

        let mut names = std::fs::read_dir(lab.folder()).unwrap().map(|e| e.unwrap().file_name());
        assert!(names.all(|name| ["bin", "cache", "streams"].iter().any(|ours| name == *ours)));
    });
}

#[test]
fn without_perf_it_names_the_filter_and_the_fix_and_still_succeeds() {
    every_user(|lab| {
        for how in ["eperm", "kill"] {
            let out = doctor_without(lab, "perf_event_open", how).success();
            assert_eq!(finding(&out, "perf").0, "limited");
            for words in ["seccomp", "SystemCallFilter=perf_event_open"] {
                assert!(out.stdout.contains(words), "{}", out.stdout);
            }
            let lacks_capability = lab.user == User::Unprivileged;
            assert!(
                out.stdout.contains("--cap-add PERFMON") || !lacks_capability,
                "{}",
                out.stdout
            );
            assert_eq!(out.stdout.matches("SystemCallFilter=").count(), 1, "{}", out.stdout);
            assert_proven(&out, "estimated");
        }
    });
}

#[test]
fn without_a_way_to_see_residency_the_count_is_still_proven() {
    every_user(|lab| {
        for (call, how) in [("mincore", "kill"), ("mincore", "eperm"), ("cachestat", "kill")] {
            let out = doctor_without(lab, call, how).success();
            assert_eq!(finding(&out, call).0, "limited");
            assert!(out.stdout.contains(&format!("SystemCallFilter={call}")));
            assert_proven(&out, "exact");
        }
    });
}

#[test]
fn it_fails_where_no_recording_can_start() {
    every_user(|lab| {
        let out = doctor_without(lab, "eventfd2", "eperm").code(1);
        let (verdict, seen) = finding(&out, "proof: run");
        assert!(verdict == "FAILED" && seen.contains("eventfd"), "{}", out.stdout);
    });
}
