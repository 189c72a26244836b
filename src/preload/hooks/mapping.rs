//! The hooks on `mmap`, `munmap` and `mremap`.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use libc::{c_int, c_void};
use rustix::fd::BorrowedFd;
use rustix::fs::Stat;

use super::advice::report_advice;
use super::next;
use crate::preload::mapping::{NewMapping, OpenFile, PATH_BYTES};
use crate::preload::populate::{self, PopulateTimer};
use crate::preload::sandboxed::is_sandboxed;
use crate::preload::session::Session;
use crate::preload::{advise, baseline, touches};
use crate::protocol::message::HookMessage;
use crate::protocol::shared::HookFlags;
use crate::protocol::touch_requests::RequestKind;
use crate::sys::{clock, files};
use crate::types::{Advice, LARGE_MAPPING};

type NextMmap = unsafe fn(*mut c_void, usize, c_int, c_int, c_int, i64) -> *mut c_void;

/// Defines a hook that steps aside where it can. After a system call the processor mispredicts each
/// return, so the usual case leaves no frame of ours to return through.
macro_rules! mmap_hook {
    ($name:ident) => {
        #[inline(always)]
        pub(crate) unsafe fn $name(
            hint: *mut c_void,
            length: usize,
            protection: c_int,
            flags: c_int,
            fd: c_int,
            offset: i64,
        ) -> *mut c_void {
            // SAFETY: this is the program's own call.
            unsafe {
                if has_work(length, flags) {
                    map(next::$name, hint, length, protection, flags, fd, offset)
                } else {
                    next::$name(hint, length, protection, flags, fd, offset)
                }
            }
        }
    };
}

mmap_hook!(mmap);
mmap_hook!(mmap64);

/// Whether there may be anything to add to perf's own record of a mapping.
#[inline(always)]
fn has_work(length: usize, flags: c_int) -> bool {
    let acts_on_all = HookFlags::NO_PERF | HookFlags::TOUCHES | HookFlags::ADVISE;
    Session::current().is_some_and(|session| {
        session.has(acts_on_all)
            || flags & (libc::MAP_POPULATE | libc::MAP_LOCKED) != 0
            || (flags & libc::MAP_ANONYMOUS == 0
                && (length as u64 >= LARGE_MAPPING
                    || populate::locks_future()
                    || session.header().has_seen_file.load(Relaxed) == 0))
    })
}

#[inline(never)]
unsafe fn map(
    next: NextMmap,
    hint: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: this is the program's own call.
    let call = || unsafe { next(hint, length, protection, flags, fd, offset) };
    let Some(session) = Session::current() else { return call() };
    if flags & libc::MAP_FIXED != 0 {
        touches::before(RequestKind::Unmapping, hint, length);
    }
    let (length, offset) = (length as u64, offset as u64);
    let is_file = flags & libc::MAP_ANONYMOUS == 0 && fd >= 0;
    if is_file {
        session.header().has_seen_file.store(1, Relaxed);
    }
    // SAFETY: it is not negative, and the program lends it for the call. A closed one only fails.
    let fd = is_file.then(|| unsafe { BorrowedFd::borrow_raw(fd) });
    // Without perf, loaded pages are the only evidence of misses, so every file needs a baseline.
    let wants_file = !is_sandboxed()
        && (length >= LARGE_MAPPING || !session.has_perf() || touches::is_on() || advise::is_on());
    let status: Option<Stat> =
        if wants_file { fd.and_then(|fd| files::fstat(fd).ok()) } else { None };
    let file = fd.zip(status.as_ref()).map(|(fd, status)| OpenFile { fd, status });
    let has_baseline = file.is_some_and(|file| baseline::take(session, file, offset, length));

    let is_populating = flags & libc::MAP_POPULATE != 0;
    let _populating = (file.is_some() && is_populating).then(touches::Populating::begin);
    let is_locking = flags & libc::MAP_LOCKED != 0 || populate::locks_future();
    let timer = (is_file && (is_populating || is_locking)).then(PopulateTimer::start).flatten();
    let start = call();
    if start == libc::MAP_FAILED {
        return start;
    }
    let mapping = NewMapping { start, length, protection, flags, offset, is_file, file };
    if !session.has_perf() {
        report_mapping(session, &mapping);
    }
    if let Some(timer) = timer {
        timer.stop(start.addr() as u64, length);
    }
    let mut advice = Advice::empty();
    advice.set(Advice::POPULATE, is_populating);
    advice.set(Advice::LOCKED, flags & libc::MAP_LOCKED != 0);
    report_advice(start, length as usize, advice, Advice::empty());
    let is_populated_by_us = advise::is_on() && advise::mapped(&mapping);
    touches::mapped(&mapping, is_populating || is_populated_by_us);
    if has_baseline && length >= LARGE_MAPPING {
        // So that it opens the file before the program can delete it.
        session.wake_recorder();
    }
    start
}

/// Not inlined, to keep its buffer off the stack of every other call.
#[inline(never)]
fn report_mapping(session: &Session, mapping: &NewMapping) {
    let NewMapping { length, offset, .. } = *mapping;
    let (address, protection) = (mapping.start.addr() as u64, mapping.protection as u64 & 7);
    let mut buffer = [MaybeUninit::uninit(); PATH_BYTES];
    let (message, path): (_, &[u8]) = if !mapping.is_file {
        (HookMessage::Mapped { address, length, offset: 0, protection, inode: 0 }, &[])
    } else if let Some(file) = mapping.file
        && let Some((path, _)) = file.path(&mut buffer)
    {
        let (protection, inode) = (protection | file.status.st_dev << 8, file.status.st_ino);
        (HookMessage::Mapped { address, length, offset, protection, inode }, path)
    } else {
        // Without a path, all that is known is that the old mappings there have gone.
        (HookMessage::Unmapped { address, length }, &[])
    };
    session.send_as(session.sender(), clock::now(), message, path);
}

pub(crate) unsafe fn munmap(start: *mut c_void, length: usize) -> c_int {
    if advise::is_on() {
        advise::unmapping(start, length);
    }
    if touches::is_on() {
        touches::before(RequestKind::Unmapping, start, length);
    }
    // Stamped before the call, since another thread can reuse the addresses at once.
    let before = Session::current().map(|session| (session, clock::now()));
    // SAFETY: this is the program's own call.
    let result = unsafe { next::munmap(start, length) };
    if let (0, Some((session, time))) = (result, before) {
        let (address, length) = (start.addr() as u64, length as u64);
        session.send(time, HookMessage::Unmapped { address, length });
    }
    result
}

/// `target` is the optional fifth argument. It is garbage unless a flag asks for it.
pub(crate) unsafe fn mremap(
    old: *mut c_void,
    old_length: usize,
    length: usize,
    flags: c_int,
    target: *mut c_void,
) -> *mut c_void {
    let has_target = flags & (libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP) != 0;
    let target = if has_target { target } else { core::ptr::null_mut() };
    if flags & libc::MREMAP_FIXED != 0 {
        touches::before(RequestKind::Unmapping, target, length);
    }
    let rules = advise::moving(old, old_length, flags);
    // A registration would be lost on the way, and one on a part of the range would fail the call.
    let is_followed = touches::before(RequestKind::Moving, old, old_length);
    let before = Session::current().map(|session| (session, clock::now()));
    // SAFETY: this is the program's own call.
    let result = unsafe { next::mremap(old, old_length, length, flags, target) };
    let has_failed = result == libc::MAP_FAILED;
    if !has_failed && let Some((session, began)) = before {
        let stays = old_length == 0 || flags & libc::MREMAP_DONTUNMAP != 0;
        let old_length = if old_length == 0 { length } else { old_length } as u64;
        let now = clock::now();
        let message = HookMessage::Remapped {
            old_address: old.addr() as u64,
            old_length: old_length.wrapping_add(old_length & 1) | u64::from(stays),
            address: result.addr() as u64,
            length: length as u64,
            took: now.saturating_sub(began),
        };
        session.send(now, message);
    }
    let (start, length) = if has_failed { (old, old_length) } else { (result, length) };
    if let Some(rules) = rules {
        advise::moved(start, length, rules);
    }
    if is_followed {
        touches::follow(RequestKind::Moved, start.addr() as u64, length as u64, old.addr() as u64);
    }
    result
}
