//! The recorder under very many, very brief and very large mappings, labels, tags and workers.
//!
//! ```text
//! cargo bench --bench scale -- [NAME…]
//! ```

mod cases;
#[expect(dead_code, reason = "shared with the overhead benchmark")]
#[path = "../overhead/job.rs"]
mod job;
mod watch;

use std::fs;
use std::path::Path;
use std::process::{Child, Command};

use cases::Case;
use faultmap::log::{Kind, Reader};
use job::Scratch;

fn main() {
    let (flags, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, but without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    println!(
        "| case | bare work | to bare: perf, `run` | memory: perf, `run` | recorder's CPU | \
         latest interval | ends after | log | unplaced | lost |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    let most_mappings = fs::read_to_string("/proc/sys/vm/max_map_count").expect("read a sysctl");
    for case in cases::ALL {
        if !names.is_empty() && !names.iter().any(|chosen| chosen == case.name) {
            continue;
        }
        for &count in case.counts {
            if case.name == "live"
                && most_mappings.trim().parse().is_ok_and(|most: u64| most < count)
            {
                println!("| {count} {} | needs a higher `vm.max_map_count` |", case.about);
            } else {
                compare(case, count);
            }
        }
    }
}

fn compare(case: &Case, count: u64) {
    let scratch = Scratch::new();
    let (program, log) = (scratch.compile("scale"), scratch.path("log.csv"));
    let mut perf = Command::new("perf");
    perf.args("record -q -N --no-bpf-event -e major-faults -c1 -d -o".split(' '));
    perf.arg(scratch.path("perf.data"));
    let mut run = Command::new(env!("CARGO_BIN_EXE_faultmap"));
    run.args(["run", "--quiet", "-o"]).arg(&log).args(case.flags);
    if let Some(rows) = case.labels {
        let labels = scratch.path("labels.csv");
        fs::write(&labels, format!("path,offset,length,label\n{}", rows(count)))
            .expect("write labels");
        run.arg("--labels").arg(labels);
    }
    let hogs = if case.is_crowded { start_hogs() } else { Vec::new() };
    let [bare, perf, run] = [Command::new("env"), perf, run].map(|mut command| {
        // New files, so that each run finds them cold.
        let folder = Scratch::new();
        command.arg(&program).args([case.program, &count.to_string()]).current_dir(folder.path(""));
        watch::run(&mut command, &log)
    });
    for mut hog in hogs {
        hog.kill().and_then(|()| hog.wait()).expect("end a busy process");
    }
    let to_bare = |figures: &watch::Figures| figures.work.div_duration_f64(bare.work);
    let megabytes = |figures: &watch::Figures| figures.peak_kib as f64 * 1024e-6;
    println!(
        "| {count} {} | {:.3} s | {:.2}, {:.2} | {:.0}, {:.0} MB | {:.2} s | {} ms | {} ms | {} |",
        case.about,
        bare.work.as_secs_f64(),
        to_bare(&perf),
        to_bare(&run),
        megabytes(&perf),
        megabytes(&run),
        run.cpu.as_secs_f64(),
        run.latest.as_millis(),
        run.ended_after.as_millis(),
        log_cells(&log),
    );
}

fn start_hogs() -> Vec<Child> {
    let cpus = std::thread::available_parallelism().expect("count the CPUs").get();
    let hog = |_| Command::new("sh").args(["-c", "while :; do :; done"]).spawn().expect("start sh");
    (0..2 * cpus).map(hog).collect()
}

/// Its size, its unplaced misses and its lost records.
fn log_cells(log: &Path) -> String {
    let (mut unplaced, mut lost) = (0, 0);
    for row in Reader::open(log).expect("open the log") {
        let row = row.expect("read the log");
        unplaced += row.misses.filter(|_| row.kind == Kind::Check).unwrap_or(0);
        lost += row.lost.unwrap_or(0);
    }
    let bytes = fs::metadata(log).expect("the log's size").len();
    format!("{:.1} MB | {unplaced} | {lost}", bytes as f64 * 1e-6)
}
