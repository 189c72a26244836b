//! The recorder's side of the shared memory: letting processes in, and being woken by them.

use std::fs::File;
use std::io::{self, IoSlice, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::eventfd::EventFd;
use nix::sys::socket::{ControlMessage, MsgFlags, UnixAddr, recvfrom, sendmsg};

use super::procfs::Procfs;
use crate::labels::Rules;
use crate::protocol::address::{RecorderAddress, socket_name};
use crate::protocol::shared::{SharedHeader, SharedMemory};
use crate::sys::{futex, sandbox, thread};
use crate::types::{Pid, SECOND};

pub(crate) struct HookServer {
    pub shared: Arc<SharedMemory>,
    pub address: RecorderAddress,
    memory: OwnedFd,
    socket: Option<UnixDatagram>,
    is_closed: Arc<AtomicBool>,
    rules: Option<Rules>,
}

impl HookServer {
    /// Starts no thread yet, so that the caller can still fork.
    pub fn new(procfs: Procfs) -> io::Result<Self> {
        let (shared, memory) = SharedMemory::create()?;
        let [socket, secret] = random_words().unwrap_or_default();
        let address = RecorderAddress {
            pid: procfs.outer(std::process::id()).unwrap_or(0).into(),
            fd: memory.as_raw_fd() as u64,
            inode: nix::sys::stat::fstat(&memory)?.st_ino,
            filters: sandbox::filter_count().unwrap_or(0),
            socket,
            secret,
        };
        Ok(Self {
            shared: shared.into(),
            address,
            memory,
            socket: None,
            is_closed: <_>::default(),
            rules: None,
        })
    }

    /// Also lets in processes that cannot reach the recorder through `/proc`. They are few, so a
    /// recording goes on without this.
    pub fn listen(&mut self) {
        // A filter that kills for sockets would end the recorder.
        if self.address.secret != 0 && sandbox::survives_sockets() {
            self.socket = bind(self.address.socket).ok();
        }
        if self.socket.is_none() {
            self.address.secret = 0;
        }
    }

    pub fn header(&self) -> &SharedHeader {
        self.shared.header()
    }

    /// `allowance` is how many bytes the rules may load.
    pub fn post_advice(&mut self, rules: &Rules, allowance: u64) {
        rules.post(&self.header().advice, allowance);
        self.rules = Some(rules.clone());
    }

    pub fn rules(&self) -> Option<&Rules> {
        self.rules.as_ref()
    }

    pub fn has_unmatched_rule(&self) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.has_unmatched(&self.header().advice))
    }

    /// Where the rules were not followed, if anywhere.
    pub fn advice_shortfall(&self) -> Option<String> {
        self.rules.as_ref()?.shortfall(&self.header().advice)
    }

    /// Tells the hooks that the recorder lives, and raises `wake` for them. Returns the thread's id.
    pub fn open(&self, wake: Arc<EventFd>) -> io::Result<Pid> {
        let (shared, is_closed) = (self.shared.clone(), self.is_closed.clone());
        let (tell, is_held) = crossbeam_channel::bounded(1);
        let tid = thread::spawn("faultmap-wake", move || {
            let header = shared.header();
            thread::hold_while(&header.recorder, || {
                let mut heard = header.wakeups.load(Relaxed);
                let _ = tell.send(());
                while !is_closed.load(Relaxed) {
                    futex::wait(&header.wakeups, heard, 10 * SECOND);
                    heard = header.wakeups.load(Relaxed);
                    let _ = wake.write(1);
                }
            });
        })?;
        is_held.recv().map_err(io::Error::other)?;
        Ok(tid)
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().map(AsFd::as_fd)
    }

    /// Hands the memory to those who know the secret. Never waits.
    pub fn serve(&self) {
        let Some(socket) = &self.socket else { return };
        for _ in 0..64 {
            let mut secret = [0; 8];
            let Ok((length, from)) = recvfrom::<UnixAddr>(socket.as_raw_fd(), &mut secret) else {
                return;
            };
            if length == 8 && u64::from_ne_bytes(secret) == self.address.secret {
                let rights = [ControlMessage::ScmRights(&[self.memory.as_raw_fd()])];
                let _ = sendmsg(
                    socket.as_raw_fd(),
                    &[IoSlice::new(&[0])],
                    &rights,
                    MsgFlags::MSG_NOSIGNAL,
                    from.as_ref(),
                );
            }
        }
    }

    /// Lets the first process finish its exit, with a line for it to print if something went wrong.
    pub fn allow_exit(&self, warning: Option<&str>) {
        self.header().allow_exit(warning.unwrap_or_default());
    }
}

impl Drop for HookServer {
    fn drop(&mut self) {
        self.is_closed.store(true, Relaxed);
        self.header().wake_recorder();
    }
}

/// A socket in the abstract namespace, that never waits.
pub(crate) fn bind(number: u64) -> io::Result<UnixDatagram> {
    let address = SocketAddr::from_abstract_name(socket_name(number).as_bytes())?;
    let socket = UnixDatagram::bind_addr(&address)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// A name for an abstract socket, and a secret for it.
pub(crate) fn random_words() -> Option<[u64; 2]> {
    let mut random = [[0u8; 8]; 2];
    File::open("/dev/urandom").ok()?.read_exact(random.as_flattened_mut()).ok()?;
    Some(random.map(u64::from_ne_bytes))
}
