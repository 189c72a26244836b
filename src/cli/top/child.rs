//! The child process that records for the view, and its side of the pipes between them.
//!
//! The first pipe carries the program's id and the log's path, each ended by a NUL. If the path is
//! empty, the second carries the log, whose thread may write before the first has been told anything.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, PipeReader, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, setpgid, setsid};

use super::event_loop::{ENDING, Signals};
use super::follow::LogSource;
use super::output::CommandOutput;

/// The recorder's ends of the pipes.
pub struct ViewPipes {
    start: File,
    log: File,
}

impl ViewPipes {
    /// Takes the inherited descriptors, so that the program does not, and leaves the terminal.
    pub fn take([start, log]: [RawFd; 2], ends_with_view: bool) -> anyhow::Result<Self> {
        let link = Self { start: reopen(start)?, log: reopen(log)? };
        // A program that opens /dev/tty then gets an error, and neither our keys nor a SIGTTIN.
        setsid()?;
        if ends_with_view {
            nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
        }
        Ok(link)
    }

    /// A name under which the second pipe can be the log.
    pub fn path(&self) -> PathBuf {
        path_of(self.log.as_raw_fd())
    }

    /// Says that the recording begins. `program` is a child that has not yet called `exec`.
    pub fn announce(&self, program: Option<u32>, log: &Path) {
        let program = Pid::from_raw(program.unwrap_or(0) as i32);
        if program.as_raw() != 0 {
            // In a group of its own, it and its children get a signal once, and not again from us.
            let _ = setpgid(program, program);
        }
        let log = if log == self.path() { &[] } else { log.as_os_str().as_bytes() };
        let _ =
            (&self.start).write_all(&[program.to_string().as_bytes(), b"\0", log, b"\0"].concat());
    }
}

fn reopen(pipe: RawFd) -> anyhow::Result<File> {
    let own = File::options().append(true).open(path_of(pipe));
    let own = own.context("cannot reach the view; /proc has to be mounted")?;
    nix::unistd::close(pipe)?;
    Ok(own)
}

fn path_of(fd: RawFd) -> PathBuf {
    format!("/proc/self/fd/{fd}").into()
}

pub(super) enum RecorderStart {
    Recording(RecorderChild, LogSource),
    /// The recorder has said why, and ended with this code.
    Failed(u8),
}

pub(super) struct RecorderChild {
    recorder: process::Child,
    /// The process group of a command. An attached process is not known here, so it gets no signal.
    group: Option<Pid>,
    /// The log, if it is kept.
    pub log: Option<PathBuf>,
    output: CommandOutput,
}

impl RecorderChild {
    pub fn start(arguments: &[OsString], is_command: bool) -> io::Result<RecorderStart> {
        let ((start, start_link), (rows, log_link)) = (io::pipe()?, io::pipe()?);
        let links = [start_link, log_link];
        let (printed, sink) = io::pipe()?;
        // By its name if it still has one, which `ps` then shows.
        let own = std::env::current_exe().ok().filter(|path| path.exists());
        let mut command = Command::new(own.unwrap_or("/proc/self/exe".into()));
        command.arg0("faultmap").args(["top", "--record-for"]);
        for link in &links {
            fcntl(link, FcntlArg::F_SETFD(FdFlag::empty()))?;
            command.arg(link.as_raw_fd().to_string());
        }
        // Only streams on the terminal are replaced. Those that the user redirected stay.
        if io::stdin().is_terminal() || !is_command {
            command.stdin(Stdio::null());
        }
        if io::stdout().is_terminal() {
            command.stdout(sink.try_clone()?);
        }
        if io::stderr().is_terminal() {
            command.stderr(sink.try_clone()?);
        }
        let mut recorder = command.args(arguments).spawn()?;
        drop((command, links, sink));

        let (mut start, output) = (BufReader::new(start), CommandOutput::new(printed)?);
        let (Some(program), Some(log)) = (field(&mut start)?, field(&mut start)?) else {
            let status = recorder.wait()?;
            output.release();
            return Ok(RecorderStart::Failed(code(status)));
        };
        let group = String::from_utf8_lossy(&program).parse().ok().filter(|&pid| pid > 0);
        let log = (!log.is_empty()).then(|| PathBuf::from(OsStr::from_bytes(&log)));
        let source = log.clone().map_or_else(|| LogSource::Pipe(rows), LogSource::File);
        Ok(RecorderStart::Recording(
            Self { recorder, group: group.map(Pid::from_raw), log, output },
            source,
        ))
    }

    pub fn collect_output(&mut self) -> CommandOutput {
        self.output.collect();
        self.output.clone()
    }

    /// Asks the command to end, or the recorder to detach, and waits. Returns the exit code.
    ///
    /// It never sends `SIGKILL`, however long the command takes. Further signals are passed on.
    pub fn end(mut self, request: Signal, signals: &Signals) -> u8 {
        self.output.release();
        let was_running = self.send(request);
        let mut remind_at = Some(Instant::now() + Duration::from_secs(2));
        let status = loop {
            match self.recorder.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) => {}
                Err(_) => return 1,
            }
            if let Some(signal) = signals.next(20).filter(|signal| ENDING.contains(signal)) {
                self.send(signal);
            }
            if let (Some(group), Some(_)) =
                (self.group, remind_at.take_if(|at| *at < Instant::now()))
            {
                let _ = writeln!(
                    io::stderr(),
                    "faultmap: waiting for process {group} to end after {request}; Ctrl-C sends it SIGINT"
                );
            }
        };
        self.output.release();
        if was_running && status.signal() == Some(request as i32) { 0 } else { code(status) }
    }

    /// The recorder reaps the command only as it ends itself, so until then both ids are theirs.
    fn send(&mut self, signal: Signal) -> bool {
        let recorder = Pid::from_raw(self.recorder.id() as i32);
        matches!(self.recorder.try_wait(), Ok(None))
            && match self.group {
                // The recorder passes it on to a command that has left its group.
                Some(group) => killpg(group, signal).or_else(|_| kill(recorder, signal)).is_ok(),
                None => kill(recorder, Signal::SIGTERM).is_ok(),
            }
    }
}

fn field(pipe: &mut BufReader<PipeReader>) -> io::Result<Option<Vec<u8>>> {
    let mut field = Vec::new();
    pipe.read_until(0, &mut field)?;
    Ok((field.pop() == Some(0)).then_some(field))
}

/// As a shell reports it.
fn code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
