//! `faultmap warm` beside `vmtouch -t`, on a file that is cold, nearly warm and warm.
//!
//! ```text
//! cargo bench --bench warm
//! ```

#[expect(dead_code, reason = "shared with the overhead benchmark")]
#[path = "overhead/job.rs"]
mod job;

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Instant;

use job::Scratch;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

const RUNS: usize = 11;
const PAGES: usize = 1 << 18;

fn main() {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let scratch = Scratch::new();
    let path = scratch.file("data", PAGES);
    let file = File::open(&path).expect("open the data");
    file.sync_all().expect("sync the data");
    let size = file.metadata().expect("the data's size").len() as i64;

    println!("The median of {RUNS} runs, in turn.\n");
    println!("| absent | `vmtouch -t` | `faultmap warm` | ratio |\n|---|--:|--:|--:|");
    for (name, absent) in [("all", size), ("3%", size / 32), ("nothing", 0)] {
        let time = |words: [&str; 2]| {
            if absent > 0 {
                posix_fadvise(&file, 0, absent, PosixFadviseAdvice::POSIX_FADV_DONTNEED)
                    .expect("evict");
            }
            let (mut command, began) = (Command::new(words[0]), Instant::now());
            let status = command.arg(words[1]).arg(&path).stdout(Stdio::null()).status();
            assert!(status.is_ok_and(|status| status.success()), "{command:?} failed");
            began.elapsed().as_secs_f64() * 1000.0
        };
        let commands = [["vmtouch", "-t"], [env!("CARGO_BIN_EXE_faultmap"), "warm"]];
        let runs = [(); RUNS].map(|()| commands.map(time));
        let [theirs, ours] = [0, 1].map(|which| {
            let mut times = runs.map(|run| run[which]);
            times.sort_by(f64::total_cmp);
            times[RUNS / 2]
        });
        println!("| {name} | {theirs:.1} ms | {ours:.1} ms | {:.2} |", ours / theirs);
    }
}
