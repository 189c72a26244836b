//! The recorders of the whole host, and the programs that work beside them.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use faultmap::log::{Kind, Reader, Row};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub const FAULTMAP: &str = env!("CARGO_BIN_EXE_faultmap");

pub struct HostRecorder {
    child: Child,
    pub output: PathBuf,
}

impl HostRecorder {
    pub fn faultmap(output: PathBuf) -> Self {
        Self::start(Command::new(FAULTMAP).args(["attach", "--all", "-q", "-o"]), output)
    }

    pub fn perf(output: PathBuf) -> Self {
        let flags = "record -q -a -e major-faults -c1 -d --no-bpf-event -N -B -o".split(' ');
        Self::start(Command::new("perf").args(flags), output)
    }

    /// Returns once it has written something, and has had time to read the running processes.
    fn start(command: &mut Command, output: PathBuf) -> Self {
        let _ = fs::remove_file(&output);
        let mut child = command.arg(&output).spawn().expect("start a recorder");
        while output.metadata().map_or(0, |file| file.len()) == 0 {
            assert!(child.try_wait().expect("wait").is_none(), "{command:?} needs root");
            std::thread::sleep(Duration::from_millis(10));
        }
        std::thread::sleep(Duration::from_millis(300));
        Self { child, output }
    }

    /// The time that its threads have run.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).expect("its threads");
        let nanos = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<u64>()
                .ok()
        };
        Duration::from_nanos(threads.flatten().filter_map(nanos).sum())
    }

    /// `field` is one of `/proc/PID/status`.
    pub fn megabytes(&self, field: &str) -> f64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.id())).expect("its status");
        let line = status.lines().find_map(|line| line.strip_prefix(field)).expect(field);
        line.trim_matches([':', '\t', ' ', 'k', 'B']).parse::<f64>().expect("a size") * 1.024e-3
    }

    pub fn stop(mut self) -> PathBuf {
        kill(Pid::from_raw(self.child.id() as i32), Signal::SIGINT).expect("stop a recorder");
        self.child.wait().expect("wait for a recorder");
        self.output
    }
}

pub fn rows(log: &Path) -> Vec<Row> {
    let rows = Reader::open(log).expect("open the log").map(|row| row.expect("read a row"));
    rows.filter(|row| row.kind != Kind::Note).collect()
}

/// A program that works for each byte of its input, and answers in lines.
pub struct Worker {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    pub fn start(program: &Path, what: &str, file: &Path, numbers: &[usize]) -> Self {
        let mut command = Command::new(program);
        command.args([OsStr::new(what), file.as_ref()]).args(numbers.iter().map(usize::to_string));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start a program");
        Self { answers: BufReader::new(child.stdout.take().expect("a pipe")), child }
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("wait for a program");
        line
    }

    /// Returns the nanoseconds that its work took.
    pub fn take_turn(&mut self) -> f64 {
        self.child.stdin.as_mut().expect("a pipe").write_all(b".").expect("start a turn");
        self.line().trim().trim_start_matches("work_ns=").parse().expect("a turn's time")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
