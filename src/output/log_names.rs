//! The files of a rotated log on disk: their names, and renaming and deleting them.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::log::file::LogFile;
use crate::log::home::sibling;

/// Gives a closed log the next number, and deletes the oldest numbered logs beyond `keep`.
/// No file of another name is ever deleted.
pub(crate) fn archive(path: &Path, keep: usize) -> io::Result<()> {
    let mut numbers = numbers_beside(path)?;
    let next = numbers.last().map_or(1, |last| last + 1);
    rename(path, &numbered(path, next))?;
    numbers.push(next);
    let newest_first = numbers.into_iter().rev().map(|number| numbered(path, number));
    for old in newest_first.filter(|path| LogFile::is_closed_log(path)).skip(keep) {
        remove(&old);
    }
    Ok(())
}

fn numbers_beside(log: &Path) -> io::Result<Vec<u64>> {
    let entries = log.parent().unwrap_or(log).read_dir()?.flatten();
    let mut numbers: Vec<_> = entries.filter_map(|entry| number_of(log, &entry.path())).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The files that rotation has made under the same name as `file`, oldest first, and its place among them.
pub(crate) fn series(file: &Path) -> Option<(Vec<PathBuf>, usize)> {
    let file = file.canonicalize().ok()?;
    // The number is the extension of a name that had none, and else comes before it.
    let bare = file.with_extension("");
    let with_extension = bare.with_extension(file.extension().unwrap_or_default());
    let log = [with_extension, bare].into_iter().find(|log| number_of(log, &file).is_some());
    let log = log.unwrap_or(file.clone());
    let numbers = numbers_beside(&log).ok()?.into_iter();
    let files = Vec::from_iter(numbers.map(|number| numbered(&log, number)).chain([log.clone()]));
    let place = files.iter().position(|other| *other == file)?;
    Some((files, place))
}

fn numbered(log: &Path, number: u64) -> PathBuf {
    sibling(log, &format!("part{number:06}"))
}

/// The inverse of [`numbered`].
fn number_of(log: &Path, file: &Path) -> Option<u64> {
    let rest = file.file_name()?.as_bytes().strip_prefix(log.file_stem()?.as_bytes())?;
    let digits = rest.strip_prefix(b".part")?.split(|byte| *byte == b'.').next()?;
    let number = str::from_utf8(digits).ok()?.parse::<u32>().ok()?.into();
    (numbered(log, number) == file).then_some(number)
}

/// Replaces no file.
pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    match renameat2(AT_FDCWD, from, AT_FDCWD, to, RenameFlags::RENAME_NOREPLACE) {
        // NFS lacks the flag.
        Err(nix::Error::EINVAL) if to.symlink_metadata().is_err() => {
            renameat2(AT_FDCWD, from, AT_FDCWD, to, RenameFlags::empty())
        }
        result => result,
    }
    .map_err(Into::into)
}

/// By `unlinkat`, which is the call that was tried against a seccomp filter.
pub(super) fn remove(path: &Path) {
    let _ = unlinkat(AT_FDCWD, path, UnlinkatFlags::NoRemoveDir);
}
