//! Watching a recorder from outside while it runs `scale.c`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

#[derive(Default)]
pub struct Figures {
    /// By the program's own clock.
    pub work: Duration,
    /// The recorder's.
    pub peak_kib: u64,
    pub cpu: Duration,
    /// The longest time from an interval's start until it was in the log, less a second.
    pub latest: Duration,
    /// From the program's end to the recorder's.
    pub ended_after: Duration,
}

pub fn run(command: &mut Command, log: &Path) -> Figures {
    let mut recorder = command.stdout(Stdio::piped()).spawn().expect("start a recorder");
    let cpu_clock = clock_getcpuclockid(Pid::from_raw(recorder.id() as i32)).expect("find a clock");
    let (mut figures, mut newest) = (Figures::default(), Duration::ZERO);
    while recorder.try_wait().expect("wait for a recorder").is_none() {
        let status =
            fs::read_to_string(format!("/proc/{}/status", recorder.id())).unwrap_or_default();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        figures.peak_kib = figures.peak_kib.max(peak.unwrap_or(0));
        figures.cpu = clock_gettime(cpu_clock).map_or(figures.cpu, Duration::from);
        if let Some(time) = last_time(log).filter(|time| *time > newest) {
            newest = time;
            let ended = SystemTime::UNIX_EPOCH + time + Duration::from_secs(1);
            figures.latest = figures.latest.max(ended.elapsed().unwrap_or_default());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).expect("read the clock"));
    let output = recorder.wait_with_output().expect("read the program's output");
    assert!(output.status.success(), "{command:?}: {output:?}");
    let printed = String::from_utf8_lossy(&output.stdout);
    let value = |key: &str| {
        let nanos = printed.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
        Duration::from_nanos(nanos.expect("the program prints its times"))
    };
    Figures { work: value("work_ns="), ended_after: now - value("end_ns="), ..figures }
}

/// The `time` of the log's last row.
fn last_time(log: &Path) -> Option<Duration> {
    let file = File::open(log).ok()?;
    let mut tail = [0; 400];
    file.read_exact_at(&mut tail, file.metadata().ok()?.len().checked_sub(400)?).ok()?;
    let tail = String::from_utf8_lossy(&tail);
    let row = tail.strip_suffix('\n')?.rsplit('\n').next()?;
    row.split(',').next()?.parse().ok().map(Duration::from_secs_f64)
}
