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

use super::space::{Layout, Looker, MAX_FILES, Space};
use super::{Reply, Sweep};
use crate::observe::procfs::Procfs;
use crate::protocol::shared::Shared;
use crate::protocol::touch_requests::{Ask, Request};
use crate::sys::clock;
use crate::sys::descriptors::{self, Received};
use crate::sys::memory::page_size;
use crate::sys::pagemap::Pagemap;
use crate::types::{Event, EventKind, Nanos, Pid, SECOND, ScanReason};

const EVERYTHING: Range<u64> = 0..1 << 60;

/// Hooks are served between the pieces of a sweep.
const PIECE: u64 = 4 << 30;

/// How many forks can be under way.
const MAX_FORKS: usize = 256;

/// The engine may not know of a process that is younger.
const YOUNG: Nanos = 2 * SECOND;

pub(super) struct Clerk {
    procfs: Procfs,
    desk: Option<(Arc<Shared>, UnixDatagram)>,
    outbox: Sender<Reply>,
    wake: Arc<EventFd>,
    spaces: FxHashMap<Pid, Space>,
    /// Each process by the name that it knows itself by, and when it came.
    senders: FxHashMap<u64, (Pid, Nanos)>,
    forks: VecDeque<(u64, Layout)>,
    slot_states: Vec<u32>,
    warned_of: FxHashSet<&'static str>,
}

impl Clerk {
    pub fn new(
        procfs: Procfs,
        desk: Option<(Arc<Shared>, UnixDatagram)>,
        outbox: Sender<Reply>,
        wake: Arc<EventFd>,
    ) -> Self {
        let (spaces, senders, forks, slot_states, warned_of) = <_>::default();
        Self { procfs, desk, outbox, wake, spaces, senders, forks, slot_states, warned_of }
    }

    pub fn serve(&mut self) {
        let Some(shared) = self.desk.as_ref().map(|(shared, _)| shared.clone()) else { return };
        self.enrol();
        if shared.header().desk.is_overrun.swap(0, Relaxed) != 0 {
            self.warn(Errno::ETIMEDOUT);
            for pid in self.spaces.keys().copied().collect::<Vec<_>>() {
                self.with_space(pid, |space, looker| space.distrust(&EVERYTHING, looker));
            }
        }
        shared.header().desk.serve(|request| {
            // Its greeting was sent before its request was made.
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
            let Some((shared, socket)) = &self.desk else { return };
            let Some(Received { length, fd, pid }) =
                descriptors::receive(socket.as_fd(), words.as_flattened_mut())
            else {
                return;
            };
            let [secret, sender, refusal] = words.map(u64::from_ne_bytes);
            let is_ours = length == size_of_val(&words)
                && secret == shared.header().desk.secret.load(Relaxed);
            let Some(pid) = pid.filter(|_| is_ours) else { continue };
            let fd = fd.filter(|_| (self.spaces.len() as u64) < descriptors::limit() / 6);
            if fd.is_none() {
                self.warn(if refusal == 0 {
                    Errno::EMFILE
                } else {
                    Errno::from_raw(refusal as i32)
                });
            }
            self.spaces.insert(pid, Space::new(fd.map(Into::into)));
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
                .send(Reply::Warning(format!("{cause}, so touched is an upper bound there")));
        }
    }

    /// Runs `work` with a process's page tables, if they can be read.
    fn with_space(&mut self, pid: Pid, work: impl FnOnce(&mut Space, &mut Looker)) {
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
            let _ = self.outbox.send(Reply::Scan(event));
        };
        work(
            self.spaces.get_mut(&pid).unwrap_or(&mut Space::default()),
            &mut Looker { pagemap: &pagemap, emit: &mut emit },
        );
    }

    fn answer(&mut self, Request { sender, ask, address, length, word }: Request) {
        let Some(&(pid, _)) = self.senders.get(&sender.bits()) else { return };
        let (start, page) = (address.min(EVERYTHING.end), page_size());
        let range =
            start / page * page..(start + length.min(EVERYTHING.end)).next_multiple_of(page);
        if ask == Ask::Forking {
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
        let fork = self.forks.iter().position(|(moment, _)| ask == Ask::Forked && *moment == word);
        let inherited = fork.and_then(|index| self.forks.remove(index)).unwrap_or_default().1;
        // The kernel will refuse such a call, so nothing changes.
        let is_void = range.is_empty() || start % page != 0;
        self.with_space(pid, |space, looker| match ask {
            Ask::Mapped | Ask::Unmapping | Ask::Moving if is_void => {}
            Ask::Mapped => space.mapped(range, word, looker),
            Ask::Tagged => space.tagged(word, range, looker),
            Ask::Untagged => space.untagged(word, looker),
            Ask::Discarding => space.look_at_followed(&range, ScanReason::Other, looker),
            Ask::Unmapping => {
                space.look_at_followed(&range, ScanReason::Last, looker);
                space.forget(&range);
            }
            Ask::Populating if word == 1 => space.populating = space.populating.saturating_add(1),
            Ask::Populating => space.populating = space.populating.saturating_sub(1),
            Ask::Filling => space.disarm(&range, looker),
            Ask::Moving => space.pick_up(&range, looker),
            Ask::Moved => space.put_down(word, &range, looker),
            Ask::Forking | Ask::Forked => space.take_on(inherited, &EVERYTHING, looker),
            Ask::Withdrawing => {
                space.disarm(&EVERYTHING, looker);
                space.watch = None;
            }
            Ask::Leaving => space.look_at_followed(&EVERYTHING, ScanReason::Last, looker),
        });
        match ask {
            Ask::Withdrawing => self.warn(Errno::EBUSY),
            Ask::Leaving => drop((self.spaces.remove(&pid), self.senders.remove(&sender.bits()))),
            _ => {}
        }
    }

    pub fn sweep(&mut self, sweep: Sweep) {
        let mut running: FxHashSet<Pid> = sweep.iter().map(|(pid, _)| *pid).collect();
        self.senders
            .retain(|_, (pid, since)| running.contains(pid) || clock::now() < *since + YOUNG);
        running.extend(self.senders.values().map(|(pid, _)| pid));
        self.spaces.retain(|pid, _| running.contains(pid));
        self.desk.iter().for_each(|(shared, _)| shared.header().desk.tidy(&mut self.slot_states));

        for (pid, addresses) in sweep {
            let pieces = addresses.iter().flat_map(|span| {
                span.clone()
                    .step_by(PIECE as usize)
                    .map(move |start| start..span.end.min(start + PIECE))
            });
            let mut pieces = pieces.peekable();
            while let Some(first) = pieces.next() {
                let deadline = clock::now() + SECOND / 1000;
                self.with_space(pid, |space, looker| {
                    let more = std::iter::from_fn(|| pieces.next_if(|_| clock::now() < deadline));
                    [first].into_iter().chain(more).for_each(|piece| space.sweep(piece, looker));
                });
                self.serve();
            }
        }
        let _ = self.outbox.send(Reply::Swept);
        let _ = self.wake.write(1);
    }
}

#[cfg(test)]
#[path = "fuzz.rs"]
mod fuzz;
