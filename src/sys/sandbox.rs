//! Which system calls a seccomp filter lets us live through.

use std::ffi::CStr;

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use crate::types::decimal;

/// The calls that some filters kill for, and that a recording can do without.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Survivable {
    pub perf: bool,
    pub mincore: bool,
    pub cachestat: bool,
    pub pidfd: bool,
}

impl Survivable {
    /// Under a filter, tries each call in a child that nobody else can see.
    pub fn find() -> Self {
        if filter_count() == Some(0) {
            return Self { perf: true, mincore: true, cachestat: true, pidfd: true };
        }
        Self {
            // SAFETY: a null attribute makes the call fail with `EFAULT`.
            perf: survives(|| unsafe {
                libc::syscall(libc::SYS_perf_event_open, 0usize, 0usize, -1isize, -1isize, 0usize);
            }),
            mincore: survives(|| super::residency::rehearse(false)),
            cachestat: survives(|| super::residency::rehearse(true)),
            pidfd: survives(|| drop(super::pidfd::open(0))),
        }
    }
}

/// Both sides of handing out a descriptor.
pub(crate) fn survives_sockets() -> bool {
    survives_all(&[
        libc::SYS_socket,
        libc::SYS_bind,
        libc::SYS_connect,
        libc::SYS_setsockopt,
        libc::SYS_sendto,
        libc::SYS_sendmsg,
        libc::SYS_recvfrom,
        libc::SYS_recvmsg,
    ])
}

/// Reading page tables, and opening a userfaultfd.
pub(crate) fn survives_touches() -> (bool, bool) {
    (survives_all(&[libc::SYS_ioctl]), survives_all(&[libc::SYS_ioctl, libc::SYS_userfaultfd]))
}

#[cfg(feature = "metrics")]
pub(crate) fn survives_serving() -> bool {
    survives_sockets()
        && survives_all(&[
            libc::SYS_listen,
            libc::SYS_accept4,
            libc::SYS_getsockname,
            libc::SYS_ioctl,
        ])
}

pub(crate) fn survives_rotating() -> bool {
    survives_all(&[libc::SYS_renameat2, libc::SYS_unlinkat])
}

/// What no recorder can do without, beyond the calls that loading any program takes.
pub(crate) fn survives_recording() -> bool {
    survives_all(&[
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
    ])
}

/// What the library needs as well.
pub(crate) fn survives_preloading() -> bool {
    survives_all(&[
        libc::SYS_getppid,
        libc::SYS_getrusage,
        libc::SYS_memfd_create,
        libc::SYS_mremap,
    ])
}

/// What the recorder's threads need as well, inside a program.
pub(crate) fn survives_threads() -> bool {
    survives_all(&[libc::SYS_clone3, libc::SYS_close_range, libc::SYS_fstatfs, libc::SYS_ioctl])
}

fn survives_all(calls: &[libc::c_long]) -> bool {
    // SAFETY: -1 is no descriptor, address, clock or set of flags, so each call does nothing.
    let rehearse = |call: &libc::c_long| unsafe {
        libc::syscall(*call, -1isize, -1isize, -1isize, -1isize, -1isize, -1isize);
    };
    filter_count() == Some(0) || survives(|| calls.iter().for_each(rehearse))
}

/// `call` runs in a copy of this process, so it may only make system calls.
fn survives(call: impl FnOnce()) -> bool {
    // SAFETY: the child only makes system calls, and exits.
    unsafe {
        match fork_unseen() {
            0 => {
                // A kill by the filter is to leave no core file.
                libc::syscall(
                    libc::SYS_prctl,
                    libc::PR_SET_DUMPABLE as usize,
                    0usize,
                    0usize,
                    0usize,
                    0usize,
                );
                call();
                exit_now(0)
            }
            -1 => false,
            child => reap_unseen(child) == Some(0),
        }
    }
}

/// Like `fork`, but the child sends no `SIGCHLD`, `wait` does not see it, and no handler runs.
///
/// # Safety
///
/// The child may only make system calls: locks of other threads stay locked in it.
pub(crate) unsafe fn fork_unseen() -> libc::pid_t {
    // SAFETY: with all arguments 0 their order, which differs between architectures, is moot.
    unsafe { libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) as libc::pid_t }
}

/// Waits for a child of [`fork_unseen`], and returns its wait status.
pub(crate) fn reap_unseen(child: libc::pid_t) -> Option<libc::c_int> {
    let mut status = 0;
    loop {
        // SAFETY: the status is a valid place to write.
        if unsafe { libc::waitpid(child, &mut status, libc::__WCLONE) } == child {
            return Some(status);
        }
        if nix::Error::last() != nix::Error::EINTR {
            return None;
        }
    }
}

/// `_exit`, without the shim's hook on it.
pub(crate) fn exit_now(code: libc::c_int) -> ! {
    loop {
        // SAFETY: it ends the process.
        unsafe { libc::syscall(libc::SYS_exit_group, libc::c_long::from(code)) };
    }
}

/// How many filters the calling thread is under. Before Linux 5.9, any number counts as 1.
pub(crate) fn filter_count() -> Option<u64> {
    filter_count_in(c"/proc/thread-self/status")
}

/// The same, from any `status` file. It makes only calls that the dynamic loader has made before, and
/// does not allocate.
#[inline(always)]
pub(crate) fn filter_count_in(status: &CStr) -> Option<u64> {
    let file = open(status, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty()).ok()?;
    // Only a line's start is kept: the list of groups can be of any length.
    let (mut text, mut line, mut length, mut mode) = ([0u8; 1536], [0u8; 40], 0, None);
    while let count @ 1.. = nix::unistd::read(&file, &mut text).ok()? {
        for &byte in &text[..count] {
            if byte != b'\n' {
                line[length.min(line.len() - 1)] = byte;
                length += 1;
                continue;
            }
            let line = &line[..std::mem::take(&mut length).min(line.len())];
            if let Some(count) = line.strip_prefix(b"Seccomp_filters:\t") {
                return decimal(count);
            }
            mode = mode.or(line.strip_prefix(b"Seccomp:\t").and_then(decimal));
        }
    }
    mode.map(|mode| mode.min(1))
}
