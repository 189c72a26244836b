//! Starting the recorder so that the program gains no child, signal, thread or descriptor.
//!
//! The recorder's parent is an intermediate that has no exit signal, so neither `SIGCHLD` nor `wait`
//! tells the program of it.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd};
use rustix::fs::{AtFlags, CWD, OFlags, RawDir, statat};
use rustix::io::{Errno, FdFlags, fcntl_dupfd_cloexec, fcntl_setfd, read};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, child_subreaper, set_child_subreaper, setsid};

use super::environment::{Environment, pointer_array};
use crate::preload::objects;
use crate::protocol::address;
use crate::protocol::start::{MAX_ANSWER, TASK_VARIABLE};
use crate::sys::files::{self, DirectCalls};
use crate::sys::process::{self, exit_now, fork_unseen, reap_unseen};
use crate::sys::raw::{pointer, syscall};
use crate::sys::signals::BlockedSignals;
use crate::types::{ShortText, decimal};

/// Long enough to load the recorder from a cold, busy disk.
const TIMEOUT: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

/// Whether a child would be born into another pid namespace, as after `unshare --pid`. Ours would be
/// its PID 1, in place of the program's first child. The kernel refuses threads there too.
pub(super) fn children_are_foreign() -> bool {
    const FOR_CHILDREN: &CStr = c"/proc/self/ns/pid_for_children";
    // That link is unreadable until the namespace has a process.
    let theirs = files::stat(FOR_CHILDREN).ok().map(|namespace| namespace.st_ino as u32);
    statat(CWD, FOR_CHILDREN, AtFlags::SYMLINK_NOFOLLOW).is_ok()
        && theirs != process::pid_namespace(&DirectCalls)
}

/// Returns the recorder's answer, or `None` where no recorder can be started.
pub(super) fn start_recorder<'a>(
    environment: &Environment,
    buffer: &'a mut [u8; MAX_ANSWER],
) -> Option<&'a [u8]> {
    let (answer, low_fd) = pipe_with(PipeFlags::CLOEXEC).ok()?;
    // Above the standard streams, which the recorder replaces.
    let answer_to = fcntl_dupfd_cloexec(&low_fd, 3).ok()?;
    drop(low_fd);

    let mut task = ShortText::<64>::new(TASK_VARIABLE.as_bytes());
    task.push(b"=").push_number(process::id().into());
    task.push(b":").push_number(answer_to.as_raw_fd() as u64);
    let mut not_itself = ShortText::<64>::new(address::VARIABLE.as_bytes());
    not_itself.push(b"=").push(address::NOBODY.as_bytes());
    let inherited = ["FAULTMAP_", "LD_LIBRARY_PATH=", "HOME="].into_iter();
    let inherited = inherited.flat_map(|start| environment.starting_with(start));
    let variables = [task.as_c_str(), not_itself.as_c_str()].into_iter().chain(inherited);
    let variables = pointer_array(variables.map(CStr::as_ptr))?;
    let (loader, library) = (objects::dynamic_loader()?.path(), objects::this_library()?.path());
    let arguments = [loader.as_ptr(), library.as_ptr(), core::ptr::null()];
    spawn(&arguments, variables.as_ptr().cast(), answer_to.as_fd())?;
    drop(answer_to);

    let mut ready = [PollFd::new(&answer, PollFlags::IN)];
    while poll(&mut ready, Some(&TIMEOUT)) == Err(Errno::INTR) {}
    if !ready[0].revents().contains(PollFlags::IN) {
        return None;
    }
    let length = read(&answer, &mut *buffer).ok()?;
    buffer.get(..length)
}

/// Waits for a recorder that has failed to end, so that systemd cannot take it for a daemon. The end of
/// its pipe comes too early for that.
pub(super) fn wait_for_end(pid: &[u8]) {
    let mut path = ShortText::<64>::new(b"/proc/");
    path.push(pid).push(b"/stat");
    for _ in 0..1000 {
        let mut start = [0; 32];
        let file = files::open(path.as_c_str(), OFlags::RDONLY);
        let is_gone = file.and_then(|file| read(file, &mut start)).is_err();
        if is_gone || start.windows(3).any(|text| text == b") Z") {
            return;
        }
        let _ = poll(&mut [], Some(&Timespec { tv_sec: 0, tv_nsec: 1_000_000 }));
    }
}

/// Both lists end in null.
fn spawn(
    arguments: &[*const c_char; 3],
    variables: *const *const c_char,
    keep: BorrowedFd,
) -> Option<()> {
    // An orphan comes back to PID 1, so there the intermediate has to stay as the recorder's parent.
    let must_stay = process::id() == 1;
    let _signals = BlockedSignals::all()?;
    // An orphan also comes back to a subreaper. rustix spells that flag as a pid.
    let was_subreaper =
        matches!(child_subreaper(), Ok(Some(_))) && set_child_subreaper(None).is_ok();
    // SAFETY: both children make only system calls, with signals blocked.
    let intermediate = unsafe {
        let intermediate = fork_unseen();
        if intermediate == Ok(None) {
            // Out of the terminal's reach, or Ctrl-C would end the recorder before the program.
            let _ = setsid();
            if fork_unseen() == Ok(None) {
                let _ = fcntl_setfd(keep, FdFlags::empty());
                let call = [pointer(arguments[0]), pointer(arguments), pointer(variables)];
                let _ = syscall(libc::SYS_execve, call);
            } else if must_stay {
                sleep_for_ever();
            }
            exit_now(0);
        }
        intermediate.ok().flatten()
    };
    if !must_stay && let Some(intermediate) = intermediate {
        reap_unseen(intermediate);
    }
    if was_subreaper {
        let _ = set_child_subreaper(Some(Pid::INIT));
    }
    intermediate.map(drop)
}

/// Closes every descriptor first, since a pipe that stays open here keeps its reader waiting.
///
/// # Safety
///
/// The caller is a child whose descriptors are copies, and which runs none of the program's code.
unsafe fn sleep_for_ever() -> ! {
    if let Ok(folder) = files::open(c"/proc/self/fd", OFlags::RDONLY) {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut entries = RawDir::new(&folder, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            if let Some(fd) = decimal(entry.file_name().to_bytes())
                && fd != folder.as_raw_fd() as u64
            {
                // SAFETY: the caller's promise.
                unsafe { rustix::io::close(fd as _) };
            }
        }
    }
    loop {
        let _ = poll(&mut [], None);
    }
}
