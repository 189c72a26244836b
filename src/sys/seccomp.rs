//! Finding out whether a seccomp filter kills for a system call, by making it in a hidden child.

use libc::c_long;
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::process::{exit_now, fork_unseen, reap_unseen};
use super::raw::syscall;

/// What no recorder can do without, beyond the calls that every dynamic loader makes.
pub(crate) const RECORDER_CALLS: &[c_long] = &[
    libc::SYS_clock_nanosleep,
    libc::SYS_eventfd2,
    libc::SYS_fchmod,
    libc::SYS_fcntl,
    libc::SYS_flock,
    libc::SYS_fstatfs,
    libc::SYS_ftruncate,
    libc::SYS_futex,
    libc::SYS_getdents64,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_madvise,
    libc::SYS_newfstatat,
    libc::SYS_openat,
    libc::SYS_pipe2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
    libc::SYS_ppoll,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_readlink,
    libc::SYS_readlinkat,
    libc::SYS_rt_sigprocmask,
    libc::SYS_sched_yield,
    libc::SYS_statx,
];

/// What the library needs as well.
pub(crate) const LIBRARY_CALLS: &[c_long] = &[
    libc::SYS_clock_gettime,
    libc::SYS_getppid,
    libc::SYS_getrusage,
    libc::SYS_memfd_create,
    libc::SYS_mremap,
];

/// Whether the calling thread would live through all of these calls. `None` if no child can be
/// started to try them.
pub(crate) fn survives(calls: &[c_long]) -> Option<bool> {
    try_in_child(calls).map(|status| libc::WIFEXITED(status))
}

/// Whether the call kills, or fails for another reason than its arguments.
pub(crate) fn is_refused(call: c_long) -> bool {
    try_in_child(&[call]).is_some_and(|status| {
        !libc::WIFEXITED(status)
            || [libc::EPERM, libc::EACCES, libc::ENOSYS].contains(&libc::WEXITSTATUS(status))
    })
}

/// Returns the wait status of a child that makes the calls, and exits with the last one's error.
fn try_in_child(calls: &[c_long]) -> Option<libc::c_int> {
    // SAFETY: the child only makes system calls, and exits.
    match unsafe { fork_unseen() }.ok()? {
        Some(child) => Some(reap_unseen(child).unwrap_or(libc::SIGSYS)),
        None => {
            // A kill by the filter is to leave no core file.
            let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
            let mut error = 0;
            for call in calls {
                // SAFETY: -1 is no descriptor, address, clock or set of flags, so the call does
                // nothing. The child has only copies to lose anyway.
                let result = unsafe { syscall(*call, [usize::MAX; 6]) };
                error = result.err().map_or(0, Errno::raw_os_error);
            }
            exit_now(error)
        }
    }
}
