//! The name under which a log or a trace is expected, and whether it is still there.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(crate) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// `misses.csv` and `part000001` give `misses.part000001.csv`.
pub(crate) fn sibling(path: &Path, word: &str) -> PathBuf {
    let parts = [path.file_stem(), Some(OsStr::new(word)), path.extension()];
    path.with_file_name(parts.into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(".")))
}

/// An absolute path without links.
#[derive(Debug)]
pub(super) struct FileHome {
    path: PathBuf,
    folder: Metadata,
}

impl FileHome {
    /// `None` for a descriptor's name, such as `/dev/fd/3`: whoever passed it cares for the file.
    pub fn of(path: &Path) -> Option<Self> {
        let mut path = std::path::absolute(path).ok()?;
        for _ in 0..MAX_LINKS {
            let folder = path.parent()?.canonicalize().ok()?;
            if folder.starts_with("/proc") {
                return None;
            }
            let Ok(target) = path.read_link() else {
                let path = folder.join(path.file_name()?);
                return Some(Self { path, folder: folder.metadata().ok()? });
            };
            path = folder.join(target);
        }
        None
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the name is gone, or is another file's. After a `chroot` the path leads elsewhere,
    /// which says nothing about the file, so the folder has to be the same.
    pub fn has_lost(&self, file: &Metadata) -> bool {
        let is_lost = match self.path.symlink_metadata() {
            Ok(found) => !is_same_file(&found, file),
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        let folder = || self.path.parent()?.metadata().ok();
        is_lost && folder().is_some_and(|found| is_same_file(&found, &self.folder))
    }
}
