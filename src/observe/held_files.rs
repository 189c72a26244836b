//! The files that a process holds open for reading, by `/proc/PID/fd`. None of them is opened here.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::locate::FoundFile;
use super::procfs::{Procfs, numbered_entries};
use crate::sys::clock;
use crate::types::{FileId, HeldFile, Nanos, Pid, SECOND};

/// A server opens its files before its connections, so these are the lowest.
const MAX_DESCRIPTORS: usize = 16_384;

/// A process that is reading is listed hundreds of times a second, so what each of its names stands for
/// is looked up only once in that time.
pub(super) struct FileLister {
    procfs: Procfs,
    known: FxHashMap<(Pid, PathBuf), Option<HeldFile>>,
    known_since: Nanos,
}

impl FileLister {
    pub fn new(procfs: Procfs) -> Self {
        Self { procfs, known: <_>::default(), known_since: 0 }
    }

    pub fn list(&mut self, pid: Pid) -> Vec<HeldFile> {
        if clock::now() > self.known_since + SECOND {
            (self.known, self.known_since) = (<_>::default(), clock::now());
        }
        let (folder, mut held) = (self.procfs.path(pid, "fd"), Vec::new());
        for fd in numbered_entries(&folder).into_iter().take(MAX_DESCRIPTORS) {
            let link = PathBuf::from(format!("{folder}/{fd}"));
            if let Some(path) = fs::read_link(&link).ok().filter(|path| path.is_absolute()) {
                let known = self.known.entry((pid, path));
                held.extend(known.or_insert_with_key(|(_, path)| held_file(link, path)).clone());
            }
        }
        held
    }
}

fn held_file(link: PathBuf, path: &Path) -> Option<HeldFile> {
    // The link's own mode is the descriptor's access.
    if fs::symlink_metadata(&link).ok()?.mode() & libc::S_IRUSR == 0 {
        return None;
    }
    let found = FoundFile::at(link.clone()).ok()?;
    // The descriptor may have been reused meanwhile.
    fs::read_link(link).ok().filter(|now| now == path)?;
    let status = found.stored_file()?;
    let id = FileId { device: status.dev(), inode: status.ino(), generation: 0 };
    Some(HeldFile { id, path: path.as_os_str().as_bytes().into(), size: status.len() })
}
