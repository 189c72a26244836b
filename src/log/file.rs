//! Creating a log's or a trace's file without destroying anything, and appending whole pieces to it.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::columns::COLUMNS;
use super::home::{FileHome, is_same_file};
use super::terminal::{self, Syntax, TerminalWriter};

/// A log or a trace, or a pipe or terminal that stands in for one.
#[derive(Debug)]
pub(crate) struct LogFile {
    path: PathBuf,
    /// Where it was created, even after the recorder has changed its folder.
    absolute_path: PathBuf,
    /// A regular one is opened for appending, so that nobody else's bytes are ever written over.
    file: File,
    /// The length of what has been written whole. `None` for a stream.
    length: Option<u64>,
    header: FileHeader,
    has_header: bool,
    home: Option<FileHome>,
    /// It has had a name, which is so of no file from `O_TMPFILE`.
    is_linked: bool,
    /// `None` if that cannot be asked.
    is_terminal: Option<bool>,
}

/// What a kind of file starts with.
#[derive(Clone, Debug)]
pub(crate) struct FileHeader {
    pub noun: &'static str,
    pub bytes: Vec<u8>,
    /// So many of the bytes are the same in every version.
    pub signature_length: usize,
}

impl FileHeader {
    fn signature(&self) -> &[u8] {
        &self.bytes[..self.signature_length]
    }
}

/// What somebody else did to a file while it was being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disturbance {
    Emptied,
    Changed,
    Deleted,
    Renamed,
}

impl Disturbance {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Emptied => "emptied",
            Self::Changed => "changed by something else",
            Self::Deleted => "deleted",
            Self::Renamed => "renamed",
        }
    }
}

/// Which file that is there already may be taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Replaceable {
    /// Also a stream, and whatever a link leads to.
    EarlierOfItsKind,
    OnlyEmpty,
}

/// What keeps a recording from having a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occupant {
    OtherUser,
    Recording,
}

impl LogFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let bytes = (COLUMNS.join(",") + "\n").into();
        let header = FileHeader { noun: "log", bytes, signature_length: log_signature().len() };
        Self::create_as(path, header)
    }

    /// An older file is replaced if it starts with the header's signature.
    pub fn create_as(path: &Path, header: FileHeader) -> io::Result<Self> {
        Self::open(path, header, Replaceable::EarlierOfItsKind)
    }

    /// Another file of this one's kind. It replaces nothing but an empty file.
    pub fn create_successor(&self, path: &Path) -> io::Result<Self> {
        if path.symlink_metadata().is_ok_and(|found| !found.is_file() || found.len() > 0) {
            return Err(io::Error::other("another file is in the way"));
        }
        Self::open(path, self.header.clone(), Replaceable::OnlyEmpty)
    }

    fn open(path: &Path, header: FileHeader, replaceable: Replaceable) -> io::Result<Self> {
        let older = path.metadata().ok();
        let is_stream = older.as_ref().is_some_and(|older| !older.is_file());
        if !is_stream && older.is_some_and(|older| older.uid() != nix::unistd::geteuid().as_raw()) {
            return Err(io::Error::other("a file of another user's is in the way"));
        }
        let no_links = if replaceable == Replaceable::OnlyEmpty { libc::O_NOFOLLOW } else { 0 };
        let file = File::options()
            .read(!is_stream)
            .write(true)
            .create(true)
            .mode(0o600)
            // Without this, opening a pipe waits for a reader.
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | no_links)
            .open(path)
            .map_err(|error| match error.raw_os_error() {
                Some(libc::ENXIO) => {
                    io::Error::other("it is a socket, or a pipe that nobody reads")
                }
                _ => error,
            })?;
        let found = file.metadata()?;
        let flags = if found.is_file() { OFlag::O_APPEND } else { OFlag::empty() };
        fcntl(&file, FcntlArg::F_SETFL(flags))?;
        let mut log = Self {
            path: path.into(),
            absolute_path: std::path::absolute(path).unwrap_or(path.into()),
            is_terminal: terminal::is_terminal(&file),
            file,
            length: None,
            header,
            has_header: false,
            home: None,
            is_linked: found.nlink() > 0,
        };
        if found.is_file() {
            lock_and_empty(&log.file, &log.header, replaceable)?;
            (log.length, log.home) = (Some(0), FileHome::of(path));
            log.append(&[])?;
        }
        Ok(log)
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal == Some(true)
    }

    /// What has happened to it since the last write, if anything.
    pub fn disturbance(&self) -> Option<Disturbance> {
        let (length, found) = (self.length?, self.file.metadata().ok()?);
        if self.is_linked && found.nlink() == 0 {
            Some(Disturbance::Deleted)
        } else if self.home.as_ref().is_some_and(|home| home.has_lost(&found)) {
            Some(Disturbance::Renamed)
        } else if found.len() == 0 {
            (length > 0).then_some(Disturbance::Emptied)
        } else if found.len() != length || !starts_with(&self.file, self.header.signature()) {
            Some(Disturbance::Changed)
        } else {
            None
        }
    }

    /// Where it is expected. `None` for a stream, and for a file that was passed as a descriptor.
    pub fn home(&self) -> Option<&Path> {
        self.home.as_ref().map(FileHome::path)
    }

    /// From now on it may have any name.
    pub fn forget_home(&mut self) {
        self.home = None;
    }

    /// From now on it does not matter what name it has, if any.
    pub fn forget_name(&mut self) {
        (self.home, self.is_linked) = (None, false);
    }

    /// Begins again in a file that was [emptied](Disturbance::Emptied).
    pub fn restart(&mut self) {
        (self.length, self.has_header) = (Some(0), false);
    }

    /// Whether `path` itself, and not a link there, is this file.
    pub fn is_at(&self, path: &Path) -> bool {
        let both = path.symlink_metadata().ok().zip(self.file.metadata().ok());
        both.is_some_and(|(named, own)| own.is_file() && is_same_file(&named, &own))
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
        self.home = FileHome::of(path);
    }

    pub fn length(&self) -> u64 {
        self.length.unwrap_or(0)
    }

    /// How long to wait for the last write. A busy disk comes back. A pipe's reader may never.
    pub fn write_timeout(&self) -> Duration {
        Duration::from_secs(if self.length.is_none() { 3 } else { 60 })
    }

    /// Like [`append_with`](Self::append_with), but a terminal gets no control characters.
    pub fn append_csv(
        &mut self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.is_terminal == Some(false) {
            return self.append_with(fill);
        }
        self.append_with(|out| fill(&mut TerminalWriter::new(out, Syntax::Csv)))
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.append_with(|out| out.write_all(bytes))
    }

    /// After a failure, a file ends with the last piece that was written whole.
    fn append_with(
        &mut self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.has_header {
            let header = self.header.bytes.clone();
            self.write(|out| out.write_all(&header))?;
            self.has_header = true;
        }
        self.write(fill)
    }

    fn write(&mut self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let Some(length) = self.length else { return fill(&mut self.file) };
        if self.file.metadata()?.len() != length {
            return Err(io::Error::other("something else has changed it"));
        }
        let mut writer = CountingWriter { file: &self.file, count: 0 };
        let (written, count) = (fill(&mut writer), writer.count);
        let found = self.file.metadata()?.len();
        if length > 0 && (1..=count).contains(&found) {
            // It was emptied just now, and has only the end of this piece. The next one starts over.
            self.file.set_len(0)?;
            return Err(io::Error::other("it was emptied during a write"));
        }
        if written.is_ok() {
            self.length = Some(length + count);
        } else if found == length + count {
            let _ = self.file.set_len(length);
        }
        written
    }
}

/// What every version's log starts with.
fn log_signature() -> String {
    COLUMNS[..8].join(",")
}

struct CountingWriter<'a> {
    file: &'a File,
    count: u64,
}

impl Write for CountingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|count| self.count += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Empties a file, if it is empty already or an earlier one of its kind that nobody is writing.
fn lock_and_empty(file: &File, header: &FileHeader, replaceable: Replaceable) -> io::Result<()> {
    // Some file systems have no locks, and a log is still welcome there.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(io::Error::other("another recording is still writing it"));
    }
    let found = file.metadata()?;
    if found.len() > 0 {
        if replaceable == Replaceable::OnlyEmpty || !starts_with(file, header.signature()) {
            let noun = header.noun;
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
