//! The ways to run a job: alone, or under one recorder or another.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use crate::job::Job;

const FAULTMAP: &str = env!("CARGO_BIN_EXE_faultmap");

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Bare,
    Perf,
    Preloaded,
    Run,
}

impl Mode {
    /// Those that this machine can run, with `Bare` first.
    pub fn available() -> Vec<Self> {
        let probe = Command::new("perf").args(["stat", "-e", "major-faults", "true"]).output();
        if probe.is_ok_and(|output| output.status.success()) {
            return vec![Self::Bare, Self::Perf, Self::Preloaded, Self::Run];
        }
        eprintln!("perf is missing or denied, so there is no `perf record` to compare with");
        vec![Self::Bare, Self::Preloaded, Self::Run]
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bare => "bare",
            Self::Perf => "perf record",
            Self::Preloaded => "preloaded",
            Self::Run => "faultmap run",
        }
    }

    /// The name of the process that records.
    pub fn recorder(self) -> Option<&'static str> {
        match self {
            Self::Bare => None,
            Self::Perf => Some("perf"),
            Self::Preloaded | Self::Run => Some("faultmap"),
        }
    }

    pub fn command(self, job: &Job, log: &Path) -> Command {
        let (mut command, words) = match self {
            Self::Bare | Self::Preloaded => (Command::new(&job.words[0]), &job.words[1..]),
            Self::Perf => (Command::new("perf"), &job.words[..]),
            Self::Run => (Command::new(FAULTMAP), &job.words[..]),
        };
        match self {
            Self::Bare => &mut command,
            Self::Perf => command
                .args(["record", "-e", "major-faults", "-c1", "-d", "--no-buildid-cache", "-o"])
                .arg(log)
                .arg("--"),
            Self::Preloaded => {
                let library = output_of(Command::new(FAULTMAP).arg("preload-path"));
                command.env("LD_PRELOAD", OsStr::from_bytes(library.trim_ascii_end()));
                command.env("FAULTMAP_LOG", log)
            }
            Self::Run => command.args(["run", "-o"]).arg(log).arg("--"),
        };
        command.args(words);
        command
    }

    /// The misses that the log places, which shows that a cheap recording was also a whole one.
    pub fn placed_misses(self, log: &Path) -> Option<u64> {
        match self {
            Self::Bare => None,
            Self::Perf => {
                let samples =
                    output_of(Command::new("perf").args(["script", "-F", "addr", "-i"]).arg(log));
                Some(samples.iter().filter(|&&byte| byte == b'\n').count() as u64)
            }
            Self::Preloaded | Self::Run => Some(exact_misses(log)),
        }
    }
}

fn exact_misses(log: &Path) -> u64 {
    let mut reader = csv::Reader::from_path(log).expect("open the log");
    let header = reader.headers().expect("read the log's header").clone();
    let [kind, misses, method, note] = ["kind", "misses", "method", "note"]
        .map(|name| header.iter().position(|column| column == name).expect(name));
    let rows: Vec<_> = reader.records().map(|row| row.expect("read a row")).collect();
    assert!(rows.last().is_some_and(|row| row[note].starts_with("end=")), "the log has no end");
    rows.iter()
        .filter(|row| &row[kind] != "check" && &row[method] != "estimated")
        .filter_map(|row| row[misses].parse::<u64>().ok())
        .sum()
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
