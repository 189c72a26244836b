//! Datagrams between local processes, which can carry a descriptor.

use core::mem::MaybeUninit;

use rustix::fd::{BorrowedFd, OwnedFd};
use rustix::io::{IoSlice, IoSliceMut, Result};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::types::Pid;

/// Connects to a socket in the abstract namespace.
pub(crate) fn connect(name: &[u8]) -> Result<OwnedFd> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // The kernel picks a name for it, to which an answer can be sent.
    net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name)?)?;
    Ok(socket)
}

/// Sends a datagram on a connected socket, without waiting.
pub(crate) fn send(socket: BorrowedFd, bytes: &[u8], fd: Option<BorrowedFd>) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if fd.is_some() {
        control.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
    }
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags).map(drop)
}

/// What came with a datagram.
pub(crate) struct Received {
    pub length: usize,
    pub fd: Option<OwnedFd>,
    /// The sender, if the socket asks for credentials.
    pub pid: Option<Pid>,
}

pub(crate) fn receive(socket: BorrowedFd, bytes: &mut [u8]) -> Option<Received> {
    // Descriptors that do not fit are never installed, and the buffer closes those that are not taken.
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1), ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let data = &mut [IoSliceMut::new(bytes)];
    let message = net::recvmsg(socket, data, &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
    let mut received = Received { length: message.bytes, fd: None, pid: None };
    for part in control.drain() {
        match part {
            RecvAncillaryMessage::ScmRights(mut fds) => received.fd = fds.next(),
            RecvAncillaryMessage::ScmCredentials(sender) => {
                received.pid = Some(sender.pid.as_raw_pid() as Pid);
            }
            _ => {}
        }
    }
    Some(received)
}
