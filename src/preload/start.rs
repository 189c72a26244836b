//! The library's two beginnings: as a constructor in the program, and as the recorder.

use std::io::IoSlice;

use nix::fcntl::{OFlag, open};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::stat::Mode;

use super::hooks::keeping_errno;
use super::sandboxed::{self, is_sandboxed};
use super::session::{Session, parent};
use super::{detach, environment, exit, ioctl};
use crate::engine::Config;
use crate::hosts::detached::Answer;
use crate::hosts::in_process;
use crate::protocol::address::{self, RecorderAddress};
use crate::protocol::message::Message;
use crate::protocol::shared::SMALL;
use crate::sys::{clock, memory, sandbox};

/// Joins the recording that this process was born into, or starts one.
pub fn constructor() {
    let _ = keeping_errno(|| {
        ioctl::find_next();
        std::panic::catch_unwind(|| match environment::get(address::VARIABLE) {
            Some(text) => join_after_exec(RecorderAddress::parse(text)),
            None => start_recording(),
        })
    });
}

/// Where the library begins when the dynamic loader runs it as a program.
pub extern "C" fn recorder_main() -> ! {
    detach::run_recorder()
}

fn join(invitation: &RecorderAddress) -> Option<&'static Session> {
    sandboxed::compare_with_recorder(invitation.filters);
    let (shared, whole_length) = invitation.accept(is_sandboxed())?;
    Session::begin(shared, whole_length).inspect(|session| exit::register(session))
}

fn join_after_exec(invitation: Option<RecorderAddress>) {
    if let Some(session) = invitation.as_ref().and_then(join).filter(|session| !session.has_perf())
    {
        // Only the calls that the dynamic loader has made: `std::fs::read` makes more.
        let mut name = [0; 16];
        let length = open(c"/proc/self/comm", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())
            .and_then(|file| nix::unistd::read(file, &mut name));
        let name = &name[..length.unwrap_or(0)];
        let message = Message::Execed { parent: parent().into() };
        session.send_as(session.sender(), clock::now(), message, name.trim_ascii_end());
    }
}

/// Apart from the constructor, so that its large frame costs no other process a page of stack.
#[inline(never)]
fn start_recording() {
    // Each descendant would otherwise fail in the same way, or start a recording of its own.
    let mut for_descendants = address::NOBODY.to_string();
    let config = Config::from_environment().map_err(|error| error.to_string());
    let problem = match config.and_then(|config| check_host().map(|()| config)) {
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
    environment::set(address::VARIABLE, &for_descendants);
    if !problem.is_empty() {
        complain(problem.as_bytes());
    }
}

fn check_host() -> Result<(), String> {
    if is_sandboxed() {
        return Err("another library has sandboxed the program; use `faultmap run`".into());
    }
    // This comes first, since trying a filter takes a child.
    if detach::children_are_foreign() {
        return Err("neither a process nor a thread can be started after `unshare --pid`; \
                    add --fork, or preload `unshare` itself"
            .into());
    }
    if !sandbox::survives_recording() || !sandbox::survives_preloading() {
        return Err("a seccomp filter kills for system calls that faultmap needs; \
                    start recording outside the sandbox"
            .into());
    }
    Ok(())
}

/// Returns what is wrong, or nothing.
fn start_in_process(config: Config) -> String {
    // Each thread reserves a stack and an arena of `malloc`, and running out aborts the process.
    if !config.in_process && memory::is_address_space_limited() {
        return "no recorder process could be started; raise `ulimit -v`; not recording".into();
    }
    if !sandbox::survives_threads() {
        return "a seccomp filter kills for system calls that the recorder's threads need; \
                start recording outside the sandbox; not recording"
            .into();
    }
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

/// Prints one line on standard error, without allocating, and without a signal for the program.
pub(super) fn complain(text: &[u8]) {
    let signals = SigSet::from_iter([Signal::SIGPIPE, Signal::SIGXFSZ, Signal::SIGTTOU]);
    let Ok(mask) = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK) else { return };
    let line = [b"faultmap: ", text, b"\n"].map(IoSlice::new);
    let raised = match nix::sys::uio::writev(std::io::stderr(), &line) {
        Err(nix::Error::EPIPE) => Some(Signal::SIGPIPE),
        Err(nix::Error::EFBIG) => Some(Signal::SIGXFSZ),
        _ => None,
    };
    if let Some(signal) = raised {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the timeout are valid, and the signal's details are not asked for.
        unsafe {
            libc::sigtimedwait(SigSet::from(signal).as_ref(), std::ptr::null_mut(), &at_once)
        };
    }
    let _ = mask.thread_set_mask();
}
