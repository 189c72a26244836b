//! The end of a process: its last totals, and the first process's wait for the log.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use libc::{c_int, c_void};
use nix::sys::resource::{UsageWho, getrusage};

use super::hooks::keeping_errno;
use super::sandboxed::is_sandboxed;
use super::session::{Session, parent};
use super::start::complain;
use super::touches;
use crate::protocol::message::{Message, Sender};
use crate::protocol::touch_requests::Ask;
use crate::sys::sandbox::exit_now;
use crate::sys::{clock, futex};
use crate::types::{MILLISECOND, SECOND};

/// What standard error was at the start. A daemon may have reused its number for a data file since.
static STANDARD_ERROR: OnceLock<Option<(u64, u64)>> = OnceLock::new();

fn standard_error() -> Option<(u64, u64)> {
    nix::sys::stat::fstat(std::io::stderr()).ok().map(|file| (file.st_dev, file.st_ino))
}

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// A handler that is registered before `main` runs after all destructors, so it sees their faults.
pub(super) fn register(session: &Session) {
    extern "C" fn handler(code: c_int, _: *mut c_void) {
        keeping_errno(|| leave(code));
    }
    if is_first(session, session.sender()) && !is_sandboxed() {
        let _ = STANDARD_ERROR.set(standard_error());
    }
    // SAFETY: the library is never unloaded.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// `_exit`. Some programs, such as dash, end with it and run no handlers.
pub fn exit_at_once(code: c_int) -> ! {
    // A sandboxed process cannot ask whether it is a child of `vfork`, which would speak for its parent.
    if !is_sandboxed() {
        leave(code);
    }
    exit_now(code)
}

fn is_first(session: &Session, sender: Sender) -> bool {
    sender.pid != 0 && session.header().first.load(Relaxed) == sender.bits()
}

fn leave(code: c_int) {
    let Some(session) = Session::current() else { return };
    let mut sender = session.sender();
    let status = u64::from(code as u8) | u64::from(parent()) << 8;
    let mut message = Message::Leaving {
        status,
        misses: u64::MAX,
        reaped_misses: 0,
        reaped_minor_faults: 0,
        read_bytes: 0,
    };
    if !is_sandboxed() {
        // A child of `vfork` has its parent's memory, and so its identity.
        if std::mem::replace(&mut sender.pid, std::process::id()) == sender.pid {
            touches::ask(Ask::Leaving, 0, 0, 0);
        }
        if let (Ok(own), Ok(reaped)) =
            (getrusage(UsageWho::RUSAGE_SELF), getrusage(UsageWho::RUSAGE_CHILDREN))
        {
            message = Message::Leaving {
                status,
                misses: own.major_page_faults() as u64,
                reaped_misses: reaped.major_page_faults() as u64,
                reaped_minor_faults: reaped.minor_page_faults() as u64,
                read_bytes: (own.block_reads() + reaped.block_reads()) as u64 * 512,
            };
        }
    }
    if session.send_as(sender, clock::now(), message, &[]) && is_first(session, sender) {
        wait_for_log(session);
    }
}

fn wait_for_log(session: &Session) {
    let header = session.header();
    let deadline = clock::now() + SECOND;
    session.wake_recorder();
    while header.dismissed.load(Acquire) == 0
        && futex::is_held(&header.recorder)
        && clock::now() < deadline
    {
        if is_sandboxed() {
            std::hint::spin_loop();
        } else {
            futex::wait(&header.dismissed, 0, 20 * MILLISECOND);
        }
    }
    let complaint = header.complaint.each_ref().map(|byte| byte.load(Relaxed));
    let length = complaint.iter().take_while(|byte| **byte != 0).count();
    if length > 0 && !is_sandboxed() && STANDARD_ERROR.get() == Some(&standard_error()) {
        complain(&complaint[..length]);
    }
}
