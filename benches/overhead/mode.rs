//! The ways to run a job: alone, or under one recorder or another.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use faultmap::log::{Kind, Method, Reader, Row};

use crate::job::Job;

const FAULTMAP: &str = env!("CARGO_BIN_EXE_faultmap");

/// Asked for before any run, so that this command is not taken for a recorder.
pub static LIBRARY: LazyLock<Vec<u8>> =
    LazyLock::new(|| output_of(Command::new(FAULTMAP).arg("preload-path")));

static EMPTY_LIBRARY: LazyLock<String> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/empty.so");
    output_of(Command::new("cc").args(["-shared", "-x", "c", "/dev/null", "-o", path]));
    path.into()
});

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Bare,
    Perf,
    Preloaded,
    Run,
    PerfWithoutBpf,
    /// perf, with a library preloaded that does nothing. That is the least that any preloading costs.
    PerfWithEmptyLibrary,
    /// `faultmap run` with these flags.
    With(&'static str),
}

impl Mode {
    pub const USUAL: [Self; 4] = [Self::Bare, Self::Perf, Self::Preloaded, Self::Run];
    pub const OPT_IN: [Self; 3] =
        [Self::With("--stalls"), Self::With("--trace trace --stacks"), Self::With("--touches")];

    pub fn has_perf() -> bool {
        let probe = Command::new("perf").args(["stat", "-e", "major-faults", "true"]).output();
        probe.is_ok_and(|output| output.status.success())
    }

    pub fn name(self) -> String {
        match self {
            Self::Bare => "bare".into(),
            Self::Perf => "perf record".into(),
            Self::PerfWithoutBpf => "perf record --no-bpf-event".into(),
            Self::PerfWithEmptyLibrary => "perf record, empty library".into(),
            Self::Preloaded => "preloaded".into(),
            Self::Run => "faultmap run".into(),
            Self::With(flags) => format!("run {}", flags.replace(" trace", "")),
        }
    }

    /// The name of the process that records.
    pub fn recorder(self) -> Option<&'static str> {
        match self {
            Self::Bare => None,
            Self::Perf | Self::PerfWithoutBpf | Self::PerfWithEmptyLibrary => Some("perf"),
            Self::Preloaded | Self::Run | Self::With(_) => Some("faultmap"),
        }
    }

    pub fn command(self, job: &Job, log: &Path) -> Command {
        let perf = |flags: &[&str]| {
            let mut perf = Command::new("perf");
            perf.args(["record", "-e", "major-faults", "-c1", "-d", "--no-buildid-cache"]);
            perf.args(flags).arg("-o").arg(log).arg("--");
            perf
        };
        let run = |flags: &str| {
            let mut run = Command::new(FAULTMAP);
            run.args(["run", "-o"]).arg(log).args(flags.split_whitespace()).arg("--");
            run
        };
        let mut words = job.words.iter();
        let mut command = match self {
            Self::Bare | Self::Preloaded => Command::new(words.next().expect("a program")),
            Self::Perf | Self::PerfWithEmptyLibrary => perf(&[]),
            Self::PerfWithoutBpf => perf(&["--no-bpf-event"]),
            Self::Run => run(""),
            Self::With(flags) => run(flags),
        };
        if self == Self::Preloaded {
            command.env("LD_PRELOAD", OsStr::from_bytes(LIBRARY.trim_ascii_end()));
            command.env("FAULTMAP_LOG", log);
        } else if self == Self::PerfWithEmptyLibrary {
            command.env("LD_PRELOAD", &*EMPTY_LIBRARY);
        }
        command.args(words).current_dir(log.with_file_name(""));
        command
    }

    /// The command that says which file missed.
    pub fn report(self, log: &Path) -> Option<Command> {
        let mut command = Command::new(if self.recorder()? == "perf" { "perf" } else { FAULTMAP });
        command.arg("report");
        if self.recorder()? == "perf" {
            command.args(["--stdio", "--mem-mode", "--sort", "dso_daddr", "-i"]);
        }
        command.arg(log);
        Some(command)
    }

    /// The misses that the log places and the records that it lost, which show whether a cheap
    /// recording was also a whole one.
    pub fn counts(self, log: &Path) -> (Option<u64>, Option<u64>) {
        match self.recorder() {
            None => (None, None),
            Some("perf") => {
                let samples =
                    output_of(Command::new("perf").args(["script", "-F", "addr", "-i"]).arg(log));
                (Some(samples.iter().filter(|&&byte| byte == b'\n').count() as u64), None)
            }
            Some(_) => {
                let rows: Vec<_> = Reader::open(log)
                    .expect("open the log")
                    .map(|row| row.expect("read a row"))
                    .collect();
                assert!(
                    rows.last().and_then(Row::split_note).is_some_and(|(key, _)| key == "end"),
                    "the log has no end"
                );
                let placed = rows
                    .iter()
                    .filter(|row| row.kind != Kind::Check && row.method != Some(Method::Estimated));
                (
                    Some(placed.filter_map(|row| row.misses).sum()),
                    Some(rows.iter().filter_map(|row| row.lost).sum()),
                )
            }
        }
    }
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
