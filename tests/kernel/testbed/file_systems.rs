//! Each file system has its own idea of which file is which, and of what opening one does.

use std::path::Path;

use nix::sys::signal::Signal;

use super::{Change, Guest, method_for};
use crate::attach::attach;
use crate::support::{Lab, Launcher, Log, each_of, every_user, page};

/// Makes `mnt` a new folder of the guest's xfs or btrfs.
fn on_disk(guest: &Guest, lab: &Lab, kind: &str) -> Change {
    let script =
        format!("mkdir -p mnt; mount --bind $(mktemp -dp /testbed/{kind}) mnt; chmod 777 mnt");
    guest.change(lab.folder(), &script, "umount mnt")
}

/// Mounts an overlay of `lower` on `mnt`.
fn on_overlay(guest: &Guest, lab: &Lab) -> Change {
    let script = "mkdir -m 777 -p upper work mnt
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work layers mnt";
    guest.change(lab.folder(), script, "umount mnt")
}

#[track_caller]
fn assert_read_cold(lab: &Lab, log: &Log, file: &Path, pages: u64) {
    let rows = log.file(file).with("method", method_for(lab));
    let found = (rows.misses(), rows.sum("loaded"), rows.latest("resident"));
    assert_eq!(found, (pages, pages * page(), Some(pages * page())), "{file:?}: {log:#?}");
}

fn touch(lab: &Lab, files: &[&str]) -> Log {
    lab.record("touch").args(files).option("interval", "24h").run().1
}

#[test]
#[ignore = "needs the test bed"]
fn ext4_xfs_and_btrfs_have_misses_and_residency() {
    let guest = Guest::new();
    each_of(&[Launcher::Preload], |lab| {
        for kind in ["ext4", "xfs", "btrfs"] {
            let _mount = on_disk(&guest, lab, kind);
            let cold = lab.cold_file("mnt/cold", 200 * page());
            assert_read_cold(lab, &touch(lab, &["mnt/cold"]), &cold, 200);
        }
    });
}

#[test]
#[ignore = "needs the test bed"]
fn a_file_and_its_snapshot_are_two_files_and_a_hard_link_is_not() {
    let guest = Guest::new();
    each_of(&[Launcher::Preload], |lab| {
        let _mount = on_disk(&guest, lab, "btrfs");
        guest.sh_in(lab.folder(), "btrfs subvolume create mnt/a; chmod 777 mnt/a");
        let cold = lab.cold_file("mnt/a/data", 200 * page());
        guest.sh_in(lab.folder(), "btrfs subvolume snapshot mnt/a mnt/b; ln mnt/a/data mnt/a/link; cat mnt/b/data >/dev/null");
        crate::support::evict(&cold);

        let steps = "map mnt/b/data map mnt/a/link map mnt/a/data".split(' ');
        let (_, log) = lab.record("act").args(steps).option("interval", "24h").run();
        let resident = |name| log.file(&lab.path(name)).latest("resident");
        assert_eq!(["mnt/b/data", "mnt/a/data"].map(resident), [Some(200 * page()), Some(0)]);

        let steps = "map mnt/a/link map mnt/a/data read".split(' ');
        let (_, log) = lab.record("act").args(steps).option("interval", "24h").run();
        let rows = log.filter(|row| row.text("path").contains("/mnt/a/"));
        assert_eq!((rows.misses(), rows.sum("loaded")), (200, 200 * page()), "{rows:#?}");
    });
}

#[test]
#[ignore = "needs the test bed"]
fn on_overlayfs_lower_upper_and_copied_files_have_their_paths_and_residency() {
    let guest = Guest::new();
    each_of(&[Launcher::Preload], |lab| {
        std::fs::create_dir(lab.path("lower")).unwrap();
        lab.cold_file("lower/low", 100 * page());
        lab.cold_file("lower/copied", 150 * page());
        let _mount = on_overlay(&guest, lab);
        lab.cold_file("mnt/up", 200 * page());
        guest.sh_in(lab.folder(), ": >>mnt/copied");
        crate::support::evict(&lab.path("upper/copied"));

        let launch = lab.record("act").option("interval", "200ms");
        let steps = "map mnt/copied await paused read await paused".split(' ');
        let (_, log) = launch.args(steps).run_with_pauses();
        assert_eq!(log.file(&lab.path("mnt/copied")).sum("ended"), 1, "{log:#?}");
        assert_eq!(log.file(&lab.path("mnt/copied")).latest("resident"), Some(150 * page()));

        crate::support::evict(&lab.path("upper/copied"));
        let log = touch(lab, &["mnt/low", "mnt/copied", "mnt/up"]);
        for (name, pages) in [("mnt/low", 100), ("mnt/copied", 150), ("mnt/up", 200)] {
            assert_read_cold(lab, &log, &lab.path(name), pages);
        }
    });
}

#[test]
#[ignore = "needs the test bed"]
fn attaching_to_a_program_with_a_file_on_fuse_leaves_its_cache_alone() {
    let guest = Guest::new();
    every_user(|lab| {
        std::fs::create_dir(lab.path("source")).unwrap();
        lab.warm_file("source/data", 200 * page());
        let _mount = guest.change(lab.folder(), "mkdir mnt; bindfs source mnt", "umount mnt");
        let steps = "map mnt/data read await a read".split(' ');
        let bare = lab.spawn(lab.command(lab.program("act")).args(steps.clone())).wait().success();
        assert!(bare.value("total") >= 200, "{bare:#?}");

        let mut program = lab.spawn(lab.command(lab.program("act")).args(steps));
        let (recorder, log) = attach(lab, program.wait_for("a"), &[]);
        recorder.signal(Signal::SIGINT);
        recorder.wait().success();
        assert!(program.wait().success().value("total") < 300);
        let log = Log::read(&log);
        assert!(log.notes("warning").concat().contains("FUSE"), "{log:#?}");

        let log = touch(lab, &["mnt/data"]);
        let rows = log.file(&lab.path("mnt/data"));
        // An estimate has only the page tables, if it gets to read them before the program ends.
        let least = if method_for(lab) == "exact" { 200 } else { 0 };
        assert!((least..220).contains(&rows.misses()), "{log:#?}");
        assert_eq!(rows.latest("resident"), None, "{log:#?}");
        assert!(log.misses() >= 200);
    });
}
