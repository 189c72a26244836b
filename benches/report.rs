//! How long a report of a long log takes, and a comparison of many files, and how much memory.
//!
//! ```text
//! cargo bench --bench report
//! ```

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const HEADER: &str = "time,kind,pid,process,region,path,tag,misses,method,resident,loaded,evicted,\
    address,offset,size,file_mapped,file_resident,advice,ended,repeat_misses,minor_faults,fault_us,\
    stall_us,stall_histogram,touched,written,touch_method,counter_misses,task_misses,read_bytes,lost,\
    note,loaded_touched";
const FILES: u64 = 2000;
/// With its check row, a second has 116 rows, and so a day has 10 million.
const ROWS_A_SECOND: u64 = 115;
const RUNS: usize = 3;

fn main() -> std::io::Result<()> {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return Ok(());
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let log = folder.path().join("log.csv");
    println!(
        "| rows | log | `report` | time | CPU time | peak memory |\n|---|---|---|---|---|---|"
    );
    for rows in [1_000_000, 10_000_000] {
        let misses = write_log(&log, rows)?;
        let megabytes = fs::metadata(&log)?.len() / 1_000_000;
        for flags in ["--by file", "--group *.seg", "--by time"] {
            let cost = median(&log, "report", flags, &format!("Counters agree: {misses} logged"));
            println!("| {rows} | {megabytes} MB | `{flags}` | {cost} |");
        }
    }
    println!("\n| files | `diff` | time | CPU time | peak memory |\n|---|---|---|---|---|");
    for files in [20_000, 200_000] {
        write_wide_log(&log, files)?;
        for flags in ["--format table", "--format json"] {
            let cost = median(&log, "diff", flags, &(files * 3).to_string());
            println!("| {files} | `{flags}` | {cost} |");
        }
    }
    Ok(())
}

/// Writes one interval in which each of so many files has 3 misses.
fn write_wide_log(path: &Path, files: u64) -> std::io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "time,kind,path,misses,method")?;
    for file in 0..files {
        writeln!(out, "1,file,/var/lib/store/{file:06}.seg,3,exact")?;
    }
    writeln!(out, "1,check,[unplaced],0,exact")?;
    out.flush()
}

/// Writes a store's log of about so many rows, and gives its misses.
fn write_log(path: &Path, rows: u64) -> std::io::Result<u64> {
    let mut out = BufWriter::new(File::create(path)?);
    let note = |time, note| format!("{time},note,7,store{}{note},", ",".repeat(28));
    let (first, mut total) = (1_700_000_000, 0);
    let last = first + rows / (ROWS_A_SECOND + 1);
    writeln!(out, "{HEADER}\n{}", note(first, "page_size=4096"))?;
    for time in first..=last {
        let mut sum = 0;
        for row in 0..ROWS_A_SECOND {
            let (file, misses) = ((time * 31 + row * 17) % FILES, (time + row) % 7);
            let (loaded, address) = (misses * 4096, 0x7f00_0000_0000 + (file << 26));
            writeln!(
                out,
                "{time},file,7,store,{file},/var/lib/store/{file:06}.seg,,{misses},exact,33554432,\
                 {loaded},{loaded},{address:#x},0,67108864,67108864,33554432,random,,0{}",
                ",".repeat(13)
            )?;
            sum += misses;
        }
        let (empty, read) = (",".repeat(19), sum * 4096);
        writeln!(out, "{time},check,7,store,,[unplaced],,0,exact{empty}{sum},{sum},{read},0,,")?;
        total += sum;
    }
    writeln!(out, "{}\n{}", note(last, "total=exact"), note(last, "end=exit"))?;
    out.flush().map(|()| total)
}

/// The cells for the run that took the median time. The output must hold `expected`, but for commas.
fn median(log: &Path, subcommand: &str, flags: &str, expected: &str) -> String {
    let mut runs = [(); RUNS].map(|()| measure(log, subcommand, flags, expected));
    runs.sort();
    let (time, cpu_time, kib) = runs[RUNS / 2];
    let (time, cpu_time, mib) = (time.as_secs_f64(), cpu_time.as_secs_f64(), kib as f64 / 1024.0);
    format!("{time:.2} s | {cpu_time:.2} s | {mib:.1} MiB")
}

fn cpu_time_of_children() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("ask for the children's usage");
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
}

/// The time and the CPU time of one run, and its peak resident size in KiB, polled every 10 ms.
fn measure(log: &Path, subcommand: &str, flags: &str, expected: &str) -> (Duration, Duration, u64) {
    let output = log.with_extension("txt");
    let mut command = Command::new(env!("CARGO_BIN_EXE_faultmap"));
    command.arg(subcommand).arg(log).args((subcommand == "diff").then_some(log));
    command.args(flags.split(' ')).stdout(File::create(&output).expect("create the output"));
    let cpu_time_before = cpu_time_of_children();
    let (start, mut peak) = (Instant::now(), 0);
    let mut child = command.spawn().expect("start faultmap");
    while child.try_wait().expect("wait for faultmap").is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
        peak = kib.and_then(|kib| kib.parse().ok()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    let time = start.elapsed();
    assert!(child.wait().expect("wait for faultmap").success(), "{command:?}");
    let text = fs::read_to_string(output).expect("read the output").replace(',', "");
    assert!(text.contains(expected), "{command:?}");
    (time, cpu_time_of_children() - cpu_time_before, peak)
}
