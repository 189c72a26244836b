//! The recorder that the preloaded library starts: a process of its own, for a whole process tree.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::signal::{SigSet, Signal};

use super::own_process::{self, ExitWatch};
use super::starter::Starter;
use super::systemd::{self, Service};
use crate::engine::{Engine, Error, HostOptions, OpenedRecording, Placement, Platform};
use crate::observe::perf::Reach;
use crate::observe::procfs::Procfs;
use crate::protocol::address::{NOBODY, RecorderAddress};
use crate::protocol::start::{FAILED, MAX_ANSWER, TASK_VARIABLE};
use crate::sys::own_process::{lift_inherited_limits, use_built_in_name_services};
use crate::sys::process::exit_now;
use crate::sys::{clock, descriptors};
use crate::types::{MILLISECOND, Pid, failed_to};

/// The recorder's `main`.
pub(crate) fn main(mut inherited: Vec<OwnedFd>) -> ! {
    let task = std::env::var(TASK_VARIABLE).ok().and_then(|text| {
        let (pid, fd) = text.split_once(':')?;
        let at = inherited.iter().position(|open| fd.parse() == Ok(open.as_raw_fd()))?;
        Some((pid.parse().ok()?, File::from(inherited.swap_remove(at))))
    });
    let Some((pid, answer_to)) = task else {
        eprintln!("faultmap: this library is for LD_PRELOAD, and cannot be run by itself");
        exit_now(2)
    };
    let _ = nix::sys::prctl::set_name(c"faultmap");
    lift_inherited_limits();
    own_process::tune();
    descriptors::fill_standard_streams();
    let outcome = std::panic::catch_unwind(|| record(pid, inherited, answer_to));
    exit_now(outcome.is_err().into())
}

/// Records `pid` and its descendants until all have ended. Without an answer, it records itself.
fn record(pid: Pid, inherited: Vec<OwnedFd>, answer_to: File) {
    let Ok(platform) = Platform::check(Placement::OwnProcess) else { return };
    if File::open(platform.procfs().path(pid, "maps")).is_err() {
        return;
    }
    outlive_intermediate(platform.procfs(), pid);
    match start(platform, pid, inherited) {
        Ok(Some((engine, address, warning))) => {
            if answer(answer_to, format!("{address} {warning}")).is_ok() {
                // The program prints a failure, as it exits.
                let _ = engine.run(|engine| follow(engine, platform, pid));
            }
        }
        Ok(None) => drop(answer(answer_to, NOBODY.into())),
        Err(error) => {
            let own_pid = platform.procfs().outer(std::process::id()).unwrap_or(0);
            let _ = answer(answer_to, format!("{FAILED}{own_pid} {error}"));
        }
    }
}

fn answer(mut to: File, text: String) -> io::Result<()> {
    to.write_all(&text.as_bytes()[..text.floor_char_boundary(MAX_ANSWER)])
}

/// The process that forked the recorder, and leads its session, must not be taken for one of the
/// program's own children. Under PID 1 it stays.
fn outlive_intermediate(procfs: Procfs, first: Pid) {
    let Ok(leader) = nix::unistd::getsid(None) else { return };
    let deadline = clock::now() + 200 * MILLISECOND;
    let is_child =
        || procfs.stat(leader.as_raw() as Pid).is_some_and(|s| s.reading.parent == first);
    while first != 1 && is_child() && clock::now() < deadline {
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

/// `None` if this program is not the one to be recorded.
fn start(
    platform: Platform,
    pid: Pid,
    inherited: Vec<OwnedFd>,
) -> Result<Option<(Engine, RecorderAddress, String)>, Error> {
    let starter = Starter::of(platform.procfs(), pid);
    let Some((config, warnings)) = starter.settings()? else { return Ok(None) };
    if let Some(command) = starter.unit_command() {
        avoid_being_taken_for_daemon(platform.procfs(), command)?;
    }
    if config.metrics.is_some() {
        use_built_in_name_services();
    }
    let mut hooks = platform.hook_server()?;
    hooks.listen();
    let address = hooks.address;
    let host = HostOptions {
        hooks: Some(hooks),
        is_started_by_library: true,
        warnings,
        ..HostOptions::new(pid, Reach::Tree)
    };
    let opened = OpenedRecording::open(platform, &config, host)?;
    // One of them may have been the only way to name the log, as in `/dev/fd/3`. But a pipe that stays
    // open here keeps its reader waiting, as in `$(program)`.
    drop(inherited);
    descriptors::fill_standard_streams();
    // So that the program's first folder can be unmounted.
    let _ = std::env::set_current_dir("/");
    let started = opened.start()?;
    Ok(Some((started.engine, address, started.warning.unwrap_or_default())))
}

/// systemd looks for a forking service's daemon when `command` ends.
fn avoid_being_taken_for_daemon(procfs: Procfs, command: Pid) -> Result<(), Error> {
    let Some(service) = Service::of(procfs, std::process::id()) else { return Ok(()) };
    if !service.contains(procfs, command) || !service.guesses_main_process() {
        return Ok(());
    }
    service.step_below().map_err(|cause| {
        let is_denied = cause.raw_os_error() == Some(libc::EACCES);
        let fix = if is_denied { "PIDFile= or Delegate=yes" } else { "PIDFile=" };
        let why = format!("no cgroup can be made for it ({cause}); add {fix} to the unit");
        failed_to("keep systemd from taking the recorder for the daemon")(io::Error::other(why))
    })
}

fn follow(engine: &mut Engine, platform: Platform, pid: Pid) -> &'static str {
    let mut first = ExitWatch::new(platform, pid);
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    let signals = own_process::receive_signals(signals).ok();
    let procfs = platform.procfs();
    let (mut first_has_ended, mut alone_since, mut stopping_service) = (false, None, None);
    loop {
        let fds = first.fd().into_iter().chain(signals.as_ref().map(AsFd::as_fd));
        engine.step(&fds.collect::<Vec<_>>());
        if let Some(Ok(Some(signal))) = signals.as_ref().map(|signals| signals.read_signal()) {
            // systemd signals all of a service at once, and the program's shutdown is still to come.
            stopping_service = Service::of(procfs, std::process::id());
            if stopping_service.is_none() || !systemd::is_manager(procfs, signal.ssi_pid) {
                return "signal";
            }
        }
        let first_waits = !first_has_ended && engine.first_is_exiting();
        first_has_ended = first.has_ended(engine);
        // systemd would wait for us, and we for processes that have left the service.
        if let Some(service) = &stopping_service
            && engine.running().next().is_some()
            && !engine.running().any(|pid| service.contains(procfs, pid))
        {
            return "signal";
        }
        if !first_has_ended {
            continue;
        }
        let announced = engine.hook_server().map(|s| s.header().forks_announced.load(SeqCst));
        // The end of PID 1 is the end of all, and of the recorder.
        if pid == 1 || !engine.others_run() {
            let since = *alone_since.get_or_insert(clock::now());
            let begun = engine.hook_server().map(|s| s.header().forks_begun.load(SeqCst));
            let knows_all = first_waits && (pid == 1 || begun == announced);
            // A daemon's last fork may not be known yet.
            if knows_all || clock::now() >= since + engine.fork_delay() {
                return "exit";
            }
        } else {
            alone_since = None;
            if let Some(server) = engine.hook_server() {
                server.allow_exit(None);
            }
        }
    }
}
