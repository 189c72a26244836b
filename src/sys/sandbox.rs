//! What a recorder can use under the seccomp filters that it has inherited.

use std::sync::OnceLock;

use super::files::DirectCalls;
use super::process::ProcessStatus;
use super::residency::SYS_CACHESTAT;
use super::seccomp;

/// The calls that some filters kill for, and that a recording can do without.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Survivable {
    pub perf: bool,
    pub mincore: bool,
    pub cachestat: bool,
    pub pidfd: bool,
    pub ioctl: bool,
}

impl Survivable {
    /// Under a filter, tries each call in a child that nobody else can see.
    pub fn find() -> Self {
        if filter_count() == Some(0) {
            return Self { perf: true, mincore: true, cachestat: true, pidfd: true, ioctl: true };
        }
        Self {
            perf: survives_all(&[libc::SYS_perf_event_open]),
            mincore: survives_all(&[libc::SYS_mincore]),
            cachestat: survives_all(&[SYS_CACHESTAT]),
            pidfd: survives_all(&[libc::SYS_pidfd_open]),
            ioctl: survives_ioctl(),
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

pub(crate) fn survives_ioctl() -> bool {
    survives_all(&[libc::SYS_ioctl])
}

/// Reading page tables, and opening a userfaultfd.
pub(crate) fn survives_touches() -> (bool, bool) {
    (survives_ioctl(), survives_all(&[libc::SYS_ioctl, libc::SYS_userfaultfd]))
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

/// What no recorder can do without.
pub(crate) fn survives_recording() -> bool {
    is_not_fatal(seccomp::RECORDER_CALLS)
}

/// What the library needs as well.
pub(crate) fn survives_preloading() -> bool {
    survives_all(seccomp::LIBRARY_CALLS)
}

/// What the recorder's threads need as well, inside a program.
pub(crate) fn survives_threads() -> bool {
    is_not_fatal(&[libc::SYS_clone3, libc::SYS_close_range, libc::SYS_ioctl])
}

pub(crate) fn survives_uname() -> bool {
    survives_all(&[libc::SYS_uname])
}

pub(crate) fn survives_making_folders() -> bool {
    survives_all(&[libc::SYS_mkdirat])
}

/// Whether a filter kills for this call, or fails it. So it seems too if the kernel lacks the call.
pub(crate) fn refuses(call: libc::c_long) -> bool {
    filter_count() != Some(0) && seccomp::is_refused(call)
}

fn survives_all(calls: &[libc::c_long]) -> bool {
    filter_count() == Some(0) || seccomp::survives(calls) == Some(true)
}

/// Where no child may be started, the calls that a recording cannot do without go untried.
pub(super) fn is_not_fatal(calls: &[libc::c_long]) -> bool {
    filter_count() == Some(0) || seccomp::survives(calls) != Some(false)
}

static KEPT_FILTER_COUNT: OnceLock<Option<u64>> = OnceLock::new();

/// Saves asking again, in a process that only records and so never installs a filter.
pub(crate) fn keep_filter_count() {
    KEPT_FILTER_COUNT.get_or_init(read_filter_count);
}

/// How many filters the calling thread is under.
pub(crate) fn filter_count() -> Option<u64> {
    KEPT_FILTER_COUNT.get().copied().unwrap_or_else(read_filter_count)
}

fn read_filter_count() -> Option<u64> {
    ProcessStatus::read(&DirectCalls, c"/proc/thread-self/status").map(|status| status.filters)
}
