//! Tests that change the machine, or need an older kernel. `tests/testbed/run` runs them in its guests.

mod causes;
mod containers;
mod cpus;
mod curve;
mod file_systems;
mod kernels;
mod memory;
mod scopes;
mod services;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Lab, Launcher, User};

const MANUAL: &str = include_str!("../../docs/hosts.md");

/// Shows that this is a guest of the test bed. Only through it is the machine changed.
struct Guest(());

impl Guest {
    fn new() -> Self {
        let line = fs::read_to_string("/proc/cmdline").unwrap();
        assert!(line.contains("faultmap.testbed"), "run this test with tests/testbed/run");
        Self(())
    }

    /// The first two numbers of the kernel's release.
    fn kernel(&self) -> (u32, u32) {
        let release = self.sh("uname -r");
        let mut numbers = release.split('.').map(|number| number.parse().unwrap());
        (numbers.next().unwrap(), numbers.next().unwrap())
    }

    fn root(&self) -> Lab {
        Lab::new(Launcher::Preload, User::Root).unwrap()
    }

    /// Runs a script as root, which must succeed, and returns what it printed.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.sh_in(Path::new("/"), script)
    }

    #[track_caller]
    fn sh_in(&self, folder: &Path, script: &str) -> String {
        let out = Command::new("dash").args(["-ec", script]).current_dir(folder).output().unwrap();
        assert!(out.status.success(), "{script}: {out:?}");
        String::from_utf8(out.stdout).unwrap().trim_end().into()
    }

    /// Runs `script` now, and `undo` when the result is dropped.
    #[track_caller]
    fn change(&self, folder: &Path, script: &str, undo: &str) -> Change {
        let change = Change { folder: folder.into(), undo: undo.into() };
        self.sh_in(folder, script);
        change
    }

    fn allow_perf(&self) -> Change {
        let set = |level| format!("echo {level} >/proc/sys/kernel/perf_event_paranoid");
        self.change(Path::new("/"), &set(2), &set(3))
    }
}

#[must_use]
struct Change {
    folder: PathBuf,
    undo: String,
}

impl Drop for Change {
    fn drop(&mut self) {
        let _ = Command::new("dash").args(["-c", &self.undo]).current_dir(&self.folder).output();
    }
}

/// The block of code in the manual that holds `words`.
#[track_caller]
fn recipe(words: &str) -> &'static str {
    let mut blocks = MANUAL.split("```").skip(1).step_by(2);
    blocks.find(|block| block.contains(words)).expect(words).split_once('\n').unwrap().1
}

/// The method that a user gets at Debian's default settings.
fn method_for(lab: &Lab) -> &'static str {
    if lab.user == User::Root { "exact" } else { "estimated" }
}

/// The kinds of the findings in a log.
fn findings(lab: &Lab, log: &str) -> Vec<String> {
    let json = lab.faultmap(["report", "--format=json", log]).success().stdout;
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    let kind = |finding: &serde_json::Value| finding["kind"].as_str().unwrap().to_owned();
    report["findings"].as_array().unwrap().iter().map(kind).collect()
}
