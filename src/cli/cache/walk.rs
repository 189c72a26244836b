//! The regular files that a path stands for, each of them once.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustc_hash::FxHashSet;

/// Remembers files and folders by device and inode, so hard links and bind mounts count once.
#[derive(Default)]
pub(super) struct Walk(FxHashSet<(u64, u64)>);

impl Walk {
    /// Follows `root` if it is a symbolic link, but no link inside a folder.
    pub fn visit(&mut self, root: &Path, mut each: impl FnMut(&Path, io::Result<File>)) {
        let mut waiting = vec![(root.to_path_buf(), true)];
        while let Some((path, is_root)) = waiting.pop() {
            match if is_root { path.metadata() } else { path.symlink_metadata() } {
                // A live folder loses files while it is read.
                Err(error) if !is_root && error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => each(&path, Err(error)),
                Ok(found) if !self.0.insert((found.dev(), found.ino())) => {}
                Ok(found) if found.is_dir() => {
                    let listed = fs::read_dir(&path).and_then(|mut entries| {
                        entries.try_for_each(|entry| entry.map(|e| waiting.push((e.path(), false))))
                    });
                    listed.unwrap_or_else(|error| each(&path, Err(error)));
                }
                Ok(_) if is_root => each(&path, open(&path)),
                Ok(found) if found.is_file() => each(&path, open_with(&path, libc::O_NOFOLLOW)),
                Ok(_) => {}
            }
        }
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
