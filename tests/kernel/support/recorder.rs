//! The recorder of a recording that the test started, whichever process that is.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Recording, wait_until};

/// If it is stopped when the test fails, it is continued, so that it can leave.
pub struct Recorder {
    /// Its process id.
    pub pid: u64,
    is_stopped: bool,
}

impl Recorder {
    /// The program must print `recorder=PID`.
    pub fn of(recording: &mut Recording) -> Self {
        Self::numbered(recording.wait_for("recorder"))
    }

    /// By the number that the program printed.
    pub fn numbered(pid: u64) -> Self {
        assert!(pid > 1);
        Self { pid, is_stopped: false }
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid as i32), signal).unwrap();
    }

    /// Stops it, and waits until that has happened.
    pub fn stop(&mut self) {
        self.signal(Signal::SIGSTOP);
        self.is_stopped = true;
        wait_until("the recorder to stop", || self.status("State")?.starts_with('T').then_some(()));
    }

    /// Lets it go on.
    pub fn resume(&mut self) {
        self.signal(Signal::SIGCONT);
        self.is_stopped = false;
    }

    /// Waits until it has ended.
    #[track_caller]
    pub fn wait_until_gone(&self) {
        wait_until("the recorder to leave", || {
            self.status("State").is_none_or(|state| state.starts_with('Z')).then_some(())
        });
    }

    /// Its private memory in bytes.
    pub fn memory(&self) -> u64 {
        self.status("RssAnon").unwrap().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
    }

    /// What its descriptors name.
    pub fn open_files(&self) -> Vec<PathBuf> {
        let links = fs::read_dir(format!("/proc/{}/fd", self.pid)).unwrap();
        links.filter_map(|link| fs::read_link(link.ok()?.path()).ok()).collect()
    }

    fn status(&self, field: &str) -> Option<String> {
        let text = fs::read_to_string(format!("/proc/{}/status", self.pid)).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix(field)?[1..].trim().into()))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.is_stopped {
            let _ = kill(Pid::from_raw(self.pid as i32), Signal::SIGCONT);
        }
    }
}
