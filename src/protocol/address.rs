//! How a process finds its recorder: the variable `FAULTMAP_RECORDING`.

use std::ffi::CStr;
use std::fmt;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, SealFlag, fcntl, open};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr};
use nix::sys::stat::{FileStat, Mode, fstat, stat};

use super::shared::{SMALL, Shared, WHOLE};
use crate::sys::descriptors;
use crate::types::decimal;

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

impl RecorderAddress {
    /// Every program runs this as it starts, and each far piece of code costs it a fault. So this and
    /// [`Self::accept`] do without the standard library's parsing and formatting.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = text.split(|byte| *byte == b':').map(decimal);
        let mut next = || fields.next().flatten();
        Some(Self {
            pid: next()?,
            fd: next()?,
            inode: next()?,
            filters: next()?,
            socket: next()?,
            secret: next()?,
        })
    }

    pub fn socket_address(&self) -> std::io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("faultmap-{:016x}", self.socket))
    }

    /// Maps the recorder's memory, and returns it with its whole length. No descriptor is kept.
    pub(crate) fn accept(&self, is_sandboxed: bool) -> Option<(Shared, usize)> {
        let may_ask = !is_sandboxed && self.secret != 0;
        let fd = self.through_proc().or_else(|| may_ask.then(|| self.through_socket())?)?;
        let found = fstat(&fd).ok().filter(|found| self.describes(found))?;
        Some((Shared::open(fd.as_fd())?, found.st_size as usize))
    }

    fn describes(&self, file: &FileStat) -> bool {
        file.st_ino == self.inode
            && file.st_nlink == 0
            && [SMALL, WHOLE].contains(&(file.st_size as usize))
    }

    /// This needs nothing of the recorder, which may be busy or stopped.
    fn through_proc(&self) -> Option<OwnedFd> {
        let (mut path, mut length) = ([0; 64], 0);
        for (name, number) in [(b"/proc/".as_slice(), self.pid), (b"/fd/", self.fd)] {
            let digits = (0..=number.max(1).ilog10())
                .rev()
                .map(|place| b'0' + (number / 10u64.pow(place) % 10) as u8);
            for byte in name.iter().copied().chain(digits) {
                *path.get_mut(length)? = byte;
                length += 1;
            }
        }
        let path = CStr::from_bytes_until_nul(&path).ok()?;
        // The pid may be another process's by now, and opening a device can have effects.
        stat(path).ok().filter(|found| self.describes(found))?;
        open(path, OFlag::O_RDWR | OFlag::O_CLOEXEC, Mode::empty()).ok()
    }

    /// For a process that has changed its user, root or user namespace.
    fn through_socket(&self) -> Option<OwnedFd> {
        use std::os::fd::AsRawFd;
        let socket =
            socket::socket(AddressFamily::Unix, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)
                .ok()?;
        socket::bind(socket.as_raw_fd(), &UnixAddr::new_unnamed()).ok()?;
        let socket = UnixDatagram::from(socket);
        socket.connect_addr(&self.socket_address().ok()?).ok()?;
        socket::send(socket.as_raw_fd(), &self.secret.to_ne_bytes(), MsgFlags::MSG_DONTWAIT)
            .ok()?;
        socket.set_read_timeout(Some(Duration::from_millis(200))).ok()?;
        let fd = descriptors::receive(socket.as_fd(), &mut [0])?.fd?;
        // Once the recorder has gone, anyone can take its socket's name.
        let seals = SealFlag::from_bits_truncate(fcntl(&fd, FcntlArg::F_GET_SEALS).ok()?);
        seals.contains(SealFlag::F_SEAL_SHRINK).then_some(fd)
    }
}

impl fmt::Display for RecorderAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pid, fd, inode, filters, socket, secret } = self;
        write!(f, "{pid}:{fd}:{inode}:{filters}:{socket}:{secret}")
    }
}
