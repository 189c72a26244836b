//! The recorder on threads inside the program, by request and as the fallback.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use super::{Hazard, program};
use crate::launching::assert_one_line_naming;
use crate::support::{Lab, Launcher, Log, User, each_of, every_host};

#[test]
fn a_forked_child_has_nothing_of_the_recorder_and_does_not_end_the_log() {
    each_of(&[Launcher::InProcess], |lab| Hazard::new(lab, "forked_child").check());
}

#[test]
fn programs_that_it_starts_run_unrecorded() {
    each_of(&[Launcher::InProcess], |lab| {
        for how in ["fork", "vfork", "posix_spawn"] {
            Hazard::new(lab, "spawn").args([how]).check();
        }
    });
}

#[test]
fn a_program_that_ends_each_of_its_threads_exits_and_flushes_its_output() {
    every_host(|lab| {
        Hazard::new(lab, "thread_exit").check();
    });
}

#[test]
fn an_exec_leaves_the_whole_intervals_and_a_log_without_an_end() {
    each_of(&[Launcher::InProcess], |lab| {
        program(lab, "state");
        let hazard = Hazard::script(lab, "read line; exec bin/state");
        let recording = hazard.launch().option("interval", "20ms").spawn();
        let log = recording.log.clone();
        recording.wait_for_log("an interval", |log| !log.checks().is_empty());
        super::assert_same(&hazard.bare(), &recording.outcome());
        assert_eq!(Log::so_far(&log).unwrap().note("end"), None);
        lab.faultmap(["report".as_ref(), log.as_os_str()]).success();
    });
}

#[test]
fn a_program_that_no_recorder_may_look_into_records_itself() {
    let Some(lab) = Lab::new(Launcher::Preload, User::Unprivileged) else { return };
    let unreadable = lab.build("touch", "unreadable", &[]);
    set_permissions(&unreadable, Permissions::from_mode(0o111)).unwrap();
    let hazard = Hazard::command(&lab, unreadable).args(["data"]);
    let (out, log) = hazard.launch().run();

    assert_one_line_naming(&out, "threads inside");
    hazard.assert_recorded(&log);
    assert_eq!(log.misses() + log.misses_before(), out.value("total"));
    assert_eq!(log.note("total"), Some("exact"));
}
