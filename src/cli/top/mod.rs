//! `faultmap top`: a log, shown as it grows. `docs/commands.md` describes it.
//!
//! A thread reads the log into a `LiveLog`, and the main thread draws that. A process or a command is
//! recorded by a child, so nothing that happens to the terminal can hold up the recording.

mod child;
pub mod command;
mod controls;
mod counts;
mod event_loop;
mod follow;
mod keys;
mod live_log;
mod output;
mod own_processes;
mod owners;
mod screen;
mod table;
#[cfg(test)]
pub(super) mod tests;
mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use nix::sys::signal::Signal;

pub use child::ViewPipes;
use child::{RecorderChild, RecorderStart};
use controls::Controls;
use event_loop::{EventLoop, Signals, Stop};
use follow::{LogFollower, LogSource};
use screen::Screen;

/// What to watch.
#[derive(Clone, Copy)]
pub enum Watched<'a> {
    /// A log that someone else writes.
    Log(&'a Path),
    /// A process that runs already, a cgroup or the host, with the arguments for its recorder.
    Process(&'a [OsString]),
    /// All of this user's, of which one can be chosen.
    OwnProcesses,
    /// A command to start, with the arguments for its recorder.
    Command(&'a [OsString]),
}

/// How the command should end.
pub enum Ending {
    /// With this exit code.
    Code(u8),
    /// By this signal, which it was sent.
    Signal(i32),
    /// By showing this process instead.
    Attach(u32),
}

/// Shows the view until the user or a signal ends it. Also returns the log, if it recorded and kept one.
pub fn show(watched: Watched, remark: Option<String>) -> anyhow::Result<(Ending, Option<PathBuf>)> {
    let is_command = matches!(watched, Watched::Command(_));
    let (screen, source, mut child) = match watched {
        Watched::Log(log) => {
            let source = LogSource::open(log)?;
            (Screen::open(false)?, source, None)
        }
        Watched::OwnProcesses => (Screen::open(false)?, LogSource::OwnProcesses, None),
        Watched::Process(arguments) | Watched::Command(arguments) => {
            let screen = Screen::open(is_command)?;
            match RecorderChild::start(arguments, is_command)
                .context("cannot start the recorder")?
            {
                RecorderStart::Recording(child, source) => (screen, source, Some(child)),
                RecorderStart::Failed(code) => return Ok((Ending::Code(code), None)),
            }
        }
    };
    // After the child has started, which would inherit the mask, and before any thread has.
    let signals = Signals::block().context("cannot receive signals")?;
    let output = child.as_mut().map(RecorderChild::collect_output);
    let controls = Controls::new(is_command, matches!(watched, Watched::OwnProcesses));
    let stop =
        EventLoop::new(screen, LogFollower::start(source), output, controls, remark).run(&signals);

    let request = match stop {
        Ok(Stop::Interrupt) => Signal::SIGINT,
        Ok(Stop::Signal(signal)) => signal,
        Ok(Stop::Quit | Stop::Attach(_)) | Err(_) => Signal::SIGTERM,
    };
    let log = child.as_ref().and_then(|child| child.log.clone());
    let code = child.map_or(0, |child| child.end(request, &signals));
    Ok(match stop? {
        Stop::Signal(signal) => (Ending::Signal(signal as i32), log),
        Stop::Attach(pid) => (Ending::Attach(pid), None),
        Stop::Quit | Stop::Interrupt => (Ending::Code(code), log),
    })
}

/// What a thread that panicked left behind is still good enough to end with.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
