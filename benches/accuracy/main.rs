//! How good the estimate without perf is: one run, recorded both exactly and with `--no-perf`.
//!
//! ```text
//! cargo bench --bench accuracy -- [NAME…] [--rounds N]
//! tests/testbed/run 6.1 6.12 --bench accuracy limit
//! ```

#[path = "../overhead/job.rs"]
mod job;
mod runs;
mod workloads;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use clap::Parser;
use faultmap::log::{Method, Reader};

use job::{Job, Scratch};
use workloads::Setting;

#[derive(Parser)]
struct Args {
    /// Run only the workloads whose name contains one of these
    names: Vec<String>,
    /// How often to run each workload
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Estimate without the library, as for a static program
    #[arg(long)]
    no_preload: bool,
    /// Print each file's exact and estimated misses
    #[arg(long)]
    files: bool,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

/// Misses of the workload's files in one run.
struct Score {
    exact: u64,
    right: u64,
    /// What files got beyond their true misses.
    wrong: u64,
}

impl Score {
    fn percent(&self, part: u64) -> f64 {
        100.0 * part as f64 / self.exact as f64
    }
}

fn main() {
    let args = Args::parse();
    if !args.bench {
        return;
    }
    println!("| workload | misses | right file | lowest | wrong file |\n|---|--:|--:|--:|--:|");
    for (name, setting, program) in workloads::ALL {
        if !args.names.is_empty() && !args.names.iter().any(|part| name.contains(part)) {
            continue;
        }
        if let Some(need) = runs::unmet_need(*setting) {
            println!("| {name} | needs {need} | | | |");
            continue;
        }
        let scratch = Scratch::new();
        let job = program.prepare(&scratch);
        let mut scores: Vec<_> =
            (0..args.rounds.get()).map(|_| measure(&job, *setting, &scratch, &args)).collect();
        scores.sort_by(|a, b| a.percent(a.right).total_cmp(&b.percent(b.right)));
        let (lowest, median) = (&scores[0], &scores[(scores.len() - 1) / 2]);
        println!(
            "| {name} | {} | {:.1}% | {:.1}% | {:.1}% |",
            median.exact,
            median.percent(median.right),
            lowest.percent(lowest.right),
            median.percent(median.wrong),
        );
    }
}

fn measure(job: &Job, setting: Setting, scratch: &Scratch, args: &Args) -> Score {
    job.evict();
    let [exact_log, estimated_log] = runs::record_twice(job, setting, scratch, args.no_preload);
    let exact = misses_by_file(&exact_log, Method::Exact);
    let estimated = misses_by_file(&estimated_log, Method::Estimated);
    if args.files {
        eprintln!("exact     {exact:?}\nestimated {estimated:?}");
    }
    let right = exact.iter().map(|(file, misses)| misses.min(estimated.get(file).unwrap_or(&0)));
    let (right, exact) = (right.sum(), exact.values().sum());
    assert!(exact > 0, "the workload did not miss");
    Score { exact, right, wrong: estimated.values().sum::<u64>() - right }
}

/// Of the files beside the log. The exact recording also sees the libraries of the other recorder.
fn misses_by_file(log: &Path, method: Method) -> BTreeMap<String, u64> {
    let folder = log.canonicalize().expect("find a log").with_file_name("");
    let mut misses = BTreeMap::new();
    for row in Reader::open(log).expect("open a log") {
        let row = row.expect("read a log");
        let name = row.path.as_deref().and_then(|path| path.strip_prefix(folder.to_str()?));
        if let Some((name, count @ 1..)) = name.zip(row.misses) {
            assert_eq!(row.method, Some(method), "the comparison needs perf, and no lost records");
            *misses.entry(name.into()).or_default() += count;
        }
    }
    misses
}
