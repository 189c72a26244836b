//! This process's link to its recorder. Everything but [`Session::begin`] is safe in a hook.

use std::sync::OnceLock;
use std::sync::atomic::{
    AtomicBool, AtomicU32, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};

use super::sandboxed::{self, is_sandboxed};
use super::touches;
use crate::protocol::message::{Message, Sender};
use crate::protocol::ring::{self, Slot};
use crate::protocol::shared::{Header, Shared, flag};
use crate::sys::memory::{Map, is_address_space_limited};
use crate::sys::{clock, futex};
use crate::types::{Nanos, Pid};

/// The recorder is woken when a bank holds this many slots: a quarter of its small part.
const WAKE_AT: usize = 1024;

static SESSION: OnceLock<Session> = OnceLock::new();

/// A child has the mappings that its parent had then, whatever the parent does before the child runs.
static FORK_BEGAN: AtomicU64 = AtomicU64::new(0);

pub(super) struct Session {
    small: Shared,
    whole: OnceLock<Shared>,
    whole_length: usize,
    may_widen: AtomicBool,
    /// Holds the `Sender`. A fork wipes it, also one that bypasses libc's handlers.
    identity: Map,
    /// The last namespace known, for a child that cannot find out its own.
    namespace: AtomicU32,
}

impl Session {
    /// The session, while its recorder lives. `OnceLock::get` never blocks.
    pub fn current() -> Option<&'static Self> {
        SESSION.get().filter(|session| futex::is_held(&session.header().recorder))
    }

    pub fn begin(small: Shared, whole_length: usize) -> Option<&'static Self> {
        let identity = Map::private(size_of::<u64>()).ok()?;
        if !is_sandboxed() {
            identity.wipe_on_fork();
        }
        let session = Self {
            small,
            whole: OnceLock::new(),
            whole_length,
            may_widen: true.into(),
            identity,
            namespace: 0.into(),
        };
        SESSION.set(session).ok()?;
        // SAFETY: the handlers are async-signal-safe, and the library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before_fork), None, Some(after_fork)) };
        let session = Self::current()?;
        session.identify(fresh_pid());
        touches::enrol(session);
        super::advise::enrol(session);
        Some(session)
    }

    pub fn header(&self) -> &Header {
        self.small.header()
    }

    pub fn has_perf(&self) -> bool {
        !self.header().has(flag::NO_PERF)
    }

    fn identity(&self) -> &AtomicU64 {
        // SAFETY: the mapping is aligned, ours alone, and never unmapped.
        unsafe { AtomicU64::from_ptr(self.identity.as_ptr().cast()) }
    }

    /// The process that owns this address space. For a child of `vfork`, that is its parent.
    pub fn sender(&self) -> Sender {
        match self.identity().load(Relaxed) {
            // After a raw `clone`, only a system call tells who this is. The recorder ignores pid 0.
            0 if is_sandboxed() => Sender { pid: 0, namespace: 0 },
            0 => self.announce_fork(std::process::id(), clock::now()),
            bits => Sender::from_bits(bits),
        }
    }

    fn identify(&self, pid: Pid) -> Sender {
        if !is_sandboxed()
            && let Ok(namespace) = nix::sys::stat::stat(c"/proc/self/ns/pid")
        {
            self.namespace.store(namespace.st_ino as u32, Relaxed);
        }
        let sender = Sender { pid, namespace: self.namespace.load(Relaxed) };
        self.identity().store(sender.bits(), Relaxed);
        sender
    }

    fn announce_fork(&self, pid: Pid, time: Nanos) -> Sender {
        let sender = self.identify(pid);
        if !self.has_perf() {
            self.send_as(sender, time, Message::Forked { parent: parent().into() }, &[]);
        }
        sender
    }

    pub fn send(&self, time: Nanos, message: Message) {
        self.send_as(self.sender(), time, message, &[]);
    }

    /// Returns false if the ring was full.
    pub fn send_as(&self, sender: Sender, time: Nanos, message: Message, text: &[u8]) -> bool {
        let (kind, words) = message.encode(sender, time);
        let tickets =
            ring::push(&self.header().cursor, |needed| self.slots(needed), kind, &words, text);
        if tickets.as_ref().is_some_and(|tickets| tickets.contains(&WAKE_AT)) {
            self.wake_recorder();
        }
        tickets.is_some()
    }

    pub fn wake_recorder(&self) {
        if !is_sandboxed() {
            self.header().ring_bell();
        }
    }

    /// From now on a burst loses records, rather than take memory that the program may need.
    pub fn stay_small(&self) {
        self.may_widen.store(false, Relaxed);
    }

    fn slots(&self, needed: usize) -> &[Slot] {
        let small = self.small.slots();
        // It asks early, so that other threads do not run out while this one is in the kernel.
        if needed <= small.len() / 2 {
            return small;
        }
        // One thread widens, so `set` has nobody to wait for.
        if !is_sandboxed()
            && self.may_widen.swap(false, Relaxed)
            && !is_address_space_limited()
            && let Some(whole) = self.small.duplicate(self.whole_length)
        {
            let _ = self.whole.set(whole);
        }
        self.whole.get().map_or(small, Shared::slots)
    }
}

/// The pid of a process that has just begun, by `fork` or by `exec`.
fn fresh_pid() -> Pid {
    if is_sandboxed() { sandboxed::thread_id() } else { std::process::id() }
}

/// The parent's pid, or 0 where it is not safe to ask.
pub(super) fn parent() -> u32 {
    if is_sandboxed() { 0 } else { std::os::unix::process::parent_id() }
}

extern "C" fn after_fork() {
    if let Some(session) = Session::current() {
        super::hooks::keeping_errno(|| {
            session.announce_fork(fresh_pid(), FORK_BEGAN.load(Relaxed))
        });
        session.header().forks_announced.fetch_add(1, SeqCst);
        super::hooks::keeping_errno(|| touches::after_fork(session));
    }
}

extern "C" fn before_fork() {
    if let Some(session) = Session::current() {
        let now = clock::now();
        FORK_BEGAN.store(now, Relaxed);
        session.header().begin_fork(now);
        touches::before_fork();
    }
}
