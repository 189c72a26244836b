//! Children, parents, namespaces, pipes and terminals.

use nix::sys::stat::Mode;

use super::{Hazard, program};
use crate::support::{Lab, Launcher, Log, User, each_of, every_way, unsupported, wait_until};

#[test]
fn a_program_starts_with_the_same_errno_descriptors_threads_signals_and_children() {
    every_way(|lab| {
        Hazard::new(lab, "state").check();
        let unusual = ["env", "--ignore-signal=CHLD,PIPE", "--block-signal=TERM,CHLD"];
        Hazard::new(lab, "state").under(unusual).check();
    });
}

#[test]
fn children_of_fork_vfork_posix_spawn_and_clone_are_the_same() {
    every_way(|lab| {
        for how in ["fork", "vfork", "posix_spawn", "clone"] {
            Hazard::new(lab, "spawn").args([how]).check();
        }
    });
}

#[test]
fn a_chain_of_execs_passes_on_the_same_state() {
    every_way(|lab| Hazard::new(lab, "exec_chain").args(["10"]).check());
}

#[test]
fn a_script_with_thousands_of_children_is_the_same() {
    for launcher in [Launcher::Preload, Launcher::Run] {
        let Some(lab) = &Lab::new(launcher, User::Unprivileged) else { return };
        program(lab, "state");
        let script = "for i in $(seq 2000); do /bin/true || echo $i; done; bin/state";
        let hazard = Hazard::script(lab, script);
        let (_, log) = hazard.compare();
        if log.sum("lost") == 0 {
            hazard.assert_recorded(&log);
        } else {
            // So many children fill the ring of a recorder that a busy machine holds up.
            assert!(log.misses() >= super::PAGES, "{log:#?}");
        }
    }
}

#[test]
fn a_daemon_holds_up_no_pipe_and_its_reused_descriptors_get_nothing_of_ours() {
    every_way(|lab| {
        nix::unistd::mkfifo(&lab.path("go"), Mode::S_IRWXU).unwrap();
        lab.give(&lab.path("go"));
        let release = || {
            std::fs::write(lab.path("go"), "").unwrap();
            let state = wait_until("the daemon", || std::fs::read(lab.path("done")).ok());
            std::fs::remove_file(lab.path("done")).unwrap();
            String::from_utf8(state).unwrap()
        };
        let captured = ["dash", "-c", r#"echo "$("$@" 2>&1 3>&1)""#, "-"];
        for hazard in Hazard::new(lab, "daemon").under(captured).in_each_mode() {
            let bare = (hazard.bare().success().stdout, release());
            let recording = hazard.launch().spawn();
            let log = recording.log.clone();
            assert_eq!((recording.outcome().success().stdout, release()), bare);
            let log = Log::wait(&log);
            if lab.launcher == Launcher::Preload {
                hazard.assert_recorded(&log);
            }
        }
    });
}

#[test]
fn pipes_end_when_the_program_closes_them() {
    every_way(|lab| {
        program(lab, "state");
        let piped = ["dash", "-c", r#"echo in | "$@" | cat"#, "-"];
        Hazard::script(lab, "cat; yes | head -1; echo $(bin/state)").under(piped).check();
    });
}

#[test]
fn a_change_of_folder_does_not_move_the_log() {
    every_way(|lab| {
        program(lab, "state");
        let hazard = Hazard::script(lab, "(bin/state); cd bin; exec ls state");
        let out = hazard.launch().default_log().env("FAULTMAP_LOG", "here.csv").outcome();
        super::assert_same(&hazard.bare(), &out);
        hazard.assert_recorded(&Log::read(&lab.path("here.csv")));
    });
}

#[test]
fn an_emptied_environment_stays_empty() {
    every_way(|lab| {
        program(lab, "state");
        Hazard::script(lab, "env -i /usr/bin/env; env -i bin/state").check();
    });
}

#[test]
fn a_program_can_drop_its_privileges() {
    every_way(|lab| Hazard::new(lab, "drop_privileges").check());
}

#[test]
fn a_subreaper_gets_only_its_own_orphans() {
    every_way(|lab| {
        let hazard = Hazard::new(lab, "reaper");
        let reaper = program(lab, "reaper");
        hazard.clone().args([&reaper]).check();
        // Under `run` the attribute stays with the command, since `fork` does not pass it on.
        if lab.launcher == Launcher::Preload {
            assert_eq!(hazard.clone().under([&reaper]).bare().value("children"), 2);
            hazard.under([&reaper]).check();
        }
    });
}

pub(super) fn has_namespaces(lab: &Lab) -> bool {
    let probe = lab.spawn(lab.command("unshare").args(["-Urpf", "--mount-proc", "true"])).wait();
    if !probe.status.success() {
        unsupported("user namespaces are off");
    }
    probe.status.success()
}

#[test]
fn pid_1_of_a_namespace_gets_only_its_own_orphans() {
    each_of(&[Launcher::Preload], |lab| {
        if has_namespaces(lab) {
            for name in ["reaper", "state"] {
                Hazard::new(lab, name).under(["unshare", "-Urpf", "--mount-proc"]).check();
                Hazard::new(lab, name).under(["unshare", "-Urpf"]).check();
            }
        }
    });
}

#[test]
fn a_program_can_make_namespaces() {
    every_way(|lab| {
        if has_namespaces(lab) {
            Hazard::new(lab, "user_namespace").check();
            let reaper = program(lab, "reaper");
            Hazard::command(lab, "unshare").args(["-Urpf"]).args([reaper]).check();
        }
    });
}

#[test]
fn the_first_child_after_unshare_is_still_pid_1() {
    each_of(&[Launcher::Preload, Launcher::InProcess], |lab| {
        if has_namespaces(lab) {
            let hazard = Hazard::script(lab, "dash -c 'echo pid=$$'; :").under(["unshare", "-Urp"]);
            assert_eq!(hazard.bare().value("pid"), 1);
            hazard.compare_warned("unshare --pid");
        }
    });
}

#[test]
fn ctrl_c_reaches_the_program_and_what_it_does_next_is_recorded() {
    every_way(|lab| {
        let interrupted = Hazard::new(lab, "interrupted").under([program(lab, "terminal")]);
        for hazard in interrupted.in_each_mode() {
            let (out, log) = hazard.compare();
            assert_eq!(out.value("status"), 2, "it dies of SIGINT");
            // Without perf, only its parent can be sure to read the totals of a killed process.
            let may_be_partial = !hazard.has_perf && lab.launcher == Launcher::Preload;
            if !(may_be_partial && log.note("total") == Some("partial")) {
                hazard.assert_recorded(&log);
            }
        }
    });
}
