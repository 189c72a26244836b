//! The recorder's side of the shared memory: letting processes in, and being woken by them.

use std::fs::File;
use std::io::{self, IoSlice, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};

use nix::sys::eventfd::EventFd;
use nix::sys::socket::{ControlMessage, MsgFlags, UnixAddr, recvfrom, sendmsg};

use super::procfs::Procfs;
use crate::protocol::address::RecorderAddress;
use crate::protocol::shared::{Header, Shared};
use crate::sys::{futex, sandbox, thread};
use crate::types::{Pid, SECOND};

pub(crate) struct HookServer {
    pub shared: Arc<Shared>,
    pub invitation: RecorderAddress,
    memory: OwnedFd,
    socket: Option<UnixDatagram>,
    is_closed: Arc<AtomicBool>,
}

impl HookServer {
    /// Starts no thread yet, so that the caller can still fork.
    pub fn new(procfs: Procfs) -> io::Result<Self> {
        let (shared, memory) = Shared::create()?;
        let [socket, secret] = random_words().unwrap_or_default();
        let invitation = RecorderAddress {
            pid: procfs.outer(std::process::id()).unwrap_or(0).into(),
            fd: memory.as_raw_fd() as u64,
            inode: nix::sys::stat::fstat(&memory)?.st_ino,
            filters: sandbox::filter_count().unwrap_or(0),
            socket,
            secret,
        };
        Ok(Self {
            shared: shared.into(),
            invitation,
            memory,
            socket: None,
            is_closed: <_>::default(),
        })
    }

    /// Also lets in processes that cannot reach the recorder through `/proc`. They are few, so a
    /// recording goes on without this.
    pub fn listen(&mut self) {
        // A filter that kills for sockets would end the recorder.
        if self.invitation.secret != 0 && sandbox::survives_sockets() {
            self.socket =
                self.invitation.socket_address().and_then(|at| UnixDatagram::bind_addr(&at)).ok();
        }
        if self.socket.is_none() {
            self.invitation.secret = 0;
        }
    }

    pub fn header(&self) -> &Header {
        self.shared.header()
    }

    /// Tells the shim that the recorder lives, and turns its bell into `wake`. Returns the thread's id.
    pub fn open(&self, wake: Arc<EventFd>) -> io::Result<Pid> {
        let (shared, is_closed) = (self.shared.clone(), self.is_closed.clone());
        let (tell, is_held) = crossbeam_channel::bounded(1);
        let tid = thread::spawn("faultmap-bell", move || {
            let header = shared.header();
            futex::hold_while(&header.recorder, || {
                let mut heard = header.bell.load(Relaxed);
                let _ = tell.send(());
                while !is_closed.load(Relaxed) {
                    futex::wait(&header.bell, heard, 10 * SECOND);
                    heard = header.bell.load(Relaxed);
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
        let Some(socket) =
            self.socket.as_ref().filter(|socket| socket.set_nonblocking(true).is_ok())
        else {
            return;
        };
        for _ in 0..64 {
            let mut secret = [0; 8];
            let Ok((length, from)) = recvfrom::<UnixAddr>(socket.as_raw_fd(), &mut secret) else {
                return;
            };
            if length == 8 && u64::from_ne_bytes(secret) == self.invitation.secret {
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
    pub fn dismiss(&self, complaint: Option<&str>) {
        let header = self.header();
        header
            .complaint
            .iter()
            .zip(complaint.unwrap_or_default().bytes())
            .for_each(|(to, byte)| to.store(byte, Relaxed));
        header.dismissed.store(1, Release);
        futex::wake_all(&header.dismissed);
    }
}

impl Drop for HookServer {
    fn drop(&mut self) {
        self.is_closed.store(true, Relaxed);
        self.header().ring_bell();
    }
}

/// A name for an abstract socket, and a secret for it.
pub(super) fn random_words() -> Option<[u64; 2]> {
    let mut random = [[0u8; 8]; 2];
    File::open("/dev/urandom").ok()?.read_exact(random.as_flattened_mut()).ok()?;
    Some(random.map(u64::from_ne_bytes))
}
