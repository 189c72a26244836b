//! The host behind [`crate::Recorder`]: the engine on a thread, answering requests.

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use crate::analysis::RunningSums;
use crate::engine::Engine;
use crate::engine::start::{self, Setup, Subject};
use crate::engine::{Config, Error};
use crate::observe::perf::Reach;
use crate::observe::registry;
use crate::sys::descriptors::spawn_with_own_table;
use crate::sys::sandbox::Survivable;
use crate::types::Pid;
use crate::types::failed_to;

type Reply = Sender<Result<RunningSums, Error>>;

enum Request {
    Snapshot(Reply),
    Finish(Reply),
}

#[derive(Debug)]
pub(crate) struct Handle {
    pid: Pid,
    /// The requests, and the bell that wakes the engine. `None` once it has finished.
    channels: Option<(Sender<Request>, Sender<()>)>,
}

pub(crate) fn start(config: Config) -> Result<Handle, Error> {
    let (requests, inbox) = crossbeam_channel::unbounded();
    let (bell, rung) = crossbeam_channel::bounded(1);
    let (tell, told) = crossbeam_channel::bounded(1);
    let bells = (bell.clone(), rung);
    spawn_with_own_table("faultmap", move |table| {
        match table
            .map_err(failed_to("give the recorder descriptors of its own"))
            .and_then(|()| begin(&config, bells))
        {
            Ok(engine) => {
                let _ = tell.send(Ok(()));
                serve(engine, &inbox);
            }
            Err(error) => drop(tell.send(Err(error))),
        }
    })
    .map_err(failed_to("start the recorder's threads"))?;
    told.recv().unwrap_or(Err(Error::Stopped))?;
    Ok(Handle { pid: std::process::id(), channels: Some((requests, bell)) })
}

fn begin(config: &Config, bells: (Sender<()>, Receiver<()>)) -> Result<Engine, Error> {
    let (procfs, pid) = (start::procfs()?, std::process::id());
    let subject =
        Subject { procfs, survivable: Survivable::find(), pid, reach: Reach::ThreadsOnly };
    let mut setup = Setup::new(config, subject)?;
    setup.bell = Some(bells);
    setup.start().map(|(engine, _)| engine)
}

fn serve(mut engine: Engine, inbox: &Receiver<Request>) {
    loop {
        match inbox.try_recv() {
            Err(TryRecvError::Empty) => engine.step(&[]),
            Ok(Request::Snapshot(reply)) => {
                drop(reply.send(engine.snapshot().ok_or(Error::Stopped)))
            }
            Ok(Request::Finish(reply)) => return drop(reply.send(finish(engine))),
            Err(TryRecvError::Disconnected) => return drop(finish(engine)),
        }
    }
}

fn finish(mut engine: Engine) -> Result<RunningSums, Error> {
    let newest_id = engine.intake.mailbox.as_ref().map_or(0, |mailbox| mailbox.newest_id);
    engine.rescan();
    if engine.intake.lost() == 0 {
        registry::forget_unmapped(newest_id, |id| {
            engine.model.has_tag(engine.intake.census.first, id)
        });
    }
    engine.finish("finished")?.ok_or(Error::Stopped)
}

impl Handle {
    pub fn snapshot(&self) -> Result<RunningSums, Error> {
        self.ask(Request::Snapshot)
    }

    pub fn finish(&mut self) -> Result<RunningSums, Error> {
        let summary = self.ask(Request::Finish);
        let channels = self.channels.take();
        if self.pid != std::process::id() {
            // A thread that is not in this child may have held their locks at the fork.
            std::mem::forget(channels);
        }
        summary
    }

    fn ask(&self, request: fn(Reply) -> Request) -> Result<RunningSums, Error> {
        let (requests, bell) = self
            .channels
            .as_ref()
            .filter(|_| self.pid == std::process::id())
            .ok_or(Error::Stopped)?;
        let (reply, answer) = crossbeam_channel::bounded(1);
        requests.send(request(reply)).map_err(|_| Error::Stopped)?;
        let _ = bell.try_send(());
        answer.recv().unwrap_or(Err(Error::Stopped))
    }
}
