//! The program cannot tell: it prints the same and ends the same, recorded or not.
//!
//! This file has the comparison. Each module is one family of hazards.

mod calls;
mod cpython;
mod in_process;
mod limits;
mod processes;
mod sandboxes;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::support::{Lab, Launch, Launcher, Log, Outcome, evict, page};

/// The size of the cold file `data`, each page of which a program's `miss()` reads.
const PAGES: u64 = 16;

/// A command, to be run with and without faultmap.
#[derive(Clone)]
struct Hazard<'a> {
    lab: &'a Lab,
    wrapper: Vec<OsString>,
    command: Vec<OsString>,
    /// Libraries to preload before and after faultmap's.
    libraries: [Option<PathBuf>; 2],
    has_perf: bool,
    has_touches: bool,
}

fn program(lab: &Lab, name: &str) -> PathBuf {
    lab.program(&format!("hazards/{name}"))
}

impl<'a> Hazard<'a> {
    /// `tests/programs/hazards/NAME.c`.
    fn new(lab: &'a Lab, name: &str) -> Self {
        Self::command(lab, program(lab, name))
    }

    fn command(lab: &'a Lab, program: impl AsRef<OsStr>) -> Self {
        if !lab.path("data").exists() {
            lab.cold_file("data", PAGES * page());
        }
        let command = vec![program.as_ref().into()];
        Self {
            lab,
            wrapper: vec![],
            command,
            libraries: [None, None],
            has_perf: true,
            has_touches: false,
        }
    }

    fn script(lab: &'a Lab, script: &str) -> Self {
        Self::command(lab, "dash").args(["-c", script])
    }

    fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Puts an unrecorded command in front.
    fn under<S: AsRef<OsStr>>(mut self, wrapper: impl IntoIterator<Item = S>) -> Self {
        self.wrapper.extend(wrapper.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// The library does more without perf, and with `--touches`.
    fn in_each_mode(&self) -> [Self; 3] {
        [(true, false), (false, false), (true, true)].map(|(has_perf, has_touches)| Self {
            has_perf,
            has_touches,
            ..self.clone()
        })
    }

    fn preload(&self, ours: Option<PathBuf>) -> OsString {
        let [before, after] = self.libraries.clone();
        std::env::join_paths([before, ours, after].into_iter().flatten()).unwrap()
    }

    fn bare(&self) -> Outcome {
        let mut preload = OsString::from("LD_PRELOAD=");
        preload.push(self.preload(None));
        let words = [&self.wrapper[..], &["env".into(), preload], &self.command].concat();
        self.lab.spawn(self.lab.command(&words[0]).args(&words[1..])).wait()
    }

    /// Every recording of a hazard is made here.
    fn launch(&self) -> Launch<'a> {
        let lab = self.lab;
        evict(&lab.path("data"));
        let mut launch =
            lab.record_command(&self.command[0]).args(&self.command[1..]).under(&self.wrapper);
        let is_run = lab.launcher == Launcher::Run;
        if is_run {
            launch = launch.flag("quiet");
        }
        if !self.has_perf {
            launch = launch.flag("no-perf");
        }
        if self.has_touches {
            launch = launch.flag("touches");
        }
        launch.env("LD_PRELOAD", self.preload((!is_run).then(|| lab.library())))
    }

    /// Requires the same output and end as without faultmap, and nothing else.
    #[track_caller]
    fn compare(&self) -> (Outcome, Log) {
        let bare = self.bare();
        let recording = self.launch().spawn();
        let log = recording.log.clone();
        let out = recording.outcome();
        assert_same(&bare, &out);
        assert_eq!(out.stderr, bare.stderr);
        (out, Log::wait(&log))
    }

    /// The same, but faultmap must add one line that names `cause`.
    #[track_caller]
    fn compare_warned(&self, cause: &str) {
        let (bare, out) = (self.bare(), self.launch().outcome());
        assert_same(&bare, &out);
        crate::launching::assert_one_line_naming(&out, cause);
    }

    /// Compares in each mode, and requires that the program's `miss()` was recorded.
    #[track_caller]
    fn check(&self) {
        for hazard in self.in_each_mode() {
            hazard.assert_recorded(&hazard.compare().1);
        }
    }

    #[track_caller]
    fn assert_recorded(&self, log: &Log) {
        if self.has_perf {
            assert_eq!(log.file(&self.lab.path("data")).misses(), PAGES, "{log:#?}");
        } else {
            assert!(log.misses() >= PAGES, "{log:#?}");
        }
    }
}

#[track_caller]
fn assert_same(bare: &Outcome, recorded: &Outcome) {
    assert_eq!(bare.stderr, "", "the program fails by itself");
    assert_eq!((&recorded.stdout, recorded.status), (&bare.stdout, bare.status), "{recorded:#?}");
}
