//! `faultmap try`. Only counts are asserted: the rule for times has unit tests.

use serde_json::Value;

use crate::cache::resident;
use crate::support::*;

fn try_script(lab: &Lab, flags: &str, script: &str) -> Outcome {
    lab.program("advised");
    lab.faultmap(["try"].into_iter().chain(flags.split(' ')).chain(["--", "sh", "-c", script]))
}

#[test]
fn candidates_run_cold_in_turn_and_only_matching_files_are_evicted() {
    every_user(|lab| {
        let (_, other) = (lab.warm_file("da\\ta.db", 4000 * page()), lab.warm_file("other", MIB));
        let flags = "--advise *.db=random --advise *.db=sequential --runs 2 --format json";
        let script = "bin/advised *.db flags hop | sed -n 1p >> order; bin/advised other";
        let out = try_script(lab, flags, script).success();
        assert!(out.stderr.starts_with("faultmap: this will run the command 7 times"));
        let order = std::fs::read_to_string(lab.path("order")).unwrap();
        assert_eq!(order.replace("flags=", "").replace('\n', ""), "0012120");
        assert_eq!(resident(&other), MIB);

        let json: Value = serde_json::from_str(&out.stdout).unwrap();
        let least =
            |at: usize, figure: &str| json["candidates"][at][figure]["min"].as_u64().unwrap();
        assert!((200..250).contains(&least(1, "misses")) && least(0, "misses") < 150, "{json}");
        assert!(least(1, "read_bytes") >= 200 * page(), "{json}");
        assert!(least(0, "read_bytes") > 4 * least(1, "read_bytes"), "{json}");
        assert!(json["winner"].is_null() && out.stderr.contains("too few"), "{}", out.stderr);
    });
}

#[test]
fn files_that_stay_resident_are_named() {
    every_user(|lab| {
        lab.cold_file("data", MIB);
        let mut holder = lab.spawn(lab.command(lab.program("scan")).args(["data", "read", "held"]));
        holder.wait_for("held");
        let run = |flags| try_script(lab, flags, "bin/advised data read").success();
        let out = run("--advise data=random --runs 1");
        assert!(out.stdout.contains("no clear difference"), "{}", out.stdout);
        assert_eq!(out.stderr.matches("data: 1.0 MiB stayed in memory").count(), 1);
        let csv = run("--advise data=random --runs 1 --format csv").stdout;
        let names: Vec<_> = csv.lines().map(|line| line.split(',').next().unwrap()).collect();
        assert_eq!(names, ["advice", "none", "data=random"]);
        holder.resume();
        holder.wait().success();
    });
}

#[test]
fn a_trial_that_could_show_nothing_stops_with_the_cause() {
    every_user(|lab| {
        lab.cold_file("data", MIB);
        lab.build("advised", "static", &["-static"]);
        for (script, cause) in [
            ("echo broken >&2; exit 3", "failed (exit status: 3)\n  broken"),
            ("mkdir once && bin/advised data read", "round 1"),
            ("true", "matches no file"),
            ("bin/static data read", "never reached the program"),
            ("bin/advised data read; rm data", "no run can start cold"),
        ] {
            let out = try_script(lab, "--advise data=random", script).code(1);
            assert!(out.stderr.contains(cause) && out.stdout.is_empty(), "{}", out.stderr);
        }
    });
}

#[test]
fn work_that_outlives_the_command_gets_no_verdict_and_passes_no_gate() {
    every_user(|lab| {
        lab.cold_file("data", MIB);
        // Each `flock` waits until the test lets go of the lock.
        let lock = std::fs::File::open(lab.write("lock", "")).unwrap();
        lock.lock().unwrap();
        let script = "bin/advised data read; mkfifo $$; { echo > $$; flock lock true; } & cat $$";
        let out = try_script(lab, "--advise data=random --runs 1", script).success();
        assert!(out.stdout.contains("ended before its work did"), "{out:?}");
        for flags in [&[][..], &["no-perf"]] {
            lab.record_command("sh").args(["-c", script]).flags(flags).log_to("log.csv").run();
            let out = lab.faultmap(["diff", "log.csv", "log.csv", "--fail-above", "5"]).code(1);
            assert!(out.stdout.contains("while the work went on"), "{flags:?}: {out:?}");
        }
    });
}
