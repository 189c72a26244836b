//! The C functions that the library replaces.
//!
//! A hook makes the raw system call, tells the recorder, and returns the call's own result and
//! `errno`. It does not allocate, lock, look up a symbol, keep a descriptor or panic: allocators call
//! `mmap` before any constructor has run, and signal handlers call it too.

// Each function has the contract of the C function that it is named after.
#![allow(clippy::missing_safety_doc, missing_docs)]

use std::io::Write;
use std::os::fd::BorrowedFd;

use libc::{c_int, c_long, c_ulong, c_void};
use nix::errno::Errno;
use nix::sys::stat::{FileStat, fstat};

use super::advice_hooks::report_advice;
use super::advise::{self, Source};
use super::baseline;
use super::sandboxed::is_sandboxed;
use super::session::Session;
use super::touches::{self, Fresh};
use crate::protocol::message::Message;
use crate::protocol::touch_requests::Ask;
use crate::sys::clock;
use crate::types::{Advice, LARGE_MAPPING};

pub use super::advice_hooks::{madvise, mlock, mlock2, mlockall, munlock, posix_madvise};
pub use super::exit::exit_at_once;
pub use super::ioctl::ioctl;
pub use super::sandboxed::syscall;
pub use super::tags::{tag, untag};

pub(super) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let errno = Errno::last_raw();
    let result = work();
    Errno::set_raw(errno);
    result
}

pub unsafe fn mmap(
    hint: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> *mut c_void {
    let call = || {
        let [protection, flags, fd] = [protection, flags, fd].map(c_long::from);
        // SAFETY: this is the program's own call.
        unsafe {
            libc::syscall(libc::SYS_mmap, hint, length, protection, flags, fd, offset)
                as *mut c_void
        }
    };
    let Some(session) = Session::current() else { return call() };
    if flags & libc::MAP_FIXED != 0 {
        touches::before(Ask::Unmapping, hint, length);
    }
    let (length, offset) = (length as u64, offset as u64);
    let is_file = flags & libc::MAP_ANONYMOUS == 0 && fd >= 0;
    // Without perf, loaded pages are the only evidence of misses, so every file needs a baseline.
    let wants_file = is_file
        && !is_sandboxed()
        && (length >= LARGE_MAPPING || !session.has_perf() || touches::is_on() || advise::is_on());
    let (file, has_baseline) = keeping_errno(|| {
        // SAFETY: it is not -1, and the program lends it for the call. A closed one only fails.
        let fd = wants_file.then(|| unsafe { BorrowedFd::borrow_raw(fd) });
        let file = fd.and_then(|fd| fstat(fd).ok());
        (
            file,
            fd.zip(file)
                .is_some_and(|(fd, file)| baseline::take(session, fd, &file, offset, length)),
        )
    });

    let _populating =
        (file.is_some() && flags & libc::MAP_POPULATE != 0).then(touches::Populating::begin);
    let result = call();
    if result == libc::MAP_FAILED {
        return result;
    }
    keeping_errno(|| {
        let address = result.addr() as u64;
        if !session.has_perf() {
            match file {
                Some(file) => report_file(session, address, length, offset, protection, fd, &file),
                None if is_file => {
                    session.send(clock::now(), Message::Unmapped { address, length })
                }
                None => {
                    let protection = protection as u64 & 7;
                    session.send(
                        clock::now(),
                        Message::Mapped { address, length, offset: 0, protection, inode: 0 },
                    );
                }
            }
        }
        let advice = [(libc::MAP_POPULATE, Advice::POPULATE), (libc::MAP_LOCKED, Advice::LOCKED)]
            .into_iter()
            .filter(|(flag, _)| flags & flag != 0)
            .fold(Advice::NONE, |all, (_, advice)| all.with(advice));
        report_advice(result, length as usize, advice, Advice::NONE);
        let mut is_populated = flags & libc::MAP_POPULATE != 0;
        if advise::is_on() {
            // SAFETY: as above.
            let fd = is_file.then(|| unsafe { BorrowedFd::borrow_raw(fd) });
            let source = fd.map(|fd| Source { fd, file: file.as_ref(), offset, protection });
            is_populated |= advise::mapped(result, length as usize, source);
        }
        if let Some(file) = &file {
            touches::mapped(
                Fresh { start: result, length, protection, flags, offset, is_populated },
                file,
            );
        }
        if has_baseline && length >= LARGE_MAPPING {
            // So that it opens the file before the program can delete it.
            session.wake_recorder();
        }
    });
    result
}

/// Not inlined, to keep its buffer off the stack of every other call.
#[inline(never)]
fn report_file(
    session: &Session,
    address: u64,
    length: u64,
    offset: u64,
    protection: c_int,
    fd: c_int,
    file: &FileStat,
) {
    let mut buffer = [0; PATH_BYTES];
    // Without a path, all that is known is that the old mappings there have gone.
    let Some(path) = path_of(fd, &mut buffer) else {
        return session.send(clock::now(), Message::Unmapped { address, length });
    };
    let protection = protection as u64 & 7 | file.st_dev << 8;
    let message = Message::Mapped { address, length, offset, protection, inode: file.st_ino };
    session.send_as(session.sender(), clock::now(), message, path);
}

pub(super) const PATH_BYTES: usize = libc::PATH_MAX as usize;

pub(super) fn path_of(fd: c_int, buffer: &mut [u8; PATH_BYTES]) -> Option<&[u8]> {
    let mut link = [0u8; 48];
    let _ = write!(&mut link[..47], "/proc/thread-self/fd/{fd}");
    // SAFETY: the link ends in NUL, and the kernel writes no more than the buffer's length.
    let length =
        unsafe { libc::readlink(link.as_ptr().cast(), buffer.as_mut_ptr().cast(), buffer.len()) };
    buffer.get(..usize::try_from(length).ok()?)
}

pub unsafe fn munmap(start: *mut c_void, length: usize) -> c_int {
    advise::unmapping(start, length);
    touches::before(Ask::Unmapping, start, length);
    let before = Session::current().map(|session| (session, clock::now()));
    // SAFETY: this is the program's own call.
    let result = unsafe { libc::syscall(libc::SYS_munmap, start, length) } as c_int;
    if let (0, Some((session, time))) = (result, before) {
        keeping_errno(|| {
            session.send(
                time,
                Message::Unmapped { address: start.addr() as u64, length: length as u64 },
            )
        });
    }
    result
}

/// `target` is the optional fifth argument. It is garbage unless a flag asks for it.
pub unsafe fn mremap(
    old: *mut c_void,
    old_length: usize,
    length: usize,
    flags: c_int,
    target: *mut c_void,
) -> *mut c_void {
    let has_target = flags & (libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP) != 0;
    let target = if has_target { target } else { std::ptr::null_mut() };
    if flags & libc::MREMAP_FIXED != 0 {
        touches::before(Ask::Unmapping, target, length);
    }
    let rules = advise::moving(old, old_length, flags);
    // A registration would be lost on the way, and one on a part of the range would fail the call.
    let is_followed = touches::before(Ask::Moving, old, old_length);
    let before = Session::current().map(|session| (session, clock::now()));
    // SAFETY: this is the program's own call.
    let result = unsafe {
        libc::syscall(libc::SYS_mremap, old, old_length, length, c_long::from(flags), target)
    } as *mut c_void;
    if let Some((session, began)) = before.filter(|_| result != libc::MAP_FAILED) {
        let stays = old_length == 0 || flags & libc::MREMAP_DONTUNMAP != 0;
        let old_length = if old_length == 0 { length } else { old_length } as u64;
        let now = clock::now();
        let message = Message::Remapped {
            old_address: old.addr() as u64,
            old_length: old_length.wrapping_add(old_length & 1) | u64::from(stays),
            address: result.addr() as u64,
            length: length as u64,
            took: now.saturating_sub(began),
        };
        keeping_errno(|| session.send(now, message));
    }
    let (start, length) =
        if result == libc::MAP_FAILED { (old, old_length) } else { (result, length) };
    if let Some(rules) = rules {
        advise::moved(start, length, rules);
    }
    if is_followed {
        touches::follow(Ask::Moved, start.addr() as u64, length as u64, old.addr() as u64);
    }
    result
}

pub unsafe fn prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
    // SAFETY: this is the program's own call.
    unsafe { syscall(libc::SYS_prctl, option as c_ulong, a, b, c, d, 0) as c_int }
}
