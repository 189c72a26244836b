//! What a tag costs the thread that makes and drops it.
//!
//! ```text
//! cargo bench --bench tags
//! ```

use std::error::Error;
use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use faultmap::Recorder;
use faultmap::log::Reader;

const ROUNDS: usize = 21;
const BURST: usize = 20_000;

fn main() -> Result<(), Box<dyn Error>> {
    if std::env::args().any(|argument| argument == "--preloaded") {
        measure("faultmap run");
        return Ok(());
    }
    println!(
        "Nanoseconds to make and drop a tag: the median of {ROUNDS} bursts of {BURST}, and the range\n"
    );
    println!("| recorder | one at a time | beside 100,000 live tags | lost |\n|---|---|---|---|");
    measure("none");
    println!(" |");

    let recorder = Recorder::builder().start()?;
    measure("`Recorder`");
    println!(" {} |", recorder.finish()?.lost);

    let folder = tempfile::tempdir()?;
    let log = folder.path().join("log.csv");
    let mut run = Command::new(env!("CARGO_BIN_EXE_faultmap"));
    run.args(["run", "--quiet", "-o"])
        .arg(&log)
        .arg("--")
        .arg(std::env::current_exe()?)
        .arg("--preloaded");
    let output = run.output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let lost = Reader::open(&log)?.map(|row| Ok(row?.lost.unwrap_or(0)));
    println!(
        "{} {} |",
        String::from_utf8(output.stdout)?,
        lost.sum::<Result<u64, Box<dyn Error>>>()?
    );
    Ok(())
}

fn measure(recorder: &str) {
    let memory = vec![0u8; 100_000 * 64];
    let alone = bursts(&memory);
    let _live: Vec<_> = memory.chunks(64).map(|part| faultmap::tag("live", part)).collect();
    print!("| {recorder} | {alone} | {} |", bursts(&memory));
}

fn bursts(memory: &[u8]) -> String {
    let mut nanos = [0; ROUNDS].map(|_| {
        // No recorder keeps up with a loop that does nothing else, and a lost tag would be cheaper.
        std::thread::sleep(Duration::from_millis(50));
        let began = Instant::now();
        for part in memory.chunks(256).take(BURST) {
            drop(black_box(faultmap::tag(black_box("orders.index"), part)));
        }
        began.elapsed().as_nanos() / BURST as u128
    });
    nanos.sort_unstable();
    format!("{} ({}–{})", nanos[ROUNDS / 2], nanos[0], nanos[ROUNDS - 1])
}
