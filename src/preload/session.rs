//! This process's link to its recorder. Everything but [`Session::begin`] is safe in a hook.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::identity::{Identity, Owner, parent_id};
use super::once::SetOnce;
use super::sandboxed::{self, is_sandboxed};
use super::{advise, objects, touches};
use crate::protocol::message::{HookMessage, SenderId};
use crate::protocol::ring::{self, RingSlot};
use crate::protocol::shared::{HookFlags, SharedHeader, SharedMemory};
use crate::sys::memory::is_address_space_limited;
use crate::sys::{clock, process};
use crate::types::Nanos;

/// The recorder is woken when a bank holds this many slots: a quarter of its small part.
const WAKE_AT: usize = 1024;

static SESSION: SetOnce<Session> = SetOnce::new();

/// A child has the mappings that its parent had then, whatever the parent does before the child runs.
static FORK_BEGAN: AtomicU64 = AtomicU64::new(0);

pub(super) struct Session {
    small: SharedMemory,
    whole: SetOnce<SharedMemory>,
    may_widen: AtomicBool,
    /// A copy, since a forked child takes a fault for its first look at the shared memory.
    flags: HookFlags,
    identity: Identity,
}

impl Session {
    /// The session, while its recorder lives.
    pub fn current() -> Option<&'static Self> {
        SESSION.get().filter(|session| session.header().has_recorder())
    }

    /// `namespace` is this process's pid namespace, or 0 if that is not known.
    pub fn begin(small: SharedMemory, namespace: u32) -> Option<&'static Self> {
        sandboxed::prepare();
        let (flags, identity) = (small.header().flags(), Identity::new(namespace));
        // With these flags every child has to be noticed. And a child in a new namespace is PID 1 too.
        if flags.intersects(HookFlags::NO_PERF | HookFlags::TOUCHES) || identity.known().pid == 1 {
            identity.confirm();
        }
        SESSION.set(Self {
            small,
            whole: SetOnce::new(),
            may_widen: true.into(),
            flags,
            identity,
        })?;
        register_fork_handlers();
        let session = Self::current()?;
        touches::enrol(session);
        advise::enrol(session);
        Some(session)
    }

    pub fn header(&self) -> &SharedHeader {
        self.small.header()
    }

    /// Whether any of these is set.
    pub fn has(&self, flags: HookFlags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn has_perf(&self) -> bool {
        !self.has(HookFlags::NO_PERF)
    }

    /// The process that owns this address space. For a child of `vfork`, that is its parent.
    pub fn sender(&self) -> SenderId {
        if let Owner::Known(sender) = self.identity.owner() {
            return sender;
        }
        let sender = self.sender_for_once();
        if sender == self.identity.known() {
            self.identity.confirm();
        }
        sender
    }

    /// The same, without preparing for further calls.
    pub fn sender_for_once(&self) -> SenderId {
        match self.identity.owner() {
            Owner::Known(sender) => sender,
            Owner::NewChild => self.announce_fork(clock::now()),
            Owner::Unmarked if process::id() == self.identity.known().pid => self.identity.known(),
            // A child of a raw `clone`, or of a `vfork` by a parent that has mapped nothing.
            Owner::Unmarked => self.identity.of_caller(),
        }
    }

    fn announce_fork(&self, time: Nanos) -> SenderId {
        let sender = self.identity.become_child();
        if !self.has_perf() {
            self.send_as(sender, time, HookMessage::Forked { parent: parent_id().into() }, &[]);
        }
        sender
    }

    pub fn send(&self, time: Nanos, message: HookMessage) {
        self.send_as(self.sender(), time, message, &[]);
    }

    /// Returns false if the ring was full.
    pub fn send_as(
        &self,
        sender: SenderId,
        time: Nanos,
        message: HookMessage,
        text: &[u8],
    ) -> bool {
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
            self.header().wake_recorder();
        }
    }

    /// From now on a burst loses records, rather than take memory that the program may need.
    pub fn stay_small(&self) {
        self.may_widen.store(false, Relaxed);
    }

    fn slots(&self, needed: usize) -> &[RingSlot] {
        let small = self.small.slots();
        // It asks early, so that other threads do not run out while this one is in the kernel.
        if needed <= small.len() / 2 {
            return small;
        }
        if !is_sandboxed()
            && self.may_widen.swap(false, Relaxed)
            && !is_address_space_limited()
            && let Ok(whole) = self.small.map_whole()
        {
            self.whole.set(whole);
        }
        self.whole.get().map_or(small, SharedMemory::slots)
    }
}

fn register_fork_handlers() {
    type Handler = Option<extern "C" fn()>;
    type Register = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;
    // glibc links `pthread_atfork` into each caller, as a wrapper of the first.
    let names = [c"__register_atfork", c"pthread_atfork"];
    if let Some(found) = names.into_iter().find_map(objects::in_libc) {
        // SAFETY: both have this type, but that musl's ignores the last argument. The handlers are
        // async-signal-safe, and the library is never unloaded.
        unsafe {
            let register = objects::as_function::<Register>(found);
            register(Some(before_fork), None, Some(after_fork), core::ptr::null_mut());
        }
    }
}

extern "C" fn before_fork() {
    let Some(session) = Session::current() else { return };
    if !session.has_perf() {
        let now = clock::now();
        FORK_BEGAN.store(now, Relaxed);
        session.header().begin_fork(now);
    }
    touches::before_fork();
}

/// The child finds out who it is at once. Otherwise a child of its own `vfork` might do so for both.
extern "C" fn after_fork() {
    let Some(session) = SESSION.get() else { return };
    session.announce_fork(FORK_BEGAN.load(Relaxed));
    if !session.has_perf() {
        session.header().forks_announced.fetch_add(1, SeqCst);
    }
    touches::after_fork(session);
}
