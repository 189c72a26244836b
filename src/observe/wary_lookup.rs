//! Looking up a stranger's file from a privileged recorder: through no link, out of no container, and
//! without a request to a file system that might never answer.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use super::procfs::{numbers, read_whole};
use crate::types::Unseen;

/// The file systems that depend on no server or daemon.
const LOCAL: [&str; 15] = [
    "bcachefs", "btrfs", "erofs", "exfat", "ext2", "ext3", "ext4", "f2fs", "ntfs3", "overlay",
    "squashfs", "tmpfs", "vfat", "xfs", "zfs",
];

/// A handle of what a link of `/proc` stands for. That takes no lookup in its file system.
pub(super) fn behind(link: &str) -> Option<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(link).ok()
}

/// A handle of `path` below `root`. The kernel names a mapped file without links and keeps its names
/// cached, so a path that needs more is no longer that file's. It fails before Linux 5.12.
pub(super) fn below(root: &str, path: &[u8]) -> Option<File> {
    let rules = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED;
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    openat2(behind(root)?, path, flags, Mode::empty(), rules).ok().map(File::from)
}

/// Even `stat` can wait for ever, so the type comes from the mounts of the process in `folder`, or ours.
pub(super) fn check_local(handle: &File, folder: &str) -> Result<(), Unseen> {
    let read = |path: String| read_whole(path.as_ref()).unwrap_or_default();
    let info = read(format!("/proc/thread-self/fdinfo/{}", handle.as_raw_fd()));
    let mount = numbers::<u64>(&info, "mnt_id:").first().map(|id| format!("{id} "));
    let mount = mount.ok_or(Unseen::NotOpened)?;
    for folder in [folder, "/proc/self/"] {
        let mounts = read(format!("{folder}mountinfo"));
        let mounts = String::from_utf8_lossy(&mounts);
        // Spaces in its paths are escaped.
        let line = mounts.lines().find(|line| line.starts_with(&mount));
        if let Some(kind) = line.and_then(|line| line.split_once(" - ")?.1.split(' ').next()) {
            return if LOCAL.contains(&kind) { Ok(()) } else { Err(Unseen::NotLocal) };
        }
    }
    Err(Unseen::NotOpened)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_and_no_dots_lead_out_of_a_root() {
        let outside = tempfile::tempdir().unwrap();
        let (secret, root) = (outside.path().join("secret"), outside.path().join("root"));
        std::fs::write(&secret, "").unwrap();
        std::fs::create_dir(&root).unwrap();
        symlink(&secret, root.join("link")).unwrap();
        symlink(outside.path(), root.join("folder")).unwrap();
        for path in ["/link", "/folder/secret", "/../secret"] {
            assert!(root.join(&path[1..]).exists());
            assert!(below(root.to_str().unwrap(), path.as_bytes()).is_none(), "{path}");
        }
    }

    #[test]
    fn a_file_system_that_is_not_known_to_be_local_is_left_alone() {
        assert_eq!(
            check_local(&behind("/proc/version").unwrap(), "/proc/1/"),
            Err(Unseen::NotLocal)
        );
    }
}
