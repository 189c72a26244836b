//! Noticing that the program puts itself under a seccomp filter, which may kill for any call of ours.

use std::arch::asm;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{c_int, c_long, c_ulong};
use nix::errno::Errno;

use super::hooks::keeping_errno;
use super::session::Session;
use super::touches;
use crate::hosts::in_process;
use crate::sys::sandbox::filter_count_in;
use crate::sys::userfault;
use crate::types::Pid;

static IS_SANDBOXED: AtomicBool = AtomicBool::new(false);

/// The process may be under a filter that the recorder has not tried. From then on the shim makes no
/// system call beyond the program's own.
pub(super) fn is_sandboxed() -> bool {
    IS_SANDBOXED.load(Relaxed)
}

/// Looks for filters that were added before the last `exec`. Without `/proc` there may be any.
pub(super) fn compare_with_recorder(its_filters: u64) {
    // Constructors run on the first thread, whose own folder takes the kernel longer to find.
    if filter_count_in(c"/proc/self/status").is_none_or(|filters| filters > its_filters) {
        IS_SANDBOXED.store(true, Relaxed);
    }
}

/// The calling thread's id, from glibc's note of it, which a raw `clone` leaves stale.
pub(super) fn thread_id() -> Pid {
    let mut clock = !0;
    // SAFETY: the thread is alive, and the clock is a valid place to write.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
    // The kernel's name for a thread's clock is its id, inverted, above three bits of type.
    !(clock >> 3) as Pid
}

/// `syscall`, through which libseccomp installs its filters. The `prctl` hook ends here too.
///
/// # Safety
///
/// That of the system call.
pub unsafe fn syscall(
    number: c_long,
    a: c_ulong,
    b: c_ulong,
    c: c_ulong,
    d: c_ulong,
    e: c_ulong,
    f: c_ulong,
) -> c_long {
    // A null filter is how programs ask whether the kernel has seccomp.
    let announces_filter = match (number as c_int as c_long, a as c_int) {
        (libc::SYS_prctl, libc::PR_SET_NO_NEW_PRIVS) => true,
        (libc::SYS_prctl, libc::PR_SET_SECCOMP) => {
            b != c_ulong::from(libc::SECCOMP_MODE_FILTER) || c != 0
        }
        (libc::SYS_seccomp, operation) => {
            operation == libc::SECCOMP_SET_MODE_FILTER as c_int && c != 0
        }
        _ => false,
    };
    if announces_filter && !is_sandboxed() {
        withdraw();
    }
    if number == libc::SYS_ioctl && userfault::is_handshake(b) {
        touches::withdraw();
    }
    touches::before_call(number, std::ptr::without_provenance(a as usize), b as usize, c as c_int);
    let result: c_long;
    // SAFETY: this is the caller's own call, made as the kernel's ABI prescribes.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, in("x4") e, in("x5") f, options(nostack),
        );
    }
    if (-4095..0).contains(&result) {
        Errno::set_raw(-result as c_int);
        return -1;
    }
    result
}

#[cold]
fn withdraw() {
    touches::withdraw();
    // A filter can be put on all threads at once, so ours have to be gone by then.
    if let Some(session) = Session::current() {
        keeping_errno(|| in_process::end_for_sandbox(|| session.wake_recorder()));
    }
    IS_SANDBOXED.store(true, Relaxed);
}
