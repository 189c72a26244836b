//! `--metrics`: the recording's sums, served to Prometheus. `docs/commands.md` describes it.

mod page;
mod series;
mod server;

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};

use crate::sys::sandbox;
use crate::types::{Interval, Pid};
use page::MetricsPage;
pub(crate) use series::SeriesTable;
use server::Server;

/// A port that is open, and not served yet.
pub(crate) struct Port(TcpListener);

impl Port {
    /// `address` is `PORT`, `:PORT` or `HOST:PORT`.
    pub fn open(address: &str) -> io::Result<Self> {
        if !sandbox::survives_serving() {
            return Err(io::Error::other("a seccomp filter kills for the calls of a server"));
        }
        let listener = TcpListener::bind(&*resolve(address)?)?;
        listener.set_nonblocking(true).map(|()| Self(listener))
    }
}

fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    let address = address.trim();
    let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
    let port =
        port.parse().map_err(|_| io::Error::other("give a port, as in 9464 or 0.0.0.0:9464"))?;
    let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
    Ok((host, port).to_socket_addrs()?.collect())
}

pub(crate) struct Metrics {
    table: SeriesTable,
    /// The lock is held only to swap or copy the pointer, so no client can hold up the engine.
    published: Arc<Mutex<Arc<MetricsPage>>>,
    server: Server,
    pub address: SocketAddr,
}

impl Metrics {
    pub fn start(Port(listener): Port) -> io::Result<Self> {
        let (address, published) =
            (listener.local_addr()?, Arc::<Mutex<Arc<MetricsPage>>>::default());
        let latest = published.clone();
        let server = Server::start(listener, move || {
            let page = latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
            page.text()
        })?;
        Ok(Self { table: SeriesTable::default(), published, server, address })
    }

    pub fn tid(&self) -> Pid {
        self.server.tid
    }

    pub fn add(&mut self, interval: &Interval) {
        self.table.add(interval);
        let page = Arc::new(self.table.page());
        *self.published.lock().unwrap_or_else(PoisonError::into_inner) = page;
    }
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn an_address_is_on_loopback_unless_it_names_a_host() {
        let resolved = ["9464", " :9464 ", "0.0.0.0:1", "[::1]:2"]
            .map(|text| resolve(text).unwrap()[0].to_string());
        assert_eq!(resolved, ["127.0.0.1:9464", "127.0.0.1:9464", "0.0.0.0:1", "[::1]:2"]);
        assert!(["", "localhost", "70000"].iter().all(|text| resolve(text).is_err()));
    }
}
