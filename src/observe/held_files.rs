//! The files that a process holds open for reading, by `/proc/PID/fd`. None of them is opened here.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::locate::FoundFile;
use super::procfs::{Procfs, numbered_entries};
use crate::types::{FileId, HeldFile, Pid};

/// A server opens its files before its connections, so these are the lowest.
const MAX_DESCRIPTORS: usize = 16_384;

pub(super) fn list(procfs: Procfs, pid: Pid) -> Vec<HeldFile> {
    let folder = procfs.path(pid, "fd");
    let descriptors = numbered_entries(&folder).into_iter().take(MAX_DESCRIPTORS);
    descriptors.filter_map(|fd| held_file(format!("{folder}/{fd}").into())).collect()
}

fn held_file(link: PathBuf) -> Option<HeldFile> {
    let path = fs::read_link(&link).ok().filter(|path| path.is_absolute())?;
    // The link's own mode is the descriptor's access.
    if fs::symlink_metadata(&link).ok()?.mode() & libc::S_IRUSR == 0 {
        return None;
    }
    let found = FoundFile::at(link).ok()?;
    let status = found.stored_file()?;
    let id = FileId { device: status.dev(), inode: status.ino(), generation: 0 };
    Some(HeldFile { id, path: path.as_os_str().as_bytes().into(), size: status.len() })
}
