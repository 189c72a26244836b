//! First touches and writes: the thread that arms the program's mappings and reads their page tables.
//!
//! Hooks wait only so long for this thread, and then go on with the memory still armed. So while the
//! recorder is stopped, `mremap` across the edge of a tag fails, as does the program's own
//! `UFFDIO_REGISTER`, and `MADV_GUARD_INSTALL` waits.
//!
//! A scan misses pages that were touched and evicted since the last one. The model adds those from
//! perf's faults.

mod space;
mod worker;

use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use nix::sys::eventfd::EventFd;
use nix::sys::socket::{setsockopt, sockopt};

use super::hook_server::{bind, random_words};
use super::procfs::Procfs;
use crate::protocol::shared::SharedMemory;
use crate::sys::{futex, sandbox, thread};
use crate::types::{Event, Pid, SECOND, Spans};
use worker::ScanWorker;

/// The addresses to scan at, for every process that runs.
pub(crate) type Sweep = Vec<(Pid, Spans)>;

pub(crate) enum ScanReply {
    Scan(Event),
    Swept,
    Warning(String),
}

pub(crate) struct TouchScanner {
    /// `None` while it is dropped.
    sweeps: Option<Sender<Sweep>>,
    pub replies: Receiver<ScanReply>,
    /// `None` if no process can make requests.
    shared: Option<Arc<SharedMemory>>,
    pub tid: Pid,
}

impl TouchScanner {
    /// `wake` is raised after each sweep. The thread ends when this is dropped.
    pub fn start(
        procfs: Procfs,
        shared: Option<&Arc<SharedMemory>>,
        wake: Arc<EventFd>,
    ) -> io::Result<Self> {
        let (sweeps, inbox) = crossbeam_channel::bounded::<Sweep>(1);
        let (outbox, replies) = crossbeam_channel::unbounded();
        let hooks = shared.and_then(|shared| Some((shared.clone(), listen(shared)?)));
        let shared = hooks.as_ref().map(|(shared, _)| shared.clone());
        let tid = thread::spawn("faultmap-touch", move || {
            let shared = hooks.as_ref().map(|(shared, _)| shared.clone());
            let mut worker = ScanWorker::new(procfs, hooks, outbox, wake);
            let Some(shared) = shared else {
                for sweep in inbox {
                    worker.sweep(sweep);
                }
                return;
            };
            let wakeups = &shared.header().touch_requests.wakeups;
            loop {
                let heard = wakeups.load(Acquire);
                worker.serve();
                match inbox.try_recv() {
                    Ok(sweep) => worker.sweep(sweep),
                    Err(TryRecvError::Empty) => futex::wait(wakeups, heard, SECOND),
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        })?;
        Ok(Self { sweeps: Some(sweeps), replies, shared, tid })
    }

    pub fn takes_requests(&self) -> bool {
        self.shared.is_some()
    }

    fn wake(&self) {
        if let Some(shared) = &self.shared {
            shared.header().touch_requests.wake_scanner();
        }
    }

    /// Never waits. Returns whether [`ScanReply::Swept`] will follow.
    pub fn sweep(&self, sweep: Sweep) -> bool {
        let is_sent = self.sweeps.as_ref().is_some_and(|sweeps| sweeps.try_send(sweep).is_ok());
        self.wake();
        is_sent
    }
}

impl Drop for TouchScanner {
    fn drop(&mut self) {
        self.sweeps = None;
        self.wake();
    }
}

/// The socket to which each process sends its userfaultfd.
fn listen(shared: &SharedMemory) -> Option<UnixDatagram> {
    if !sandbox::survives_sockets() {
        return None;
    }
    let ([name, secret], requests) = (random_words()?, &shared.header().touch_requests);
    requests.socket.store(name, Relaxed);
    requests.secret.store(secret, Relaxed);
    let socket = bind(name).ok()?;
    setsockopt(&socket, sockopt::PassCred, &true).ok().map(|()| socket)
}
