//! The recorder under very many, very brief and very large mappings.
//!
//! ```text
//! cargo bench --bench scale -- [NAME…]
//! ```

#[expect(dead_code, reason = "shared with the overhead benchmark")]
#[path = "overhead/job.rs"]
mod job;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use faultmap::log::{Kind, Reader};
use job::Scratch;

const CASES: [(&str, u64, &str); 9] = [
    ("live", 6_000, "6,000 files mapped at once"),
    ("live", 60_000, "60,000 files mapped at once"),
    ("brief", 100_000, "100,000 brief mappings"),
    ("brief", 1_000_000, "1,000,000 brief mappings"),
    ("threads", 500, "500 threads"),
    ("threads", 5_000, "5,000 threads"),
    ("faults", 200_000, "200,000 misses"),
    ("faults", 2_000_000, "2,000,000 misses"),
    ("sparse", 8192, "one sparse mapping of 8 TiB"),
];

#[derive(Default)]
struct Figures {
    peak_kib: u64,
    sampler: Duration,
    recorder: Duration,
    /// The longest time from an interval's end until it was in the log.
    latest: Duration,
    /// When the figures above were last read.
    elapsed: Duration,
}

fn main() {
    let (flags, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, but without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    println!(
        "| case | time | recorder's memory | recorder's CPU | sampler's share of a core | latest interval | file rows with residency | lost |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (name, count, about) in CASES {
        if !names.is_empty() && !names.iter().any(|chosen| chosen == name) {
            continue;
        }
        let scratch = Scratch::new();
        let figures = record(&scratch, name, count);
        let (mut rows, mut sampled, mut lost) = (0, 0, 0);
        for row in Reader::open(scratch.path("log.csv")).expect("open the log") {
            let row = row.expect("read the log");
            rows += u64::from(row.kind == Kind::File);
            sampled += u64::from(row.kind == Kind::File && row.resident.is_some());
            lost += row.lost.unwrap_or(0);
        }
        println!(
            "| {about} | {:.2} s | {:.1} MB | {:.3} s | {:.1}% | {} ms | {sampled} of {rows} | {lost} |",
            figures.elapsed.as_secs_f64(),
            figures.peak_kib as f64 * 1024e-6,
            figures.recorder.as_secs_f64(),
            100.0 * figures.sampler.as_secs_f64() / figures.elapsed.as_secs_f64(),
            figures.latest.as_millis(),
        );
    }
}

fn record(scratch: &Scratch, name: &str, count: u64) -> Figures {
    let log = scratch.path("log.csv");
    let mut command = Command::new(env!("CARGO_BIN_EXE_faultmap"));
    command
        .args(["run", "--quiet", "-o"])
        .arg(&log)
        .arg(scratch.compile("scale"))
        .args([name, &count.to_string()]);
    let mut recorder = command.current_dir(scratch.path("")).spawn().expect("start faultmap");
    let folder = Path::new("/proc").join(recorder.id().to_string());
    let (start, mut figures, mut newest) = (Instant::now(), Figures::default(), 0);
    loop {
        if let Some(status) = recorder.try_wait().expect("wait for faultmap") {
            assert!(status.success(), "{command:?}: {status}");
            return figures;
        }
        let status = fs::read_to_string(folder.join("status")).unwrap_or_default();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        figures.peak_kib = figures.peak_kib.max(peak.unwrap_or(0));
        let threads = thread_times(&folder);
        figures.recorder = figures.recorder.max(threads.iter().map(|(_, time)| *time).sum());
        if let Some((_, time)) = threads.iter().find(|(name, _)| name == "faultmap-sample") {
            (figures.sampler, figures.elapsed) = (*time, start.elapsed());
        }
        if let Some(time) = last_time(&log).filter(|time| *time > newest) {
            newest = time;
            let ended = SystemTime::UNIX_EPOCH + Duration::from_secs(time + 1);
            figures.latest = figures.latest.max(ended.elapsed().unwrap_or_default());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Each thread's name and CPU time.
fn thread_times(process: &Path) -> Vec<(String, Duration)> {
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let times = threads.filter_map(|thread| {
        let read = |name| fs::read_to_string(thread.path().join(name)).ok();
        let nanos = read("schedstat")?.split(' ').next()?.parse().ok()?;
        Some((read("comm")?.trim_end().into(), Duration::from_nanos(nanos)))
    });
    times.collect()
}

/// The `time` of the log's last row.
fn last_time(log: &Path) -> Option<u64> {
    let file = File::open(log).ok()?;
    let mut tail = [0; 400];
    file.read_exact_at(&mut tail, file.metadata().ok()?.len().checked_sub(400)?).ok()?;
    String::from_utf8_lossy(&tail)
        .strip_suffix('\n')?
        .rsplit('\n')
        .next()?
        .split(',')
        .next()?
        .parse()
        .ok()
}
