//! Takes the terminal, draws on it, and gives it back as it was.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::lock;

/// The alternate screen, without a cursor and without wrapping; and the way back.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l";
pub(super) const LEAVE: &[u8] = b"\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";
const CLEAR: &[u8] = b"\x1b[2J";
/// A buffer is as large as the terminal claims to be.
const MAX_SIDE: u16 = 1000;

struct Terminal {
    file: File,
    /// The settings to go back to, while the terminal is ours.
    saved: Mutex<Option<Termios>>,
}

impl Terminal {
    fn leave(&self) {
        if let Some(saved) = lock(&self.saved).take() {
            let _ = (&self.file).write_all(LEAVE);
            let _ = tcsetattr(&self.file, SetArg::TCSADRAIN, &saved);
        }
    }
}

/// ratatui's `Terminal` is not used: it panics when it is dropped after a hang-up.
pub(super) struct Screen {
    terminal: Arc<Terminal>,
    /// What the terminal shows, if we know.
    shown: Option<Buffer>,
}

impl Screen {
    /// With a command, a redirected standard output is the command's, and the view goes to `/dev/tty`.
    pub fn open(may_be_redirected: bool) -> anyhow::Result<Self> {
        let stdout = io::stdout();
        // It is open only for writing after `>/dev/tty`.
        let is_readable = fcntl(&stdout, FcntlArg::F_GETFL)
            .is_ok_and(|flags| flags & libc::O_ACCMODE == libc::O_RDWR);
        let file = match stdout.is_terminal() {
            true if is_readable => stdout.as_fd().try_clone_to_owned().ok().map(File::from),
            false if !may_be_redirected => None,
            _ => File::options().read(true).write(true).open("/dev/tty").ok(),
        };
        file.map(Self::on).context("top needs a terminal; without one, record with faultmap run or attach, and read the log with faultmap report")
    }

    pub fn on(file: File) -> Self {
        let terminal = Arc::new(Terminal { file, saved: Mutex::default() });
        let (weak, report) = (Arc::downgrade(&terminal), std::panic::take_hook());
        // Before the message, which would otherwise vanish with the alternate screen.
        std::panic::set_hook(Box::new(move |panic| {
            if let Some(terminal) = weak.upgrade() {
                terminal.leave();
            }
            report(panic);
        }));
        Self { terminal, shown: None }
    }

    /// Takes the terminal, or takes it again after others had it. A job in the background does not.
    pub fn enter(&mut self) -> io::Result<bool> {
        let Terminal { file, saved } = &*self.terminal;
        if !is_foreground(file) {
            return Ok(false);
        }
        let mut raw = tcgetattr(file)?;
        lock(saved).get_or_insert_with(|| raw.clone());
        cfmakeraw(&mut raw);
        tcsetattr(file, SetArg::TCSADRAIN, &raw)?;
        (&*file).write_all(ENTER)?;
        self.forget();
        Ok(true)
    }

    pub fn leave(&self) {
        self.terminal.leave();
    }

    /// Has the next frame drawn whole.
    pub fn forget(&mut self) {
        self.shown = None;
    }

    pub fn input(&self) -> BorrowedFd<'_> {
        self.terminal.file.as_fd()
    }

    /// An empty frame of the terminal's size.
    pub fn frame(&self) -> Buffer {
        let size = terminal_size::terminal_size_of(&self.terminal.file);
        let (width, height) = size.map_or((80, 24), |(width, height)| (width.0, height.0));
        Buffer::empty(Rect::new(0, 0, width.min(MAX_SIDE), height.min(MAX_SIDE)))
    }

    /// Sends only what has changed.
    pub fn show(&mut self, frame: Buffer) -> io::Result<()> {
        let shown = self.shown.take().filter(|shown| shown.area == frame.area);
        let mut bytes = if shown.is_some() { Vec::new() } else { CLEAR.to_vec() };
        let changes = shown.unwrap_or_else(|| Buffer::empty(frame.area)).diff(&frame);
        if !changes.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter())?;
        }
        self.shown = Some(frame);
        // Another thread's panic may have given the terminal back.
        let saved = lock(&self.terminal.saved);
        saved.as_ref().map_or(Ok(()), |_| (&self.terminal.file).write_all(&bytes))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.leave();
    }
}

fn is_foreground(terminal: &File) -> bool {
    tcgetpgrp(terminal).ok().is_none_or(|group| group == getpgrp())
}
