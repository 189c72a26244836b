//! The tags and traps of this process, kept for the recorders that run inside it, now or later.

#[cfg(feature = "trap")]
pub(crate) mod journal;
#[cfg(feature = "trap")]
pub(crate) mod traps;

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crossbeam_channel::Sender;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::sys::{clock, thread};
use crate::types::{Event, EventKind, Nanos, Pid, Text};

/// How many events may wait for one recorder, and at how many it is woken.
const CAPACITY: usize = if cfg!(test) { 1 << 12 } else { 1 << 20 };
const WAKE_AT: usize = 2048;

/// For tests that would see each other's events.
#[cfg(test)]
pub(crate) static ONE_TEST_AT_A_TIME: Mutex<()> = Mutex::new(());

struct RecorderQueue {
    number: u64,
    events: Vec<(Nanos, EventKind)>,
    dropped: u64,
    /// The live ones among the dropped tags. They are sent late.
    unsent: FxHashSet<u64>,
    wake: Sender<()>,
    #[cfg(feature = "trap")]
    traps: Vec<traps::TrapProgress>,
}

struct Registry {
    last_id: u64,
    live: FxHashMap<u64, (Range<u64>, Text)>,
    queues: Vec<RecorderQueue>,
    #[cfg(feature = "trap")]
    traps: Vec<traps::TrapProgress>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    last_id: 0,
    live: FxHashMap::with_hasher(FxBuildHasher),
    queues: Vec::new(),
    #[cfg(feature = "trap")]
    traps: Vec::new(),
});

fn registry() -> MutexGuard<'static, Registry> {
    // A fork waits for the lock, or the child could find it taken for ever.
    thread_local!(static HELD: Cell<Option<MutexGuard<'static, Registry>>> = const { Cell::new(None) });
    extern "C" fn before() {
        let _ = HELD.try_with(|held| held.set(Some(registry())));
    }
    extern "C" fn in_parent() {
        let _ = HELD.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        if let Ok(Some(mut registry)) = HELD.try_with(Cell::take) {
            // Their recorders' threads are not in this process.
            std::mem::forget(std::mem::take(&mut registry.queues));
            // And its memory is not trapped.
            #[cfg(feature = "trap")]
            std::mem::forget(std::mem::take(&mut registry.traps));
        }
    }
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| thread::around_fork(before, in_parent, in_child));
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RecorderQueue {
    fn post(&mut self, kind: EventKind) {
        self.events.push((clock::now(), kind));
        if self.events.len() == WAKE_AT {
            let _ = self.wake.try_send(());
        }
    }
}

/// Returns the tag's id.
pub(crate) fn tag(addresses: Range<u64>, name: Text) -> u64 {
    let mut registry = registry();
    registry.last_id += 1;
    let id = registry.last_id;
    for queue in &mut registry.queues {
        if queue.events.len() < CAPACITY {
            queue.post(EventKind::tagged(id, addresses.clone(), name.clone()));
        } else {
            queue.dropped += 1;
            queue.unsent.insert(id);
        }
    }
    registry.live.insert(id, (addresses, name));
    id
}

/// An end is never dropped, or its tag would go on taking misses. There is at most one for each tag sent.
pub(crate) fn untag(id: u64) {
    let mut registry = registry();
    if registry.live.remove(&id).is_some() {
        for queue in &mut registry.queues {
            if !queue.unsent.remove(&id) {
                queue.post(EventKind::Untagged(id));
            }
        }
    }
}

/// One recorder's subscription. It begins with the tags that are alive.
pub(crate) struct TagSubscription {
    number: u64,
    pid: Pid,
    lost: u64,
    newest_id: u64,
}

impl TagSubscription {
    pub fn open(wake: Sender<()>) -> Self {
        let mut registry = registry();
        registry.last_id += 1;
        let number = registry.last_id;
        // Stamped before any fault, which may already be in a ring.
        let events = registry
            .live
            .iter()
            .map(|(id, (addresses, name))| {
                (0, EventKind::tagged(*id, addresses.clone(), name.clone()))
            })
            .collect();
        #[cfg_attr(not(feature = "trap"), expect(unused_mut))]
        let mut queue = RecorderQueue {
            number,
            events,
            dropped: 0,
            unsent: <_>::default(),
            wake,
            #[cfg(feature = "trap")]
            traps: Vec::new(),
        };
        #[cfg(feature = "trap")]
        queue.follow_from_now(&registry.traps);
        registry.queues.push(queue);
        Self { number, pid: std::process::id(), lost: 0, newest_id: 0 }
    }

    /// How many events have been dropped, as of the latest drain.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// The recorder has been sent every tag up to this one.
    pub fn newest_id(&self) -> u64 {
        self.newest_id
    }

    /// Returns how many events there were.
    pub fn drain(&mut self, mut emit: impl FnMut(Event)) -> usize {
        let mut registry = registry();
        self.newest_id = registry.last_id;
        let Registry { live, queues, .. } = &mut *registry;
        let Some(queue) = queues.iter_mut().find(|queue| queue.number == self.number) else {
            return 0;
        };
        self.lost = queue.dropped;
        for id in std::mem::take(&mut queue.unsent) {
            if let Some((addresses, name)) = live.get(&id) {
                queue.post(EventKind::tagged(id, addresses.clone(), name.clone()));
            }
        }
        #[cfg(feature = "trap")]
        queue.read_traps();
        let events = std::mem::take(&mut queue.events);
        drop(registry);
        let count = events.len();
        for (time, kind) in events {
            emit(Event { time, pid: self.pid, kind });
        }
        count
    }
}

impl Drop for TagSubscription {
    fn drop(&mut self) {
        registry().queues.retain(|queue| queue.number != self.number);
    }
}

/// Forgets the tags up to `newest_id` that a recorder has seen end with their mapping. A guard that
/// was leaked would otherwise name whatever a later recording finds at its addresses.
pub(crate) fn forget_unmapped(newest_id: u64, is_alive: impl Fn(u64) -> bool) {
    registry().live.retain(|id, _| *id > newest_id || is_alive(*id));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_an_overflow_the_recorder_knows_exactly_the_live_tags() {
        let _alone = ONE_TEST_AT_A_TIME.lock();
        let mut subscription = TagSubscription::open(crossbeam_channel::bounded(1).0);
        let new_tag = || tag(0..1, b"t".as_slice().into());
        let early = new_tag();
        for _ in 0..CAPACITY {
            untag(new_tag());
        }
        untag(early);
        let late = new_tag();

        let mut known = FxHashSet::default();
        let count = subscription.drain(|event| match event.kind {
            EventKind::Tagged(tag) => assert!(known.insert(tag.id)),
            EventKind::Untagged(id) => assert!(known.remove(&id)),
            other => panic!("{other:?}"),
        });
        assert_eq!(Vec::from_iter(known), [late]);
        assert_eq!((count, subscription.lost), (CAPACITY + 3, CAPACITY as u64 / 2 + 1));
    }
}
