//! `faultmap run`: the command is the recorder, and the program is its child.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid as NixPid, getpgid, getpid, getsid};

use crate::engine::start::{self, Setup, Subject};
use crate::engine::{Config, Error, notes};
use crate::observe::perf::Reach;
use crate::protocol::address;
use crate::sys::launch::{self, Suspended};
use crate::sys::sandbox::Survivable;
use crate::types::failed_to;

/// What a supervisor or a person may send to what they take to be the program.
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
pub struct Outcome {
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
    config: &Config,
    program: &Program,
    started: impl FnOnce(u32, &Path, Option<&str>),
) -> Result<Outcome, Error> {
    let procfs = start::procfs()?;
    let survivable = Survivable::find();
    let mut door = program.library.map(|_| start::door(procfs)).transpose()?;
    door.iter_mut().for_each(|door| door.listen());
    let environment =
        environment(program.library, door.as_ref().map(|door| door.invitation.to_string()));
    let arguments: Vec<_> = program.arguments.iter().map(|argument| c_string(argument)).collect();
    let child = Suspended::new(&c_string(program.path.as_os_str()), &arguments, &environment)
        .map_err(failed_to("fork"))?;
    let pid = child.pid;

    // The child has its limits and its signal mask by now.
    start::claim_process();
    let signals = launch::with_real_time(FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect());
    for blocked in [signals, Signal::SIGXFSZ.into()] {
        blocked.thread_block().map_err(failed_to("block signals"))?;
    }
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK)
        .map_err(failed_to("receive signals"))?;

    let mut setup =
        Setup::new(config, Subject { procfs, survivable, pid, reach: Reach::TreeFromExec })?;
    setup.door = door;
    setup.command =
        Some(notes::command(program.arguments.iter().map(|argument| argument.as_bytes())));
    let log_path = setup.log_path();
    let (mut engine, warning) = setup.start()?;
    started(pid, &log_path, warning.as_deref());

    if let Err(error) = child.release() {
        return Ok(Outcome {
            wait_status: Err(error),
            log: log_path,
            advice_shortfall: None,
            written: engine.finish("exec_failed").map(drop),
        });
    }
    let ended = loop {
        forward(&signals, NixPid::from_raw(pid as i32));
        if let Some(ended) = launch::peek_ended(pid) {
            break ended;
        }
        engine.step(&[signals.as_fd()]);
    };
    let census = &mut engine.intake.census;
    if let Some(mut stat) = census.stat(pid) {
        // `/proc` hides this figure of a zombie from all but root.
        stat.reading.read_bytes = Some(ended.read_bytes);
        census.tasks.update(pid, stat.reading);
    }
    engine.catch_up();
    engine.intake.census.wait_status = Some(ended.wait_status);
    let advice_shortfall = engine.advice_shortfall();
    let written = engine.finish("exit").map(drop);
    // So that our own parent's `getrusage` includes the program, as it would without us.
    let _ = nix::sys::wait::waitpid(NixPid::from_raw(pid as i32), None);
    Ok(Outcome { wait_status: Ok(ended.wait_status), log: log_path, written, advice_shortfall })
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

fn environment(library: Option<&Path>, invitation: Option<String>) -> Vec<CString> {
    let mut variables: Vec<_> = std::env::vars_os().collect();
    let mut set = |name: &str, value: OsString| {
        variables.retain(|(other, _)| other != name);
        variables.push((name.into(), value));
    };
    if let Some((library, invitation)) = library.zip(invitation) {
        // Ours comes last, since it passes no call on to another library's hook.
        let others = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty());
        set(
            "LD_PRELOAD",
            others.into_iter().chain([library.into()]).collect::<Vec<_>>().join(OsStr::new(":")),
        );
        set(address::VARIABLE, invitation.into());
    }
    variables
        .into_iter()
        .map(|(name, value)| c_string(&[name, value].join(OsStr::new("="))))
        .collect()
}
