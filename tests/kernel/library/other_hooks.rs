//! Other libraries that replace the same C functions still get every call.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use super::{EXITS, HOOKED, quietly, run_exactly};
use crate::support::{Lab, Launch, Launcher, each_of, every_way, unsupported};

fn installed(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(format!("/usr/lib/{ARCH}-linux-gnu/{name}"));
    if !path.exists() {
        unsupported(&format!("{name} is not installed; see .ci/install"));
        return None;
    }
    Some(path)
}

/// Builds a program with these libraries, whether or not it calls them.
fn linked(lab: &Lab, program: &str, libraries: &[&Path]) -> PathBuf {
    let mut flags = vec!["-Wl,--no-as-needed"];
    flags.extend(libraries.iter().map(|library| library.to_str().unwrap()));
    lab.build(program, &format!("linked-{}", libraries.len()), &flags)
}

/// `linked` by itself, and then `unlinked` with `library` preloaded before and after ours.
fn in_each_order<'a>(
    lab: &'a Lab,
    library: &Path,
    linked: &Path,
    unlinked: &Path,
) -> Vec<Launch<'a>> {
    let mut launches = vec![quietly(lab, linked)];
    // `run` would have the other library in its own process too.
    if lab.launcher == Launcher::Preload {
        for order in [[library, &lab.library()], [&lab.library(), library]] {
            let preload = std::env::join_paths(order).unwrap();
            launches.push(quietly(lab, unlinked).env("LD_PRELOAD", preload));
        }
    }
    launches
}

fn check_sanitizer(runtime: &str, flag: &str, program: &str) {
    let Some(runtime) = installed(runtime) else { return };
    every_way(|lab| {
        let program = lab.build(program, "sanitized", &[flag]);
        for launch in in_each_order(lab, &runtime, &program, &program) {
            // Older sanitizers cannot place their shadow memory among widely random addresses.
            run_exactly(lab, launch.under(["setarch", "--addr-no-randomize"]));
        }
    });
}

fn check_allocator(name: &str) {
    let Some(allocator) = installed(name) else { return };
    every_way(|lab| {
        let (with, without) =
            (linked(lab, "hazards/allocate", &[&allocator]), lab.program("hazards/allocate"));
        for launch in in_each_order(lab, &allocator, &with, &without) {
            run_exactly(lab, launch);
        }
    });
}

fn check_interposer(hash_style: &str) {
    each_of(&[Launcher::Preload], |lab| {
        let interposer =
            lab.build("library/interposer", "interposer.so", &["-shared", "-fPIC", hash_style]);
        let early = lab.build("library/every_call", "early.so", &["-shared", "-fPIC", "-DEARLY"]);
        let with = linked(lab, "library/every_call", &[&interposer, &early]);
        let without = linked(lab, "library/every_call", &[&early]);
        for exit in EXITS {
            for launch in in_each_order(lab, &interposer, &with, &without) {
                let (out, log) = run_exactly(lab, launch.arg(exit));
                for name in HOOKED {
                    // Once from the constructor and once from `main`. Reading the file takes three.
                    let calls = if ["mmap", "madvise", "munmap"].contains(&name) { 3 } else { 2 };
                    assert_eq!(out.values(name).len(), calls, "{name}: {out:#?}");
                }
                assert_eq!(
                    EXITS.map(|name| !out.values(name).is_empty()),
                    EXITS.map(|n| n == exit)
                );
                // Only our own hooks can tell these.
                assert_eq!(log.file(&lab.path("data")).last().unwrap().text("advice"), "random");
                assert_eq!(log.note("exit"), Some("0"));
            }
        }
    });
}

#[test]
fn thread_sanitizer_reports_no_race_on_reused_addresses() {
    check_sanitizer("libtsan.so.2", "-fsanitize=thread", "library/reused_addresses");
}

#[test]
fn address_sanitizer_works() {
    check_sanitizer("libasan.so.8", "-fsanitize=address", "hazards/allocate");
}

#[test]
fn jemalloc_works() {
    check_allocator("libjemalloc.so.2");
}

#[test]
fn tcmalloc_works() {
    check_allocator("libtcmalloc_minimal.so.4");
}

#[test]
fn an_interposer_gets_each_call_once() {
    check_interposer("-Wl,--hash-style=gnu");
}

#[test]
fn so_does_an_interposer_with_only_a_sysv_hash_table() {
    check_interposer("-Wl,--hash-style=sysv");
}
