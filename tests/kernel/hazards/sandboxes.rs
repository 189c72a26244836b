//! Seccomp filters that kill: inherited, installed by the program, and added before an `exec`.

use super::{Hazard, assert_same, program};
use crate::support::{Lab, Launcher, each_of, every_host, every_way};

fn inheriting<'a>(lab: &'a Lab, calls: &str) -> Hazard<'a> {
    Hazard::new(lab, "frugal").under([program(lab, "kill_for")]).under([calls])
}

#[test]
fn a_recording_does_without_optional_calls_that_an_inherited_filter_kills_for() {
    every_host(|lab| {
        let (_, log) = inheriting(lab, "mincore,socket,connect,pidfd_open").compare();
        assert_eq!(log.file(&lab.path("data")).misses(), 1);
        assert_eq!(log.file(&lab.path("data")).latest("resident"), None);
        inheriting(lab, "perf_event_open").compare_warned("perf is denied");
    });
}

#[test]
fn the_library_stays_idle_when_an_inherited_filter_kills_for_a_call_that_it_needs() {
    each_of(&[Launcher::Preload, Launcher::InProcess], |lab| {
        for call in ["madvise", "memfd_create", "eventfd2", "futex", "getrusage", "statx"] {
            inheriting(lab, call).compare_warned("seccomp");
        }
    });
    each_of(&[Launcher::Run], |lab| inheriting(lab, "memfd_create").compare_warned("seccomp"));
    each_of(&[Launcher::InProcess], |lab| inheriting(lab, "close_range").compare_warned("seccomp"));
}

#[test]
fn run_exits_125_when_an_inherited_filter_would_kill_it() {
    each_of(&[Launcher::Run], |lab| {
        for call in ["madvise", "eventfd2", "futex", "statx"] {
            let out = inheriting(lab, call).launch().outcome().code(125);
            crate::launching::assert_one_line_naming(&out, "seccomp");
        }
    });
}

#[test]
fn a_program_that_allows_only_its_own_calls_survives() {
    every_way(|lab| {
        for how in ["prctl", "seccomp"] {
            for hazard in Hazard::new(lab, "sandbox").args([how]).in_each_mode() {
                let (out, log) = hazard.compare();
                out.code(4);
                hazard.assert_recorded(&log);
                assert_eq!(log.note("exit"), Some("4"), "a child spoke for the program");
            }
        }
    });
}

#[test]
fn threads_inside_a_program_leave_before_it_sandboxes_itself() {
    each_of(&[Launcher::InProcess], |lab| {
        for how in ["prctl", "seccomp"] {
            let hazard = Hazard::new(lab, "sandbox").args([how]);
            let (_, log) = hazard.compare();
            hazard.assert_recorded(&log);
            assert_eq!(log.note("end"), Some("sandbox"));
        }
    });
}

#[test]
fn a_filter_added_before_an_exec_kills_nobody() {
    const CALLS: &str = "madvise,getpid,getppid,getrusage,futex,mremap,mincore,socket,statx,lseek";
    every_way(|lab| {
        let sandboxed = Hazard::new(lab, "kill_for").args([CALLS]).args([program(lab, "frugal")]);
        let (out, log) = sandboxed.compare();
        out.success();
        assert_eq!(log.file(&lab.path("data")).misses(), 1);
        let without_perf = Hazard { has_perf: false, ..sandboxed };
        assert_same(&without_perf.bare(), &without_perf.launch().spawn().finish_eventually().0);
    });
}
