//! The hooks on `prctl`, `syscall` and `ioctl`. They report nothing. They notice that the program is
//! about to sandbox itself or to use userfaultfd, in time for us to get out of its way.

use libc::{c_int, c_long, c_ulong, c_void};

use super::next;
use crate::preload::sandboxed::{announces_filter, is_sandboxed, set_sandboxed};
use crate::preload::session::Session;
use crate::preload::start::in_process;
use crate::preload::touches;
use crate::sys::userfault;

pub(crate) unsafe fn prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
    before(libc::SYS_prctl, [option as c_ulong, a, b]);
    // SAFETY: this is the program's own call.
    unsafe { next::prctl(option, a, b, c, d) }
}

pub(crate) unsafe fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    before(libc::SYS_ioctl, [fd as c_ulong, request, 0]);
    // SAFETY: this is the program's own call.
    unsafe { next::ioctl(fd, request, argument) }
}

/// libseccomp installs its filters through this.
pub(crate) unsafe fn syscall(
    number: c_long,
    a: c_ulong,
    b: c_ulong,
    c: c_ulong,
    d: c_ulong,
    e: c_ulong,
    f: c_ulong,
) -> c_long {
    // The kernel reads only the low half of the number.
    before((number as c_int).into(), [a, b, c]);
    // SAFETY: this is the program's own call.
    unsafe { next::syscall(number, a, b, c, d, e, f) }
}

fn before(number: c_long, [a, b, c]: [c_ulong; 3]) {
    if announces_filter(number, [a, b, c]) && !is_sandboxed() {
        touches::withdraw();
        // A filter can be put on all threads at once, so ours have to be gone by then.
        in_process::end_for_sandbox();
        if let Some(session) = Session::current() {
            // This is the last chance to prepare for noticing a fork.
            session.sender();
        }
        set_sandboxed();
    }
    if number == libc::SYS_ioctl && userfault::is_handshake(b) {
        touches::withdraw();
    }
    touches::before_call(number, core::ptr::without_provenance(a as usize), b as usize, c as c_int);
}
