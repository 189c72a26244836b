//! The end of a process: its last totals, and the first process's wait for the log.

use core::sync::atomic::Ordering::Relaxed;

use libc::{c_int, c_void};

use super::next;
use crate::preload::identity::parent_id;
use crate::preload::once::SetOnce;
use crate::preload::sandboxed::is_sandboxed;
use crate::preload::session::Session;
use crate::preload::{objects, stderr, touches};
use crate::protocol::message::{ExitFlags, HookMessage, SenderId, UNKNOWN};
use crate::protocol::touch_requests::RequestKind;
use crate::sys::{clock, process};
use crate::types::{MILLISECOND, SECOND};

/// What standard error was at the start. A daemon may have reused its number for a data file since.
static STANDARD_ERROR: SetOnce<Option<(u64, u64)>> = SetOnce::new();

/// For the constructor.
pub(in crate::preload) fn prepare(session: &Session) {
    if is_first(session, session.sender_for_once()) && !is_sandboxed() {
        STANDARD_ERROR.set(stderr::identity());
    }
}

/// Other libraries' destructors are still to run. glibc runs a handler that is registered now after
/// them, so that it sees their faults, and gives it the exit code. musl has no such handlers.
pub(crate) extern "C" fn destructor() {
    type Handler = extern "C" fn(c_int, *mut c_void);
    type OnExit = unsafe extern "C" fn(Handler, *mut c_void) -> c_int;
    extern "C" fn handler(code: c_int, _: *mut c_void) {
        report_exit(Some(code as u8));
    }
    if Session::current().is_none() {
        return;
    }
    // SAFETY: a function of that name has that type, and the library is never unloaded.
    let register =
        |found| unsafe { objects::as_function::<OnExit>(found)(handler, core::ptr::null_mut()) };
    if objects::in_libc(c"on_exit").map(register) != Some(0) {
        report_exit(None);
    }
}

/// `_exit`. Some programs, such as dash, end with it and run no destructors.
pub(crate) unsafe fn posix_exit(code: c_int) -> ! {
    report_sudden_exit(code);
    // SAFETY: this is the program's own call.
    unsafe { next::posix_exit(code) }
}

/// `_Exit`.
pub(crate) unsafe fn c_exit(code: c_int) -> ! {
    report_sudden_exit(code);
    // SAFETY: this is the program's own call.
    unsafe { next::c_exit(code) }
}

fn report_sudden_exit(code: c_int) {
    // A sandboxed process cannot ask whether it is a child of `vfork`, which would speak for its parent.
    if !is_sandboxed() {
        report_exit(Some(code as u8));
    }
}

fn is_first(session: &Session, sender: SenderId) -> bool {
    sender.pid != 0 && session.header().first.load(Relaxed) == sender.bits()
}

/// Whether glibc 2.32 or later says that this program has never started a thread.
fn is_single_threaded() -> bool {
    let flag = objects::in_libc(c"__libc_single_threaded");
    // SAFETY: a variable of that name is a byte.
    flag.is_some_and(|flag| unsafe { flag.cast::<u8>().read_volatile() } != 0)
}

fn report_exit(code: Option<u8>) {
    let Some(session) = Session::current() else { return };
    let mut sender = session.sender_for_once();
    let (mut usage, mut time) = (None, None);
    let mut flags = ExitFlags::empty();
    flags.set(ExitFlags::HAS_CODE, code.is_some());
    if !is_sandboxed() {
        // A child of `vfork` has its parent's memory, and so its identity.
        if core::mem::replace(&mut sender.pid, process::id()) == sender.pid {
            touches::request(RequestKind::Exiting, 0, 0, 0);
        }
        // Asking for the whole process has the scheduler update its accounts. That can end a short
        // command's time slice, and cost it a tenth of its time. With perf, the recorder can check
        // that there was never another thread.
        let is_one_thread =
            session.has_perf() && !is_first(session, sender) && is_single_threaded();
        flags.set(ExitFlags::ONE_THREAD, is_one_thread);
        let who = if is_one_thread { libc::RUSAGE_THREAD } else { libc::RUSAGE_SELF };
        usage = process::usage(who).zip(process::usage(libc::RUSAGE_CHILDREN));
        time = clock::now_by_system_call();
    }
    let status = u64::from(code.unwrap_or(0)) | flags.bits() | u64::from(parent_id()) << 32;
    let message = match usage {
        Some((own, reaped)) => HookMessage::Exiting {
            status,
            misses: own.ru_majflt as u64,
            reaped_misses: reaped.ru_majflt as u64,
            reaped_minor_faults: reaped.ru_minflt as u64,
            read_bytes: (own.ru_inblock + reaped.ru_inblock) as u64 * 512,
        },
        None => HookMessage::Exiting {
            status,
            misses: UNKNOWN,
            reaped_misses: 0,
            reaped_minor_faults: 0,
            read_bytes: 0,
        },
    };
    let is_sent = session.send_as(sender, time.unwrap_or_else(clock::now), message, &[]);
    if is_first(session, sender) {
        if is_sent {
            wait_for_log(session);
        }
        print_warning(session);
    }
}

fn wait_for_log(session: &Session) {
    let header = session.header();
    let deadline = clock::now() + SECOND;
    session.wake_recorder();
    while !header.may_exit() && header.has_recorder() && clock::now() < deadline {
        if is_sandboxed() {
            core::hint::spin_loop();
        } else {
            header.wait_to_exit(20 * MILLISECOND);
        }
    }
}

#[inline(never)]
fn print_warning(session: &Session) {
    if !session.header().may_exit() {
        return;
    }
    let warning = session.header().warning();
    if !warning.as_bytes().is_empty()
        && !is_sandboxed()
        && STANDARD_ERROR.get() == Some(&stderr::identity())
    {
        stderr::warn(warning.as_bytes());
    }
}
