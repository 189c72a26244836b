//! The files that a process holds open for reading, by `/proc/PID/fd`. None of them is opened here.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::locate::FoundFile;
use super::procfs::{Procfs, numbered_entries};
use crate::sys::clock;
use crate::types::{FileId, HeldFile, Nanos, Pid, SECOND, Text, Unseen};

/// A server opens its files before its connections, so these are the lowest.
const MAX_DESCRIPTORS: usize = 16_384;

/// A process that is reading is listed hundreds of times a second, so what each of its names stands for
/// is looked up only once in that time.
pub(super) struct FileLister {
    procfs: Procfs,
    known: FxHashMap<(Pid, PathBuf), Option<HeldFile>>,
    known_since: Nanos,
    /// These are not looked up again, since that waits for their file system's daemon.
    on_fuse: FxHashSet<PathBuf>,
    new_on_fuse: Vec<Text>,
}

impl FileLister {
    pub fn new(procfs: Procfs) -> Self {
        let (known, on_fuse, new_on_fuse) = <_>::default();
        Self { procfs, known, known_since: 0, on_fuse, new_on_fuse }
    }

    pub fn take_new_on_fuse(&mut self) -> Vec<Text> {
        std::mem::take(&mut self.new_on_fuse)
    }

    pub fn list(&mut self, pid: Pid) -> Vec<HeldFile> {
        if clock::now() > self.known_since + SECOND {
            (self.known, self.known_since) = (<_>::default(), clock::now());
        }
        let (folder, mut held) = (self.procfs.path(pid, "fd"), Vec::new());
        for fd in numbered_entries(&folder).into_iter().take(MAX_DESCRIPTORS) {
            let link = PathBuf::from(format!("{folder}/{fd}"));
            let Some(path) = fs::read_link(&link).ok().filter(|path| path.is_absolute()) else {
                continue;
            };
            let key = (pid, path);
            let file = match self.known.get(&key) {
                Some(known) => known.clone(),
                None => {
                    let file = self.look_up(link, &key.1);
                    self.known.insert(key, file.clone());
                    file
                }
            };
            held.extend(file);
        }
        held
    }

    fn look_up(&mut self, link: PathBuf, path: &Path) -> Option<HeldFile> {
        // The link's own mode is the descriptor's access.
        let is_readable = fs::symlink_metadata(&link).ok()?.mode() & libc::S_IRUSR != 0;
        if !is_readable || self.on_fuse.contains(path) {
            return None;
        }
        let (found, name) = (FoundFile::at(link.clone()), path.as_os_str().as_bytes());
        // The descriptor may have been reused meanwhile.
        fs::read_link(link).ok().filter(|now| now == path)?;
        if matches!(found, Err(Unseen::OnFuse)) && self.on_fuse.len() < MAX_DESCRIPTORS {
            self.on_fuse.insert(path.into());
            self.new_on_fuse.push(name.into());
        }
        let found = found.ok()?;
        let status = found.stored_file()?;
        let id = FileId { device: status.dev(), inode: status.ino(), generation: 0 };
        Some(HeldFile { id, path: name.into(), size: status.len() })
    }
}
