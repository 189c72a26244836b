//! `faultmap top` of processes and commands, in a real terminal.

mod logs;
pub mod tmux;

use std::fs;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{
    HeldPages, Lab, Launcher, User, every_user, evict, has_tool, page, wait_until,
};
use tmux::{Tmux, in_tmux};

fn has_ended(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok().is_none_or(|stat| stat.contains(") Z "))
}

/// Waits until a thread that polls has made a whole round that began after now.
fn wait_for_round(thread: &Path) {
    let sleeps = || {
        let status = fs::read_to_string(thread.join("status")).unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let before = sleeps();
    wait_until("a thread's next round", || (sleeps() > before + 2).then_some(()));
}

fn logs_in(lab: &Lab) -> Vec<String> {
    let names = fs::read_dir(lab.folder()).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).filter(|name| name.contains(".csv")).collect()
}

#[test]
fn an_attached_process_shows_its_misses_and_outlives_the_view() {
    in_tmux(|lab, tmux| {
        let file = lab.cold_file("data", 300 * page());
        lab.write("labels", format!("path,offset,length,label\ndata,0,{},index\n", 40 * page()));
        let steps = ["map", file.to_str().unwrap(), "await", "mapped", "read", "await", "read"];
        let mut program = lab.spawn(lab.command(lab.program("act")).args(steps));
        let pid = program.wait_for("mapped");
        lab.write(pid.to_string(), "");
        tmux.top(&format!("--interval 100ms --stalls --labels labels {pid}"));
        assert!(tmux.sees_line("0 0 0%", "/data").contains(&format!("say ./{pid}")));
        program.resume();
        tmux.sees_line("300 0 100%", "/data");
        tmux.press(&["t"]);
        tmux.sees_line("40 0 100%", " index");
        tmux.press(&["C-c"]);
        assert_eq!(tmux.back_at_shell(), 0);
        program.resume();
        program.wait().success();
        assert_eq!(logs_in(lab), [""; 0]);
    });
}

#[test]
fn without_privilege_top_ranks_the_users_own_processes_and_enter_attaches() {
    if !has_tool("tmux", "-V") {
        return;
    }
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    let tmux = Tmux::start(&lab);
    lab.cold_file("first", 200 * page());
    lab.cold_file("second", 300 * page());
    let steps = "map first await a read await b map second read await c".split(' ');
    let mut program = lab.spawn(lab.command(lab.program("act")).args(steps));
    let pid = program.wait_for("a");
    tmux.top("");
    assert!(tmux.sees(" misses/s").contains("needs root"));
    program.resume();
    tmux.press(&["/", &format!("{pid} act"), "Enter"]);
    tmux.sees_line("200", &format!(" {pid} act"));
    tmux.press(&["Enter"]);
    tmux.sees_line("0 100%", "/first");
    program.resume();
    tmux.sees_line("300 100%", "/second");
    tmux.press(&["q"]);
    assert_eq!(tmux.back_at_shell(), 0);
    program.wait().success();
}

#[test]
fn a_command_keeps_its_output_its_exit_code_and_on_request_its_log() {
    in_tmux(|lab, tmux| {
        lab.program("touch");
        let file = lab.cold_file("data", 123 * page());
        lab.write("job", "echo $$ >job.pid; touch data; read line || echo no input >&2; exit 7\n");
        let held = HeldPages::of(&file);
        tmux.top("-o kept.%p.csv -- dash job");
        tmux.sees("ended: exit 7");
        assert!(!tmux.sees_line("123 100%", "/data").contains("no input"));
        tmux.press(&["o"]);
        tmux.sees("misses=123");
        tmux.press(&["q", "q"]);
        assert_eq!(tmux.back_at_shell(), 7);
        let log = format!("kept.{}.csv", tmux.pid_in("job.pid"));
        assert!(tmux.sees("no input").contains(&format!("next: faultmap report {log}")));
        assert_eq!(logs_in(lab), [log]);

        drop(held);
        evict(&file);
        tmux.top("--no-perf -- dash job >out <job");
        tmux.sees("~ estimated");
        tmux.sees("ended: exit 7");
        tmux.press(&["q"]);
        assert_eq!(tmux.back_at_shell(), 7);
        assert!(!tmux.screen().contains("no input"));
        assert!(fs::read_to_string(lab.path("out")).unwrap().contains("misses=123"));
    });
}

#[test]
fn every_ending_gives_the_terminal_back_and_reaches_the_command_once() {
    in_tmux(|lab, tmux| {
        let traps = "for s in INT TERM HUP; do trap \"echo $s >>got\" $s; done";
        // The job outlives the signal a little, so that a second one would be noted too.
        lab.write(
            "job",
            format!("{traps}; dash -c 'echo $$ >child.pid; exec sleep 600'; sleep 0.3; echo bye"),
        );
        let endings =
            [("q", "TERM", 0), ("C-c", "INT", 0), ("SIGTERM", "TERM", 143), ("SIGHUP", "HUP", 129)];
        for (ending, got, code) in endings {
            tmux.top("--interval 50ms -- dash job");
            tmux.sees("live");
            let child = tmux.pid_in("child.pid");
            match ending.parse::<Signal>() {
                Ok(signal) => kill(Pid::from_raw(tmux.pid_in("top.pid")), signal).unwrap(),
                Err(_) => tmux.press(&[ending]),
            }
            assert_eq!(tmux.back_at_shell(), code, "{ending}");
            assert!(tmux.screen().contains("bye") && has_ended(child));
            assert_eq!(fs::read_to_string(lab.path("got")).unwrap(), format!("{got}\n"));
            for name in ["got", "child.pid"] {
                fs::remove_file(lab.path(name)).unwrap();
            }
        }
    });
}

#[test]
fn a_suspended_view_gives_the_terminal_back_and_a_closed_terminal_ends_it() {
    in_tmux(|lab, tmux| {
        lab.write("job", "echo $$ >job.pid; exec sleep 600");
        tmux.top("--interval 50ms -- dash job");
        tmux.sees("live");
        tmux.press(&["C-z"]);
        assert_eq!(tmux.back_at_shell(), 128 + Signal::SIGTSTP as u8);
        tmux.enter("bg");
        tmux.sees("[1] ");
        wait_for_round(&Path::new("/proc").join(tmux.pid_in("top.pid").to_string()));
        tmux.enter("true; echo typed$?");
        tmux.sees("typed0");
        tmux.back_at_shell();
        tmux.enter("fg");
        tmux.sees("live");
        tmux.press(&["?"]);
        tmux.sees("Keys and signs");

        let pids = ["top.pid", "job.pid"].map(|file| tmux.pid_in(file));
        tmux.call(&["kill-server"]);
        wait_until("both to end", || pids.into_iter().all(has_ended).then_some(()));
    });
}

#[test]
fn a_command_that_floods_its_output_is_not_held_up() {
    in_tmux(|_, tmux| {
        tmux.top("-- seq 400000");
        tmux.sees("ended: exit 0");
        tmux.press(&["o"]);
        tmux.sees("399999\n400000\n");
        tmux.press(&["C-c"]);
        assert_eq!(tmux.back_at_shell(), 0);
        tmux.sees("399999\n400000\n");
    });
}

#[test]
fn what_cannot_be_watched_is_refused_with_the_reason() {
    in_tmux(|_, tmux| {
        for (arguments, code, reason) in [
            ("-- no-such-program", 127, "no such command"),
            ("99999999", 1, "no such process"),
            ("--labels none -- true", 125, "none"),
            ("-o /dev/null -- true", 2, "regular file"),
            ("--stalls top.sh", 2, "flags go with a PID"),
            ("top.sh", 1, "not a faultmap log"),
            ("missing.csv", 1, "No such file"),
            (".", 1, "name a log"),
        ] {
            tmux.top(arguments);
            tmux.sees(reason);
            assert_eq!(tmux.back_at_shell(), code, "{arguments}");
        }
    });
}

#[test]
fn without_a_terminal_nothing_is_started() {
    every_user(|lab| {
        let mut command = lab.command("setsid");
        command.arg("--wait").arg(lab.faultmap_path()).args(["top", "--", "mkdir", "started"]);
        assert!(lab.spawn(&mut command).wait().code(1).stderr.contains("needs a terminal"));
        assert!(!lab.path("started").exists());
    });
}
