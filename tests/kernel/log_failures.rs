//! A log that cannot be written holds nobody up, and loses no total once it can be again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, SystemTime};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::Mode;

use crate::launching::assert_one_line_naming;
use crate::support::{Lab, Launcher, Log, MIB, Recorder, User, each_of, page, wait_until};

const ALL: [Launcher; 3] = [Launcher::Preload, Launcher::Run, Launcher::InProcess];

/// Makes the pipe `pipe`, which holds one page, and returns its reading end.
fn pipe(lab: &Lab) -> File {
    let path = lab.path("pipe");
    nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
    lab.give(&path);
    let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap();
    fcntl(&reader, FcntlArg::F_SETPIPE_SZ(page() as i32)).unwrap();
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::empty())).unwrap();
    reader
}

/// Fills that pipe, so that the first interval is stuck.
fn fill_pipe(lab: &Lab) {
    fs::write(lab.path("pipe"), vec![b'\n'; page() as usize]).unwrap();
}

#[test]
fn a_stuck_pipe_costs_bounded_memory_and_leaves_a_gap_with_its_totals() {
    let Some(lab) = Lab::new(Launcher::Preload, User::Unprivileged) else { return };
    let mut reader = pipe(&lab);
    fill_pipe(&lab);
    let cold = lab.cold_file("cold", 300 * page());
    let launch = lab.record("act").log_to("pipe").option("interval", "10ms");
    let mut act = launch.args("map cold await mapped read await read".split(' ')).spawn();
    let recorder = Recorder::of(&mut act);
    // The writer's queue holds 1,024 intervals, and only time fills it.
    std::thread::sleep(Duration::from_millis(11_000));
    let memory = recorder.memory();
    act.resume();
    act.wait_for("read");
    // Another hundred intervals, none of which may be kept.
    std::thread::sleep(Duration::from_millis(1000));
    assert!(recorder.memory() < (memory + MIB).min(16 * MIB));

    act.resume();
    act.wait_for("total");
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    let log = Log::checked(&bytes[page() as usize..]).unwrap();
    assert!(log.note("gap").unwrap().parse::<f64>().unwrap() > 0.0);
    assert_eq!(log.misses() + log.misses_before(), act.outcome().success().value("total"));
    assert_eq!((log.file(&cold).misses(), log.note("total")), (0, Some("exact")));
}

#[test]
fn a_pipe_that_stays_stuck_lets_the_program_and_the_recorder_end() {
    for launcher in [Launcher::Preload, Launcher::Run] {
        let Some(lab) = Lab::new(launcher, User::Unprivileged) else { return };
        let _reader = pipe(&lab);
        fill_pipe(&lab);
        let out = lab.record("act").log_to("pipe").arg("_exit").outcome().code(5);
        Recorder::numbered(out.value("recorder")).wait_until_gone();
        if launcher == Launcher::Run {
            assert_one_line_naming(&out, "incomplete");
        }
    }
}

#[test]
fn a_pipe_whose_reader_leaves_does_not_kill_the_program() {
    each_of(&ALL, |lab| {
        let reader = pipe(lab);
        let mut act = lab.record("act").log_to("pipe").args(["await", "pid", "_exit"]).spawn();
        act.wait_for("pid");
        drop(reader);
        assert_one_line_naming(&act.outcome().code(5), "Broken pipe");
    });
}

#[test]
fn a_limit_on_file_size_ends_the_log_at_a_whole_interval_and_not_the_program() {
    each_of(&ALL, |lab| {
        let launch = lab.record("act").option("interval", "10ms");
        let mut act = launch.args(["await", "pid", "_exit"]).spawn();
        let pid = act.wait_for("pid");
        let pid = if lab.launcher == Launcher::InProcess { pid } else { act.wait_for("recorder") };
        act.wait_for_log("some intervals", |log| log.checks().len() > 2);
        let mut limit = lab.command("prlimit");
        lab.spawn(limit.arg(format!("--pid={pid}")).arg("--fsize=200")).wait().success();

        let path = act.log.clone();
        let out = act.outcome().code(5);
        // Inside the program, the limit also holds for what it prints.
        assert!(out.stderr.starts_with("faultmap: could not write"), "{out:?}");
        assert!(fs::read(&path).unwrap().ends_with(b"\n"));
        assert_eq!(Log::so_far(&path).unwrap().note("end"), None);
    });
}

/// A write sets the file's time before it adds to the size. So one size can be seen with the times of
/// two good writes, and a third time means that a write has added nothing.
fn wait_for_failed_write(path: &str) {
    let mut times_by_size: BTreeMap<u64, BTreeSet<SystemTime>> = BTreeMap::new();
    wait_until("a write that fails", || {
        let status = fs::metadata(path).ok()?;
        let times = times_by_size.entry(status.len()).or_default();
        times.insert(status.modified().unwrap());
        (times.len() > 2).then_some(())
    });
}

#[test]
fn a_disk_that_was_full_leaves_a_gap_with_its_totals() {
    for launcher in ALL {
        let Some(lab) = Lab::new(launcher, User::Root) else { return };
        fs::create_dir(lab.path("disk")).unwrap();
        lab.cold_file("cold", 70 * page());
        // The shell keeps the mount alive after the program, and saves the log.
        let script = "mount -t tmpfs -o size=256k small disk && \"$@\" && cp disk/log.csv .";
        let launch = lab.record("act").under(["unshare", "--mount", "dash", "-c", script, "dash"]);
        let launch = launch.log_to("disk/log.csv").option("interval", "10ms");
        let mut act = launch.args("await pid map cold read await read".split(' ')).spawn();
        let disk = format!("/proc/{}/cwd/disk", act.wait_for("pid"));
        let (filler, path) = (format!("{disk}/filler"), format!("{disk}/log.csv"));
        fs::write(&filler, vec![0; MIB as usize]).unwrap_err();
        wait_for_failed_write(&path);
        act.resume();
        act.wait_for("read");
        fs::remove_file(filler).unwrap();

        let out = act.outcome().success();
        assert_one_line_naming(&out, "No space left");
        let log = Log::read(&lab.path("log.csv"));
        assert!(log.note("gap").is_some(), "{log:#?}");
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
    }
}
