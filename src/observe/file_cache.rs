//! The program's files that the sampler has open.
//!
//! They stay open, so that a file can still be sampled after it is deleted or renamed, and so that a
//! watcher sees one opening and not one in each interval.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::leases::WriteLeases;
use super::locate::{self, Mapped};
use super::procfs::Procfs;
use crate::protocol::shared::SharedMemory;
use crate::sys::clock;
use crate::sys::descriptors::DescriptorLimit;
use crate::types::{FileKey, FileTarget, Unseen};

pub(super) struct FileCache {
    procfs: Procfs,
    /// Through which the hooks ask for the files to be closed.
    shared: Option<Arc<SharedMemory>>,
    open: FxHashMap<FileKey, File>,
    limit: DescriptorLimit,
    /// Those that are not tried again: each try could miss a lease, and on FUSE even looking a name up
    /// can make the kernel find its cache stale.
    avoided: FxHashMap<FileKey, Unseen>,
    /// As of the present job.
    leases: WriteLeases,
}

impl FileCache {
    pub fn new(procfs: Procfs, shared: Option<Arc<SharedMemory>>) -> Self {
        Self {
            procfs,
            shared,
            open: <_>::default(),
            limit: DescriptorLimit::now(),
            avoided: <_>::default(),
            leases: WriteLeases::default(),
        }
    }

    /// Comes before each [`Self::take`]. If it is false, the job is to end.
    pub fn may_open(&self) -> bool {
        let Some(shared) = &self.shared else { return true };
        shared.header().open_files.mark_open();
        !shared.header().open_files.must_close(clock::now)
    }

    pub fn take(&mut self, target: &FileTarget) -> Result<File, Unseen> {
        if let Some(file) = self.open.remove(&target.key) {
            return Ok(file);
        }
        if let Some(why) = self.avoided.get(&target.key) {
            return Err(*why);
        }
        let mapped = Mapped::from(target);
        let file = locate::find(self.procfs, &mapped)
            .and_then(|found| found.open(self.procfs, &mapped, &self.leases));
        if let Err(why @ (Unseen::OnFuse | Unseen::NotLocal | Unseen::Leased)) = file {
            self.avoided.insert(target.key, why);
        }
        file
    }

    pub fn put_back(&mut self, key: FileKey, file: File) {
        // Inside a program the limit is the program's, and perf may have taken most of it.
        let max_open = (self.limit.count() / 4).min(16_384) as usize;
        if self.open.len() < max_open && self.limit.can_spare(file.as_fd()) {
            self.open.insert(key, file);
        }
    }

    pub fn close(&mut self, key: FileKey) {
        self.open.remove(&key);
        self.avoided.remove(&key);
    }

    /// Closes every file if a hook waits for that.
    pub fn end_job(&mut self) {
        self.leases = WriteLeases::default();
        let Some(shared) = &self.shared else { return };
        if shared.header().open_files.must_close(clock::now) {
            self.open.clear();
        }
        if self.open.is_empty() {
            shared.header().open_files.mark_closed();
        }
    }
}
