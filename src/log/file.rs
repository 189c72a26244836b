//! Creating a log's or a trace's file without destroying anything, and appending whole pieces to it.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::columns::COLUMNS;

/// A log or a trace, or a pipe or terminal that stands in for one.
#[derive(Debug)]
pub(crate) struct LogFile {
    path: PathBuf,
    /// Where it was created, even after the recorder has changed its folder.
    absolute_path: PathBuf,
    file: File,
    /// The length of what has been written whole. `None` for a stream.
    length: Option<u64>,
    /// What the file starts with, until that has been written.
    header: Vec<u8>,
}

/// What keeps a recording from having a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occupant {
    OtherUser,
    Recording,
}

impl LogFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let header = COLUMNS.join(",") + "\n";
        Self::create_as(path, "log", header.into(), log_signature().len())
    }

    /// An older file is replaced if it starts with the first `signature` bytes of `header`.
    pub fn create_as(
        path: &Path,
        noun: &str,
        header: Vec<u8>,
        signature: usize,
    ) -> io::Result<Self> {
        let older = path.metadata().ok();
        let is_stream = older.as_ref().is_some_and(|older| !older.is_file());
        if !is_stream && older.is_some_and(|older| older.uid() != nix::unistd::geteuid().as_raw()) {
            return Err(io::Error::other("a file of another user's is in the way"));
        }
        let file = File::options()
            .read(!is_stream)
            .write(true)
            .create(true)
            .mode(0o600)
            // Without this, opening a pipe waits for a reader.
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)
            .map_err(|error| match error.raw_os_error() {
                Some(libc::ENXIO) => {
                    io::Error::other("it is a socket, or a pipe that nobody reads")
                }
                _ => error,
            })?;
        fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
        let mut log = Self {
            path: path.into(),
            absolute_path: std::path::absolute(path).unwrap_or(path.into()),
            file,
            length: None,
            header,
        };
        if log.file.metadata()?.is_file() {
            lock_and_empty(&log.file, noun, &log.header[..signature])?;
            log.length = Some(0);
            log.append(&[])?;
        }
        Ok(log)
    }

    /// Whether `path` itself, and not a link there, is this file.
    pub fn is_at(&self, path: &Path) -> bool {
        let both = path.symlink_metadata().ok().zip(self.file.metadata().ok());
        both.is_some_and(|(named, own)| {
            own.is_file() && (named.dev(), named.ino()) == (own.dev(), own.ino())
        })
    }

    /// Whether `path` is a log of this user's that nobody is writing.
    pub fn is_closed_log(path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| found.is_file())
            && Self::occupant(path).is_none()
            && File::open(path).is_ok_and(|file| starts_with(&file, log_signature().as_bytes()))
    }

    pub fn occupant(path: &Path) -> Option<Occupant> {
        let found = path.metadata().ok().filter(|found| found.is_file())?;
        let is_locked = File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
        if is_locked {
            return Some(Occupant::Recording);
        }
        (found.uid() != nix::unistd::geteuid().as_raw()).then_some(Occupant::OtherUser)
    }

    pub fn absolute_path(&self) -> &Path {
        &self.absolute_path
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Takes note that the file now has another name.
    pub fn moved_to(&mut self, path: &Path) {
        (self.path, self.absolute_path) = (path.into(), path.into());
    }

    pub fn length(&self) -> u64 {
        self.length.unwrap_or(0)
    }

    /// How long to wait for the last write. A busy disk comes back. A pipe's reader may never.
    pub fn write_timeout(&self) -> Duration {
        Duration::from_secs(if self.length.is_none() { 3 } else { 60 })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.append_with(|out| out.write_all(bytes))
    }

    /// After a failure, a file ends with the last piece that was written whole.
    pub fn append_with(
        &mut self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.header.is_empty() {
            let header = self.header.clone();
            self.write(|out| out.write_all(&header))?;
            self.header.clear();
        }
        self.write(fill)
    }

    fn write(&mut self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let Some(length) = &mut self.length else { return fill(&mut self.file) };
        let mut writer = OffsetWriter { file: &self.file, end: *length };
        fill(&mut writer).inspect_err(|_| drop(self.file.set_len(*length)))?;
        *length = writer.end;
        Ok(())
    }
}

/// What every version's log starts with.
fn log_signature() -> String {
    COLUMNS[..8].join(",")
}

/// Writes from a given offset on.
struct OffsetWriter<'a> {
    file: &'a File,
    end: u64,
}

impl Write for OffsetWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, self.end).inspect(|count| self.end += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Empties a file, if it is empty already or an earlier one of its kind that nobody is writing.
fn lock_and_empty(file: &File, noun: &str, signature: &[u8]) -> io::Result<()> {
    // Some file systems have no locks, and a log is still welcome there.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(io::Error::other("another recording is still writing it"));
    }
    let found = file.metadata()?;
    if found.len() > 0 {
        if !starts_with(file, signature) {
            return Err(io::Error::other(format!(
                "a file that is no faultmap {noun} is in the way"
            )));
        }
        file.set_len(0)?;
    }
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    Ok(())
}

fn starts_with(file: &File, signature: &[u8]) -> bool {
    let mut start = vec![0; signature.len()];
    file.read_exact_at(&mut start, 0).is_ok() && start == signature
}
