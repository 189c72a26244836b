//! `ioctl`, which is how every program that uses userfaultfd itself begins to.

use std::sync::OnceLock;

use libc::{c_int, c_long, c_ulong, c_void};

use super::touches;
use crate::sys::userfault;

type Ioctl = unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int;

/// Other preloaded libraries emulate devices there, so this one call is passed on.
static NEXT: OnceLock<Ioctl> = OnceLock::new();

/// For the constructor, since a hook must not look up a symbol.
pub(super) fn find_next() {
    // SAFETY: the name is a C string.
    let next = unsafe { libc::dlsym(libc::RTLD_NEXT, c"ioctl".as_ptr()) };
    if !next.is_null() {
        // SAFETY: whatever is called `ioctl` has that type.
        let _ = NEXT.set(unsafe { std::mem::transmute::<*mut c_void, Ioctl>(next) });
    }
}

/// # Safety
///
/// That of the request.
pub unsafe fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    if userfault::is_handshake(request) {
        touches::withdraw();
    }
    // SAFETY: this is the program's own call.
    unsafe {
        match NEXT.get() {
            Some(next) => next(fd, request, argument),
            None => libc::syscall(libc::SYS_ioctl, c_long::from(fd), request, argument) as c_int,
        }
    }
}
