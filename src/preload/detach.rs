//! Starting the recorder so that the program gains no child, signal, thread or descriptor.
//!
//! The recorder is this library, run by the dynamic loader as a program. Its parent is an
//! intermediate that has no exit signal, so neither `SIGCHLD` nor `wait` tells the program of it.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;

use libc::{c_char, c_void};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::stat::{lstat, stat};

use crate::hosts::detached::{self, Answer};
use crate::protocol::address::{self, RecorderAddress};
use crate::sys::descriptors;
use crate::sys::sandbox::{exit_now, fork_unseen, reap_unseen};

/// Tells the recorder whom to record, and on which descriptor to answer.
const VARIABLE: &str = "FAULTMAP_RECORDER";

/// Long enough to load the recorder from a cold, busy disk.
const PATIENCE_MILLIS: u16 = 10_000;

/// Whether a child would be born into another pid namespace, as after `unshare --pid`. Ours would be
/// its PID 1, in place of the program's first child. The kernel refuses threads there too.
pub(super) fn children_are_foreign() -> bool {
    const FOR_CHILDREN: &CStr = c"/proc/self/ns/pid_for_children";
    // That link is unreadable until the namespace has a process.
    let inode = |link: &CStr| stat(link).ok().map(|namespace| namespace.st_ino);
    lstat(FOR_CHILDREN).is_ok() && inode(FOR_CHILDREN) != inode(c"/proc/self/ns/pid")
}

/// Returns `None` where no recorder can be started.
pub(super) fn start_recorder() -> Option<Answer> {
    let (answer, low_fd) = nix::unistd::pipe2(OFlag::O_CLOEXEC).ok()?;
    // SAFETY: `F_DUPFD_CLOEXEC` returns a new descriptor. It is above the standard streams.
    let answer_to =
        unsafe { OwnedFd::from_raw_fd(fcntl(&low_fd, FcntlArg::F_DUPFD_CLOEXEC(3)).ok()?) };
    drop(low_fd);

    // SAFETY: it reads a value that the kernel passed at exec.
    let loader = object_at(unsafe { libc::getauxval(libc::AT_BASE) } as *const c_void)?;
    let library = object_at(start_recorder as *const c_void)?;
    let inherited = std::env::vars_os()
        .map(|(name, value)| [name.into_vec(), value.into_vec()].join(&b'='))
        .filter(|entry| entry.starts_with(b"FAULTMAP_") || entry.starts_with(b"LD_LIBRARY_PATH="));
    let own = format!("{VARIABLE}={}:{}", std::process::id(), answer_to.as_raw_fd());
    let not_itself = format!("{}={}", address::VARIABLE, address::NOBODY);
    let environment: Vec<_> = [own.into_bytes(), not_itself.into_bytes()]
        .into_iter()
        .chain(inherited)
        .flat_map(CString::new)
        .collect();
    let environment: Vec<_> =
        environment.iter().map(|entry| entry.as_ptr()).chain([std::ptr::null()]).collect();
    spawn(
        &[loader.as_ptr(), library.as_ptr(), std::ptr::null()],
        &environment,
        answer_to.as_raw_fd(),
    )?;
    drop(answer_to);

    let mut ready = [PollFd::new(answer.as_fd(), PollFlags::POLLIN)];
    while poll(&mut ready, PollTimeout::from(PATIENCE_MILLIS)) == Err(nix::Error::EINTR) {}
    ready[0].revents().filter(|events| events.contains(PollFlags::POLLIN))?;
    let mut text = [0; libc::PIPE_BUF];
    let length = File::from(answer).read(&mut text).ok()?;
    let text = String::from_utf8_lossy(&text[..length]);
    Some(match text.split_once(' ')? {
        ("failed", why) => Answer::Failed(why.into()),
        (invitation, warning) => {
            Answer::Recording(RecorderAddress::parse(invitation.as_bytes())?, warning.into())
        }
    })
}

/// The path of the loaded object that holds `address`.
fn object_at(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: all zeros is a valid `Dl_info`, and the loader's name for an object lives as long as
    // the object. Neither the loader nor this library is ever unloaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| CStr::from_ptr(info.dli_fname))
    }
}

fn spawn(arguments: &[*const c_char], environment: &[*const c_char], keep: RawFd) -> Option<()> {
    // An orphan comes back to PID 1, so there the intermediate has to stay as the recorder's parent.
    let open_fds = if std::process::id() == 1 { Some(descriptors::list().ok()?) } else { None };
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).ok()?;
    // An orphan also comes back to a subreaper.
    let is_subreaper =
        prctl::get_child_subreaper() == Ok(true) && prctl::set_child_subreaper(false).is_ok();
    // SAFETY: both children make only system calls, with signals blocked. The arrays end in null.
    let intermediate = unsafe {
        let intermediate = fork_unseen();
        if intermediate == 0 {
            // Out of the terminal's reach, or Ctrl-C would end the recorder before the program.
            libc::setsid();
            if fork_unseen() == 0 {
                libc::fcntl(keep, libc::F_SETFD, 0);
                libc::syscall(
                    libc::SYS_execve,
                    arguments[0],
                    arguments.as_ptr(),
                    environment.as_ptr(),
                );
            } else if let Some(open_fds) = &open_fds {
                open_fds.iter().for_each(|fd| drop(OwnedFd::from_raw_fd(*fd)));
                loop {
                    libc::pause();
                }
            }
            exit_now(0);
        }
        intermediate
    };
    if intermediate > 0 && open_fds.is_none() {
        reap_unseen(intermediate);
    }
    if is_subreaper {
        let _ = prctl::set_child_subreaper(true);
    }
    let _ = mask.thread_set_mask();
    (intermediate > 0).then_some(())
}

/// The recorder's `main`.
pub(super) fn run_recorder() -> ! {
    let task = std::env::var(VARIABLE).ok().and_then(|text| {
        let (pid, fd) = text.split_once(':')?;
        Some((pid.parse().ok()?, fd.parse::<RawFd>().ok()?))
    });
    let (Some((pid, answer_fd)), Ok(inherited)) = (task, descriptors::list()) else {
        super::start::complain(b"this library is for LD_PRELOAD, and cannot be run by itself");
        exit_now(2)
    };
    // These were meant for the program.
    for resource in [Resource::RLIMIT_AS, Resource::RLIMIT_DATA, Resource::RLIMIT_CPU] {
        let _ = getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, hard, hard));
    }
    // It may be the only way to name the log, as in `/dev/fd/3`, so nothing is closed just yet.
    descriptors::fill_standard_streams();
    let let_go = || {
        // A pipe that stays open here keeps its reader waiting, as in `$(program)`.
        // SAFETY: nothing in this process owns the descriptors that it inherited.
        inherited
            .iter()
            .filter(|fd| **fd != answer_fd)
            .for_each(|fd| drop(unsafe { OwnedFd::from_raw_fd(*fd) }));
        descriptors::fill_standard_streams();
    };
    let answer = |answer: Answer| {
        let mut text = match answer {
            Answer::Recording(invitation, warning) => format!("{invitation} {warning}"),
            Answer::Failed(why) => format!("failed {why}"),
        }
        .into_bytes();
        text.truncate(libc::PIPE_BUF);
        // SAFETY: the descriptor was inherited for this one use.
        unsafe { File::from_raw_fd(answer_fd) }.write_all(&text).is_ok()
    };
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        detached::record(pid, let_go, answer)
    }));
    exit_now(outcome.is_err().into())
}
