//! First touches and writes: the thread that arms the program's mappings and reads their page tables.

mod clerk;
mod space;

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use nix::sys::eventfd::EventFd;
use nix::sys::socket::{setsockopt, sockopt};

use super::hook_server::random_words;
use super::procfs::Procfs;
use crate::protocol::shared::Shared;
use crate::sys::{futex, sandbox, thread};
use crate::types::{Event, Pid, SECOND, Spans};
use clerk::Clerk;

/// The addresses to look at, for every process that runs.
pub(crate) type Sweep = Vec<(Pid, Spans)>;

pub(crate) enum Reply {
    Scan(Event),
    Swept,
    Warning(String),
}

pub(crate) struct TouchScanner {
    /// `None` while it is dropped.
    sweeps: Option<Sender<Sweep>>,
    pub replies: Receiver<Reply>,
    /// `None` if no process can make requests.
    shared: Option<Arc<Shared>>,
    pub tid: Pid,
}

impl TouchScanner {
    /// `wake` is raised after each sweep. The thread ends when this is dropped.
    pub fn start(
        procfs: Procfs,
        shared: Option<&Arc<Shared>>,
        wake: Arc<EventFd>,
    ) -> io::Result<Self> {
        let (sweeps, inbox) = crossbeam_channel::bounded::<Sweep>(1);
        let (outbox, replies) = crossbeam_channel::unbounded();
        let desk = shared.and_then(|shared| Some((shared.clone(), listen(shared)?)));
        let shared = desk.as_ref().map(|(shared, _)| shared.clone());
        let tid = thread::spawn("faultmap-touch", move || {
            let bell = desk.as_ref().map(|(shared, _)| shared.clone());
            let mut clerk = Clerk::new(procfs, desk, outbox, wake);
            let Some(bell) = bell.as_ref().map(|shared| &shared.header().desk.bell) else {
                return inbox.iter().for_each(|sweep| clerk.sweep(sweep));
            };
            loop {
                let heard = bell.load(Acquire);
                clerk.serve();
                match inbox.try_recv() {
                    Ok(sweep) => clerk.sweep(sweep),
                    Err(TryRecvError::Empty) => futex::wait(bell, heard, SECOND),
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        })?;
        Ok(Self { sweeps: Some(sweeps), replies, shared, tid })
    }

    pub fn takes_requests(&self) -> bool {
        self.shared.is_some()
    }

    /// Never waits. Returns whether [`Reply::Swept`] will follow.
    pub fn sweep(&self, sweep: Sweep) -> bool {
        let is_sent = self.sweeps.as_ref().is_some_and(|sweeps| sweeps.try_send(sweep).is_ok());
        self.shared.iter().for_each(|shared| shared.header().desk.ring_bell());
        is_sent
    }
}

impl Drop for TouchScanner {
    fn drop(&mut self) {
        self.sweeps = None;
        self.shared.iter().for_each(|shared| shared.header().desk.ring_bell());
    }
}

/// The socket to which each process sends its userfaultfd.
fn listen(shared: &Shared) -> Option<UnixDatagram> {
    let ([name, secret], desk) = (random_words()?, &shared.header().desk);
    desk.socket.store(name, Relaxed);
    desk.secret.store(secret, Relaxed);
    let address = SocketAddr::from_abstract_name(desk.socket_name())
        .ok()
        .filter(|_| sandbox::survives_sockets())?;
    let socket = UnixDatagram::bind_addr(&address).ok()?;
    socket.set_nonblocking(true).ok()?;
    setsockopt(&socket, sockopt::PassCred, &true).ok().map(|()| socket)
}
