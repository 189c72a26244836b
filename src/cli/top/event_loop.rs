//! The view's loop: it draws, and waits for a key, a signal or the next frame.

use std::os::fd::AsFd;

use anyhow::Context;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::controls::{Controls, UserRequest};
use super::follow::LogFollower;
use super::keys::{self, KeyPress};
use super::live_log::LiveLog;
use super::lock;
use super::output::CommandOutput;
use super::screen::Screen;
use super::view::FrameView;

const FRAME_MILLIS: u16 = 200;

/// The signals that would otherwise end us with the terminal still taken.
pub(super) const ENDING: [Signal; 8] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGXCPU,
];

pub(super) struct Signals(SignalFd);

impl Signals {
    pub fn block() -> nix::Result<Self> {
        let set = SigSet::from_iter(ENDING) | Signal::SIGTSTP | Signal::SIGCONT | Signal::SIGWINCH;
        set.thread_block()?;
        SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC).map(Self)
    }

    pub fn next(&self, wait_millis: u16) -> Option<Signal> {
        let _ = poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], wait_millis);
        Signal::try_from(self.0.read_signal().ok()??.ssi_signo as i32).ok()
    }
}

/// Why the view ended.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    Quit,
    /// Ctrl-C
    Interrupt,
    Signal(Signal),
    Attach(u32),
}

pub(super) struct EventLoop {
    screen: Screen,
    has_screen: bool,
    follower: LogFollower,
    output: Option<CommandOutput>,
    remark: Option<String>,
    controls: Controls,
    /// The log as it was when the user paused.
    frozen: Option<LiveLog>,
}

impl EventLoop {
    pub fn new(
        screen: Screen,
        follower: LogFollower,
        output: Option<CommandOutput>,
        controls: Controls,
        remark: Option<String>,
    ) -> Self {
        Self { screen, has_screen: false, follower, output, remark, controls, frozen: None }
    }

    /// However it returns, the terminal has been given back.
    pub fn run(mut self, signals: &Signals) -> anyhow::Result<Stop> {
        let hang_up = Stop::Signal(Signal::SIGHUP);
        loop {
            while let Some(signal) = signals.next(0) {
                match signal {
                    Signal::SIGTSTP => self.suspend(|| raise(Signal::SIGTSTP))?,
                    Signal::SIGCONT => self.has_screen = false,
                    Signal::SIGWINCH => self.screen.forget(),
                    _ => return Ok(Stop::Signal(signal)),
                }
            }
            self.follower.check()?;
            match self.draw() {
                Err(error) if error.raw_os_error() == Some(libc::EIO) => return Ok(hang_up),
                result => result.context("cannot draw on the terminal")?,
            }
            let mut sources = [signals.0.as_fd(), self.screen.input()]
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let _ = poll(&mut sources[..1 + usize::from(self.has_screen)], FRAME_MILLIS);
            // A signal comes first: after a SIGSTOP, what was typed may be the shell's.
            if sources.map(|source| source.any()) != [Some(false), Some(true)] {
                continue;
            }
            let mut typed = [0; 4096];
            let count = match nix::unistd::read(self.screen.input(), &mut typed) {
                Err(Errno::EINTR | Errno::EAGAIN) => continue,
                Ok(0) | Err(_) => return Ok(hang_up),
                Ok(count) => count,
            };
            for key in keys::parse(&typed[..count]) {
                if let Some(stop) = self.press(key)? {
                    return Ok(stop);
                }
            }
        }
    }

    fn press(&mut self, key: KeyPress) -> nix::Result<Option<Stop>> {
        match key {
            KeyPress::Control('C') => return Ok(Some(Stop::Interrupt)),
            // The whole job, as the terminal would: a script that started us has to stop too.
            KeyPress::Control('Z') => self.suspend(|| kill(Pid::from_raw(0), Signal::SIGTSTP))?,
            KeyPress::Control('L') => self.screen.forget(),
            _ => {
                let live = lock(&self.follower.live);
                match self.controls.press(key, live.has_times()) {
                    Some(UserRequest::Quit) => return Ok(Some(Stop::Quit)),
                    Some(UserRequest::Attach(pid)) => return Ok(Some(Stop::Attach(pid))),
                    None => {}
                }
                let frozen = self.frozen.take();
                self.frozen =
                    self.controls.is_paused.then(|| frozen.unwrap_or_else(|| live.clone()));
            }
        }
        Ok(None)
    }

    /// Returns once we are continued.
    fn suspend(&mut self, send: impl FnOnce() -> nix::Result<()>) -> nix::Result<()> {
        self.screen.leave();
        self.has_screen = false;
        let stop = SigSet::from(Signal::SIGTSTP);
        send().and_then(|()| stop.thread_unblock()).and_then(|()| stop.thread_block())
    }

    fn draw(&mut self) -> std::io::Result<()> {
        self.has_screen = self.has_screen || self.screen.enter()?;
        if !self.has_screen {
            return Ok(());
        }
        let (mut frame, latest) = (self.screen.frame(), lock(&self.follower.live));
        let live = self.frozen.as_ref().unwrap_or(&latest);
        let (output, remark) = (self.output.as_ref(), self.remark.as_deref());
        FrameView { live, controls: &mut self.controls, output, remark }.draw(&mut frame);
        // A slow terminal must not hold up the reader.
        drop(latest);
        self.screen.show(frame)
    }
}
