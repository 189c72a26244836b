//! Holds what a command prints while the screen is ours, and gives it to the terminal afterwards.
//!
//! Ctrl-Z stops the view but not the command, which then runs until the pipe is full. The pipe closes
//! when the view exits.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::lock;
use crate::cli::text;

/// How much is held. It is also the most that a pipe holds, unless root enlarges it.
const LIMIT: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct CommandOutput(Arc<(PipeReader, Mutex<HeldOutput>)>);

#[derive(Default)]
struct HeldOutput {
    bytes: VecDeque<u8>,
    dropped: u64,
    is_released: bool,
}

impl CommandOutput {
    pub fn new(pipe: PipeReader) -> io::Result<Self> {
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self(Arc::new((pipe, Mutex::default()))))
    }

    /// Keeps the pipe empty from now on, so that the command does not wait for it.
    pub fn collect(&self) {
        let output = self.clone();
        std::thread::spawn(move || {
            while output.drain() {
                let _ = poll(
                    &mut [PollFd::new(output.0.0.as_fd(), PollFlags::POLLIN)],
                    PollTimeout::NONE,
                );
            }
        });
    }

    /// Prints all that has come so far, and from now on whatever comes.
    pub fn release(&self) {
        lock(&self.0.1).is_released = true;
        self.drain();
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0.1).bytes.is_empty()
    }

    /// The latest lines. Of a line that was written over, as a progress bar is, only its last state.
    pub fn lines(&self) -> Vec<String> {
        let held = lock(&self.0.1);
        let latest: Vec<u8> =
            held.bytes.range(held.bytes.len().saturating_sub(32 << 10)..).copied().collect();
        drop(held);
        let last_state = |line: &str| {
            line.rsplit('\r')
                .find(|part| !part.is_empty())
                .unwrap_or_default()
                .replace('\t', "    ")
        };
        String::from_utf8_lossy(&latest).lines().map(last_state).collect()
    }

    /// Returns whether more can come.
    fn drain(&self) -> bool {
        let (pipe, mut held, mut new) = (&self.0.0, lock(&self.0.1), Vec::new());
        let is_open = pipe
            .take(LIMIT as u64)
            .read_to_end(&mut new)
            .map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |count| count == LIMIT);
        held.bytes.extend(&new);
        if held.is_released {
            held.print();
        }
        let excess = held.bytes.len().saturating_sub(LIMIT);
        held.bytes.drain(..excess);
        held.dropped += excess as u64;
        is_open
    }
}

impl HeldOutput {
    fn print(&mut self) {
        let mut out: Box<dyn Write> = if io::stdout().is_terminal() {
            Box::new(io::stdout())
        } else {
            Box::new(io::stderr())
        };
        if self.dropped > 0 {
            let dropped = text::bytes(std::mem::take(&mut self.dropped));
            let _ = writeln!(
                out,
                "faultmap: the first {dropped} of output were not kept; redirect it to keep it all"
            );
        }
        let _ = out.write_all(self.bytes.make_contiguous()).and_then(|()| out.flush());
        self.bytes.clear();
    }
}
