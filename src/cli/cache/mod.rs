//! Putting files into the page cache, and taking them out. `docs/commands.md` describes it.

mod changes;
mod file;
mod from_trace;
mod used_pages;
mod walk;

use std::io;
use std::path::{Path, PathBuf};

pub use changes::CacheChanges;
pub use from_trace::warm_from;

use self::changes::PathChange;
use self::file::CachedFile;
use crate::cli::text::bytes;
use crate::observe::headroom;
use crate::sys::sandbox::Survivable;

/// Drops the pages of these files, and of the files in these folders.
pub fn evict(paths: &[PathBuf]) -> CacheChanges {
    change_files(paths, |file, before, remarks| {
        let after = file.evict(before)?;
        if let Some(left @ 1..) = after {
            remarks.push(format!("{} stayed in memory: {}", bytes(left), file.why_pages_stay()));
        }
        Ok(after)
    })
}

/// Loads the whole of these files, and of the files in these folders.
pub fn warm(paths: &[PathBuf]) -> CacheChanges {
    let mut budget = MemoryBudget::new();
    change_files(paths, |file, before, remarks| {
        if before != Some(file.size) {
            budget.take(file.size)?;
            file.load_all()?;
        }
        let after = file.resident();
        if let Some(lacking @ 1..) = after.map(|after| file.size - after) {
            remarks.push(format!("{} did not stay in memory", bytes(lacking)));
        }
        Ok(after)
    })
}

/// `act` gets the resident bytes, and returns what they have become.
fn change_files(
    paths: &[PathBuf],
    mut act: impl FnMut(&CachedFile, Option<u64>, &mut Vec<String>) -> io::Result<Option<u64>>,
) -> CacheChanges {
    let (survivable, mut changes) = (Survivable::find(), CacheChanges::default());
    let mut walk = walk::Walk::default();
    for root in paths {
        let (mut line, failures) = (PathChange::new(root), changes.failures);
        walk.visit(root, |path: &Path, file| {
            let mut remarks = Vec::new();
            let done = file.and_then(|file| {
                let file = CachedFile::new(file, survivable)?;
                let before = file.resident();
                line.add(file.size, before, act(&file, before, &mut remarks)?);
                Ok(())
            });
            for remark in remarks {
                changes.remark(path, remark);
            }
            if let Err(error) = done {
                changes.fail(path, error);
            }
        });
        if line.files > 0 || changes.failures == failures {
            changes.lines.push(line);
        }
    }
    changes
}

/// Loading more than fits would only push out the first pages, and everybody else's.
struct MemoryBudget(u64);

impl MemoryBudget {
    fn new() -> Self {
        Self(headroom::bytes().unwrap_or(u64::MAX))
    }

    fn take(&mut self, wanted: u64) -> io::Result<()> {
        self.0 = self.0.checked_sub(wanted).ok_or_else(|| {
            io::Error::other(format!(
                "not loaded, since {} would not fit in the {} of memory that is left; \
                 `warm --from TRACE` loads only what a run needed",
                bytes(wanted),
                bytes(self.0)
            ))
        })?;
        Ok(())
    }
}
