//! Passing a service's notifications on to systemd, which takes them only from its main process: us.
//!
//! Naming the program as the main process instead would not do. systemd does not wait for one that is
//! not its child, so with `KillMode=mixed` it would kill the program without time to shut down.

use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;

use nix::sys::socket::{ControlMessage, MsgFlags, UnixAddr, sendmsg};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg, sockopt};

use super::starter::Starter;
use super::systemd::Service;
use crate::observe::hook_server::{bind, random_words};
use crate::observe::procfs::Procfs;
use crate::protocol::address::socket_name;
use crate::sys::sandbox;
use crate::types::Pid;

pub(super) const VARIABLE: &str = "NOTIFY_SOCKET";

/// The most that systemd takes in one message.
const MAX_BYTES: usize = 4096;
const MAX_DESCRIPTORS: usize = 253;

pub(super) struct NotifyRelay {
    socket: UnixDatagram,
    number: u64,
    manager: UnixAddr,
}

impl NotifyRelay {
    /// `None` where the program has no need of one, or none can be made.
    pub fn open(procfs: Procfs) -> Option<Self> {
        let (name, own_pid) = (std::env::var_os(VARIABLE)?, std::process::id());
        let is_heard_anyway =
            Service::of(procfs, own_pid).is_some_and(|service| service.hears_any_process());
        if is_heard_anyway
            || !Starter::of(procfs, own_pid).is_unit_command()
            || !sandbox::survives_sockets()
        {
            return None;
        }
        let manager = match name.as_bytes().strip_prefix(b"@") {
            Some(name) => UnixAddr::new_abstract(name),
            None => UnixAddr::new(name.as_os_str()),
        };
        let [number, _] = random_words()?;
        let socket = bind(number).ok()?;
        sockopt::set_socket_passcred(&socket, true).ok()?;
        Some(Self { socket, number, manager: manager.ok()? })
    }

    /// The program's value of [`VARIABLE`].
    pub fn address(&self) -> OsString {
        format!("@{}", String::from_utf8_lossy(socket_name(self.number).as_bytes())).into()
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Passes on what `program` has sent. Any local user can reach the socket, so all else is dropped.
    pub fn relay(&self, program: Pid) {
        for _ in 0..64 {
            let mut text = [0; MAX_BYTES];
            let Some((length, sender, fds)) = self.receive(&mut text) else { return };
            if sender != program {
                continue;
            }
            let own_name = format!("MAINPID={program}");
            let lines = text[..length].split(|byte| *byte == b'\n');
            let text =
                lines.filter(|line| *line != own_name.as_bytes()).collect::<Vec<_>>().join(&b'\n');
            let fds: Vec<_> = fds.iter().map(AsRawFd::as_raw_fd).collect();
            let rights =
                Vec::from_iter((!fds.is_empty()).then_some(ControlMessage::ScmRights(&fds)));
            // From a socket that waits if systemd's queue is full, as the program's would.
            if let Ok(out) = UnixDatagram::unbound() {
                let (text, flags) = ([IoSlice::new(&text)], MsgFlags::MSG_NOSIGNAL);
                let _ = sendmsg(out.as_raw_fd(), &text, &rights, flags, Some(&self.manager));
            }
        }
    }

    /// A message's length, its sender, and the descriptors that came with it.
    fn receive(&self, text: &mut [u8]) -> Option<(usize, Pid, Vec<OwnedFd>)> {
        const SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS), ScmCredentials(1));
        let mut space = [std::mem::MaybeUninit::uninit(); SPACE];
        let mut extras = RecvAncillaryBuffer::new(&mut space);
        let text = &mut [IoSliceMut::new(text)];
        let message = recvmsg(&self.socket, text, &mut extras, RecvFlags::CMSG_CLOEXEC).ok()?;
        let (mut sender, mut fds) = (0, Vec::new());
        for extra in extras.drain() {
            if let RecvAncillaryMessage::ScmCredentials(from) = &extra {
                sender = from.pid.as_raw_pid() as Pid;
            } else if let RecvAncillaryMessage::ScmRights(rights) = extra {
                fds.extend(rights);
            }
        }
        Some((message.bytes, sender, fds))
    }
}
