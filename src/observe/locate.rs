//! Finding the very file that a process has mapped, and opening it so that the process cannot tell.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::sys::statfs::{
    BTRFS_SUPER_MAGIC, FUSE_SUPER_MAGIC, FsType, OVERLAYFS_SUPER_MAGIC, SYSFS_MAGIC, TMPFS_MAGIC,
    fstatfs,
};

use super::leases::WriteLeases;
use super::procfs::{Procfs, numbered_entries};
use super::wary_lookup;
use crate::sys::maps;
use crate::sys::memory::Map;
use crate::types::{Backing, FileId, FileTarget, Pid, Text, Unseen};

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

/// A file that is held by `O_PATH`, which neither a device, a lease nor a watcher notices.
pub(crate) struct FoundFile {
    handle: File,
    status: Metadata,
    file_system: FsType,
}

pub(crate) fn find(procfs: Procfs, target: &Mapped) -> Result<FoundFile, Unseen> {
    let folder = procfs.path(target.pid, "");
    let Range { start, end } = target.addresses;
    // Only root may follow these.
    let by_address = format!("{folder}map_files/{start:x}-{end:x}");
    if procfs.is_wary() {
        return find_warily(&folder, &by_address, target);
    }
    let path = |parts: &[&[u8]]| PathBuf::from(OsStr::from_bytes(&parts.concat()));
    let names = [
        path(&[folder.as_bytes(), b"root", &target.path]),
        // The process may have gone by now.
        path(&[&target.path]),
        by_address.into(),
    ];
    let mut copied_up = None;
    for name in names {
        match FoundFile::at(name) {
            Ok(found) if found.has_id_of(target) => return Ok(found),
            Ok(found) if found.file_system == OVERLAYFS_SUPER_MAGIC => {
                copied_up.get_or_insert(found);
            }
            Err(Unseen::OnFuse) => return Err(Unseen::OnFuse),
            Ok(_) | Err(_) => {}
        }
    }
    find_by_descriptor(&folder, target).or(copied_up).ok_or(Unseen::NotOpened)
}

fn find_warily(folder: &str, by_address: &str, target: &Mapped) -> Result<FoundFile, Unseen> {
    let check = |handle: Option<File>| {
        let handle = handle.ok_or(Unseen::NotOpened)?;
        wary_lookup::check_local(&handle, folder)?;
        FoundFile::of(handle)
    };
    let is_it =
        |found: &FoundFile| found.has_id_of(target) || found.file_system == OVERLAYFS_SUPER_MAGIC;
    match check(wary_lookup::behind(by_address)) {
        Ok(found) if is_it(&found) => return Ok(found),
        Err(Unseen::NotLocal) => return Err(Unseen::NotLocal),
        Ok(_) | Err(_) => {}
    }
    let in_its_root = check(wary_lookup::below(&format!("{folder}root"), &target.path));
    // The process may have gone. Its path may mean another file to us, so the device has to fit too.
    let in_our_root = || {
        let found = check(wary_lookup::below("/", &target.path)).ok()?;
        (found.has_id_of(target) && found.status.dev() == target.id.device).then_some(found)
    };
    in_its_root.ok().filter(is_it).or_else(in_our_root).ok_or(Unseen::NotOpened)
}

fn find_by_descriptor(folder: &str, target: &Mapped) -> Option<FoundFile> {
    // Without the device, the same inode number may be another subvolume's or layer's. Such a file
    // is taken if it has the name, or no rival.
    let (mut renamed, mut has_rival) = (None::<FoundFile>, false);
    for fd in numbered_entries(&format!("{folder}fd")).into_iter().rev().take(MAX_DESCRIPTORS) {
        let link = PathBuf::from(format!("{folder}fd/{fd}"));
        // Sockets and pipes, which servers have thousands of, are ruled out cheaply.
        if let Some(name) = std::fs::read_link(&link).ok().filter(|name| name.is_absolute())
            && let Some(found) = FoundFile::at(link).ok().filter(|found| found.has_id_of(target))
        {
            let device = found.status.dev();
            if device == target.id.device || name.as_os_str().as_bytes().starts_with(&target.path) {
                return Some(found);
            }
            has_rival |= renamed.get_or_insert(found).status.dev() != device;
        }
    }
    if has_rival { None } else { renamed }
}

impl FoundFile {
    pub(super) fn at(path: PathBuf) -> Result<Self, Unseen> {
        let handle = File::options().read(true).custom_flags(libc::O_PATH).open(path);
        Self::of(handle.map_err(|_| Unseen::NotOpened)?)
    }

    fn of(handle: File) -> Result<Self, Unseen> {
        let file_system = fstatfs(&handle).map_err(|_| Unseen::NotOpened)?.filesystem_type();
        if file_system == FUSE_SUPER_MAGIC {
            return Err(Unseen::OnFuse);
        }
        let status = handle.metadata().map_err(|_| Unseen::NotOpened)?;
        Ok(Self { handle, status, file_system })
    }

    fn has_id_of(&self, target: &Mapped) -> bool {
        // These give `stat` a device number of their own.
        let renumbers = [OVERLAYFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC].contains(&self.file_system);
        self.status.ino() == target.id.inode && (self.status.dev() == target.id.device || renumbers)
    }

    /// `None` unless it is a regular file with anything in it that a disk could hold.
    pub(super) fn stored_file(&self) -> Option<&Metadata> {
        let is_stored =
            self.status.is_file() && ![TMPFS_MAGIC, SYSFS_MAGIC].contains(&self.file_system);
        (is_stored && self.status.len() > 0).then_some(&self.status)
    }

    /// `None` unless it is known to be the mapped file without being opened.
    pub fn size(&self, target: &Mapped) -> Option<u64> {
        (self.has_id_of(target) && self.status.is_file()).then_some(self.status.len())
    }

    pub fn open(
        &self,
        procfs: Procfs,
        target: &Mapped,
        leases: &WriteLeases,
    ) -> Result<File, Unseen> {
        if !self.status.is_file() {
            return Err(Unseen::NotRegular);
        }
        if leases.may_cover(procfs, target.pid, [self.status.ino(), target.id.inode]) {
            return Err(Unseen::Leased);
        }
        let link = format!("/proc/thread-self/fd/{}", self.handle.as_raw_fd());
        // Non-blocking, so as not to wait for a lease that is newer than the list.
        let open = |flags| {
            File::options().read(true).custom_flags(flags | libc::O_NONBLOCK).open(&link).ok()
        };
        // Mapping a file counts as an access. Only its owner may ask that it does not.
        let file = open(libc::O_NOATIME).or_else(|| open(0)).ok_or(Unseen::NotOpened)?;
        if self.has_id_of(target) || mapped_inode(&file) == Some(target.id.inode) {
            Ok(file)
        } else {
            Err(Unseen::NotOpened)
        }
    }
}

/// The inode that the kernel names for a mapping of this file. For one that overlayfs has copied up,
/// older kernels name the copy there, and the original in `stat`.
fn mapped_inode(file: &File) -> Option<u64> {
    let view = Map::inaccessible(file.as_fd(), 0, 1).ok()?;
    let lines = maps::read("/proc/thread-self/maps").ok()?;
    let address = view.as_ptr().addr() as u64;
    let line = lines.into_iter().find(|line| line.mapping.addresses.contains(&address))?;
    if let Backing::File { id, .. } = line.mapping.backing { Some(id.inode) } else { None }
}
