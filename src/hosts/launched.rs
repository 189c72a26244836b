//! `faultmap run`: the command is the recorder, and the program is its child.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::notify::{self, NotifyRelay};
use super::supervised::Supervised;
use super::{own_process, systemd};
use crate::engine::{
    Config, Engine, Error, HostOptions, OpenedRecording, Platform, StartedRecording,
};
use crate::observe::hook_server::HookServer;
use crate::observe::perf::Reach;
use crate::output::whereabouts::LogWhereabouts;
use crate::protocol::address;
use crate::sys::clock;
use crate::sys::launch::{self, Suspended};
use crate::types::failed_to;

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
    /// Where the log is by now.
    pub log: LogWhereabouts,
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
    // What a service manager means for this process is meant for the program.
    let own_pid = std::process::id().to_string();
    let mut pid_variables = Vec::from(systemd::PID_VARIABLES);
    pid_variables.retain(|name| std::env::var(name).as_ref() == Ok(&own_pid));
    let recorder = hooks.as_ref().map(|hooks| hooks.address.to_string());
    let relay = NotifyRelay::open(platform.procfs());
    let environment = environment(program.library, recorder, relay.as_ref(), &pid_variables);
    let arguments: Vec<_> = program.arguments.iter().map(|argument| c_string(argument)).collect();
    let child = Suspended::new(
        &c_string(program.path.as_os_str()),
        &arguments,
        &environment,
        &pid_variables,
    )
    .map_err(failed_to("fork"))?;
    let pid = child.pid;

    // The child has its limits and its signal mask by now.
    own_process::tune();
    let signals = own_process::receive_signals(Supervised::signals())?;

    let command = program.arguments.iter().map(|argument| argument.as_bytes().into()).collect();
    let host =
        HostOptions { hooks, command: Some(command), ..HostOptions::new(pid, Reach::TreeFromExec) };
    let StartedRecording { engine, log_path, log, warning, .. } =
        OpenedRecording::open(platform, config, host)?.start()?;
    started(pid, &log_path, warning.as_deref());

    let child_process = Supervised::new(pid, signals, relay);
    if let Err(error) = child.release() {
        let written = engine.run(|_| "exec_failed").map(drop).map_err(Error::from);
        return Ok(RunOutcome {
            wait_status: Err(error),
            log: log.get(),
            written,
            advice_shortfall: None,
        });
    }
    let mut advice_shortfall = None;
    let written = engine.run(|engine| {
        let ended = child_process.wait(|orphan| match orphan {
            Some(orphan) => engine.child_has_ended(orphan),
            None => engine.step(&child_process.fds()),
        });
        engine.child_has_ended(&ended);
        wait_for_forks(engine);
        advice_shortfall = engine.advice_shortfall();
        "exit"
    });
    let written = written.map(drop).map_err(Error::from);
    // It has ended by now, unless the engine has panicked. Then it still gets its signals.
    let ended = child_process.wait_idly();
    // So that our own parent's `getrusage` includes the program, as it would without us.
    launch::reap(pid);
    Ok(RunOutcome { wait_status: Ok(ended.wait_status), log: log.get(), written, advice_shortfall })
}

/// Without perf, a child is unknown until it first runs, and the log would not say that it lives on.
fn wait_for_forks(engine: &Engine) {
    let Some(header) = engine.hook_server().map(HookServer::header) else { return };
    let is_any_unknown = || header.forks_announced.load(SeqCst) != header.forks_begun.load(SeqCst);
    let deadline = clock::now() + engine.fork_delay();
    while is_any_unknown() && clock::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Ends this process as the program ended.
pub fn exit_like(wait_status: i32) -> ! {
    match wait_status & 0x7f {
        0 => std::process::exit(wait_status >> 8 & 0xff),
        signal => launch::die_of(signal),
    }
}

fn c_string(text: &OsStr) -> CString {
    // Arguments and variables come from C strings, so they hold no NUL.
    CString::new(text.as_bytes()).unwrap_or_default()
}

fn environment(
    library: Option<&Path>,
    recorder: Option<String>,
    relay: Option<&NotifyRelay>,
    without: &[&str],
) -> Vec<CString> {
    let mut variables: Vec<_> = std::env::vars_os().collect();
    variables.retain(|(name, _)| !without.iter().any(|other| name == other));
    let mut set = |name: &str, value: OsString| {
        variables.retain(|(other, _)| other != name);
        variables.push((name.into(), value));
    };
    if let Some(relay) = relay {
        set(notify::VARIABLE, relay.address());
    }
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
