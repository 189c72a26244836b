//! `faultmap evict` and `faultmap warm`, judged by `fincore` and by the program's own counts.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::support::*;

/// Bytes in the page cache, and those that would be if the host had not reclaimed them.
pub fn resident(path: &Path) -> u64 {
    wait_until("a moment without reclaim", || {
        let (before, cached) = (reclaimed(path), fincore(path));
        (reclaimed(path) == before).then_some(cached + before)
    })
}

/// Bytes in the page cache.
pub fn fincore(path: &Path) -> u64 {
    let out = Command::new("fincore").args(["-bno", "RES"]).arg(path).output().expect("fincore");
    String::from_utf8(out.stdout).unwrap().trim().parse().unwrap()
}

/// The table's last line, with single spaces.
fn last_line(out: &Outcome) -> String {
    out.stdout.lines().last().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_folder_is_its_regular_files_each_once_and_nothing_behind_a_link() {
    every_user(|lab| {
        fs::create_dir_all(lab.path("store/deep")).unwrap();
        // They are still dirty.
        let inside = ["store/a", "store/deep/b"].map(|name| lab.warm_file(name, MIB));
        let outside = lab.warm_file("outside", MIB);
        fs::hard_link(&inside[0], lab.path("store/again")).unwrap();
        symlink(&outside, lab.path("store/link")).unwrap();
        symlink(lab.folder(), lab.path("store/up")).unwrap();
        nix::unistd::mkfifo(&lab.path("store/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let levels = || [&inside[0], &inside[1], &outside].map(|path| resident(path));

        let out = lab.faultmap(["evict", "store"]).success();
        assert_eq!(last_line(&out), "2.0 MiB (100%) 0 B (0%) 2.0 MiB 2 store");
        assert_eq!((levels(), &*out.stderr), ([0, 0, MIB], ""));
        lab.faultmap(["evict", "store/link"]).success();
        let out = lab.faultmap(["warm", "store"]).success();
        assert_eq!(last_line(&out), "0 B (0%) 2.0 MiB (100%) 2.0 MiB 2 store");
        assert_eq!(levels(), [MIB, MIB, 0]);
    });
}

#[test]
fn pages_that_stay_are_reported() {
    every_user(|lab| {
        let file = lab.cold_file("data", MIB);
        let mut holder = lab.spawn(lab.command(lab.program("scan")).args(["data", "read", "held"]));
        holder.wait_for("held");
        let out = lab.faultmap(["evict", "data"]).success();
        assert!(out.stderr.contains("data: 1.0 MiB stayed in memory"), "{}", out.stderr);
        assert_eq!(resident(&file), MIB);
        holder.resume();
        holder.wait().success();
    });
}

#[test]
fn hidden_residency_is_not_guessed() {
    if !is_root() {
        return unsupported("it needs a file of another user's");
    }
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    let file = lab.warm_file("data", MIB);
    std::os::unix::fs::chown(&file, Some(0), Some(0)).unwrap();
    let out = lab.faultmap(["evict", "data"]).success();
    assert_eq!(last_line(&out), "hidden hidden 1.0 MiB 1 data");
    assert!(out.stderr.contains("unchecked for 1 file"), "{}", out.stderr);
    assert_eq!(resident(&file), 0);
}

#[test]
fn a_bad_path_fails_and_the_others_are_still_done() {
    every_user(|lab| {
        let (file, huge) = (lab.cold_file("data", MIB), lab.write("huge", ""));
        fs::File::options().write(true).open(huge).unwrap().set_len(1 << 40).unwrap();
        let out = lab.faultmap(["warm", "no\x1bne", "/dev/null", "huge", "data"]).code(1);
        for cause in [r"no\x1bne: No such file", "not a regular file", "would not fit"] {
            assert!(out.stderr.contains(cause), "{}", out.stderr);
        }
        assert_eq!(resident(&file), MIB);
        lab.faultmap(["warm", "--from", "data"]).code(1);
        lab.faultmap(["warm"]).code(2);
    });
}

#[test]
fn warming_from_a_trace_ends_a_cold_starts_misses_with_a_small_part_of_the_file() {
    every_user(|lab| {
        let file = lab.cold_file("data", 16_000 * page());
        let start = || lab.record("advised").args(["data", "hop"]);
        let cold = start().option("trace", "plain.trace").run().0.value("misses");
        evict(&file);
        start().option("trace", "all.trace").option("faults", "all").run();
        for trace in ["plain.trace", "all.trace"] {
            evict(&file);
            lab.faultmap(["warm", "--from", trace]).success();
            let _held = HeldPages::of(&file);
            assert!(trace == "plain.trace" || resident(&file) <= 16_000 * page() / 4);
            let warmed = start().run().0.value("misses");
            assert!(warmed * 20 <= cold, "{trace}: {warmed} misses against {cold}");
        }

        for recipe in [start().option("advise", "data=random"), start().flag("touches")] {
            evict(&file);
            recipe.option("trace", "start.trace").run();
            evict(&file);
            lab.faultmap(["warm", "--from", "start.trace"]).success();
            let _held = HeldPages::of(&file);
            assert_eq!(resident(&file), 200 * page());
            let warmed = start().run().0.value("misses");
            assert!(cold > 0 && warmed * 20 <= cold, "{warmed} misses against {cold}");
        }
    });
}

#[test]
fn files_that_have_gone_or_changed_since_a_trace_are_named() {
    every_user(|lab| {
        let files =
            ["same", "gone", "shorter", "rewritten"].map(|name| lab.cold_file(name, 8 * page()));
        lab.record("touch").option("trace", "t").args(&files).run();
        fs::remove_file(&files[1]).unwrap();
        lab.cold_file("shorter", 2 * page());
        lab.cold_file("rewritten", 8 * page());
        evict(&files[0]);
        let out = lab.faultmap(["warm", "--from", "t"]).success();
        for part in ["gone: it has gone", "shorter: it has changed", "rewritten: it has changed"] {
            assert!(out.stderr.contains(part), "{}", out.stderr);
        }
        assert!(!out.stderr.contains("same"), "{}", out.stderr);
        assert_eq!(resident(&files[0]), 8 * page());
    });
}
