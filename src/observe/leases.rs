//! Which files have a write lease. Opening one breaks it, and sends its holder a `SIGIO` that kills.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use rustc_hash::FxHashSet;

use super::procfs::{Procfs, numbered_entries};
use crate::types::Pid;

/// One look at the kernel's list, taken when it is first needed. That can take 10 ms, since the
/// kernel waits for every CPU first.
#[derive(Default)]
pub(crate) struct WriteLeases {
    /// The inner `None` if `/proc` has no such list, as under systemd's `ProcSubset=pid`.
    inodes: std::cell::OnceCell<Option<FxHashSet<u64>>>,
}

impl WriteLeases {
    /// `pid` maps the file. Devices are not compared, since the list and `stat` can disagree on them.
    pub fn may_cover(&self, procfs: Procfs, pid: Pid, inodes: [u64; 2]) -> bool {
        // A long list comes in pieces, and loses a line if a lock is released between two. So twice.
        let read = || Some(leased_inodes(&(read_list()? + &read_list()?)).collect());
        if let Some(leased) = self.inodes.get_or_init(read) {
            return inodes.iter().any(|inode| leased.contains(inode));
        }
        // While a file is mapped, only the descriptor that it was mapped through can have the lease.
        let folder = procfs.path(pid, "fdinfo");
        numbered_entries(&folder).into_iter().any(|fd| {
            let text = fs::read_to_string(format!("{folder}/{fd}")).unwrap_or_default();
            leased_inodes(&text).any(|inode| inodes.contains(&inode))
        })
    }
}

/// In as few pieces as the kernel can.
fn read_list() -> Option<String> {
    let (file, mut text) = (File::open("/proc/locks").ok()?, String::new());
    for line in BufReader::with_capacity(1 << 16, file).lines() {
        text += &(line.ok()? + "\n");
    }
    Some(text)
}

/// A line ends like `LEASE  ACTIVE    WRITE 812 fe:00:1507 0 EOF`.
fn leased_inodes(text: &str) -> impl Iterator<Item = u64> {
    text.lines().filter_map(|line| {
        let words: Vec<_> = line.split_ascii_whitespace().collect();
        let [.., "LEASE" | "DELEG", state, access, _, file, _, _] = words[..] else { return None };
        if (state, access) == ("ACTIVE", "READ") {
            return None;
        }
        file.rsplit(':').next()?.parse().ok()
    })
}
