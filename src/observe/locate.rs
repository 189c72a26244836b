//! Opening the very file that a process has mapped.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::sys::statfs::{BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, fstatfs};

use super::procfs::{Procfs, numbered_entries};
use crate::types::{FileId, FileTarget, Pid, Text, Unseen};

/// How many of a process's descriptors are tried for a file that has lost its name.
const MAX_DESCRIPTORS: usize = 4096;

/// A file, a process that maps it, and where.
pub(crate) struct Mapped {
    pub id: FileId,
    pub path: Text,
    pub pid: Pid,
    pub addresses: Range<u64>,
}

impl From<&FileTarget> for Mapped {
    fn from(FileTarget { id, path, pid, addresses, .. }: &FileTarget) -> Self {
        Self { id: *id, path: path.clone(), pid: *pid, addresses: addresses.clone() }
    }
}

pub(crate) fn open(procfs: Procfs, target: &Mapped) -> Result<File, Unseen> {
    let folder = procfs.path(target.pid, "");
    let path = |parts: &[&[u8]]| PathBuf::from(OsStr::from_bytes(&parts.concat()));
    let by_name = [
        path(&[folder.as_bytes(), b"root", &target.path]),
        // The process may have gone by now.
        path(&[&target.path]),
        // Only root may follow these.
        format!("{folder}map_files/{:x}-{:x}", target.addresses.start, target.addresses.end).into(),
    ];
    let by_descriptor = || {
        let fds = numbered_entries(&format!("{folder}fd")).into_iter().rev().take(MAX_DESCRIPTORS);
        fds.map(|fd| PathBuf::from(format!("{folder}fd/{fd}"))).find_map(|link| {
            // Sockets and pipes, which servers have thousands of, are ruled out cheaply.
            std::fs::read_link(&link).ok().filter(|name| name.is_absolute())?;
            open_path_only(link, target)
        })
    };
    let found_file =
        by_name.into_iter().find_map(|path| open_path_only(path, target)).or_else(by_descriptor);
    let found_file = found_file.ok_or(Unseen::NotOpened)?;
    if !found_file.metadata().is_ok_and(|found| found.is_file()) {
        return Err(Unseen::NotRegular);
    }
    // Non-blocking, so as not to wait for a lease.
    let options =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).clone();
    options
        .open(format!("/proc/thread-self/fd/{}", found_file.as_raw_fd()))
        .map_err(|_| Unseen::NotOpened)
}

/// Uses `O_PATH`, since opening a device could have effects. `None` unless it is the mapped file.
fn open_path_only(path: PathBuf, target: &Mapped) -> Option<File> {
    let file = File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()?;
    let found = file.metadata().ok().filter(|found| found.ino() == target.id.inode)?;
    // These give `stat` a device number of their own.
    let renumbers = || {
        fstatfs(&file).is_ok_and(|fs| {
            [OVERLAYFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC].contains(&fs.filesystem_type())
        })
    };
    (found.dev() == target.id.device || renumbers()).then_some(file)
}
