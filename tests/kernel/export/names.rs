//! Where names come from, and when there must be none.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{OPTIMISED, TRACE, build, export, one_way, record, rows, weight, with};
use crate::support::{every_user, has_tool, hold_code, page};

#[test]
fn a_rebuilt_binary_is_noticed_and_not_misnamed() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        one_way(|lab| {
            let flags = [&OPTIMISED[..], &[build_id]].concat();
            let program = lab.build("callers", "callers", &flags);
            record(lab, &program);
            assert_eq!(weight(&export(lab, "--format folded --weight misses"), "miss_100"), 100);

            lab.build("callers", "callers", &[&flags[..], &["-Os"]].concat());
            let out = lab.faultmap(["export", TRACE]).success();
            assert_eq!(out.stderr.matches("callers: it has changed").count(), 1, "{}", out.stderr);
            let data = with(&rows(&out.stdout), &[("path", lab.path("data").to_str().unwrap())]);
            assert_eq!(with(&data, &[("symbol", ""), ("fault", "major")]).len(), 700);
            for name in ["cold_table", "zeroed_table", "read_table", "fill_table"] {
                assert_eq!(out.stdout.lines().find(|line| line.contains(name)), None);
            }
        });
    }
}

#[test]
fn a_stripped_binary_is_named_by_its_debug_file() {
    one_way(|lab| {
        let program = build(lab);
        let objcopy = |args: &[&str]| {
            let status = Command::new("objcopy").args(args).current_dir(lab.path("bin")).status();
            assert!(status.unwrap().success());
        };
        objcopy(&["--redefine-sym", "miss_100=_ZN5store4scanEi", "callers"]);
        objcopy(&["--only-keep-debug", "callers", "callers.debug"]);
        objcopy(&["--strip-all", "--add-gnu-debuglink=callers.debug", "callers"]);
        record(lab, &program);
        let folded = export(lab, "--format folded --weight misses");
        assert_eq!(weight(&folded, "store::scan(int)"), 100, "{folded}");
        assert!(export(lab, "--format order").contains(",store::scan(int),_ZN5store4scanEi,"));

        objcopy(&["--redefine-sym", "miss_200=another", "callers.debug"]);
        let folded = export(lab, "--format folded --weight misses");
        assert!(!folded.contains("another") && weight(&folded, "[callers]") >= 700, "{folded}");
    });
}

#[test]
fn a_jit_names_its_code_in_a_perf_map() {
    every_user(|lab| {
        let data = lab.cold_file("data", 25 * page());
        let (out, _) = lab.record("jit").arg(data).option("trace", TRACE).run();
        let (table, folded) = (export(lab, "--format csv"), export(lab, "--format folded"));
        fs::remove_file(format!("/tmp/perf-{}.map", out.value("pid"))).unwrap();
        assert_eq!(with(&rows(&table), &[("symbol", "'=hot;loop (a.js)")]).len(), 25);
        assert!(folded.contains("jit;=hot:loop (a.js) 25\n"), "{folded}");
    });
}

#[test]
fn a_stripped_go_program_is_named_by_its_own_table() {
    if !has_tool("go", "version") {
        return;
    }
    for mode in ["-buildmode=exe", "-buildmode=pie"] {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let mut build = Command::new("go");
        build.args(["build", mode, "-ldflags=-s -w", "-o"]).arg(cache.join(mode));
        build.arg("tests/programs/pages.go").envs([("GO111MODULE", "off"), ("CGO_ENABLED", "0")]);
        assert!(build.env("GOCACHE", cache.join("go")).status().unwrap().success());
        hold_code(&cache.join(mode));
        one_way(|lab| {
            let program = lab.share(&cache.join(mode), "pages");
            let launch = lab.record_command(program).arg(lab.cold_file("data", 8 * page()));
            // The kernel does not count a miss that a signal interrupts, and Go preempts by signal.
            let launch = launch.env("GODEBUG", "asyncpreemptoff=1");
            launch.option("trace", TRACE).flag("stacks").run();
            let folded = export(lab, "--format folded --weight misses");
            let named = weight(&folded, ";main.main;main.load;main.touchPages");
            assert_eq!(named, 8, "{mode}: {folded}");
        });
    }
}
