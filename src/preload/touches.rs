//! The shim's part in `--touches`. It gives the recorder a userfaultfd for this address space, and
//! has it look before page tables change. All of it is safe in a hook, and does nothing by default.

use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use libc::{c_int, c_long, c_void};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};
use nix::sys::stat::FileStat;

use super::hooks::keeping_errno;
use super::sandboxed::is_sandboxed;
use super::session::Session;
use crate::protocol::shared::flag;
use crate::protocol::touch_requests::{Ask, Request};
use crate::sys::userfault::WriteWatch;
use crate::sys::{clock, descriptors};

/// The recorder knows this process.
static IS_ENROLLED: AtomicBool = AtomicBool::new(false);

/// A range can belong to one userfaultfd only, and the program has its own.
static HAS_WITHDRAWN: AtomicBool = AtomicBool::new(false);

/// Tells a forked child's recorder what the parent had mapped.
static FORKED_AT: AtomicU64 = AtomicU64::new(0);

/// A bit for each 2 MiB of addresses, wrapping round. Calls on memory that was never followed, such as
/// an allocator's, need not wait.
static FOLLOWED: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

fn bits(address: u64, length: u64) -> impl Iterator<Item = (&'static AtomicU64, u64)> {
    let blocks: Range<u64> = address >> 21..(address.saturating_add(length) >> 21) + 1;
    blocks
        .take(64 * FOLLOWED.len())
        .map(|block| (&FOLLOWED[(block / 64) as usize % FOLLOWED.len()], 1 << (block % 64)))
}

pub(super) fn is_on() -> bool {
    IS_ENROLLED.load(Relaxed)
}

/// At the start of a program, and of a forked child.
pub(super) fn enrol(session: &Session) {
    if session.header().has(flag::TOUCHES) && !is_sandboxed() {
        IS_ENROLLED.store(greet(session).is_ok(), Relaxed);
    }
}

fn greet(session: &Session) -> nix::Result<()> {
    let header = session.header();
    let socket =
        socket::socket(AddressFamily::Unix, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    socket::connect(socket.as_raw_fd(), &UnixAddr::new_abstract(&header.desk.socket_name())?)?;
    // Anyone can take the socket's name once the recorder has gone. So it has to live now.
    Session::current().ok_or(nix::Error::ESRCH)?;
    let watch = match (HAS_WITHDRAWN.load(Relaxed), header.has(flag::USERFAULT)) {
        (true, _) => Err(nix::Error::EBUSY),
        (_, false) => Err(nix::Error::EPERM),
        _ => WriteWatch::open(),
    };
    let refusal = watch.as_ref().err().map_or(0, |error| *error as u64);
    let words =
        [header.desk.secret.load(Relaxed), session.sender().bits(), refusal].map(u64::to_ne_bytes);
    descriptors::send(socket.as_fd(), words.as_flattened(), watch.as_ref().ok().map(AsFd::as_fd))?;
    header.desk.ring_bell();
    Ok(())
}

pub(super) fn ask(ask: Ask, address: u64, length: u64, word: u64) {
    if let Some(session) = Session::current().filter(|_| is_on() && !is_sandboxed()) {
        keeping_errno(|| {
            session.header().desk.ask(Request {
                sender: session.sender(),
                ask,
                address,
                length,
                word,
            })
        });
    }
}

/// Asks for a range to be followed from now on.
pub(super) fn follow(what: Ask, address: u64, length: u64, word: u64) {
    if is_on() {
        bits(address, length).for_each(|(word, bit)| _ = word.fetch_or(bit, Relaxed));
        ask(what, address, length, word);
    }
}

/// Announces a call on a range, if that may be followed. Returns whether it did.
pub(super) fn before(what: Ask, start: *const c_void, length: usize) -> bool {
    let (address, length) = (start.addr() as u64, length as u64);
    let is_followed =
        is_on() && bits(address, length).any(|(word, bit)| word.load(Relaxed) & bit != 0);
    if is_followed {
        ask(what, address, length, 0);
    }
    is_followed
}

/// Announces a system call that changes page tables in place, however the program makes it.
pub(super) fn before_call(number: c_long, start: *const c_void, length: usize, argument: c_int) {
    use linux_raw_sys::general::{MADV_GUARD_INSTALL, MLOCK_ONFAULT};
    let what = match (number, argument) {
        (
            libc::SYS_madvise,
            libc::MADV_DONTNEED
            | libc::MADV_DONTNEED_LOCKED
            | libc::MADV_FREE
            | libc::MADV_REMOVE
            | libc::MADV_PAGEOUT,
        ) => Ask::Discarding,
        (libc::SYS_madvise, libc::MADV_POPULATE_READ | libc::MADV_POPULATE_WRITE) => Ask::Filling,
        // On an armed page of a file, the kernel would retry this one for ever.
        (libc::SYS_madvise, advice) if advice as u32 == MADV_GUARD_INSTALL => Ask::Filling,
        (libc::SYS_mlock, _) => Ask::Filling,
        (libc::SYS_mlock2, flags) if flags as u32 & MLOCK_ONFAULT == 0 => Ask::Filling,
        _ => return,
    };
    before(what, start, length);
}

/// While this lasts, the page tables of a new mapping are full and say nothing about touches.
pub(super) struct Populating(());

impl Populating {
    pub fn begin() -> Self {
        ask(Ask::Populating, 0, 0, 1);
        Self(())
    }
}

impl Drop for Populating {
    fn drop(&mut self) {
        ask(Ask::Populating, 0, 0, 0);
    }
}

/// A mapping that `mmap` has made, and that the program has not got yet.
pub(super) struct Fresh {
    pub start: *mut c_void,
    pub length: u64,
    pub protection: c_int,
    pub flags: c_int,
    pub offset: u64,
    pub is_populated: bool,
}

pub(super) fn mapped(
    Fresh { start, length, protection, flags, offset, is_populated }: Fresh,
    file: &FileStat,
) {
    if !is_on() || file.st_mode & libc::S_IFMT != libc::S_IFREG || protection & libc::PROT_EXEC != 0
    {
        return;
    }
    let has_copies =
        flags & libc::MAP_TYPE == libc::MAP_PRIVATE && protection & libc::PROT_WRITE != 0;
    // A driver's file has no size, and may have no way to map its pages again.
    if is_populated && file.st_size > 0 && !has_copies && flags & libc::MAP_LOCKED == 0 {
        // SAFETY: all of its pages are the file's, so only page tables go. The kernel refuses this
        // for a mapping that `mlockall` has locked.
        unsafe {
            libc::syscall(libc::SYS_madvise, start, length, libc::c_long::from(libc::MADV_DONTNEED))
        };
    }
    follow(Ask::Mapped, start.addr() as u64, length, (file.st_size as u64).saturating_sub(offset));
}

pub(super) fn before_fork() {
    if is_on() {
        let now = clock::now();
        FORKED_AT.store(now, Relaxed);
        ask(Ask::Forking, 0, 0, now);
    }
}

/// The kernel has dropped the child's registrations.
pub(super) fn after_fork(session: &Session) {
    if is_on() && IS_ENROLLED.swap(false, Relaxed) && session.header().has(flag::CHILDREN) {
        enrol(session);
        ask(Ask::Forked, 0, 0, FORKED_AT.load(Relaxed));
    }
}

/// Has all registrations undone, for good.
pub(super) fn withdraw() {
    if is_on() {
        // Every caller asks, since another thread's request may still be waiting.
        HAS_WITHDRAWN.store(true, Relaxed);
        ask(Ask::Withdrawing, 0, 0, 0);
    }
}
