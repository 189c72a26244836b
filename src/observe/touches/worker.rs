//! Serving the hooks' requests, and the sweep at each interval's end. Requests are not trusted.

use std::collections::VecDeque;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::Sender;
use nix::errno::Errno;
use nix::sys::eventfd::EventFd;
use rustc_hash::{FxHashMap, FxHashSet};

use super::space::{FollowedLayout, FollowedSpace, MAX_FILES, PageTables};
use super::{ScanReply, Sweep};
use crate::observe::procfs::Procfs;
use crate::protocol::shared::SharedMemory;
use crate::protocol::touch_requests::{READ_ONLY, RequestKind, SLOTS, TouchRequest};
use crate::sys::clock;
use crate::sys::descriptors;
use crate::sys::memory::page_size;
use crate::sys::pagemap::Pagemap;
use crate::sys::sockets::{self, Received};
use crate::types::{Event, EventKind, Nanos, Pid, SECOND, ScanReason};

const EVERYTHING: Range<u64> = 0..1 << 60;

/// Hooks are served between the pieces of a sweep.
const PIECE: u64 = 4 << 30;

/// How many forks can be under way.
const MAX_FORKS: usize = 256;

/// The engine may not know of a process that is younger.
const YOUNG: Nanos = 2 * SECOND;

pub(super) struct ScanWorker {
    procfs: Procfs,
    hooks: Option<(Arc<SharedMemory>, UnixDatagram)>,
    outbox: Sender<ScanReply>,
    wake: Arc<EventFd>,
    spaces: FxHashMap<Pid, FollowedSpace>,
    /// Each process by the name that it knows itself by, and when it came.
    senders: FxHashMap<u64, (Pid, Nanos)>,
    forks: VecDeque<(u64, FollowedLayout)>,
    slot_states: [u32; SLOTS],
    warned_of: FxHashSet<&'static str>,
}

impl ScanWorker {
    pub fn new(
        procfs: Procfs,
        hooks: Option<(Arc<SharedMemory>, UnixDatagram)>,
        outbox: Sender<ScanReply>,
        wake: Arc<EventFd>,
    ) -> Self {
        let (spaces, senders, forks, slot_states, warned_of) = <_>::default();
        Self { procfs, hooks, outbox, wake, spaces, senders, forks, slot_states, warned_of }
    }

    pub fn serve(&mut self) {
        let Some(shared) = self.hooks.as_ref().map(|(shared, _)| shared.clone()) else { return };
        self.enrol();
        if shared.header().touch_requests.is_overrun.swap(0, Relaxed) != 0 {
            self.warn(Errno::ETIMEDOUT);
            for pid in self.spaces.keys().copied().collect::<Vec<_>>() {
                self.with_space(pid, |space, tables| space.distrust(&EVERYTHING, tables));
            }
        }
        shared.header().touch_requests.serve(|request| {
            // Its userfaultfd was sent before its request was made.
            self.enrol();
            self.answer(request);
        });
        if self.outbox.len() > 1024 {
            let _ = self.wake.write(1);
        }
    }

    fn enrol(&mut self) {
        for _ in 0..1024 {
            let mut words = [[0; 8]; 3];
            let Some((shared, socket)) = &self.hooks else { return };
            let Some(Received { length, fd, pid }) =
                sockets::receive(socket.as_fd(), words.as_flattened_mut())
            else {
                return;
            };
            let [secret, sender, refusal] = words.map(u64::from_ne_bytes);
            let is_ours = length == size_of_val(&words)
                && secret == shared.header().touch_requests.secret.load(Relaxed);
            let (Some(pid), true) = (pid, is_ours) else { continue };
            let has_room =
                (self.spaces.len() as u64) < descriptors::DescriptorLimit::now().count() / 6;
            let fd = if has_room { fd } else { None };
            if fd.is_none() {
                self.warn(if refusal == 0 {
                    Errno::EMFILE
                } else {
                    Errno::from_raw(refusal as i32)
                });
            }
            self.spaces.insert(pid, FollowedSpace::new(fd.map(Into::into)));
            self.senders.insert(sender, (pid, clock::now()));
        }
    }

    fn warn(&mut self, error: Errno) {
        let cause = match error {
            Errno::EBUSY => "a process uses userfaultfd itself or has sandboxed itself",
            Errno::EINVAL => "this kernel's userfaultfd lacks the asynchronous mode of Linux 6.7",
            Errno::ETIMEDOUT => "pages were mapped in advance while the recorder was held up",
            Errno::EMFILE => "there are too few descriptors (raise `ulimit -Hn`)",
            _ => "userfaultfd is denied (`faultmap doctor` prints the fix)",
        };
        if self.warned_of.insert(cause) {
            let _ = self
                .outbox
                .send(ScanReply::Warning(format!("{cause}, so touched is an upper bound there")));
        }
    }

    /// Runs `work` with a process's page tables, if they can be read.
    fn with_space(&mut self, pid: Pid, work: impl FnOnce(&mut FollowedSpace, &mut PageTables)) {
        let mut kept = self.spaces.get(&pid).and_then(|space| space.pagemap.clone());
        if kept.take_if(|pagemap| !pagemap.is_alive()).is_some() {
            self.spaces.remove(&pid);
        }
        let open = || Pagemap::open(&self.procfs.path(pid, "pagemap")).map(Rc::new);
        let Some(pagemap) = kept.or_else(open) else {
            // Closing the userfaultfd undoes its registrations, which could fail an `mremap` now.
            self.spaces.remove(&pid);
            return;
        };
        if let Some(space) = self.spaces.get_mut(&pid).filter(|space| space.watch.is_some()) {
            space.pagemap = Some(pagemap.clone());
        }
        let mut emit = |scan| {
            let event = Event { time: clock::now(), pid, kind: EventKind::Touched(Box::new(scan)) };
            let _ = self.outbox.send(ScanReply::Scan(event));
        };
        work(
            self.spaces.get_mut(&pid).unwrap_or(&mut FollowedSpace::default()),
            &mut PageTables { pagemap: &pagemap, emit: &mut emit },
        );
    }

    fn answer(&mut self, TouchRequest { sender, kind, address, length, word }: TouchRequest) {
        let Some(&(pid, _)) = self.senders.get(&sender.bits()) else { return };
        let (start, page) = (address.min(EVERYTHING.end), page_size());
        let range =
            start / page * page..(start + length.min(EVERYTHING.end)).next_multiple_of(page);
        if kind == RequestKind::Forking {
            let mut size = 0;
            self.forks.truncate(MAX_FORKS - 1);
            self.forks.retain(|(_, layout)| {
                size += layout.len();
                size <= MAX_FILES
            });
            return self.forks.push_front((
                word,
                self.spaces.get(&pid).map(|space| space.layout.clone()).unwrap_or_default(),
            ));
        }
        let fork = self
            .forks
            .iter()
            .position(|(moment, _)| kind == RequestKind::Forked && *moment == word);
        let inherited = fork.and_then(|index| self.forks.remove(index)).unwrap_or_default().1;
        // The kernel will refuse such a call, so nothing changes.
        let is_void = range.is_empty() || start % page != 0;
        self.with_space(pid, |space, tables| match kind {
            RequestKind::Mapped | RequestKind::Unmapping | RequestKind::Moving if is_void => {}
            RequestKind::Mapped => {
                space.mapped(range, word & !READ_ONLY, word & READ_ONLY != 0, tables)
            }
            RequestKind::Tagged => space.tagged(word, range, tables),
            RequestKind::Untagged => space.untagged(word, tables),
            RequestKind::Discarding => space.scan_followed(&range, ScanReason::Other, tables),
            RequestKind::Unmapping => {
                space.scan_followed(&range, ScanReason::Last, tables);
                space.forget(&range);
            }
            RequestKind::Populating if word == 1 => {
                space.populating = space.populating.saturating_add(1)
            }
            RequestKind::Populating => space.populating = space.populating.saturating_sub(1),
            RequestKind::Filling => space.disarm(&range, tables),
            RequestKind::Moving => space.begin_move(&range, tables),
            RequestKind::Moved => space.end_move(word, &range, tables),
            RequestKind::Forking | RequestKind::Forked => {
                space.follow_all(inherited, &EVERYTHING, tables)
            }
            RequestKind::Withdrawing => {
                space.disarm(&EVERYTHING, tables);
                space.watch = None;
            }
            RequestKind::Exiting => space.scan_followed(&EVERYTHING, ScanReason::Last, tables),
        });
        if kind == RequestKind::Withdrawing {
            self.warn(Errno::EBUSY);
        } else if kind == RequestKind::Exiting {
            self.spaces.remove(&pid);
            self.senders.remove(&sender.bits());
        }
    }

    pub fn sweep(&mut self, sweep: Sweep) {
        let mut running: FxHashSet<Pid> = sweep.iter().map(|(pid, _)| *pid).collect();
        self.senders
            .retain(|_, (pid, since)| running.contains(pid) || clock::now() < *since + YOUNG);
        running.extend(self.senders.values().map(|(pid, _)| pid));
        self.spaces.retain(|pid, _| running.contains(pid));
        if let Some((shared, _)) = &self.hooks {
            shared.header().touch_requests.free_abandoned(&mut self.slot_states);
        }

        for (pid, addresses) in sweep {
            let pieces = addresses.iter().flat_map(|span| {
                span.clone()
                    .step_by(PIECE as usize)
                    .map(move |start| start..span.end.min(start + PIECE))
            });
            let mut pieces = pieces.peekable();
            while let Some(first) = pieces.next() {
                let deadline = clock::now() + SECOND / 1000;
                self.with_space(pid, |space, tables| {
                    let more = std::iter::from_fn(|| pieces.next_if(|_| clock::now() < deadline));
                    for piece in [first].into_iter().chain(more) {
                        space.sweep(piece, tables);
                    }
                });
                self.serve();
            }
        }
        let _ = self.outbox.send(ScanReply::Swept);
        let _ = self.wake.write(1);
    }
}

#[cfg(test)]
#[path = "fuzz.rs"]
mod fuzz;
