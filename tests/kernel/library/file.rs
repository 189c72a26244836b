//! What the library's file asks of a loader, and what can be done to it or denied it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{EXITS, HOOKED, PAGES, cold_file, preloaded, readelf, run_exactly};
use crate::launching::assert_one_line_naming;
use crate::support::{Lab, Launch};

fn touch_with_copy(lab: &Lab) -> Launch<'_> {
    lab.record("touch").arg("data").env("LD_PRELOAD", lab.path("copy.so"))
}

fn touch_without<'a>(lab: &'a Lab, calls: &[&str]) -> Launch<'a> {
    let mut launch = lab.record("touch").arg("data");
    for call in calls {
        launch = launch.under([lab.program("deny")]).under([call, "eperm"]);
    }
    launch
}

#[track_caller]
fn assert_runs_unrecorded(lab: &Lab, launch: Launch, cause: &str) {
    cold_file(lab);
    let out = launch.outcome().success();
    assert_eq!(out.value("misses"), PAGES);
    assert_one_line_naming(&out, cause);
    assert_one_line_naming(&out, "not recording");
}

#[test]
fn it_needs_no_library_and_no_version() {
    preloaded(|lab| {
        let words = readelf(lab, "--dynamic").concat();
        let has = |tag: &str| words.iter().any(|word| word == tag);
        assert!(has("(SYMTAB)") && !has("(NEEDED)") && !has("(VERNEED)"), "{words:?}");
    });
}

#[test]
fn it_imports_only_weakly_and_exports_only_its_hooks_and_functions() {
    preloaded(|lab| {
        let mut exports = BTreeSet::new();
        let table = readelf(lab, "--dyn-syms");
        for line in &table {
            let [number, _, _, _, binding, _, section, name, ..] = &line[..] else { continue };
            assert!(!name.contains('@'), "{line:?}");
            if section == "UND" {
                assert_eq!(binding, "WEAK", "{line:?}");
            } else if number != "Num:" && binding != "LOCAL" {
                exports.insert(name.as_str());
            }
        }
        let others = ["faultmap_tag", "faultmap_untag", "__asan_default_options"];
        assert_eq!(exports, [&HOOKED[..], &EXITS, &others].concat().into_iter().collect());
    });
}

#[test]
fn it_works_after_strip() {
    preloaded(|lab| {
        lab.spawn(lab.command("strip").args(["-o", "copy.so"]).arg(lab.library())).wait().success();
        run_exactly(lab, touch_with_copy(lab));
        run_exactly(lab, touch_with_copy(lab).flag("in-process"));
    });
}

#[test]
fn it_works_without_the_permission_to_execute() {
    preloaded(|lab| {
        let copy = lab.write("copy.so", fs::read(lab.library()).unwrap());
        assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o111, 0);
        run_exactly(lab, touch_with_copy(lab));
    });
}

#[test]
fn without_its_carried_sections_the_program_runs() {
    preloaded(|lab| {
        let mut objcopy = lab.command("objcopy");
        objcopy.args(["--remove-section=.faultmap.recorder", "--remove-section=.faultmap.engine"]);
        lab.spawn(objcopy.arg(lab.library()).arg("copy.so")).wait().success();
        assert_runs_unrecorded(lab, touch_with_copy(lab), "stripped");
    });
}

#[test]
fn it_works_where_execveat_is_denied() {
    preloaded(|lab| drop(run_exactly(lab, touch_without(lab, &["execveat"]))));
}

#[test]
fn it_records_inside_the_program_where_execve_is_denied() {
    preloaded(|lab| {
        let data = cold_file(lab);
        let (out, log) = touch_without(lab, &["execve"]).run();
        assert_one_line_naming(&out, "threads inside");
        assert_eq!(log.file(&data).with("method", "exact").misses(), PAGES, "{log:#?}");
    });
}

#[test]
fn the_program_runs_where_execve_and_memfd_create_are_denied() {
    preloaded(|lab| {
        assert_runs_unrecorded(lab, touch_without(lab, &["memfd_create", "execve"]), "in memory");
    });
}
