//! The library's two beginnings: as a constructor in the program, and as the recorder.

use std::io::IoSlice;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use super::hooks::keeping_errno;
use super::invitation::{self, Invitation};
use super::message::Message;
use super::session::{IS_SANDBOXED, Session, parent};
use super::shared::SMALL;
use super::{detach, environment, exit};
use crate::record::detached::Answer;
use crate::record::{Config, in_process};
use crate::sys::{clock, sandbox};

/// Joins the recording that this process was born into, or starts one.
pub fn constructor() {
    let _ = keeping_errno(|| {
        std::panic::catch_unwind(|| match std::env::var_os(invitation::VARIABLE) {
            Some(text) => join_after_exec(text.to_str().and_then(Invitation::parse)),
            None => start_recording(),
        })
    });
}

/// Where the library begins when the dynamic loader runs it as a program.
pub extern "C" fn recorder_main() -> ! {
    detach::run_recorder()
}

fn join(invitation: &Invitation) -> Option<&'static Session> {
    let is_sandboxed = sandbox::filter_count().is_some_and(|filters| filters > invitation.filters);
    IS_SANDBOXED.fetch_or(is_sandboxed, Relaxed);
    let (shared, whole_length) = invitation.accept(is_sandboxed)?;
    Session::begin(shared, whole_length).inspect(|session| exit::register(session))
}

fn join_after_exec(invitation: Option<Invitation>) {
    if let Some(session) = invitation.as_ref().and_then(join).filter(|session| !session.has_perf())
    {
        let name = std::fs::read("/proc/self/comm").unwrap_or_default();
        let message = Message::Execed { parent: parent().into() };
        session.send_as(session.sender(), clock::now(), message, name.trim_ascii_end());
    }
}

fn start_recording() {
    // Each descendant would otherwise fail in the same way, or start a recording of its own.
    let mut for_descendants = invitation::NOBODY.to_string();
    let problem = match Config::from_environment() {
        Err(error) => format!("{error}; not recording"),
        Ok(config) => match (!config.in_process).then(detach::start_recorder).flatten() {
            Some(Answer::Failed(why)) => format!("{why}; not recording"),
            Some(Answer::Recording(invitation, warning)) => {
                for_descendants = invitation.to_string();
                join(&invitation);
                warning
            }
            None => start_in_process(config),
        },
    };
    environment::set(invitation::VARIABLE, &for_descendants);
    if !problem.is_empty() {
        complain(problem.as_bytes());
    }
}

/// Returns what is wrong, or nothing.
fn start_in_process(config: Config) -> String {
    let fallback = (!config.in_process).then_some(in_process::FALLBACK_WARNING);
    match in_process::start_for_shim(config, fallback) {
        Ok((shared, warning)) => {
            if let Some(session) =
                shared.duplicate(SMALL).and_then(|small| Session::begin(small, shared.len()))
            {
                exit::register(session);
            }
            warning
        }
        Err(error) => format!("{error}; not recording"),
    }
}

/// Prints one line on standard error, without allocating, and without risking a `SIGPIPE`.
pub(super) fn complain(text: &[u8]) {
    let Ok(mask) = SigSet::from(Signal::SIGPIPE).thread_swap_mask(SigmaskHow::SIG_BLOCK) else {
        return;
    };
    let line = [b"faultmap: ", text, b"\n"].map(IoSlice::new);
    if nix::sys::uio::writev(std::io::stderr(), &line) == Err(nix::Error::EPIPE) {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the timeout are valid, and the signal's details are not asked for.
        unsafe {
            libc::sigtimedwait(
                SigSet::from(Signal::SIGPIPE).as_ref(),
                std::ptr::null_mut(),
                &at_once,
            )
        };
    }
    let _ = mask.thread_set_mask();
}
