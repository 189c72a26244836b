//! How a process finds its recorder: the variable `FAULTMAP_RECORDING`.

use core::fmt;
use core::time::Duration;

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{OFlags, SealFlags, Stat, fcntl_get_seals};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::shared::{SMALL, SharedMemory, WHOLE};
use crate::sys::files::FileCalls;
use crate::sys::sockets;
use crate::types::{ShortText, decimal};

pub(crate) const VARIABLE: &str = "FAULTMAP_RECORDING";

/// The variable's value in a tree of processes that is not to be recorded any further.
pub(crate) const NOBODY: &str = "none";

/// Only the user's own processes can read an environment, so this can carry a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecorderAddress {
    /// The recorder, as `/proc` numbers it, and its descriptor of the shared memory.
    pub pid: u64,
    pub fd: u64,
    pub inode: u64,
    /// How many seccomp filters the recorder is under. A process under more keeps to fewer calls.
    pub filters: u64,
    /// Names an abstract socket, which any user can see. It hands out the memory for the secret.
    pub socket: u64,
    /// 0 if nobody listens there.
    pub secret: u64,
}

/// The name of a recorder's socket, in the abstract namespace.
pub(crate) fn socket_name(number: u64) -> ShortText<32> {
    let mut name = ShortText::new(b"faultmap-");
    name.push_number(number);
    name
}

impl RecorderAddress {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (mut fields, mut numbers) = (text.split(|byte| *byte == b':'), [0; 6]);
        for number in &mut numbers {
            *number = decimal(fields.next()?)?;
        }
        let [pid, fd, inode, filters, socket, secret] = numbers;
        Some(Self { pid, fd, inode, filters, socket, secret })
    }

    /// Maps the recorder's memory. This needs nothing of the recorder, which may be busy or stopped.
    pub fn open_through_proc(&self, calls: &dyn FileCalls) -> Option<SharedMemory> {
        let mut path = ShortText::<64>::new(b"/proc/");
        path.push_number(self.pid).push(b"/fd/").push_number(self.fd);
        // The pid may be another process's by now, and opening a device can have effects.
        calls.stat(path.as_c_str()).filter(|found| self.describes(found))?;
        self.map(calls.open(path.as_c_str(), OFlags::RDWR)?, calls)
    }

    /// The same, for a process that has changed its user, root or user namespace.
    pub fn open_through_socket(&self, calls: &dyn FileCalls) -> Option<SharedMemory> {
        if self.secret == 0 {
            return None;
        }
        let socket = sockets::connect(socket_name(self.socket).as_bytes()).ok()?;
        sockets::send(socket.as_fd(), &self.secret.to_ne_bytes(), None).ok()?;
        set_socket_timeout(&socket, Timeout::Recv, Some(Duration::from_millis(200))).ok()?;
        let fd = sockets::receive(socket.as_fd(), &mut [0])?.fd?;
        // Once the recorder has gone, anyone can take its socket's name.
        if !fcntl_get_seals(&fd).ok()?.contains(SealFlags::SHRINK) {
            return None;
        }
        self.map(fd, calls)
    }

    /// No descriptor is kept.
    fn map(&self, fd: OwnedFd, calls: &dyn FileCalls) -> Option<SharedMemory> {
        let found = calls.fstat(fd.as_fd()).filter(|found| self.describes(found))?;
        SharedMemory::open(fd.as_fd(), found.st_size as usize)
    }

    fn describes(&self, file: &Stat) -> bool {
        file.st_ino == self.inode
            && file.st_nlink == 0
            && [SMALL, WHOLE].contains(&(file.st_size as usize))
    }
}

impl fmt::Display for RecorderAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pid, fd, inode, filters, socket, secret } = self;
        write!(f, "{pid}:{fd}:{inode}:{filters}:{socket}:{secret}")
    }
}
