//! A descriptor's path as the log spells it, on the stack. Safe in a hook.

use std::io::Write;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::sys::stat::FileStat;

use crate::log::format::{as_plain, escaped};
use crate::preload::hooks::{PATH_BYTES, path_of};

/// Not inlined, to keep its buffer off the stack of every other call.
#[inline(never)]
pub(super) fn with<T>(fd: BorrowedFd, file: &FileStat, work: impl FnOnce(&str) -> T) -> Option<T> {
    let mut buffer = [0; PATH_BYTES];
    let length = path_of(fd.as_raw_fd(), &mut buffer)?.len();
    let (path, spare) = buffer.split_at_mut_checked(length)?;
    let path = path.strip_suffix(b" (deleted)").filter(|_| file.st_nlink == 0).unwrap_or(path);
    if let Some(text) = as_plain(path) {
        return Some(work(text));
    }
    // A signal stack has no room for a second buffer, so the rest of this one has to do.
    let mut spelled = std::io::Cursor::new(spare);
    for c in escaped(path) {
        spelled.write_all(c.encode_utf8(&mut [0; 4]).as_bytes()).ok()?;
    }
    str::from_utf8(spelled.get_ref().get(..spelled.position() as usize)?).ok().map(work)
}
