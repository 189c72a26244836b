//! The descriptor table: taking a private one, and passing a descriptor over a socket.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};

use crate::types::Pid;

/// The descriptors that are open now.
pub(crate) fn list() -> io::Result<Vec<RawFd>> {
    let names = std::fs::read_dir("/proc/thread-self/fd")?.flatten();
    let mut fds: Vec<RawFd> =
        names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // The listing had a descriptor of its own.
    // SAFETY: `F_GETFD` changes nothing.
    fds.retain(|fd| unsafe { libc::fcntl(*fd, libc::F_GETFD) } != -1);
    Ok(fds)
}

/// Runs `work` on a new thread that has its own descriptor table, empty but for `/dev/null` as the
/// standard streams. Threads that it starts share that table.
///
/// POSIX locks belong to a table, so closing a file there cannot drop the program's locks on it. And
/// the program can neither close those descriptors nor pass them to a child. `work` must neither
/// capture nor give away a descriptor, since its number means something else on the other side.
pub(crate) fn spawn_with_own_table(
    name: &str,
    work: impl FnOnce(io::Result<()>) + Send + 'static,
) -> io::Result<()> {
    super::thread::spawn(name, || work(take_own_table())).map(drop)
}

fn take_own_table() -> io::Result<()> {
    let unshare = libc::CLOSE_RANGE_UNSHARE as usize;
    // SAFETY: the thread is new and owns no descriptor, and what it closes are copies.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 0usize, u32::MAX as usize, unshare) != 0 {
            super::checked(libc::unshare(libc::CLONE_FILES).into())?;
            list()?.into_iter().for_each(|fd| drop(OwnedFd::from_raw_fd(fd)));
        }
    }
    fill_standard_streams();
    Ok(())
}

/// Opens `/dev/null` as each of descriptors 0 to 2 that is closed, so that no log becomes one.
pub(crate) fn fill_standard_streams() {
    while let Ok(null) = std::fs::File::options().read(true).write(true).open("/dev/null") {
        if null.as_raw_fd() > 2 {
            break;
        }
        std::mem::forget(null);
    }
}

/// What came with a datagram.
#[derive(Default)]
pub(crate) struct Received {
    pub length: usize,
    pub fd: Option<OwnedFd>,
    /// The sender, if the socket asks for credentials.
    pub pid: Option<Pid>,
}

pub(crate) fn receive(socket: BorrowedFd, bytes: &mut [u8]) -> Option<Received> {
    let mut data = [IoSliceMut::new(bytes)];
    // Room for as many as a sender can attach, since descriptors in a message cut short stay open.
    let mut control = nix::cmsg_space!(libc::ucred, [RawFd; 253]);
    let message = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut data,
        Some(&mut control),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )
    .ok()?;
    let mut received = Received { length: message.bytes, ..Received::default() };
    for part in message.cmsgs().into_iter().flatten() {
        match part {
            ControlMessageOwned::ScmRights(fds) => {
                // SAFETY: the kernel has just installed these descriptors, so nobody else owns them.
                let fds: Vec<_> =
                    fds.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
                received.fd = fds.into_iter().next();
            }
            ControlMessageOwned::ScmCredentials(sender) => received.pid = Some(sender.pid() as Pid),
            _ => {}
        }
    }
    Some(received)
}

/// Sends a datagram on a connected socket without waiting. Unlike `nix`, it does not allocate.
pub(crate) fn send(socket: BorrowedFd, bytes: &[u8], fd: Option<BorrowedFd>) -> nix::Result<()> {
    #[repr(C)]
    struct Rights(libc::cmsghdr, RawFd);
    let mut data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: both are plain C structures, for which zeros mean empty.
    let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&mut data, 1);
    if let Some(fd) = fd {
        rights.0.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<RawFd>()) as _;
        (rights.0.cmsg_level, rights.0.cmsg_type, rights.1) =
            (libc::SOL_SOCKET, libc::SCM_RIGHTS, fd.as_raw_fd());
        (message.msg_control, message.msg_controllen) =
            ((&raw mut rights).cast(), size_of::<Rights>() as _);
    }
    // SAFETY: all that the message points to outlives the call, and is only read.
    let sent = unsafe {
        libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL)
    };
    super::checked(sent as _).map(drop)
}

/// How many descriptors this process may have.
pub(crate) fn limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft)
}

/// Only for a process that is ours: the limit is the whole process's, and children inherit it.
pub(crate) fn raise_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}
