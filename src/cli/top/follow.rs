//! The thread that reads a log as it grows, across rotation and truncation.

use std::fs::File;
use std::io::{self, Cursor, PipeReader, Read};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use anyhow::Context;

use super::live_log::LiveLog;
use super::{lock, own_processes};
use crate::log::{Error, Kind, Reader, Row};

/// Of a longer log, only the notes at its start and this much of its end are read.
const TAIL: u64 = 8 << 20;
const HEAD: u64 = 256 << 10;
/// Enough of the bytes last read to hold a time and a process id.
const FINGERPRINT: usize = 1024;
/// A log without check rows is not held whole.
const MAX_PENDING: usize = 1 << 16;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) enum LogSource {
    File(PathBuf),
    Fifo(PathBuf),
    Pipe(PipeReader),
    OwnProcesses,
}

impl LogSource {
    /// Refuses what can never become a log, while there is still a terminal to say so on.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let found = path.metadata().with_context(|| {
            format!("top takes a PID, a LOG or -- CMD, and cannot read {path:?}")
        })?;
        if found.file_type().is_fifo() {
            return Ok(Self::Fifo(path.into()));
        }
        anyhow::ensure!(found.is_file(), "{path:?} is neither a file nor a pipe; name a log");
        match Reader::open(path).and_then(|mut reader| reader.next().transpose()) {
            Ok(_) | Err(Error::Empty) => Ok(Self::File(path.into())),
            Err(error) => Err(error).with_context(|| format!("cannot read {path:?}")),
        }
    }

    fn read(self, live: &Mutex<LiveLog>) -> anyhow::Result<()> {
        let stream = |input: Box<dyn Read + Send>| {
            read(input, live, SystemTime::now)?;
            lock(live).close();
            Ok(())
        };
        let (path, result) = match self {
            Self::Pipe(pipe) => return stream(Box::new(pipe)).context("cannot read the recording"),
            Self::OwnProcesses => return own_processes::follow(live),
            Self::Fifo(path) => (
                path.clone(),
                File::open(path).map_err(Error::from).and_then(|fifo| stream(Box::new(fifo))),
            ),
            Self::File(path) => (path.clone(), follow(&path, live)),
        };
        result.with_context(|| format!("cannot read {path:?}"))
    }
}

pub(super) struct LogFollower {
    pub live: Arc<Mutex<LiveLog>>,
    thread: Option<JoinHandle<anyhow::Result<()>>>,
}

impl LogFollower {
    pub fn start(source: LogSource) -> Self {
        let live = Arc::<Mutex<LiveLog>>::default();
        let shared = live.clone();
        Self { live, thread: Some(std::thread::spawn(move || source.read(&shared))) }
    }

    /// Fails once reading has.
    pub fn check(&mut self) -> anyhow::Result<()> {
        let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) else {
            return Ok(());
        };
        thread.join().unwrap_or_else(|_| anyhow::bail!("the log's reader has failed"))
    }
}

/// Reads one file after another under the same name. Returns only with an error.
fn follow(path: &Path, live: &Mutex<LiveLog>) -> Result<(), Error> {
    loop {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                std::thread::sleep(POLL_INTERVAL);
                continue;
            }
            result => Arc::new(result?),
        };
        lock(live).next_file();
        let (header, position) = skip_ahead(&file, live)?.unwrap_or_default();
        let growing =
            GrowingFile { path: path.into(), file: file.clone(), position, last: Vec::new() };
        let written = || {
            file.metadata().and_then(|found| found.modified()).unwrap_or_else(|_| SystemTime::now())
        };
        read(Cursor::new(header).chain(growing), live, written)?;
    }
}

/// For a long log: takes its opening notes, and returns its header and where a late interval starts.
fn skip_ahead(file: &File, live: &Mutex<LiveLog>) -> Result<Option<(Vec<u8>, u64)>, Error> {
    let Some(start) = file.metadata()?.len().checked_sub(TAIL).filter(|&start| start > HEAD) else {
        return Ok(None);
    };
    let (mut head, mut tail) = (vec![0; HEAD as usize], vec![0; TAIL as usize]);
    let is_read = file
        .read_exact_at(&mut head, 0)
        .and_then(|()| file.read_exact_at(&mut tail, start))
        .is_ok();
    let header = head.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default().to_vec();
    if !is_read || !header.starts_with(b"time,kind,") {
        return Ok(None);
    }
    let Some(skipped) = after_check_row(&tail) else { return Ok(None) };
    let rows = Reader::new(Cursor::new(head))?.collect::<Vec<_>>();
    let mut live = lock(live);
    for row in rows {
        match row {
            Ok(row) => live.note(&row),
            Err(error @ Error::NewerFormat { .. }) => return Err(error),
            // The head ends in the middle of a row.
            Err(_) => {}
        }
    }
    live.skip();
    Ok(Some((header, start + skipped as u64)))
}

/// Where the first check row ends. A path can hold a line like one, but inside quotes, and then an odd
/// number of quotes lies between it and the last one.
pub(super) fn after_check_row(text: &[u8]) -> Option<usize> {
    let (mut end, mut is_odd, mut first, mut last) = (0, false, [None; 2], false);
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        end += line.len();
        is_odd ^= memchr::memchr_iter(b'"', line).count() % 2 == 1;
        let rest = line
            .iter()
            .position(|byte| !matches!(byte, b'0'..=b'9' | b'.'))
            .map_or(line, |at| &line[at..]);
        if rest.starts_with(b",check,") && line.ends_with(b"\n") {
            first[usize::from(is_odd)].get_or_insert(end);
            last = is_odd;
        }
    }
    first[usize::from(last)]
}

/// Gives `live` whole intervals, so that the screen never shows half of one.
pub(super) fn read(
    input: impl Read + Send + 'static,
    live: &Mutex<LiveLog>,
    written: impl Fn() -> SystemTime,
) -> Result<(), Error> {
    let reader = match Reader::new(input) {
        Err(Error::Empty) => return Ok(()),
        result => result?,
    };
    let mut pending = Vec::<Row>::new();
    for row in reader {
        match row {
            Ok(row) if row.kind == Kind::Note => lock(live).note(&row),
            Ok(row) => {
                let is_last = row.kind == Kind::Check;
                pending.push(row);
                if is_last || pending.len() == MAX_PENDING {
                    lock(live).add(&mut pending, written());
                    pending.clear();
                }
            }
            Err(Error::Cell { .. } | Error::CellCount { .. }) => lock(live).count_unreadable_row(),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// A file that waits at its end for more. It ends when it is rewritten, or another takes its name.
struct GrowingFile {
    path: PathBuf,
    file: Arc<File>,
    position: u64,
    /// What was read just before `position`. The length alone would miss a new log that has grown as far.
    last: Vec<u8>,
}

impl GrowingFile {
    fn is_rewritten(&self) -> bool {
        let mut now = vec![0; self.last.len()];
        self.file.read_exact_at(&mut now, self.position - self.last.len() as u64).is_err()
            || now != self.last
    }

    fn is_replaced(&self) -> bool {
        let both = self.path.metadata().ok().zip(self.file.metadata().ok());
        both.is_some_and(|(named, own)| (named.dev(), named.ino()) != (own.dev(), own.ino()))
    }
}

impl Read for GrowingFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Asked first, so that what was written before the renaming is still read.
            let is_replaced = self.is_replaced();
            let count = self.file.read_at(buffer, self.position)?;
            if self.is_rewritten() {
                return Ok(0);
            } else if count > 0 || is_replaced || buffer.is_empty() {
                self.position += count as u64;
                self.last.extend(&buffer[count.saturating_sub(FINGERPRINT)..count]);
                self.last.drain(..self.last.len().saturating_sub(FINGERPRINT));
                return Ok(count);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
