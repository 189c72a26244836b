//! The program's `errno`. Our own system calls go past the C library, and leave it alone.

use libc::{c_int, c_long};

fn place() -> *mut c_int {
    // SAFETY: it has no precondition.
    unsafe { libc::__errno_location() }
}

/// Reports a system call's result as a C function does.
pub(super) fn as_in_c(result: rustix::io::Result<usize>) -> c_long {
    match result {
        Ok(value) => value as c_long,
        Err(error) => {
            // SAFETY: the place is this thread's own.
            unsafe { place().write(error.raw_os_error()) };
            -1
        }
    }
}

/// For work that calls the C library.
pub(super) fn keeping<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the place is this thread's own.
    let before = unsafe { place().read() };
    let result = work();
    // SAFETY: as above.
    unsafe { place().write(before) };
    result
}
