//! How large the page of a day's log is, and how long browsers take to open it.
//!
//! ```text
//! cargo bench --bench page
//! ```

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const FILES: u64 = 2000;
const DAY: u64 = 86_400;
const RUNS: usize = 3;

/// Each takes a picture of a page once it has loaded, and ends.
const BROWSERS: [&str; 2] = [
    "chromium --headless=new --no-sandbox --disable-gpu --user-data-dir=. --screenshot",
    "firefox-esr --headless --profile . --screenshot",
];

fn main() -> io::Result<()> {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return Ok(());
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (log, page) = (folder.path().join("log.csv"), folder.path().join("page.html"));
    println!(
        "A browser's time is from its start to its end, so the first line is what it takes anyway.\n"
    );
    println!("| seconds | cells | page | bucket | `report --html` | Chromium | Firefox |");
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    for (seconds, cells) in [(1, 1), (DAY, 100_000), (DAY, 1_000_000)] {
        write_log(&log, seconds, cells)?;
        let mut report = Command::new(env!("CARGO_BIN_EXE_faultmap"));
        let making = median_seconds(report.arg("report").arg(&log).arg("--html").arg(&page));
        let html = fs::read_to_string(&page)?;
        let step = html.split("\"step\":").nth(1).and_then(|rest| rest.split([',', '}']).next());
        let [chromium, firefox] = BROWSERS.map(|browser| open(browser, &page));
        println!(
            "| {seconds} | {cells} | {:.1} MB | {} s | {making:.2} s | {chromium:.2} s | {firefox:.2} s |",
            html.len() as f64 / 1e6,
            step.expect("the page has a step"),
        );
    }
    Ok(())
}

/// Each cell is a second in which one file missed, stalled, loaded and lost pages.
fn write_log(path: &Path, seconds: u64, cells: u64) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let sums = "misses,repeat_misses,stall_us,loaded,evicted,file_mapped,file_resident";
    writeln!(out, "time,kind,path,method,{sums},counter_misses,read_bytes,note")?;
    for second in 0..seconds {
        let (time, mut total) = (1_700_000_000 + second, 0);
        for cell in second * cells / seconds..(second + 1) * cells / seconds {
            let (file, misses) = (cell * 7919 % FILES, 1 + cell * 31 % 499);
            let (stall, bytes, resident) =
                (misses * 83, misses * 4096, (cell * 37 % 16_384) * 4096);
            writeln!(
                out,
                "{time},file,/var/lib/store/{file:06}.seg,exact,{misses},{},{stall},{bytes},{bytes},\
                 67108864,{resident},,,",
                misses / 2
            )?;
            total += misses;
        }
        writeln!(out, "{time},check,[unplaced],exact,0,,,,,,,{total},{},", total * 4096)?;
    }
    writeln!(out, "{},note,,,,,,,,,,,,end=exit", 1_700_000_000 + seconds - 1)?;
    out.flush()
}

fn open(browser: &str, page: &Path) -> f64 {
    let profile = tempfile::tempdir().expect("make a folder for the browser");
    let (program, flags) = browser.split_once(' ').expect("a browser has flags");
    let mut command = Command::new(program);
    command.args(flags.split(' ')).arg(format!("file://{}", page.display())).current_dir(&profile);
    let seconds = median_seconds(&mut command);
    assert!(profile.path().join("screenshot.png").exists(), "{command:?} took no picture");
    seconds
}

fn median_seconds(command: &mut Command) -> f64 {
    let mut runs = [(); RUNS].map(|()| {
        let start = Instant::now();
        let output = command.output().expect("start the program");
        assert!(output.status.success(), "{command:?}: {output:?}");
        start.elapsed()
    });
    runs.sort();
    runs[RUNS / 2].as_secs_f64()
}
