//! The regular files that a path stands for, each of them once.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustc_hash::FxHashSet;
use walkdir::WalkDir;

/// Remembers files and folders by device and inode, so hard links and bind mounts count once.
#[derive(Default)]
pub(super) struct Walk(FxHashSet<(u64, u64)>);

impl Walk {
    /// Follows `root` if it is a symbolic link, but no link inside a folder.
    /// It goes on into other file systems.
    pub fn visit(&mut self, root: &Path, mut each: impl FnMut(&Path, io::Result<File>)) {
        match root.metadata() {
            Err(error) => each(root, Err(error)),
            Ok(found) if !self.is_new(&found) => {}
            Ok(found) if found.is_dir() => self.visit_folder(root, each),
            Ok(_) => each(root, open(root)),
        }
    }

    fn visit_folder(&mut self, root: &Path, mut each: impl FnMut(&Path, io::Result<File>)) {
        let mut entries = WalkDir::new(root).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((found, entry)) => {
                    let is_new = self.is_new(&found);
                    if !is_new && entry.file_type().is_dir() {
                        entries.skip_current_dir();
                    } else if is_new && found.is_file() {
                        each(entry.path(), open_with(entry.path(), libc::O_NOFOLLOW));
                    }
                }
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    // A live folder loses files while it is read.
                    if let Some(error) = error.into_io_error()
                        && error.kind() != io::ErrorKind::NotFound
                    {
                        each(&path, Err(error));
                    }
                }
            }
        }
    }

    fn is_new(&mut self, found: &Metadata) -> bool {
        self.0.insert((found.dev(), found.ino()))
    }
}

/// Looks first, since opening a device can have effects.
pub(super) fn open(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file, so it has no pages in the cache"));
    }
    open_with(path, 0)
}

fn open_with(path: &Path, flags: i32) -> io::Result<File> {
    // It may have been replaced by a pipe just now.
    File::options().read(true).custom_flags(flags | libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}
