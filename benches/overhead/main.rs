//! What recording costs: each workload bare, under `perf record`, and under faultmap.
//!
//! ```text
//! cargo bench --bench overhead -- [NAME…] [--rounds N]
//! ```

mod job;
mod measure;
mod mode;
mod series;
mod table;
mod targets;
mod workloads;

use std::fs;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use job::Scratch;
use mode::Mode;
use series::Series;
use workloads::Workload;

#[derive(Parser)]
struct Args {
    /// Run only the workloads whose name contains one of these
    names: Vec<String>,
    /// How often to time each mode
    #[arg(long, default_value = "7")]
    rounds: NonZeroUsize,
    /// Leave out the modes with opt-in flags
    #[arg(long)]
    plain: bool,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if !args.bench {
        return ExitCode::SUCCESS;
    }
    let is_chosen = |workload: &&Workload| {
        args.names.is_empty() || args.names.iter().any(|name| workload.name.contains(name))
    };
    let chosen: Vec<_> = workloads::ALL.iter().filter(is_chosen).collect();
    if chosen.is_empty() {
        let names: Vec<_> = workloads::ALL.iter().map(|workload| workload.name).collect();
        eprintln!("no workload has such a name; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }

    nix::sys::prctl::set_child_subreaper(true).expect("become a subreaper");
    std::sync::LazyLock::force(&mode::LIBRARY);
    let has_perf = Mode::has_perf();
    if !has_perf {
        eprintln!("perf is missing or denied, so there is no `perf record` to compare with");
    }
    let load = fs::read_to_string("/proc/loadavg").expect("read the load average");
    let load = load.split(' ').next().unwrap_or_default();
    println!("Median (lowest-highest) of {} rounds. Load average before: {load}", args.rounds);
    let mut results = Vec::new();
    for workload in chosen {
        println!("\n{}: {}\n", workload.name, workload.about);
        let mut modes = [&Mode::USUAL, workload.modes].concat();
        modes.retain(|mode| {
            (has_perf || mode.recorder() != Some("perf"))
                && !(args.plain && matches!(mode, Mode::With(_)))
        });
        let all = compare(workload, &modes, args.rounds.get() * workload.repeats);
        table::print(&all);
        results.push((workload.name, all));
    }
    println!("\nTargets\n");
    targets::print(&results);
    ExitCode::SUCCESS
}

fn compare(workload: &Workload, modes: &[Mode], rounds: usize) -> Vec<Series> {
    let scratch = Scratch::new();
    let job = (workload.prepare)(&scratch);
    // It records only this process, and its open events keep the kernel ready.
    let _ready = workload
        .keeps_perf_ready
        .then(|| faultmap::Recorder::builder().interval(Duration::from_secs(3600)).start());
    // The round that measures memory also warms up the programs and the disk.
    let warm_up =
        |&mode| Series { mode, watched: measure::watch(&job, mode, &scratch), runs: Vec::new() };
    let mut all: Vec<_> = modes.iter().map(warm_up).collect();
    for round in 0..rounds {
        // Rotated, so that no mode always goes first.
        for turn in 0..modes.len() {
            let series = &mut all[(round + turn) % modes.len()];
            if !workload.keeps_perf_ready {
                // The kernel takes its hooks out a second after the last event is closed.
                std::thread::sleep(Duration::from_millis(1200));
            }
            series.runs.push(measure::time(&job, series.mode, &scratch));
        }
    }
    all
}
