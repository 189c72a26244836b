//! How good the memory curve is: the estimate from one run, against the same work under larger limits.
//!
//! ```text
//! tests/testbed/run 6.1 6.12 --bench memory [NAME…]
//! tests/testbed/run 6.12 --bench memory large/random
//! ```

mod cases;
#[expect(dead_code, reason = "the files here are holes")]
#[path = "../overhead/job.rs"]
mod job;
mod runs;

use clap::Parser;

use cases::Case;
use runs::{CurveLine, Runner};

/// The limits that are compared, as multiples of the recorded one.
const FACTORS: [f64; 4] = [1.25, 1.5, 2.0, 3.0];

/// With this multiple, every case fits.
const AMPLE: u64 = 6;

/// How far off the memory that removes 90% of repeat misses may be.
const SIZE_TARGET: f64 = 0.15;

#[derive(Parser)]
struct Args {
    /// Run only the cases whose name contains one of these. `large` ones run only if named so
    names: Vec<String>,
    /// Print each case's report
    #[arg(long)]
    draw: bool,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn chooses(&self, case: &Case) -> bool {
        let names =
            |part: &String| case.name.contains(part) && case.is_large() == part.contains("large");
        self.names.iter().any(names) || (self.names.is_empty() && !case.is_large())
    }
}

struct Score {
    is_hard: bool,
    /// For each factor: the error and the range's width in points, and whether the truth is in the range.
    errors: Vec<(f64, f64, bool)>,
    /// Of the extra memory that removes 90% of repeat misses, as a share of the true amount.
    size_error: f64,
}

fn main() {
    let args = Args::parse();
    if !args.bench {
        return;
    }
    if std::env::var_os("FAULTMAP_TEST_EMULATED").is_none() {
        return println!("It sets memory limits, so run it with tests/testbed/run --bench memory.");
    }
    println!(
        "The true misses in percent of the recorded ones, and the error. A ! is outside the range.\n"
    );
    println!(
        "| case | misses | 1.25× | 1.5× | 2× | 3× | memory for 90% |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let (runner, mut scores) = (Runner::new(), Vec::new());
    for case in cases::all().iter().filter(|case| args.chooses(case)) {
        match runner.estimate(case, args.draw) {
            Ok(curve) => scores.push(score(&runner, case, &curve)),
            Err(why) => println!("| {} | {why} | | | | | |", case.name),
        }
    }
    print_summary(&scores);
}

fn score(runner: &Runner, case: &Case, curve: &[CurveLine]) -> Score {
    let recorded = curve[0][1];
    let points = |misses: f64| 100.0 * misses / recorded;
    let measure = |extra: f64| (extra, runner.truth(case, extra as u64));
    let mut truths = Vec::from(FACTORS.map(|factor| measure((factor - 1.0) * case.limit as f64)));
    let (mut errors, mut line) = (Vec::new(), format!("| {} | {recorded} |", case.name));
    for &(extra, truth) in &truths {
        let [_, misses, low, high] = interpolate(curve, extra);
        let (error, is_in_range) = (points(misses - truth), (low..=high).contains(&truth));
        errors.push((error, points(high - low), is_in_range));
        line +=
            &format!(" {:.0} {error:+.1}{} |", points(truth), if is_in_range { "" } else { "!" });
    }

    // These two runs decide whether the estimate is on target. The others only say how far off it is.
    let estimated = size_for_90(&Vec::from_iter(curve.iter().map(|line| (line[0], line[1]))));
    truths.extend([1.0 + SIZE_TARGET, 1.0 - SIZE_TARGET].map(|off| measure(estimated / off)));
    truths.extend([(0.0, recorded), measure(((AMPLE - 1) * case.limit) as f64)]);
    truths.sort_by(|a, b| a.0.total_cmp(&b.0));
    let size_error = estimated / size_for_90(&truths) - 1.0;
    println!("{line} {:.1} MiB {:+.0}% |", estimated / f64::from(1 << 20), 100.0 * size_error);
    Score { is_hard: case.is_hard, errors, size_error }
}

fn interpolate(curve: &[CurveLine], extra: f64) -> CurveLine {
    let Some([before, after]) = curve.windows(2).find(|pair| pair[1][0] > extra) else {
        return curve[curve.len() - 1];
    };
    let part = (extra - before[0]) / (after[0] - before[0]);
    std::array::from_fn(|column| before[column] + part * (after[column] - before[column]))
}

/// `points` are extra bytes and misses, from none to where only first misses are left.
fn size_for_90(points: &[(f64, f64)]) -> f64 {
    let (all, first) = (points[0].1, points[points.len() - 1].1);
    let wanted = first + 0.1 * (all - first);
    match points.windows(2).find(|pair| pair[1].1 <= wanted) {
        Some(&[(from, before), (to, after)]) if before > after => {
            from + (to - from) * (before - wanted) / (before - after)
        }
        _ => 0.0,
    }
}

fn print_summary(scores: &[Score]) {
    let all = Vec::from_iter(scores.iter().flat_map(|score| &score.errors));
    let mean = |of: fn(&(f64, f64, bool)) -> f64| {
        all.iter().map(|error| of(error)).sum::<f64>() / all.len() as f64
    };
    let usual = scores.iter().filter(|score| !score.is_hard);
    let worst =
        usual.flat_map(|score| &score.errors).map(|error| error.0.abs()).fold(0.0, f64::max);
    let size_errors = Vec::from_iter(scores.iter().map(|score| score.size_error.abs()));
    let on_target = size_errors.iter().filter(|error| **error <= SIZE_TARGET).count();
    println!("\n| | measured | target |\n|---|--:|--:|");
    println!("| mean error, in points | {:.1} | 3 |", mean(|error| error.0.abs()));
    println!("| worst error, but for scans and short recordings | {worst:.1} | 8 |");
    println!(
        "| memory to remove 90% of repeat misses | within 15% in {on_target} of {}, at worst {:.0}% | within 15% |",
        scores.len(),
        100.0 * size_errors.iter().copied().fold(0.0, f64::max),
    );
    println!("| the truth is in the range | {:.0}% | 90% |", 100.0 * mean(|error| error.2.into()));
    println!("| the range's mean width, in points | {:.0} | |", mean(|error| error.1));
}
