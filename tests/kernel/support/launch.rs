//! Starts a program under the case's launcher, with options spelled the way that launcher wants.

use std::ffi::{OsStr, OsString};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use super::{Lab, Launcher, Log, Outcome, Process, wait_until};

/// A recording that has not started yet.
#[must_use]
pub struct Launch<'a> {
    lab: &'a Lab,
    log: Option<PathBuf>,
    options: Vec<(String, Option<OsString>)>,
    environment: Vec<OsString>,
    wrapper: Vec<OsString>,
    program: Vec<OsString>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(lab: &'a Lab, program: &OsStr, log: PathBuf) -> Self {
        let program = vec![program.into()];
        Self { lab, log: Some(log), options: vec![], environment: vec![], wrapper: vec![], program }
    }

    /// Adds an argument of the program.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments of the program.
    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.program.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets `--NAME VALUE`, or `FAULTMAP_NAME=VALUE`.
    pub fn option(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.options.push((name.into(), Some(value.as_ref().into())));
        self
    }

    /// Sets `--NAME`, or `FAULTMAP_NAME=1`. `no-perf` becomes `FAULTMAP_PERF=off`.
    pub fn flag(mut self, name: &str) -> Self {
        self.options.push((name.into(), None));
        self
    }

    /// Sets each of these flags.
    pub fn flags(mut self, names: &[&str]) -> Self {
        for name in names {
            self = self.flag(name);
        }
        self
    }

    /// Sets a variable for the launcher and the program. It wins over the harness's own.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push(variable(name, value));
        self
    }

    /// Runs the launcher under an unrecorded command, such as `prlimit --nofile=64`.
    pub fn under<S: AsRef<OsStr>>(mut self, wrapper: impl IntoIterator<Item = S>) -> Self {
        self.wrapper.extend(wrapper.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Logs to `path` instead of a new file.
    pub fn log_to(mut self, path: impl AsRef<Path>) -> Self {
        self.log = Some(self.lab.path(path));
        self
    }

    /// Leaves the log's name to faultmap. Start such a launch with [`Launch::outcome`].
    pub fn default_log(mut self) -> Self {
        self.log = None;
        self
    }

    /// The whole command line.
    pub fn command(&self) -> Command {
        // `env` sets the variables last, so that neither setpriv nor a wrapper is preloaded.
        let mut words = self.wrapper.clone();
        words.push("env".into());
        if self.lab.launcher == Launcher::Run {
            words.extend(self.environment.clone());
            words.extend([self.lab.faultmap_path().into(), "run".into()]);
            if let Some(log) = &self.log {
                words.extend(["-o".into(), log.into()]);
            }
            for (name, value) in &self.options {
                words.push(format!("--{name}").into());
                if let Some(value) = value {
                    words.push(value.clone());
                }
            }
            words.push("--".into());
        } else {
            words.push(variable("LD_PRELOAD", self.lab.library()));
            if let Some(log) = &self.log {
                words.push(variable("FAULTMAP_LOG", log));
            }
            if self.lab.launcher == Launcher::InProcess {
                words.push("FAULTMAP_IN_PROCESS=1".into());
            }
            words.extend(self.options.iter().map(|(name, value)| match name.as_str() {
                "no-perf" => "FAULTMAP_PERF=off".into(),
                _ => variable(
                    &format!("FAULTMAP_{}", name.to_uppercase().replace('-', "_")),
                    value.as_deref().unwrap_or("1".as_ref()),
                ),
            }));
            words.extend(self.environment.clone());
        }
        let mut command = self.lab.command(&words[0]);
        command.args(&words[1..]).args(&self.program);
        command
    }

    /// Starts the program.
    pub fn spawn(self) -> Recording {
        let process = self.lab.spawn(&mut self.command());
        Recording { process, log: self.log.expect("the log has no known name") }
    }

    /// Runs a program that must succeed and leave a whole log by the time it has ended.
    #[track_caller]
    pub fn run(self) -> (Outcome, Log) {
        self.spawn().finish()
    }

    /// Like [`Launch::run`], but each pause of the program lasts for a whole interval.
    #[track_caller]
    pub fn run_with_pauses(self) -> (Outcome, Log) {
        let mut recording = self.spawn();
        recording.serve_pauses();
        recording.finish()
    }

    /// Runs the program, and requires nothing.
    #[track_caller]
    pub fn outcome(self) -> Outcome {
        self.lab.spawn(&mut self.command()).wait()
    }
}

/// A recording under way. It dereferences to its [`Process`].
pub struct Recording {
    process: Process,
    /// Where the log is written.
    pub log: PathBuf,
}

impl Recording {
    /// Waits until the rows written so far satisfy `ready`, and returns them.
    #[track_caller]
    pub fn wait_for_log(&self, what: &str, ready: impl Fn(&Log) -> bool) -> Log {
        wait_until(what, || Log::so_far(&self.log).filter(&ready))
    }

    /// Waits until an interval that begins after now is in the log. By then the recorder has
    /// emptied its rings and looked at the program.
    #[track_caller]
    pub fn wait_for_interval(&self) {
        let now = UNIX_EPOCH.elapsed().unwrap();
        self.wait_for_log("a whole interval", |log| {
            log.checks().last().is_some_and(|check| check.time() > now)
        });
    }

    /// Holds the program for a whole interval at each `await_test("paused")`, until it says `done`
    /// or ends.
    #[track_caller]
    pub fn serve_pauses(&mut self) {
        let mut served = 0;
        while self.pauses_again(served) {
            self.wait_for_interval();
            self.resume();
            served += 1;
        }
    }

    /// Waits for the program, which must succeed and leave a whole log by the time it has ended.
    #[track_caller]
    pub fn finish(self) -> (Outcome, Log) {
        // A preloaded program waits only a second for its log, which under emulation is no time.
        let read = if std::env::var_os("FAULTMAP_TEST_EMULATED").is_some() {
            Log::wait
        } else {
            Log::read
        };
        (self.process.wait().success(), read(&self.log))
    }

    /// Waits for the program to end in any way, and then for the log's end.
    #[track_caller]
    pub fn finish_eventually(self) -> (Outcome, Log) {
        (self.process.wait(), Log::wait(&self.log))
    }

    /// Waits for the program to end in any way, and leaves the log unread.
    #[track_caller]
    pub fn outcome(self) -> Outcome {
        self.process.wait()
    }
}

impl Deref for Recording {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Recording {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

fn variable(name: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut word = OsString::from(format!("{name}="));
    word.push(value);
    word
}
