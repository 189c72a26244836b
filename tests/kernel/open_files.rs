//! The recorder opens the program's files, and the program is not to suffer from that.

use std::fs::{File, FileTimes};
use std::time::{Duration, UNIX_EPOCH};

use nix::sys::signal::Signal;

use crate::attach::attach;
use crate::file_kinds::{act, on_mount, wait_for_resident};
use crate::support::{Log, MIB, as_root, every_host, every_user, every_way, page};

fn names_lease(log: &Log) -> bool {
    log.notes("warning").concat().contains("write lease")
}

#[test]
fn a_write_lease_is_not_broken_even_after_its_descriptor_is_closed() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", 100 * page());
        let act = act(lab, "open cold lease map - close read await a");
        act.wait_for_log("a warning", names_lease);
        assert_eq!(act.finish().1.file(&cold).misses(), 100);
    });
}

#[test]
fn neither_attach_nor_a_trace_breaks_a_write_lease() {
    every_user(|lab| {
        let cold = lab.cold_file("cold", 100 * page());
        let steps = "open cold lease map - await a read await b".split(' ');
        let mut program = lab.spawn(lab.command(lab.program("act")).args(steps));
        let (recorder, log) = attach(lab, program.wait_for("a"), &["--trace=trace"]);
        program.resume();
        program.wait_for("b");
        recorder.signal(Signal::SIGINT);
        recorder.wait().success();
        program.wait().success();
        let log = Log::read(&log);
        assert!(names_lease(&log) && log.file(&cold).misses() == 100, "{log:#?}");
    });
}

#[test]
fn a_write_lease_can_be_taken_on_a_file_that_has_been_sampled() {
    every_host(|lab| {
        let (cold, other) = (lab.cold_file("cold", MIB), lab.warm_file("other", MIB));
        let mut act = act(lab, "map other map cold await a lease await b");
        wait_for_resident(&act, &cold, 0);
        act.resume();
        act.wait_for_log("a warning", names_lease);
        act.wait_for_interval();
        let log = act.finish().1;
        assert_eq!(log.file(&other).last().unwrap().number("resident"), Some(MIB), "{log:#?}");
    });
}

#[test]
fn a_file_system_can_be_unmounted_as_soon_as_the_program_has_let_go_of_it() {
    as_root(|lab| {
        let mount = "mount -t tmpfs small mnt && head -c 2M /dev/zero >mnt/data";
        let act = on_mount(lab, mount, "map mnt/data close await a unmap umount mnt");
        wait_for_resident(&act, &lab.path("mnt/data"), 2 * MIB);
        act.finish();
    });
}

#[test]
fn sampling_leaves_the_access_time_alone() {
    every_way(|lab| {
        let warm = lab.warm_file("warm", MIB);
        let mut act = act(lab, "map warm await a");
        act.wait_for("a");
        // Half of it, since a file that is all in memory can be sampled without being mapped.
        let file = File::options().write(true).open(&warm).unwrap();
        file.set_len(MIB / 2).and_then(|()| file.set_len(MIB)).unwrap();
        let long_ago = UNIX_EPOCH + Duration::from_secs(1000);
        file.set_times(FileTimes::new().set_accessed(long_ago)).unwrap();
        wait_for_resident(&act, &warm, MIB / 2);
        act.wait_for_interval();
        assert_eq!(warm.metadata().unwrap().accessed().unwrap(), long_ago);
        act.finish();
    });
}

#[test]
fn a_filter_against_mincore_is_not_blamed_on_the_owner() {
    every_way(|lab| {
        for how in ["eperm", "kill"] {
            // Partly in memory, or `cachestat` would tell all.
            let half = lab.warm_file("half", MIB);
            File::options().write(true).open(&half).unwrap().set_len(2 * MIB).unwrap();
            let launch = lab.record("act").args(["map", "half"]);
            let (_, log) = launch.under([lab.program("deny")]).under(["mincore", how]).run();
            let warnings = log.notes("warning").concat();
            assert!(warnings.contains("seccomp") && !warnings.contains("owns"), "{warnings}");
        }
    });
}
