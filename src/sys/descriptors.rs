//! The descriptor table: its limit, and taking a private one.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The descriptors that are open now.
fn list() -> io::Result<Vec<RawFd>> {
    let names = std::fs::read_dir("/proc/thread-self/fd")?.flatten();
    let mut fds: Vec<RawFd> =
        names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // The listing had a descriptor of its own.
    // SAFETY: `F_GETFD` changes nothing.
    fds.retain(|fd| unsafe { libc::fcntl(*fd, libc::F_GETFD) } != -1);
    Ok(fds)
}

/// Takes over every descriptor that is open now.
///
/// # Safety
///
/// Nothing else in the process owns one.
pub(crate) unsafe fn take_all() -> io::Result<Vec<OwnedFd>> {
    // SAFETY: each is open, and the caller vouches that it has no owner.
    Ok(list()?.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect())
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
    let may_unshare = super::sandbox::is_not_fatal(&[libc::SYS_unshare]);
    super::thread::spawn(name, move || work(take_own_table(may_unshare))).map(drop)
}

fn take_own_table(may_unshare: bool) -> io::Result<()> {
    // Linux has `close_range` since 5.9. Before that, `unshare` copies the table, and we empty the copy.
    let unshare = libc::CLOSE_RANGE_UNSHARE as usize;
    // SAFETY: the thread is new and owns no descriptor, and what it closes are copies.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 0usize, u32::MAX as usize, unshare) != 0 {
            if !may_unshare || libc::unshare(libc::CLONE_FILES) != 0 {
                return Err(io::Error::other(
                    "close_range and unshare are both denied, and without them closing a file would \
                     drop the program's locks on it; allow one, or use `faultmap run`",
                ));
            }
            drop(take_all()?);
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

/// How many descriptors this process may have.
#[derive(Clone, Copy)]
pub(crate) struct DescriptorLimit(u64);

impl DescriptorLimit {
    pub fn now() -> Self {
        Self(getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft))
    }

    pub fn count(self) -> u64 {
        self.0
    }

    /// Whether enough are left for reading `/proc` if this one stays open. The kernel hands out the
    /// lowest free number, so a new descriptor tells how many there are.
    pub fn can_spare(self, fd: BorrowedFd) -> bool {
        fd.as_raw_fd() as u64 + (self.0 / 16).clamp(12, 256) < self.0
    }
}

/// Only for a process that is ours: the limit is the whole process's, and children inherit it.
pub(crate) fn raise_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}
