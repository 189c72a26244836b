//! Finding out whether a seccomp filter kills for a system call, by making it in a hidden child.

use libc::c_long;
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
    // SAFETY: the child only makes system calls, and exits.
    match unsafe { fork_unseen() } {
        Ok(Some(child)) => Some(reap_unseen(child) == Some(0)),
        Ok(None) => {
            // A kill by the filter is to leave no core file.
            let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
            for call in calls {
                // SAFETY: -1 is no descriptor, address, clock or set of flags, so the call does
                // nothing. The child has only copies to lose anyway.
                let _ = unsafe { syscall(*call, [usize::MAX; 6]) };
            }
            exit_now(0)
        }
        Err(_) => None,
    }
}
