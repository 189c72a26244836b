//! Runs a job once, and measures the job and its recorder.
//!
//! The benchmark is a subreaper, so every recorder is its child, the detached one too. `wait4`
//! would charge a recorder with the program that it waited for, so the figures come from the
//! recorder's own CPU clock and from `/proc`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{self, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::job::{Job, Scratch};
use crate::mode::Mode;

pub struct Run {
    /// From starting the command until it exits.
    pub whole: Duration,
    /// The work alone, by the program's own clock.
    pub work: Option<Duration>,
    pub recorder_cpu: Option<Duration>,
    pub log_bytes: Option<u64>,
    pub placed_misses: Option<u64>,
}

pub fn time(job: &Job, mode: Mode, scratch: &Scratch) -> Run {
    let [log, stdout, stderr] = ["log", "stdout", "stderr"].map(|name| scratch.path(name));
    let create = |path| File::create(path).expect("create an output file");
    let read = |path| String::from_utf8_lossy(&fs::read(path).expect("read output")).into_owned();
    let mut command = mode.command(job, &log);
    command.stdin(Stdio::null()).stdout(create(&stdout)).stderr(create(&stderr));
    job.evict();

    let start = Instant::now();
    #[expect(clippy::zombie_processes, reason = "the loop below reaps every child")]
    let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let (mut whole, mut recorder_cpu) = (Duration::ZERO, None);
    // WNOWAIT leaves a zombie, whose name and CPU clock can still be read.
    while let Ok(status) = waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) {
        let pid = status.pid().expect("an exited child has an id");
        if pid.as_raw().cast_unsigned() == child.id() {
            whole = start.elapsed();
            let succeeded = status == WaitStatus::Exited(pid, 0);
            assert!(succeeded, "{command:?}: {status:?}\n{}", read(&stderr));
        }
        if recorder_status(pid, mode).is_some() {
            let cpu = clock_getcpuclockid(pid).and_then(|clock| clock.now()).expect("CPU clock");
            *recorder_cpu.get_or_insert_default() += Duration::from(cpu);
        }
        waitpid(pid, None).expect("reap a child");
    }

    let work = read(&stdout).lines().find_map(|line| line.strip_prefix("work_ns=")?.parse().ok());
    let run = Run {
        whole,
        work: work.map(Duration::from_nanos),
        recorder_cpu,
        log_bytes: fs::metadata(&log).ok().map(|log| log.len()),
        placed_misses: mode.placed_misses(&log),
    };
    if run.log_bytes.is_some() {
        fs::remove_file(&log).expect("remove the log");
    }
    run
}

/// The recorder's peak resident bytes. Polling takes CPU time, so this run is not a timed one.
pub fn peak_memory(job: &Job, mode: Mode, scratch: &Scratch) -> Option<u64> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut peak = None;
            while !done.load(Ordering::Relaxed) {
                peak = peak.max(recorder_high_water(mode));
                thread::sleep(Duration::from_millis(2));
            }
            peak
        });
        let outcome = scope.spawn(|| time(job, mode, scratch)).join();
        done.store(true, Ordering::Relaxed);
        outcome.expect("the job failed");
        watcher.join().expect("the memory watcher failed")
    })
}

fn recorder_high_water(mode: Mode) -> Option<u64> {
    let pids = fs::read_dir("/proc").ok()?;
    pids.filter_map(|entry| {
        let pid = Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?);
        let status = recorder_status(pid, mode)?;
        Some(field(&status, "VmHWM:")?.parse::<u64>().ok()? * 1024)
    })
    .max()
}

/// `/proc/PID/status`, if the process is this run's recorder.
fn recorder_status(pid: Pid, mode: Mode) -> Option<String> {
    let name = mode.recorder()?;
    let path = Path::new("/proc").join(pid.to_string()).join("status");
    let status = fs::read_to_string(path).ok()?;
    let is_child = field(&status, "PPid:")?.parse() == Ok(process::id());
    (is_child && field(&status, "Name:")? == name).then_some(status)
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()
}
