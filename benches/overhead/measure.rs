//! Runs a job once, and measures the job and its recorder.
//!
//! The benchmark is a subreaper, so every recorder is its child, the detached one too. `wait4`
//! would charge a recorder with the program that it waited for, so the figures come from the
//! recorder's own CPU clock and from `/proc`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{self, Command, Stdio};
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
    pub lost: Option<u64>,
    /// The time and the CPU time of saying which file missed.
    pub report: Option<(Duration, Duration)>,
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
            *recorder_cpu.get_or_insert_default() += cpu_time(pid).expect("a zombie's CPU clock");
        }
        waitpid(pid, None).expect("reap a child");
    }

    let work = read(&stdout).lines().find_map(|line| line.strip_prefix("work_ns=")?.parse().ok());
    let report = mode.report(&log).map(time_report);
    let (placed_misses, lost) = mode.counts(&log);
    let run = Run {
        whole,
        work: work.map(Duration::from_nanos),
        recorder_cpu,
        log_bytes: fs::metadata(&log).ok().map(|log| log.len()),
        placed_misses,
        lost,
        report,
    };
    if run.log_bytes.is_some() {
        fs::remove_file(&log).expect("remove the log");
    }
    run
}

fn cpu_time(pid: Pid) -> Option<Duration> {
    clock_getcpuclockid(pid).and_then(|clock| clock.now()).ok().map(Duration::from)
}

fn time_report(mut command: Command) -> (Duration, Duration) {
    let start = Instant::now();
    let mut child =
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("start a report");
    let pid = Pid::from_raw(child.id().cast_signed());
    waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).expect("wait for a report");
    let times = (start.elapsed(), cpu_time(pid).expect("a zombie's CPU clock"));
    assert!(child.wait().expect("reap a report").success(), "{command:?} failed");
    times
}

/// What polling a recorder shows. That takes CPU time, so its run is not a timed one.
#[derive(Default)]
pub struct Watched {
    pub peak_memory: Option<u64>,
    /// Its share of a core, without its first and last second.
    pub steady_cpu: Option<f64>,
}

pub fn watch(job: &Job, mode: Mode, scratch: &Scratch) -> Watched {
    let samples: Vec<_> = thread::scope(|scope| {
        let run = scope.spawn(|| time(job, mode, scratch));
        let (mut samples, mut pid) = (Vec::new(), None);
        while !run.is_finished() {
            // The first is the recorder. A later one would be the report.
            pid = pid.or_else(|| find_recorder(mode));
            samples.extend(pid.and_then(|pid| {
                let memory =
                    field(&recorder_status(pid, mode)?, "VmHWM:")?.parse::<u64>().ok()? * 1024;
                Some((Instant::now(), cpu_time(pid)?, memory))
            }));
            thread::sleep(Duration::from_millis(2));
        }
        samples
    });
    let steady_cpu = || {
        let (began, ended, second) =
            (samples.first()?.0, samples.last()?.0, Duration::from_secs(1));
        let first = samples.iter().find(|sample| sample.0 > began + second)?;
        let last = samples
            .iter()
            .rfind(|sample| sample.0 < ended - second && sample.0 > first.0 + second)?;
        Some((last.1 - first.1).div_duration_f64(last.0 - first.0))
    };
    Watched { peak_memory: samples.iter().map(|sample| sample.2).max(), steady_cpu: steady_cpu() }
}

fn find_recorder(mode: Mode) -> Option<Pid> {
    let pids = fs::read_dir("/proc")
        .ok()?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.map(Pid::from_raw).find(|pid| recorder_status(*pid, mode).is_some())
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
