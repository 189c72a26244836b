//! Recordings of a cgroup, a unit and the host. They look at every process, so they need a guest.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;

use super::{Change, Guest};
use crate::support::{Lab, Launcher, Log, MIB, Process, User, page, wait_until};
use crate::top::tmux::Tmux;

/// Makes these cgroups, each with a memory controller.
fn cgroups(guest: &Guest, names: &str) -> Change {
    let script = format!("echo +memory >cgroup.subtree_control; mkdir {names}");
    let last_first = Vec::from_iter(names.split(' ').rev()).join(" ");
    guest.change("/sys/fs/cgroup".as_ref(), &script, &format!("rmdir {last_first}"))
}

fn enter(guest: &Guest, cgroup: &str, pid: u64) {
    guest.sh(&format!("echo {pid} >/sys/fs/cgroup/{cgroup}/cgroup.procs"));
}

/// Starts `act`, and returns once it waits at its first `await a`.
fn act(lab: &Lab, steps: &str) -> (Process, u64) {
    let mut program = lab.spawn(lab.command(lab.program("act")).args(steps.split(' ')));
    let pid = program.wait_for("a");
    (program, pid)
}

/// A recording by root, under way.
struct Recorder {
    process: Process,
    log: PathBuf,
}

impl Recorder {
    fn start(root: &Lab, flags: &str) -> Self {
        let (mut command, log) = (root.command(root.faultmap_path()), root.path("log.csv"));
        command.args(["attach", "--interval=200ms", "-o", "log.csv"]).args(flags.split(' '));
        let recorder = Self { process: root.spawn(&mut command), log };
        recorder.wait_for("three intervals", |log| log.checks().len() >= 3);
        recorder
    }

    #[track_caller]
    fn wait_for(&self, what: &str, ready: impl Fn(&Log) -> bool) -> Log {
        wait_until(what, || Log::so_far(&self.log).filter(&ready))
    }

    fn finish(self) -> Log {
        self.process.signal(Signal::SIGINT);
        self.process.wait().success();
        Log::read(&self.log)
    }
}

fn nobody() -> Lab {
    Lab::new(Launcher::Run, User::Unprivileged).unwrap()
}

#[test]
#[ignore = "needs the test bed"]
fn a_cgroup_has_the_misses_of_processes_that_ran_before_are_brief_or_move_and_of_no_neighbour() {
    let guest = Guest::new();
    let (root, lab, _cgroups) = (guest.root(), nobody(), cgroups(&guest, "db db/below"));
    let [old, moved, neighbour] =
        ["old", "moved", "neighbour"].map(|name| lab.cold_file(name, 300 * page()));
    for n in 0..20 {
        lab.cold_file(format!("brief{n}"), 3 * page());
    }
    let (running, pid) = act(&lab, "map old await a read");
    enter(&guest, "db", pid);
    let (mut mover, pid) = act(
        &lab,
        "map moved await a read evict await b read evict await c read evict await d read",
    );
    let recorder = Recorder::start(&root, "--cgroup /sys/fs/cgroup/db");

    running.wait().success();
    let touch = lab.program("touch");
    let brief = format!(
        "echo $$ >/sys/fs/cgroup/db/below/cgroup.procs; for f in brief*; do {touch:?} $f; done"
    );
    guest.sh_in(lab.folder(), &format!("{touch:?} neighbour; {brief}"));
    // It reads once outside, once in each cgroup, and once outside again.
    for (step, cgroup) in [("b", "db"), ("c", "db/below"), ("d", ".")] {
        mover.resume();
        mover.wait_for(step);
        enter(&guest, cgroup, pid);
    }
    mover.wait().success();
    let log = recorder.finish();

    let misses = |file: &PathBuf, cgroup| log.file(file).with("cgroup", cgroup).misses();
    assert_eq!(
        [misses(&old, "/db"), misses(&moved, "/db"), misses(&moved, "/db/below")],
        [300; 3],
        "{log:#?}"
    );
    assert_eq!([log.file(&moved).misses(), log.file(&neighbour).misses()], [600, 0]);
    for n in 0..20 {
        assert_eq!(misses(&lab.path(format!("brief{n}")), "/db/below"), 3, "{log:#?}");
    }
    assert_eq!((log.checks().misses(), log.note("total")), (0, Some("exact")), "{log:#?}");
    // Each of the two CPUs can hold 64 back, at the first reading as at the last.
    assert!(log.sum("kernel_misses").abs_diff(log.misses()) <= 256, "{log:#?}");
    let csv = root.faultmap(["report", "log.csv", "--by=cgroup", "--format=csv"]).success().stdout;
    let line = format!("\n/db,{},exact,", log.with("cgroup", "/db").misses());
    assert!(csv.starts_with("cgroup,misses,") && csv.contains(&line), "{csv}");
}

#[test]
#[ignore = "needs the test bed"]
fn two_containers_files_under_one_path_are_two_and_one_file_under_two_paths_is_one() {
    let guest = Guest::new();
    let (lab, _cgroups) = (guest.root(), cgroups(&guest, "one.service two.service"));
    guest.sh_in(lab.folder(), "mkdir one two shared data one.lib two.lib");
    for (file, pages) in [("one/db", 200), ("two/db", 300), ("shared/model", 400)] {
        lab.cold_file(file, pages * page());
    }
    let recorder = Recorder::start(&lab, "--all");
    let programs = ["one", "two"].map(|name| {
        let script = format!(
            "echo $$ >/sys/fs/cgroup/{name}.service/cgroup.procs
            mount --bind {name} data; mount --bind shared {name}.lib
            exec {:?} map data/db read map {name}.lib/model read evict await a",
            lab.program("act")
        );
        let mut program =
            lab.spawn(lab.command("unshare").args(["--mount", "dash", "-ec", &script]));
        program.wait_for("a");
        program
    });
    let db = lab.path("data/db");
    for (cgroup, pages) in [("/one.service", 200), ("/two.service", 300)] {
        let resident = |log: &Log| log.file(&db).with("cgroup", cgroup).latest("file_resident");
        recorder.wait_for("each file's own residency", |log| resident(log) == Some(pages * page()));
    }
    let log = recorder.finish();
    for program in programs {
        program.wait().success();
    }

    assert!(log.sum("kernel_misses").abs_diff(log.misses()) <= 256, "{log:#?}");
    let report = lab.report("log.csv", &[]);
    let mut lines = Vec::new();
    for row in report["rows"].as_array().unwrap() {
        let name = row["path"].as_str().unwrap().strip_prefix(lab.folder().to_str().unwrap());
        lines.extend(
            name.filter(|it| !it.starts_with("/bin"))
                .map(|it| (it, row["misses"].as_u64().unwrap())),
        );
    }
    // Which of two comes first in one interval is not said.
    let is_apart = lines[1].0.starts_with("/data/db") && lines[2].0.starts_with("/data/db");
    assert!(lines.len() == 3 && is_apart && lines[0].0.ends_with(".lib/model"), "{lines:?}");
    assert_eq!([lines[0].1, lines[1].1, lines[2].1], [800, 300, 200]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_cgroup_has_labels_stalls_a_trace_and_the_cause() {
    let guest = Guest::new();
    let (lab, _cgroups) = (guest.root(), cgroups(&guest, "db.service"));
    guest.sh("echo 16M >/sys/fs/cgroup/db.service/memory.max");
    fs::File::create(lab.path("data")).unwrap().set_len(20 * MIB).unwrap();
    lab.write("labels", format!("path,offset,length,label\ndata,0,{},index\n", 40 * page()));
    let (program, pid) = act(&lab, "map data await a read read");
    enter(&guest, "db.service", pid);
    let recorder =
        Recorder::start(&lab, "--cgroup db.service --labels labels --stalls --trace trace");
    program.wait().success();
    let log = recorder.finish();

    let rows = log.file(&lab.path("data"));
    assert!(
        rows.with("tag", "index").misses() >= 40 && rows.sum("stall_us") > rows.misses(),
        "{log:#?}"
    );
    let report = lab.report("log.csv", &["--trace", "trace"]);
    let (thread, finding) = (&report["trace"]["threads"][0], &report["findings"][0]);
    assert!(
        thread["thread"] == "act" && thread["misses"].as_u64() >= Some(rows.misses()),
        "{report:#}"
    );
    assert_eq!(report["trace"]["functions"][0]["symbol"], "touch", "{report:#}");
    assert!(
        finding["evidence"].as_str().unwrap().contains("MemoryMax= of db.service"),
        "{report:#}"
    );
    assert!(finding["next"].as_str().unwrap().ends_with(" --cgroup /db.service"), "{finding}");
}

#[test]
#[ignore = "needs the test bed"]
fn the_recorder_keeps_few_capabilities_and_is_not_held_by_a_stuck_mount() {
    let guest = Guest::new();
    let (root, lab) = (guest.root(), nobody());
    guest.sh_in(lab.folder(), "mkdir source mnt");
    lab.warm_file("source/data", 100 * page());
    let late = lab.cold_file("late", 100 * page());
    let daemon =
        root.spawn(root.command("bindfs").arg("-f").args([lab.path("source"), lab.path("mnt")]));
    let undo = format!("kill -CONT {}; umount -l mnt", daemon.pid());
    let _mount = guest.change(lab.folder(), "until [ -e mnt/data ]; do sleep 0.1; done", &undo);
    let (mut program, _) =
        act(&lab, "await a device /dev/zero map mnt/data read await b map late read await c");
    let recorder = Recorder::start(&root, "--all");

    // The recorder hears of the file only when its daemon has stopped answering.
    recorder.process.signal(Signal::SIGSTOP);
    program.resume();
    program.wait_for("b");
    daemon.signal(Signal::SIGSTOP);
    recorder.process.signal(Signal::SIGCONT);
    recorder.wait_for("a warning", |log| {
        // The guest's own programs are on no local file system either, and may use up the names.
        let warnings = log.notes("warning").concat();
        let words = ["mnt/data: its file system may not answer", "are not named"];
        words.iter().any(|part| warnings.contains(part))
    });
    program.resume();
    recorder.wait_for("a later file's residency", |log| {
        log.file(&late).latest("resident") == Some(100 * page())
    });
    let held = guest.sh(&format!(
        "sed -n 's/^CapPrm:\\s*//p' /proc/{}/task/*/status | uniq",
        recorder.process.pid()
    ));
    let log = recorder.finish();
    daemon.signal(Signal::SIGCONT);
    program.wait().success();

    let stuck = log.file(&lab.path("mnt/data"));
    assert_eq!((stuck.misses(), stuck.latest("resident")), (100, None), "{log:#?}");
    // By capabilities(7): DAC_READ_SEARCH, FOWNER, SYS_PTRACE and CHECKPOINT_RESTORE.
    assert_eq!(u64::from_str_radix(&held, 16), Ok(1 << 2 | 1 << 3 | 1 << 19 | 1 << 40));
}

#[test]
#[ignore = "needs the test bed"]
fn a_cpu_that_comes_online_ends_the_log_as_partial_and_fails() {
    let guest = Guest::new();
    let lab = guest.root();
    let switch = |state| format!("echo {state} >/sys/devices/system/cpu/cpu1/online");
    let offline = guest.change(lab.folder(), &switch(0), &switch(1));
    let Recorder { process, log } = Recorder::start(&lab, "--all");
    drop(offline);
    assert!(process.wait().code(1).stderr.contains("a CPU that came online"));
    assert_eq!(Log::read(&log).note("total"), Some("partial"));
}

#[test]
#[ignore = "needs the test bed"]
fn top_shows_the_hosts_cgroups_and_enter_goes_down_to_their_files() {
    let guest = Guest::new();
    let (lab, _cgroups) = (guest.root(), cgroups(&guest, "db.service"));
    lab.cold_file("data", 300 * page());
    let (mut program, pid) = act(&lab, "map data await a read await b");
    enter(&guest, "db.service", pid);
    let tmux = Tmux::start(&lab);
    tmux.top("");
    tmux.sees(" misses/s");
    program.resume();
    tmux.press(&["/", "db.serv", "Enter"]);
    tmux.sees(&format!(" {pid} act\n"));
    tmux.press(&["Enter"]);
    tmux.sees_line("300 100%", "/data");
    tmux.press(&["q"]);
    assert_eq!(tmux.back_at_shell(), 0);
    program.wait().success();
}
