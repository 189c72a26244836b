//! Opens a labels file so that no pipe or terminal can keep the program from starting.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::log::terminal::is_terminal;

/// How long a named pipe may be without a writer, as after `make-labels > pipe &`.
const WRITER_WAIT: Duration = Duration::from_secs(2);

pub(super) struct LabelsSource {
    file: File,
    patience: Duration,
    /// What is left of it. Only waiting counts, so a long file may take as long as it needs.
    time_left: Duration,
    /// A pipe reads as ended both before its writer has come and after it has gone.
    awaits_writer: bool,
}

impl LabelsSource {
    pub fn open(path: &Path, patience: Duration) -> io::Result<Self> {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = match File::options().read(true).custom_flags(flags).open(path) {
            // A regular file with a write lease, whose holder the kernel gives only so long.
            Err(error) if error.kind() == ErrorKind::WouldBlock && path.is_file() => {
                File::open(path)?
            }
            file => file?,
        };
        // Reading it would take the program's input, or stop a job in the background.
        if is_terminal(&file) == Some(true) {
            return Err(io::Error::other("it is a terminal; name a file or a pipe"));
        }
        let awaits_writer = file.metadata()?.file_type().is_fifo();
        Ok(Self { file, patience, time_left: patience, awaits_writer })
    }

    /// 0 for a pipe.
    pub fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Until there is something to read, or a writer has gone.
    fn wait(&mut self, most: Duration) -> io::Result<()> {
        let (began, timeout) = (Instant::now(), self.time_left.min(most));
        let mut fds = [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)];
        let ready = ppoll(&mut fds, Some(timeout.into()), None);
        self.time_left = self.time_left.saturating_sub(began.elapsed());
        match ready {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn read_in_time(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.file.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if self.time_left.is_zero() {
                return Err(io::Error::other(format!(
                    "its writer has not finished after {:?}; save the labels in a file first",
                    self.patience
                )));
            }
            self.wait(Duration::MAX)?;
        }
    }
}

impl Read for LabelsSource {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.read_in_time(buffer)?;
        if !std::mem::take(&mut self.awaits_writer) || count > 0 {
            return Ok(count);
        }
        self.wait(WRITER_WAIT)?;
        match self.read_in_time(buffer)? {
            0 => Err(io::Error::other("it is a pipe that nobody writes to")),
            count => Ok(count),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_writer_that_never_finishes_is_given_up_on() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"path,").unwrap();
        let path = format!("/proc/self/fd/{}", reader.as_raw_fd());
        let mut source = LabelsSource::open(path.as_ref(), Duration::from_millis(1)).unwrap();
        let error = source.read_to_end(&mut Vec::new()).unwrap_err();
        assert!(error.to_string().contains("not finished"), "{error}");
    }
}
