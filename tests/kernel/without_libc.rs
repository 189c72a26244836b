//! Static and Go programs, which the library cannot enter, under `run`.

use std::path::Path;
use std::process::Command;

use crate::support::{every_user, evict, has_tool, hold_code, page};

#[test]
fn a_static_program_is_exact() {
    every_user(|lab| {
        let (a, b) = (lab.cold_file("a", 30 * page()), lab.cold_file("b", 50 * page()));
        let program = lab.build("act", "static", &["-static"]);
        let steps = "map a read unmap map b read".split(' ');
        let (out, log) = lab.record_command(program).args(steps).run();
        assert_eq!([log.file(&a).misses(), log.file(&b).misses()], [30, 50]);
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        assert_eq!(log.note("total"), Some("exact"));
    });
}

#[test]
fn a_mapping_that_a_static_program_moved_is_found_again() {
    every_user(|lab| {
        let cold = lab.cold_file("cold", 300 * page());
        let launch = lab.record_command(lab.build("act", "static", &["-static"]));
        let steps = "map cold resize 290 await moved read await read".split(' ');
        let mut act = launch.option("interval", "20ms").args(steps).spawn();
        act.wait_for_log("the new size", |log| {
            log.file(&cold).latest("size") == Some(290 * page())
        });
        act.resume();
        act.wait_for("read");
        assert_eq!(act.finish().1.file(&cold).misses(), 290);
    });
}

#[test]
fn misses_right_after_an_unseen_move_are_on_their_file_or_unplaced() {
    every_user(|lab| {
        let cold = lab.cold_file("cold", 300 * page());
        let launch = lab.record_command(lab.build("act", "static", &["-static"]));
        let (out, log) = launch.args("map cold resize 290 read".split(' ')).run();
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        let rows = log.file(&cold);
        assert!(rows.misses() + log.checks().misses() >= 290, "{log:#?}");
        let is_flagged = !rows.with("method", "lower_bound").is_empty();
        assert!(rows.misses() == 290 || is_flagged, "{log:#?}");
    });
}

#[test]
fn a_bbolt_database_is_exact() {
    if !has_tool("go", "version") {
        return;
    }
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut build = Command::new("go");
    build.args(["build", "-o"]).arg(cache.join("bolt")).arg("tests/programs/bolt.go");
    build.envs([("GO111MODULE", "off"), ("GOPATH", "/usr/share/gocode"), ("CGO_ENABLED", "0")]);
    let built = build.env("GOCACHE", cache.join("go")).status().unwrap();
    assert!(built.success(), "is bbolt installed? see .ci/install");
    hold_code(&cache.join("bolt"));
    every_user(|lab| {
        let (bolt, database) = (lab.share(&cache.join("bolt"), "bolt"), lab.path("bolt.db"));
        lab.spawn(lab.command(&bolt).args(["fill", "bolt.db"])).wait().success();
        evict(&database);
        let (out, log) = lab.record_command(&bolt).args(["read", "bolt.db"]).run();

        assert!(out.value("misses") > 1000, "{out:?}");
        assert_eq!(log.file(&database).misses(), out.value("misses"), "{log:#?}");
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        assert_eq!(log.note("total"), Some("exact"));
    });
}
