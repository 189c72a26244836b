//! `faultmap.h` and the functions behind it, from C, C++ and Python.

use super::{ODD_NAMES, assert_rows, cold_file};
use crate::support::{
    HeldPages, Launcher, each_of, every_host, every_user, every_way, has_tool, page, python_with,
};

const PARTS: [(&str, u64); 4] = [("index", 10), ("heap", 20), ("root", 3), ("", 12)];

#[test]
fn cold_pages_count_for_the_tag_that_held_them() {
    every_host(|lab| {
        let file = cold_file(lab, "data");
        let _held = HeldPages::of(&file);
        let (_, log) = lab.record("tags").arg("parts").arg(&file).run();
        let rows = log.file(&file);
        assert_rows(&rows, &PARTS);
        let heap = rows.with("tag", "heap");
        let place = ["offset", "size", "resident"].map(|column| heap.latest(column));
        assert_eq!(place, [30, 40, 20].map(|pages| Some(pages * page())));
        assert_eq!(rows.sum("loaded"), 45 * page());
    });
}

#[test]
fn the_header_works_with_and_without_the_library_however_the_program_is_built() {
    if !has_tool("g++", "--version") {
        return;
    }
    every_user(|lab| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/tags.c");
        let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/cdylib/include");
        for (compiler, flags) in [
            ("cc", "-std=c99 -O2 -fno-pic -no-pie"),
            ("cc", "-O0 -fPIC -pie"),
            ("g++", "-xc++ -std=c++11 -O2 -fno-pic -no-pie"),
            ("g++", "-xc++ -O0 -fPIC -pie"),
        ] {
            let program = lab.path("bin/built");
            let mut build = std::process::Command::new(compiler);
            build
                .args(flags.split(' '))
                .args(["-Wall", "-Wextra", "-Werror", include, source, "-ldl", "-o"]);
            lab.spawn(build.arg(&program)).wait().success();

            let file = cold_file(lab, "data");
            let (_, log) = lab.record_command(&program).arg("parts").arg(&file).run();
            assert_rows(&log.file(&file), &PARTS);
            let bare = lab.spawn(lab.command(&program).arg("parts").arg(&file)).wait().success();
            assert_eq!((bare.value("id"), &*bare.stderr), (0, ""), "{compiler} {flags}");
        }
    });
}

#[test]
fn a_library_that_could_not_start_recording_still_takes_tags() {
    each_of(&[Launcher::Preload], |lab| {
        let launch = lab.record("tags").arg("parts").arg(cold_file(lab, "data"));
        assert!(
            launch.log_to("missing/log.csv").outcome().success().stderr.starts_with("faultmap:")
        );
    });
}

#[test]
fn bad_arguments_are_refused_and_tag_nothing() {
    every_way(|lab| {
        let file = cold_file(lab, "data");
        let (_, log) = lab.record("tags").arg("refusals").arg(&file).run();
        assert_rows(&log.file(&file), &[(&"n".repeat(255), 1), ("", 1)]);
    });
}

#[test]
fn a_tag_follows_fork_and_mremap_and_ends_with_its_mapping() {
    every_way(|lab| {
        let file = cold_file(lab, "data");
        let (_, log) = lab.record("tags").arg("lifetime").arg(&file).run();
        assert_rows(&log.file(&file), &[("all", 18), ("", 5)]);
    });
}

#[test]
fn a_tag_on_the_heap_outlasts_its_growth() {
    every_way(|lab| {
        let launch = lab.record("tags").arg("heap").arg(cold_file(lab, "data"));
        let mut recording = launch.option("interval", "50ms").spawn();
        recording.wait_for("grown");
        let grown = std::time::UNIX_EPOCH.elapsed().unwrap();
        recording.wait_for_interval();
        recording.resume();
        let later = recording.finish().1.with("tag", "block").filter(|row| row.time() > grown);
        assert_eq!(later.numbers("size").first(), Some(&page()));
    });
}

#[test]
fn odd_names_stay_text() {
    every_way(|lab| {
        let file = cold_file(lab, "data");
        let (out, log) = lab.record("tags").arg("names").arg(&file).args(ODD_NAMES).run();
        assert_rows(&log.file(&file), &ODD_NAMES.map(|name| (name, 1)));
        assert_eq!(log.with("tag", "=cmd()")[0].raw("tag"), "'=cmd()");
        assert!(!out.stderr.contains("\x1b[2J"));
    });
}

#[test]
fn a_hundred_thousand_tags_can_be_alive() {
    every_user(|lab| {
        let file = cold_file(lab, "data");
        let (_, log) = lab.record("tags").arg("many").arg(&file).run();
        assert_eq!(log.with("tag", "t99999").latest("size"), Some(4));
        let names: Vec<_> = (0..100).map(|page| format!("t{}", page * 1000)).collect();
        assert_rows(
            &log.file(&file),
            &names.iter().map(|name| (name.as_str(), 1)).collect::<Vec<_>>(),
        );
    });
}

#[test]
fn python_tags_a_numpy_array_through_ctypes() {
    let Some(python) = python_with("numpy") else { return };
    every_way(|lab| {
        let script = lab.write("tag_array.py", include_str!("../../programs/tag_array.py"));
        let file = cold_file(lab, "data");
        let (out, log) = lab.record_command(python).args([&script, &file]).run();
        assert_rows(&log.file(&file), &[("weights", 12), ("", 5)]);
        let bare = lab.spawn(lab.command(python).args([&script, &file])).wait().success();
        assert_eq!((bare.value("found"), bare.value("sum")), (0, out.value("sum")));
    });
}
