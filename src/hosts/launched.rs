//! `faultmap run`: the command is the recorder, and the program is its child.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid as NixPid, getpgid, getpid, getsid};

use super::own_process;
use crate::engine::{Config, Error, HostOptions, OpenedRecording, Platform, StartedRecording};
use crate::observe::perf::Reach;
use crate::protocol::address;
use crate::sys::launch::{self, Ended, Suspended};
use crate::types::{Pid, failed_to};

/// What a supervisor or a person may send to what they take to be the program.
/// `SIGKILL` cannot be passed on, so it ends only the recorder.
const FORWARDED: [Signal; 14] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGWINCH,
    Signal::SIGABRT,
    Signal::SIGPWR,
    Signal::SIGURG,
    Signal::SIGIO,
    Signal::SIGPROF,
    Signal::SIGVTALRM,
];

/// A program to record.
pub struct Program<'a> {
    /// The executable.
    pub path: &'a Path,
    /// Its arguments, starting with its name.
    pub arguments: &'a [OsString],
    /// The library to preload into it.
    pub library: Option<&'a Path>,
}

/// How a recorded program ended.
pub struct RunOutcome {
    /// As `wait` gives it, or why `exec` failed.
    pub wait_status: io::Result<i32>,
    /// The log's path.
    pub log: PathBuf,
    /// Whether all of the log was written.
    pub written: Result<(), Error>,
    /// Where the rules of `--advise` were not followed. The log has it too.
    pub advice_shortfall: Option<String>,
}

/// Runs a program to its end. Just before it starts, `started` gets its id, the log's path, and what
/// the user should know.
pub fn run(
    platform: Platform,
    config: &Config,
    program: &Program,
    started: impl FnOnce(u32, &Path, Option<&str>),
) -> Result<RunOutcome, Error> {
    let mut hooks = program.library.map(|_| platform.hook_server()).transpose()?;
    if let Some(hooks) = &mut hooks {
        hooks.listen();
    }
    let environment =
        environment(program.library, hooks.as_ref().map(|hooks| hooks.address.to_string()));
    let arguments: Vec<_> = program.arguments.iter().map(|argument| c_string(argument)).collect();
    let child = Suspended::new(&c_string(program.path.as_os_str()), &arguments, &environment)
        .map_err(failed_to("fork"))?;
    let pid = child.pid;

    // The child has its limits and its signal mask by now.
    own_process::tune();
    let signals = launch::with_real_time(FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect());
    let signals = own_process::receive_signals(signals)?;

    let command = program.arguments.iter().map(|argument| argument.as_bytes().into()).collect();
    let host =
        HostOptions { hooks, command: Some(command), ..HostOptions::new(pid, Reach::TreeFromExec) };
    let StartedRecording { engine, log_path: log, warning, .. } =
        OpenedRecording::open(platform, config, host)?.start()?;
    started(pid, &log, warning.as_deref());

    if let Err(error) = child.release() {
        let written = engine.run(|_| "exec_failed").map(drop).map_err(Error::from);
        return Ok(RunOutcome { wait_status: Err(error), log, written, advice_shortfall: None });
    }
    let mut advice_shortfall = None;
    let written = engine.run(|engine| {
        let ended = wait_for_child(pid, &signals, || engine.step(&[signals.as_fd()]));
        engine.first_has_ended(ended.wait_status, ended.read_bytes);
        advice_shortfall = engine.advice_shortfall();
        "exit"
    });
    let written = written.map(drop).map_err(Error::from);
    // It has ended by now, unless the engine has panicked. Then it still gets its signals.
    let ended = wait_for_child(pid, &signals, || {
        let _ = ppoll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], None, None);
    });
    // So that our own parent's `getrusage` includes the program, as it would without us.
    let _ = nix::sys::wait::waitpid(NixPid::from_raw(pid as i32), None);
    Ok(RunOutcome { wait_status: Ok(ended.wait_status), log, written, advice_shortfall })
}

/// Passes signals on until the child has ended, and leaves it unreaped. A signal must end `sleep`.
fn wait_for_child(pid: Pid, signals: &SignalFd, mut sleep: impl FnMut()) -> Ended {
    loop {
        forward(signals, NixPid::from_raw(pid as i32));
        if let Some(ended) = launch::peek_ended(pid) {
            return ended;
        }
        sleep();
    }
}

/// Ends this process as the program ended.
pub fn exit_like(wait_status: i32) -> ! {
    match wait_status & 0x7f {
        0 => std::process::exit(wait_status >> 8 & 0xff),
        signal => launch::die_of(signal),
    }
}

fn forward(signals: &SignalFd, child: NixPid) {
    while let Ok(Some(info)) = signals.read_signal() {
        let signal = info.ssi_signo as i32;
        // The terminal signals the whole process group, but hangs up only on a session's leader.
        // A `kill` of the group looks like one of us alone, so the child can get that signal twice.
        let has_reached_child = info.ssi_code == libc::SI_KERNEL
            && signal != libc::SIGALRM
            && !(signal == libc::SIGHUP && getsid(None) == Ok(getpid()))
            && getpgid(Some(child)) == getpgid(None);
        // What the child sends to its group or its parent is not meant to come back.
        if signal != libc::SIGCHLD && !has_reached_child && info.ssi_pid != child.as_raw() as u32 {
            launch::send(child.as_raw() as u32, signal);
        }
    }
}

fn c_string(text: &OsStr) -> CString {
    // Arguments and variables come from C strings, so they hold no NUL.
    CString::new(text.as_bytes()).unwrap_or_default()
}

fn environment(library: Option<&Path>, recorder: Option<String>) -> Vec<CString> {
    let mut variables: Vec<_> = std::env::vars_os().collect();
    let mut set = |name: &str, value: OsString| {
        variables.retain(|(other, _)| other != name);
        variables.push((name.into(), value));
    };
    if let Some((library, recorder)) = library.zip(recorder) {
        // Ours comes last, so that it sees each call as the other libraries have left it.
        let others = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty());
        set(
            "LD_PRELOAD",
            others.into_iter().chain([library.into()]).collect::<Vec<_>>().join(OsStr::new(":")),
        );
        set(address::VARIABLE, recorder.into());
    }
    variables
        .into_iter()
        .map(|(name, value)| c_string(&[name, value].join(OsStr::new("="))))
        .collect()
}
