//! What recording costs: each workload bare, under `perf record`, and under faultmap.
//!
//! ```text
//! cargo bench --bench overhead -- [NAME…] [--rounds N]
//! ```

mod job;
mod measure;
mod mode;
mod table;
mod workloads;

use std::fs;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;

use job::Scratch;
use mode::Mode;
use table::Series;
use workloads::Workload;

#[derive(Parser)]
struct Args {
    /// Run only the workloads whose name contains one of these
    names: Vec<String>,
    /// How often to time each mode
    #[arg(long, default_value = "7")]
    rounds: NonZeroUsize,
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
    let modes = Mode::available();
    let load = fs::read_to_string("/proc/loadavg").expect("read the load average");
    let load = load.split(' ').next().unwrap_or_default();
    println!("Median (lowest-highest) of {} rounds. Load average before: {load}", args.rounds);
    for workload in chosen {
        println!("\n{}: {}\n", workload.name, workload.about);
        table::print(&compare(workload, &modes, args.rounds.get()));
    }
    ExitCode::SUCCESS
}

fn compare(workload: &Workload, modes: &[Mode], rounds: usize) -> Vec<Series> {
    let scratch = Scratch::new();
    let job = (workload.prepare)(&scratch);
    // The round that measures memory also warms up the programs and the disk.
    let warm_up = |&mode| Series {
        mode,
        peak_memory: measure::peak_memory(&job, mode, &scratch),
        runs: Vec::new(),
    };
    let mut all: Vec<_> = modes.iter().map(warm_up).collect();
    for round in 0..rounds {
        // Rotated, so that no mode always goes first.
        for turn in 0..modes.len() {
            let series = &mut all[(round + turn) % modes.len()];
            series.runs.push(measure::time(&job, series.mode, &scratch));
        }
    }
    all
}
