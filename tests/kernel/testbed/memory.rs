//! A memory limit, and swap.

use super::{Change, Guest, findings};
use crate::support::{Lab, Launcher, MIB, User, each_of, page};

/// Puts this process, and so all that it starts, in a cgroup of 16 MiB.
pub(super) fn limit_memory(guest: &Guest) -> Change {
    let (pid, home) = (std::process::id(), guest.sh("sed -n 's/^0:://p' /proc/self/cgroup"));
    let script = format!(
        "echo +memory >cgroup.subtree_control; mkdir -p limited
        echo 16M >limited/memory.max; echo {pid} >limited/cgroup.procs"
    );
    guest.change("/sys/fs/cgroup".as_ref(), &script, &format!("echo {pid} >.{home}/cgroup.procs"))
}

pub(super) fn swap_on(guest: &Guest, lab: &Lab) -> Change {
    let script = "fallocate -l 64M swap; chmod 600 swap; mkswap -q swap; swapon swap";
    guest.change(lab.folder(), script, "swapoff swap")
}

#[test]
#[ignore = "needs the test bed"]
fn a_file_that_does_not_fit_its_limit_has_the_kernels_total_and_a_finding() {
    let guest = Guest::new();
    each_of(&[Launcher::Preload], |lab| {
        let (data, pages) = (lab.cold_file("data", 18 * MIB), 18 * MIB / page());
        let launch = lab.record("act").args("map data read read".split(' ')).log_to("act.csv");
        let limit = limit_memory(&guest);
        let (out, log) = launch.run();
        drop(limit);

        assert!(out.value("total") > pages + 500, "it did fit: {out:#?}");
        // Its own code can miss between its last count and its end.
        let logged = log.misses() + log.misses_before();
        assert!((0..20).contains(&(logged - out.value("total"))), "{logged}: {out:#?}");
        if lab.user == User::Root {
            assert!(log.file(&data).sum("repeat_misses") > 500, "{log:#?}");
            assert_eq!(findings(lab, "act.csv")[0], "working_set");
        }
    });
}

#[test]
#[ignore = "needs the test bed"]
fn under_a_limit_loaded_is_near_the_bytes_read() {
    let guest = Guest::new();
    let lab = guest.root();
    let files = ["first", "second"].map(|name| lab.cold_file(name, 16 * MIB));
    let launch = lab.record("two_files").args(&files).args(["1500", "4", "readahead"]);
    let limit = limit_memory(&guest);
    let (_, log) = launch.run();
    drop(limit);

    let (loaded, read) = (log.sum("loaded"), log.sum("read_bytes"));
    assert!(read > 40 * MIB && loaded.abs_diff(read) < read / 5, "{loaded} of {read}: {log:#?}");
}

#[test]
#[ignore = "needs the test bed"]
fn pages_that_come_back_from_swap_are_misses_of_their_region() {
    let guest = Guest::new();
    let lab = Lab::new(Launcher::Preload, User::Root).unwrap();
    let _swap = swap_on(&guest, &lab);
    let launch =
        lab.record("act").args(["memfd", &(20 * MIB / page()).to_string(), "write", "read"]);
    let limit = limit_memory(&guest);
    let (out, log) = launch.run();
    drop(limit);

    let swapped = log.file("/memfd:scratch".as_ref()).misses();
    assert!(swapped > 100 && swapped > out.value("total") * 3 / 4, "{out:#?}: {log:#?}");
    assert_eq!(log.note("total"), Some("exact"));
}
