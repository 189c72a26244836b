//! A child that waits just before `exec`, so that it can be watched from its first instruction.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::OFlag;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, fork, pipe2};

use super::process::{self, exit_now};
use crate::types::{Pid, ShortText};

/// Rust ignores `SIGPIPE` before `main`. The child is to get what we were given.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust also opens `/dev/null` in place of a closed standard stream.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Notes what Rust's runtime is about to change. [`before_main`] has it called in time.
pub(crate) extern "C" fn remember_inheritance() {
    for (fd, was_closed) in (0..).zip(&WAS_CLOSED) {
        // SAFETY: `F_GETFD` changes nothing.
        was_closed.store(unsafe { libc::fcntl(fd, libc::F_GETFD) } == -1, Ordering::Relaxed);
    }
    // SAFETY: all zeros is a valid `sigaction`, and a null new action changes nothing.
    let old = unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut old);
        old
    };
    SIGPIPE_WAS_IGNORED.store(old.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
}

/// Makes [`remember_inheritance`] a constructor. It is a macro so that only the command gets one.
#[allow(unused_macros, reason = "only the command has it")]
macro_rules! before_main {
    () => {
        #[allow(unsafe_code)]
        #[used]
        // SAFETY: the function needs nothing of Rust's runtime.
        #[unsafe(link_section = ".init_array")]
        static CONSTRUCTOR: extern "C" fn() = $crate::sys::launch::remember_inheritance;
    };
}
pub(crate) use before_main;

/// Unless it is released, the child exits without running the program.
pub(crate) struct Suspended {
    pub pid: Pid,
    release: File,
    failure: File,
}

impl Suspended {
    /// The child keeps the signal mask and dispositions of now. Beside `environment`, it gets a variable
    /// with its own id for each of `pid_variables`.
    pub fn new(
        program: &CStr,
        arguments: &[CString],
        environment: &[CString],
        pid_variables: &[&str],
    ) -> io::Result<Self> {
        let pointers = |strings: &[CString]| {
            strings.iter().map(|s| s.as_ptr()).chain([ptr::null()]).collect::<Vec<_>>()
        };
        let (arguments, mut environment) = (pointers(arguments), pointers(environment));
        // The child may not allocate, so the room is made here.
        let mut pid_entries: Vec<_> =
            pid_variables.iter().map(|name| ShortText::<64>::new(name.as_bytes())).collect();
        environment.splice(..0, pid_entries.iter().map(|_| ptr::null()));
        let (wait, release) = pipe2(OFlag::O_CLOEXEC)?;
        let (failure, report) = pipe2(OFlag::O_CLOEXEC)?;
        // SAFETY: the child makes only async-signal-safe calls.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            drop((release, failure));
            for (place, entry) in environment.iter_mut().zip(&mut pid_entries) {
                *place = entry.push(b"=").push_number(process::id().into()).as_c_str().as_ptr();
            }
            // SAFETY: the arrays end in null, and their strings are alive.
            unsafe {
                if !SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed) {
                    libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                }
                for (fd, _) in (0..).zip(&WAS_CLOSED).filter(|(_, was)| was.load(Ordering::Relaxed))
                {
                    libc::close(fd);
                }
                // The first round fails on purpose. It takes the launcher's faults on this code
                // before the parent reads the baseline.
                for program in [c"/", program] {
                    libc::execvpe(program.as_ptr(), arguments.as_ptr(), environment.as_ptr());
                    let errno = nix::Error::last_raw().to_ne_bytes();
                    libc::write(report.as_raw_fd(), errno.as_ptr().cast(), errno.len());
                    if nix::unistd::read(&wait, &mut [0]) != Ok(1) {
                        break;
                    }
                }
            }
            exit_now(127)
        };
        drop((wait, report));
        // An ignored `SIGCHLD` would have the kernel discard the child's status.
        // SAFETY: the default disposition runs no code.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let mut suspended =
            Self { pid: child.as_raw() as Pid, release: release.into(), failure: failure.into() };
        suspended.failure.read_exact(&mut [0; 4])?;
        Ok(suspended)
    }

    /// Returns once the program runs, or with the reason why `exec` failed.
    pub fn release(mut self) -> io::Result<()> {
        self.release.write_all(&[1])?;
        let mut errno = [0; 4];
        match self.failure.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }
}

/// Adds the real-time signals, which `nix` has no names for.
pub(crate) fn with_real_time(signals: SigSet) -> SigSet {
    let mut set = *signals.as_ref();
    // SAFETY: the set is initialised, and these numbers are valid signals.
    unsafe {
        for signal in libc::SIGRTMIN()..=libc::SIGRTMAX() {
            libc::sigaddset(&mut set, signal);
        }
        SigSet::from_sigset_t_unchecked(set)
    }
}

/// Sends any signal to a child that has not been reaped.
pub(crate) fn send(child: Pid, signal: i32) {
    // SAFETY: the call touches no memory.
    unsafe { libc::kill(child as libc::pid_t, signal) };
}

/// How a child ended, and the bytes that it and its reaped children read.
pub(crate) struct Ended {
    pub pid: Pid,
    pub wait_status: i32,
    pub read_bytes: u64,
}

/// Any child that has ended. It stays a zombie, so that its last totals can still be read from `/proc`.
pub(crate) fn peek_ended() -> Option<Ended> {
    let options = (libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) as usize;
    // SAFETY: all zeros is valid for both structures, the kernel fills them, and for a child that
    // has ended the fields that are read are the ones that it set.
    unsafe {
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
        let result = libc::syscall(
            libc::SYS_waitid,
            libc::P_ALL as usize,
            0usize,
            &mut info,
            options,
            &mut usage,
        );
        (result == 0 && info.si_pid() != 0).then(|| Ended {
            pid: info.si_pid() as Pid,
            wait_status: if info.si_code == libc::CLD_EXITED {
                info.si_status() << 8
            } else {
                info.si_status()
            },
            read_bytes: usage.ru_inblock as u64 * 512,
        })
    }
}

pub(crate) fn reap(child: Pid) {
    // `nix` calls death by a real-time signal an error, but the child is gone then too.
    let _ = nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(child as i32), None);
}

/// Ends this process by the signal that ended the program, but without a core file of its own.
pub(crate) fn die_of(signal: i32) -> ! {
    let _ = nix::sys::prctl::set_dumpable(false);
    // SAFETY: the default disposition runs no code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    if let Ok(signal) = Signal::try_from(signal) {
        let _ = SigSet::from(signal).thread_unblock();
    }
    exit_now(128 + signal)
}
