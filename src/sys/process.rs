//! The calling process: its status and totals, a child that the program cannot see, and its end.

use core::ffi::CStr;

use libc::c_int;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::files::FileCalls;
use super::raw::{pointer, syscall};
use crate::types::{Pid, decimal};

pub(crate) fn id() -> Pid {
    rustix::process::getpid().as_raw_pid() as Pid
}

/// 0 if the parent is outside this pid namespace.
pub(crate) fn parent_id() -> Pid {
    rustix::process::Pid::as_raw(rustix::process::getppid()) as Pid
}

/// The inode that names this process's pid namespace.
pub(crate) fn pid_namespace(calls: &dyn FileCalls) -> Option<u32> {
    calls.stat(c"/proc/self/ns/pid").map(|namespace| namespace.st_ino as u32)
}

/// `getrusage`, for one of the `RUSAGE_` numbers.
pub(crate) fn usage(who: c_int) -> Option<libc::rusage> {
    // SAFETY: all zeros is a valid `rusage`, and that is what the kernel writes.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        syscall(libc::SYS_getrusage, [who as usize, pointer(&raw mut usage)]).ok()?;
        Some(usage)
    }
}

/// What a `status` file in `/proc` says.
#[derive(Clone, Copy)]
pub(crate) struct ProcessStatus {
    /// How many seccomp filters it is under. Before Linux 5.9, any number counts as 1.
    pub filters: u64,
    /// Its pid namespace is the one that this `/proc` was mounted for, and not one inside that.
    pub is_in_namespace_of_proc: bool,
}

impl ProcessStatus {
    pub fn read(calls: &dyn FileCalls, path: &CStr) -> Option<Self> {
        let file = calls.open(path, OFlags::RDONLY)?;
        let mut buffer = [core::mem::MaybeUninit::uninit(); 1536];
        // Only a line's start is kept: the list of groups can be of any length.
        let (mut start, mut length) = ([0u8; 40], 0);
        let (mut mode, mut is_in_namespace_of_proc) = (None, false);
        while let (text @ [_, ..], _) = rustix::io::read(&file, &mut buffer).ok()? {
            for &mut byte in text {
                if byte != b'\n' {
                    if let Some(place) = start.get_mut(length) {
                        *place = byte;
                        length += 1;
                    }
                    continue;
                }
                let line = start.get(..core::mem::take(&mut length))?;
                if let Some(pids) = line.strip_prefix(b"NSpid:\t") {
                    is_in_namespace_of_proc = decimal(pids).is_some();
                } else if let Some(number) = line.strip_prefix(b"Seccomp:\t") {
                    mode = decimal(number);
                } else if let Some(count) = line.strip_prefix(b"Seccomp_filters:\t") {
                    return Some(Self { filters: decimal(count)?, is_in_namespace_of_proc });
                }
            }
        }
        Some(Self { filters: mode?.min(1), is_in_namespace_of_proc })
    }
}

/// Like `fork`, but the child sends no `SIGCHLD`, `wait` does not see it, and no handler runs.
/// Returns `None` in the child.
///
/// # Safety
///
/// The child may only make system calls: locks of other threads stay locked in it.
pub(crate) unsafe fn fork_unseen() -> Result<Option<Pid>> {
    // SAFETY: with all arguments 0 their order, which differs between architectures, is moot.
    let child = unsafe { syscall(libc::SYS_clone, []) }?;
    Ok((child != 0).then_some(child as Pid))
}

/// Waits for a child of [`fork_unseen`], and returns its wait status.
pub(crate) fn reap_unseen(child: Pid) -> Option<c_int> {
    let mut status = 0;
    loop {
        let arguments = [child as usize, pointer(&raw mut status), libc::__WCLONE as usize];
        // SAFETY: the status is a valid place to write.
        match unsafe { syscall(libc::SYS_wait4, arguments) } {
            Ok(_) => return Some(status),
            Err(Errno::INTR) => {}
            Err(_) => return None,
        }
    }
}

/// `_exit`, without any hook on it.
pub(crate) fn exit_now(code: c_int) -> ! {
    loop {
        // SAFETY: it ends the process.
        let _ = unsafe { syscall(libc::SYS_exit_group, [code as usize]) };
    }
}
