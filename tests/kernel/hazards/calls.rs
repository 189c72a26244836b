//! Hooks that are called at awkward moments, and beside other libraries that replace C functions.

use std::path::PathBuf;

use super::Hazard;
use crate::support::{Launcher, every_host, every_user, every_way, has_tool, unsupported};

#[test]
fn calls_give_the_same_results_and_errno() {
    every_way(|lab| Hazard::new(lab, "failing_calls").check());
}

#[test]
fn a_signal_handler_on_a_small_stack_can_map() {
    every_way(|lab| Hazard::new(lab, "signal_handler").check());
}

#[test]
fn a_program_can_map_before_constructors() {
    every_way(|lab| Hazard::new(lab, "before_constructors").check());
}

#[test]
fn a_process_killed_in_a_hook_holds_up_no_other() {
    every_way(|lab| Hazard::new(lab, "killed_in_hook").check());
}

#[test]
fn a_thread_from_another_librarys_constructor_is_recorded() {
    every_way(|lab| {
        let library = lab.build("hazards/early_thread", "early.so", &["-shared", "-fPIC"]);
        for libraries in [[Some(library.clone()), None], [None, Some(library.clone())]] {
            Hazard { libraries, ..Hazard::command(lab, "true") }.check();
        }
    });
}

#[test]
fn jemalloc_can_be_preloaded_before_or_after() {
    let arch = std::env::consts::ARCH;
    let jemalloc = PathBuf::from(format!("/usr/lib/{arch}-linux-gnu/libjemalloc.so.2"));
    if !jemalloc.exists() {
        return unsupported("jemalloc is not installed; see .ci/install");
    }
    every_host(|lab| {
        for libraries in [[Some(jemalloc.clone()), None], [None, Some(jemalloc.clone())]] {
            Hazard { libraries, ..Hazard::new(lab, "allocate") }.check();
        }
    });
}

#[test]
fn address_sanitizer_accepts_the_library() {
    every_way(|lab| {
        Hazard::command(lab, lab.build("hazards/allocate", "asan", &["-fsanitize=address"]))
            .check();
    });
}

#[test]
fn address_sanitizer_with_options_of_its_own_needs_a_variable_or_goes_without_the_library() {
    every_way(|lab| {
        let flags = ["-fsanitize=address", "-DOWN_OPTIONS"];
        let hazard = Hazard::command(lab, lab.build("hazards/allocate", "asan", &flags));
        if lab.launcher == Launcher::Run {
            hazard.compare_warned("ASAN_OPTIONS");
        }
        hazard.under(["env", "ASAN_OPTIONS=verify_asan_link_order=0"]).check();
    });
}

#[test]
fn run_preloads_the_library_into_a_musl_program_and_its_scripts() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/touch.c");
    if !has_tool("musl-gcc", "--version") {
        return;
    }
    every_user(|lab| {
        let mut compiler = std::process::Command::new("musl-gcc");
        lab.spawn(compiler.arg(source).arg("-o").arg(lab.path("musl"))).wait().success();
        lab.write("text", format!("#! {} data\n", lab.path("musl").display()));
        lab.spawn(lab.command("install").args(["text", "script"])).wait().success();
        for hazard in
            [Hazard::command(lab, "./musl").args(["data"]), Hazard::command(lab, "./script")]
        {
            let (out, log) = hazard.launch().run();
            assert_eq!(out.stderr, "");
            hazard.assert_recorded(&log);
            // Only the library can tell this.
            assert_eq!(log.file(&lab.path("data")).last().unwrap().text("advice"), "random");
        }
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn run_keeps_the_library_out_of_a_32_bit_program_and_its_scripts() {
    // glibc can be run as a program, and prints its version.
    const PROGRAM: &str = "/usr/lib32/libc.so.6";
    if !has_tool(PROGRAM, "--version") {
        return;
    }
    every_user(|lab| {
        lab.write("text", format!("#! {PROGRAM} argument\n"));
        lab.spawn(lab.command("install").args(["text", "script"])).wait().success();
        for program in [PROGRAM, "./script"] {
            Hazard::command(lab, program).compare_warned("32-bit");
        }
    });
}

#[test]
fn posix_locks_outlast_the_sampling_of_their_file() {
    every_host(|lab| {
        for hazard in Hazard::new(lab, "locks").in_each_mode() {
            let data = lab.path("data");
            let mut recording = hazard.launch().option("interval", "50ms").spawn();
            recording.wait_for_log("a sample", |log| log.file(&data).sum("resident") > 0);
            recording.resume();
            recording.wait_for_log("the region's end", |log| log.file(&data).sum("ended") > 0);
            assert_eq!(recording.finish().0.value("is_locked"), 1);
        }
    });
}
