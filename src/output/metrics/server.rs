//! Just enough HTTP for one page. It is one thread, since it may run inside the program, and it
//! never waits for any one client.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::sys::thread;
use crate::types::Pid;

/// A newer client takes the place of the oldest.
const MAX_CLIENTS: usize = 16;
const MAX_REQUEST: usize = 8192;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Server {
    stop: Arc<EventFd>,
    /// Disconnects once the port is closed.
    ended: Receiver<()>,
    pub tid: Pid,
}

impl Server {
    pub fn start(
        listener: TcpListener,
        page: impl Fn() -> String + Send + 'static,
    ) -> io::Result<Self> {
        let stop = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?);
        let (stopped, (running, ended)) = (stop.clone(), crossbeam_channel::bounded(0));
        let tid = thread::spawn("faultmap-serve", move || {
            serve(listener, &stopped, &page);
            drop(running);
        })?;
        Ok(Self { stop, ended, tid })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.stop.write(1);
        let _ = self.ended.recv_timeout(Duration::from_millis(100));
    }
}

fn serve(listener: TcpListener, stop: &EventFd, page: &dyn Fn() -> String) {
    let mut clients = Vec::<Client>::new();
    loop {
        let mut fds = vec![
            PollFd::new(stop.as_fd(), PollFlags::POLLIN),
            PollFd::new(listener.as_fd(), PollFlags::POLLIN),
        ];
        fds.extend(clients.iter().map(|client| {
            PollFd::new(
                client.stream.as_fd(),
                if client.answer.is_some() { PollFlags::POLLOUT } else { PollFlags::POLLIN },
            )
        }));
        let _ = poll(&mut fds, if clients.is_empty() { PollTimeout::NONE } else { 1000u16.into() });
        if fds[0].any() == Some(true) {
            return;
        }
        match listener.accept() {
            Ok((stream, _)) if stream.set_nonblocking(true).is_ok() => {
                clients.drain(..(clients.len() + 1).saturating_sub(MAX_CLIENTS));
                clients.push(Client {
                    stream,
                    came: Instant::now(),
                    request: Vec::new(),
                    answer: None,
                });
            }
            // Out of descriptors, the listener would stay readable.
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                std::thread::sleep(Duration::from_millis(50))
            }
            Ok(_) | Err(_) => {}
        }
        clients.retain_mut(|client| {
            client.came.elapsed() < PATIENCE
                && client.advance(page).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        });
    }
}

struct Client {
    stream: TcpStream,
    came: Instant,
    request: Vec<u8>,
    /// With how much of it has been sent.
    answer: Option<(Vec<u8>, usize)>,
}

impl Client {
    /// `Ok` once there is nothing more to do.
    fn advance(&mut self, page: &dyn Fn() -> String) -> io::Result<()> {
        while self.answer.is_none() {
            let mut bytes = [0; 1024];
            let count = self.stream.read(&mut bytes)?;
            self.request.extend(bytes[..count].iter().filter(|byte| **byte != b'\r'));
            if count == 0 || self.request.len() > MAX_REQUEST || self.came.elapsed() > PATIENCE {
                return Ok(());
            }
            self.answer = self.request.ends_with(b"\n\n").then(|| (answer(&self.request, page), 0));
        }
        while let Some((answer, sent)) =
            self.answer.as_mut().filter(|(answer, sent)| *sent < answer.len())
        {
            *sent += self.stream.write(&answer[*sent..])?;
        }
        Ok(())
    }
}

fn answer(request: &[u8], page: &dyn Fn() -> String) -> Vec<u8> {
    let mut words = request.split(|byte| b" ?".contains(byte));
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (status, kind, body) = match (method, path) {
        (b"GET" | b"HEAD", b"/metrics") => {
            ("200 OK", "application/openmetrics-text; version=1.0.0", page())
        }
        _ => ("404 Not Found", "text/plain", "faultmap serves only GET /metrics\n".into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}; charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    if method == b"HEAD" { head.into() } else { (head + &body).into() }
}
