//! A cold executable: recording it, warming it, and comparing the two.

use std::path::PathBuf;

use serde_json::Value;

use crate::cache::resident;
use crate::support::{HeldPages, Lab, MIB, every_user, evict, page};

/// A copy that nothing else runs.
fn cold_program(lab: &Lab) -> PathBuf {
    let program = lab.build("spread", "spread", &["-rdynamic"]);
    evict(&program);
    program
}

#[test]
fn run_reads_nothing_into_the_cache_of_a_program_a_script_or_its_interpreter() {
    every_user(|lab| {
        let program = cold_program(lab);
        let text = format!("#!{}\n{}", program.display(), "#\n".repeat(100_000));
        let script = lab.write("script", text);
        lab.spawn(lab.command("chmod").args(["+x", "script"])).wait().success();
        evict(&script);
        // It stops once it has looked at the program, and before it starts it.
        for command in [&program, &script] {
            let launch = lab.record_command(command).option("labels", "absent.csv");
            launch.outcome().code(125);
            assert_eq!([resident(&program), resident(&script)], [0, 0]);
        }
    });
}

#[test]
fn after_warming_from_its_trace_a_program_has_at_most_a_tenth_of_its_misses() {
    every_user(|lab| {
        let program = cold_program(lab);
        let misses = |flags: &[&str]| {
            lab.record_command(&program).flags(flags).run().1.file(&program).misses()
        };
        let cold = misses(&["trace=start.trace"]);
        evict(&program);
        lab.faultmap(["warm", "--from", "start.trace"]).success();
        let _held = HeldPages::of(&program);
        let warm = misses(&[]);
        assert!(cold > 0 && warm * 10 <= cold, "{warm} misses against {cold}");
    });
}

#[test]
fn an_executable_does_not_get_the_advice_of_another_mapping_of_its_file() {
    every_user(|lab| {
        let program = lab.build("populate", "own", &[]);
        let launch =
            lab.record_command(&program).args(["random", "bin/own"]).option("faults", "all");
        let rows = launch.option("interval", "24h").run().1.file(&program);
        let [code, data] = ["", "random+populate"].map(|advice| rows.with("advice", advice));
        assert!(code.sum("minor_faults") > 0 && data.len() == 1, "{rows:#?}");
    });
}

#[test]
fn warm_reads_only_the_pages_that_are_absent() {
    every_user(|lab| {
        let file = lab.warm_file("data", 32 * MIB);
        let opened = std::fs::File::open(&file).unwrap();
        opened.sync_data().unwrap();
        for (offset, length) in [(4 * MIB, 4 * MIB), (20 * MIB, 3 * page())] {
            let advice = nix::fcntl::PosixFadviseAdvice::POSIX_FADV_DONTNEED;
            nix::fcntl::posix_fadvise(&opened, offset as _, length as _, advice).unwrap();
        }
        let _held = HeldPages::of(&file);
        // A shell's accounting takes in that of the children that it has waited for.
        lab.faultmap_path();
        let script = "bin/faultmap warm data; sed -n 's/^rchar: /passed=/p' /proc/$$/io";
        let out = lab.spawn(lab.command("sh").args(["-c", script])).wait().success();
        assert_eq!(resident(&file), 32 * MIB);
        assert!(out.value("passed") < 5 * MIB, "{out:#?}");
    });
}

#[test]
fn a_trial_runs_a_program_and_its_files_cold_and_warm() {
    every_user(|lab| {
        let (mapped, read) = (lab.warm_file("mapped", 8 * MIB), lab.warm_file("read", 8 * MIB));
        let program = lab.build("reader", "own", &[]);
        let trial = ["try", "--warm", "--runs=3", "--format=json", "--"];
        let command = ["bin/own", "open", "mapped", "map", "open", "read", "read"];
        let out = lab.faultmap(trial.into_iter().chain(command)).success();
        let json: Value = serde_json::from_str(&out.stdout).unwrap();

        let files = [program, mapped, read].map(|path| path.to_str().unwrap().to_owned());
        assert_eq!(json["files"], Value::from(&files[..]));
        let [cold, warm] = [0, 1].map(|at| &json["candidates"][at]);
        assert_eq!([&cold["advice"], &warm["advice"]], ["none", "warm"]);
        assert!(cold["read_bytes"]["min"].as_u64() >= Some(12 * MIB), "{json}");
        // Nothing maps the pages between their warming and the run, so a host may reclaim one run's.
        assert!(warm["read_bytes"]["median"].as_u64() < Some(MIB), "{json}");
    });
}

#[test]
fn no_finding_suggests_starting_again_what_was_attached_to() {
    every_user(|lab| {
        lab.cold_file("data", 800 * page());
        let steps = ["data", "random", "ready", "read"];
        let mut program = lab.spawn(lab.command(lab.program("scan")).args(steps));
        let pid = program.wait_for("ready");
        let (recorder, log) = crate::attach::attach(lab, pid, &[]);
        program.resume();
        recorder.wait().success();
        let report = lab.report(log, &[]);
        assert_eq!(report["findings"][0]["kind"], "page_at_a_time");
        let findings = report["findings"].to_string();
        assert!(!findings.contains("faultmap try") && !findings.contains("bin/scan"), "{findings}");
    });
}
