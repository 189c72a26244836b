//! A child process that can be talked to, and that cannot hang a test or outlive it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

/// Far longer than anything takes on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `ready` gives a value, and fails the test if it never does.
#[track_caller]
pub fn wait_until<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        // Short at first, so that a log is read as soon after an exit as a shell would read it.
        std::thread::sleep((start.elapsed() / 50).min(Duration::from_millis(20)));
    }
}

/// A running child, in a process group of its own that is killed if the test leaves it running.
///
/// Its output goes to files, so `wait` returns when a shell would, whoever inherited the streams.
pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    pub(super) fn spawn(command: &mut Command, streams: &Path) -> Self {
        let (stdout, stderr) = (streams.with_extension("out"), streams.with_extension("err"));
        command.stdin(Stdio::piped()).process_group(0);
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let child = command.spawn().unwrap_or_else(|e| panic!("{command:?}: {e}"));
        Self { child, stdout, stderr }
    }

    /// The child's id. Under `faultmap run` that is the command's, not the program's.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal to the child alone.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Waits for the line `KEY=VALUE` on standard output, and returns the value.
    #[track_caller]
    pub fn wait_for(&mut self, key: &str) -> u64 {
        wait_until(&format!("the program to print {key}="), || {
            let ended = self.child.try_wait().unwrap();
            let value = values(&read(&self.stdout), key).first().copied();
            assert!(
                value.is_some() || ended.is_none_or(|status| status.success()),
                "{ended:?} before {key}=: {}",
                read(&self.stderr)
            );
            value
        })
    }

    /// The value of the first line `KEY=VALUE` so far, also after the child itself has died.
    pub fn printed(&self, key: &str) -> Option<u64> {
        values(&read(&self.stdout), key).first().copied()
    }

    /// Waits until `paused=` has been printed more than `count` times, or says that it never will be:
    /// the program has printed `done=`, or has ended.
    #[track_caller]
    pub(super) fn pauses_again(&mut self, count: usize) -> bool {
        wait_until("the program to pause or end", || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let is_paused = values(&read(&self.stdout), "paused").len() > count;
            (is_paused || has_ended || self.printed("done").is_some()).then_some(is_paused)
        })
    }

    /// Lets a program that called `await_test` go on.
    pub fn resume(&mut self) {
        self.send(b"\n");
    }

    /// Writes to standard input.
    pub fn send(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// Gives a child that is slow by nature this long to end.
    pub fn wait_at_most(&mut self, patience: Duration) {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() && start.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Closes standard input and waits for the child's end.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        self.child.stdin = None;
        let status = wait_until("the program to end", || self.child.try_wait().unwrap());
        Outcome { pid: self.pid(), status, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = killpg(Pid::from_raw(self.pid() as i32), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// How a child ended and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// See [`Process::pid`].
    pub pid: u32,
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Outcome {
    /// Requires exit code 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.code(0)
    }

    /// Requires this exit code.
    #[track_caller]
    pub fn code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }

    /// The number on the only line `KEY=VALUE` of standard output.
    #[track_caller]
    pub fn value(&self, key: &str) -> u64 {
        let values = self.values(key);
        assert_eq!(values.len(), 1, "lines with {key}= in {self:#?}");
        values[0]
    }

    /// The numbers on all such lines.
    pub fn values(&self, key: &str) -> Vec<u64> {
        values(&self.stdout, key)
    }
}

fn values(text: &str, key: &str) -> Vec<u64> {
    let value = |line: &str| line.strip_prefix(key)?.strip_prefix('=')?.parse().ok();
    text.split_inclusive('\n').filter_map(|line| value(line.strip_suffix('\n')?)).collect()
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}
