//! The hooks' part in `--touches`. It gives the recorder a userfaultfd for this address space, and
//! has it look before page tables change. All of it is safe in a hook, and does nothing by default.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use libc::{c_int, c_long, c_void};
use rustix::fd::AsFd;
use rustix::io::{Errno, Result};
use rustix::mm;

use super::mapping::NewMapping;
use super::once::SetOnce;
use super::sandboxed::is_sandboxed;
use super::session::Session;
use crate::protocol::address::socket_name;
use crate::protocol::shared::HookFlags;
use crate::protocol::touch_requests::{READ_ONLY, RequestKind, TouchRequest};
use crate::sys::memory::Map;
use crate::sys::userfault::WriteWatch;
use crate::sys::{clock, sockets};

/// The recorder knows this process.
static IS_ENROLLED: AtomicBool = AtomicBool::new(false);

/// A range can belong to one userfaultfd only, and the program has its own.
static HAS_WITHDRAWN: AtomicBool = AtomicBool::new(false);

/// Tells a forked child's recorder what the parent had mapped.
static FORKED_AT: AtomicU64 = AtomicU64::new(0);

/// A bit for each 2 MiB of addresses, wrapping round. Calls on memory that was never followed, such as
/// an allocator's, need not wait. It is mapped only when it is needed.
static FOLLOWED: SetOnce<&[AtomicU64; WORDS]> = SetOnce::new();
const WORDS: usize = 1024;

fn bits(address: u64, length: u64) -> impl Iterator<Item = (&'static AtomicU64, u64)> {
    let blocks: Range<u64> = address >> 21..(address.saturating_add(length) >> 21) + 1;
    let place =
        |block: u64| Some((&FOLLOWED.get()?[(block / 64) as usize % WORDS], 1 << (block % 64)));
    blocks.take(64 * WORDS).map_while(place)
}

pub(super) fn is_on() -> bool {
    IS_ENROLLED.load(Relaxed)
}

/// At the start of a program, and of a forked child.
pub(super) fn enrol(session: &Session) {
    if !session.has(HookFlags::TOUCHES) || is_sandboxed() {
        return;
    }
    if FOLLOWED.get().is_none() {
        let Ok(memory) = Map::private(size_of::<[AtomicU64; WORDS]>()) else { return };
        // SAFETY: the memory is zeroed, aligned, and ours for good.
        FOLLOWED.set(unsafe { &*memory.leak().cast() });
    }
    IS_ENROLLED.store(send_userfaultfd(session).is_ok(), Relaxed);
}

#[inline(never)]
fn send_userfaultfd(session: &Session) -> Result<()> {
    let requests = &session.header().touch_requests;
    let socket = sockets::connect(socket_name(requests.socket.load(Relaxed)).as_bytes())?;
    // Anyone can take the socket's name once the recorder has gone. So it has to live now.
    Session::current().ok_or(Errno::SRCH)?;
    let watch = match (HAS_WITHDRAWN.load(Relaxed), session.has(HookFlags::USERFAULT)) {
        (true, _) => Err(Errno::BUSY),
        (_, false) => Err(Errno::PERM),
        _ => WriteWatch::open(),
    };
    let refusal = watch.as_ref().err().map_or(0, |error| error.raw_os_error() as u64);
    let words =
        [requests.secret.load(Relaxed), session.sender().bits(), refusal].map(u64::to_ne_bytes);
    sockets::send(socket.as_fd(), words.as_flattened(), watch.as_ref().ok().map(AsFd::as_fd))?;
    requests.wake_scanner();
    Ok(())
}

/// Returns once the recorder has served the request, or has taken too long.
pub(super) fn request(kind: RequestKind, address: u64, length: u64, word: u64) {
    if is_on()
        && !is_sandboxed()
        && let Some(session) = Session::current()
    {
        let sender = session.sender();
        session.header().touch_requests.make(TouchRequest { sender, kind, address, length, word });
    }
}

/// Asks for a range to be followed from now on.
pub(super) fn follow(kind: RequestKind, address: u64, length: u64, word: u64) {
    if is_on() {
        for (word, bit) in bits(address, length) {
            word.fetch_or(bit, Relaxed);
        }
        request(kind, address, length, word);
    }
}

/// Announces a call on a range, if that may be followed. Returns whether it did.
pub(super) fn before(kind: RequestKind, start: *const c_void, length: usize) -> bool {
    let (address, length) = (start.addr() as u64, length as u64);
    let is_followed =
        is_on() && bits(address, length).any(|(word, bit)| word.load(Relaxed) & bit != 0);
    if is_followed {
        request(kind, address, length, 0);
    }
    is_followed
}

/// Announces a system call that changes page tables in place, however the program makes it.
pub(super) fn before_call(number: c_long, start: *const c_void, length: usize, argument: c_int) {
    use linux_raw_sys::general::{MADV_GUARD_INSTALL, MLOCK_ONFAULT};
    let kind = match (number, argument) {
        (
            libc::SYS_madvise,
            libc::MADV_DONTNEED
            | libc::MADV_DONTNEED_LOCKED
            | libc::MADV_FREE
            | libc::MADV_REMOVE
            | libc::MADV_PAGEOUT,
        ) => RequestKind::Discarding,
        (libc::SYS_madvise, libc::MADV_POPULATE_READ | libc::MADV_POPULATE_WRITE) => {
            RequestKind::Filling
        }
        // On an armed page of a file, the kernel would retry this one for ever.
        (libc::SYS_madvise, advice) if advice as u32 == MADV_GUARD_INSTALL => RequestKind::Filling,
        (libc::SYS_mlock, _) => RequestKind::Filling,
        (libc::SYS_mlock2, flags) if flags as u32 & MLOCK_ONFAULT == 0 => RequestKind::Filling,
        _ => return,
    };
    before(kind, start, length);
}

/// While this lasts, the page tables of a new mapping are full and say nothing about touches.
pub(super) struct Populating(());

impl Populating {
    pub fn begin() -> Self {
        request(RequestKind::Populating, 0, 0, 1);
        Self(())
    }
}

impl Drop for Populating {
    fn drop(&mut self) {
        request(RequestKind::Populating, 0, 0, 0);
    }
}

pub(super) fn mapped(mapping: &NewMapping, is_populated: bool) {
    let NewMapping { start, length, protection, flags, offset, .. } = *mapping;
    let Some(file) = mapping.regular_file() else { return };
    if !is_on() || protection & libc::PROT_EXEC != 0 {
        return;
    }
    let has_copies =
        flags & libc::MAP_TYPE == libc::MAP_PRIVATE && protection & libc::PROT_WRITE != 0;
    // A driver's file has no size, and may have no way to map its pages again.
    if is_populated && file.size() > 0 && !has_copies && flags & libc::MAP_LOCKED == 0 {
        // SAFETY: all of its pages are the file's, so only page tables go. The kernel refuses this
        // for a mapping that `mlockall` has locked.
        let _ = unsafe { mm::madvise(start, length as usize, mm::Advice::LinuxDontNeed) };
    }
    let access = if protection == libc::PROT_READ { READ_ONLY } else { 0 };
    follow(
        RequestKind::Mapped,
        start.addr() as u64,
        length,
        file.size().saturating_sub(offset) | access,
    );
}

pub(super) fn before_fork() {
    if is_on() {
        let now = clock::now();
        FORKED_AT.store(now, Relaxed);
        request(RequestKind::Forking, 0, 0, now);
    }
}

/// The kernel has dropped the child's registrations.
pub(super) fn after_fork(session: &Session) {
    if is_on() && IS_ENROLLED.swap(false, Relaxed) && session.has(HookFlags::CHILDREN) {
        enrol(session);
        request(RequestKind::Forked, 0, 0, FORKED_AT.load(Relaxed));
    }
}

/// Has all registrations undone, for good.
pub(super) fn withdraw() {
    if is_on() {
        // Every caller asks, since another thread's request may still be waiting.
        HAS_WITHDRAWN.store(true, Relaxed);
        request(RequestKind::Withdrawing, 0, 0, 0);
    }
}
